package sim

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/e2e/faultnet"
)

type fault struct {
	name   string
	harsh  bool
	keys   []kmsg.Key // nil: any request
	strike func(*event)
}

func (f fault) suits(e *event) bool { return f.keys == nil || slices.Contains(f.keys, e.Key) }

// faults lists the likelier ones twice.
var faults = []fault{
	{name: "request dropped", strike: func(e *event) { e.Drop() }},
	{name: "reply dropped", strike: dropReply},
	{name: "reply dropped", strike: dropReply},
	{name: "request cut", strike: func(e *event) { e.CutRequest(e.dice.IntN(120)) }},
	{name: "reply cut", strike: func(e *event) { e.forward(); e.CutReply(e.dice.IntN(120)) }},
	{name: "request delayed", strike: func(e *event) { e.wait() }},
	{name: "reply delayed", strike: func(e *event) { e.forward(); e.wait() }},
	{name: "request overtaken by its retry", harsh: true, strike: overtake},
	{name: "request overtaken by its retry", harsh: true, strike: overtake},
	{name: "no answer", harsh: true, strike: func(e *event) { e.beforeOrAfter(); e.Stall() }},
	passing.fault("passing error", false),
	passing.fault("passing error", false),
	applied.fault("error though applied", false),
	applied.fault("error though applied", false),
	grave.fault("grave error", true),
	grave.fault("grave error", true),
	{name: "throttled", strike: throttle},
	{name: "odd fetch", keys: []kmsg.Key{kmsg.Fetch}, strike: oddFetch},
	{name: "stale metadata", keys: []kmsg.Key{kmsg.Metadata}, strike: staleMetadata},
	{name: "leader moved", strike: moveLeader},
	{name: "coordinators moved", strike: func(e *event) { e.beforeOrAfter(); e.storm.w.cluster.RehashCoordinators() }},
	{name: "group coordinator reloads", harsh: true, strike: reload},
	{name: "protocol switched", strike: switchProtocol},
	{name: "one broker out of reach", strike: func(e *event) { e.beforeOrAfter(); e.process.outage(e.span(), e.process.network.Cut, e.Addr) }},
	{name: "one broker silent", strike: func(e *event) { e.process.outage(e.span(), e.process.network.Freeze, e.Addr) }},
	{name: "frozen", harsh: true, strike: freeze},
	{name: "frozen and replaced", harsh: true, strike: func(e *event) { freeze(e); rival(e) }},
	{name: "rival", harsh: true, strike: rival},
	{name: "crash", harsh: true, strike: crash},
	{name: "crash", harsh: true, strike: crash},
	{name: "idle transactional IDs expired", harsh: true, strike: func(e *event) { e.beforeOrAfter(); e.storm.w.cluster.ExpireTransactionalIDs() }},
	{name: "restart", strike: func(e *event) { e.beforeOrAfter(); e.process.cancel() }},
}

func dropReply(e *event) {
	e.forward()
	e.Drop()
}

// overtake makes the client retry at once, and delivers the first copy among later requests.
func overtake(e *event) {
	e.Disconnect()
	e.wait()
}

func throttle(e *event) {
	if resp, ok := e.forward().(kmsg.SetThrottleResponse); ok {
		resp.SetThrottle(int32(e.span().Milliseconds()))
	}
}

// oddFetch ends each partition's data in mid-batch, and shuffles its aborted transactions.
func oddFetch(e *event) {
	const lengthAt, lengthEnd = 8, 12
	resp, ok := e.forward().(*kmsg.FetchResponse)
	if !ok {
		return
	}
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			slices.Reverse(p.AbortedTransactions)
			if data := p.RecordBatches; len(data) > lengthEnd {
				first := lengthEnd + int(binary.BigEndian.Uint32(data[lengthAt:]))
				p.RecordBatches = data[:first+e.dice.IntN(len(data)-first+1)]
			}
		}
	}
}

// staleMetadata answers for each topic as an earlier reply did.
func staleMetadata(e *event) {
	resp, ok := e.forward().(*kmsg.MetadataResponse)
	if !ok {
		return
	}
	e.storm.mu.Lock()
	defer e.storm.mu.Unlock()
	for i, t := range resp.Topics {
		if old, ok := e.storm.firstSeen[t.TopicID]; ok {
			resp.Topics[i] = old
		}
	}
}

func moveLeader(e *event) {
	e.beforeOrAfter()
	w := e.storm.w
	topic, partition, node := pick(e.dice, input, output, output), e.dice.Int32N(w.partitions), e.dice.Int32N(w.brokers)
	e.fault += fmt.Sprintf(": %s/%d to broker %d", topic, partition, node)
	if err := w.cluster.MoveTopicPartition(topic, partition, node); err != nil {
		panic(err)
	}
}

// reload has the group's coordinator confirm nothing for longer than a session, yet keep the member.
// It takes offsets again a little later than heartbeats.
func reload(e *event) {
	network, d := e.process.network, sessionTimeout+e.dice.upTo(time.Second)
	for _, key := range []kmsg.Key{kmsg.Heartbeat, kmsg.ConsumerGroupHeartbeat} {
		time.AfterFunc(d, network.On(key, faultnet.FailAfter(kerr.CoordinatorLoadInProgress)).Remove)
	}
	d += time.Duration(e.dice.Int64N(int64(2 * time.Second)))
	time.AfterFunc(d, network.On(kmsg.TxnOffsetCommit, faultnet.Fail(kerr.CoordinatorLoadInProgress)).Remove)
	e.fault += fmt.Sprintf(" for %v", d.Round(time.Millisecond))
	e.storm.lasts(d)
}

// switchProtocol also drops the connection, or the client would hear of it only much later.
func switchProtocol(e *event) {
	if w := e.storm.w; w.modern {
		e.beforeOrAfter()
		level := 3 - w.cluster.TransactionVersion()
		e.fault += fmt.Sprintf(": transaction.version %d", level)
		w.cluster.SetTransactionVersion(level)
		e.Drop()
	}
}

// freeze stops the process's traffic and its own code. The client's timers run on, as
// they all fire at once after a real SIGCONT.
func freeze(e *event) {
	d := e.span()
	e.fault += fmt.Sprintf(" for %v", d.Round(time.Millisecond))
	e.process.thawsAt.Store(time.Now().Add(d).UnixNano())
	e.process.outage(d, e.process.network.Freeze)
	if e.dice.oneIn(2) {
		e.Sleep(d)
	}
}

func rival(e *event) {
	if s := e.process.service; !s.alone && s.isLatest(e.process) {
		s.start(e.dice.upTo(100 * time.Millisecond))
	}
}

func crash(e *event) {
	e.beforeOrAfter()
	e.process.crash()
	if e.dice.oneIn(4) && !e.forwarded {
		e.wait() // the dead process's last request outlives it
	} else {
		e.Drop()
	}
}
