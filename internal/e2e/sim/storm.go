package sim

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/e2e/faultnet"
)

const maxRequests = 50_000

// storm decides what befalls each request. Each seed has a few kinds of fault and aims
// them at a few kinds of request, since rare combinations drown in an even mix.
type storm struct {
	w *world
	// Mild faults are those that a client must ride out with no error at all.
	harsh  bool
	faults []fault
	odds   [kmsg.MaxKey + 1]int // one in so many requests meets a fault
	ends   time.Time

	mu        sync.Mutex
	left      int
	quietAt   time.Time // when the last fault will have played out
	requests  int
	firstSeen map[[16]byte]kmsg.MetadataResponseTopic

	highestCommit map[int32]int64
}

func newStorm(w *world, load workload) *storm {
	d := w.dice
	s := &storm{w: w, harsh: !d.oneIn(4), left: 1 + d.IntN(10), ends: time.Now().Add(stormLimit)}
	s.firstSeen, s.highestCommit = make(map[[16]byte]kmsg.MetadataResponseTopic), make(map[int32]int64)
	switch {
	case s.harsh:
	case w.nearOverflow, !w.modern:
		// Kafka repeats the grant of a new producer ID only once, and after a move that of an epoch not
		// at all. It then says fenced, and an old one cannot show that this is untrue.
		s.left = 1
	default:
		s.left = 1 + d.IntN(5) // so that together they stay within every timeout
	}
	var names []string
	for wanted := 2 + d.IntN(4); len(s.faults) < wanted; {
		if f := pick(d, faults...); s.harsh || !f.harsh {
			s.faults, names = append(s.faults, f), append(names, f.name)
		}
	}
	background := pick(d, 15, 40, 200)
	for key := range s.odds {
		s.odds[key] = background
	}
	var targets []string
	for range 1 + d.IntN(3) {
		key := pick(d, load.requests...)
		s.odds[key], targets = 2+d.IntN(4), append(targets, key.Name())
	}
	w.trace.note("world", fmt.Sprintf("harsh %t, up to %d of %q, mostly at %v", s.harsh, s.left, names, targets))
	return s
}

// meet is the rule of every process's network.
func (s *storm) meet(p *process, c *faultnet.Call) {
	if !s.count() {
		p.crash()
		c.Drop()
		return
	}
	d := s.w.diceFor(p.name, uint64(c.Key+1)<<32|uint64(p.requests[c.Key].Add(1)))
	if d.oneIn(4) {
		c.Sleep(d.upTo(5 * time.Millisecond))
	}
	e := &event{storm: s, process: p, Call: c, dice: d}
	odds := s.odds[c.Key]
	if p.struck[c.Key].Swap(false) {
		odds = 2 // a retry that fails too, and in another way, is where clients go wrong
	}
	if f := pick(d, s.faults...); d.oneIn(odds) && !p.crashed.Load() && f.suits(e) && s.spend() {
		p.struck[c.Key].Store(true)
		e.fault = f.name
		s.w.trace.count("fault: " + f.name)
		f.strike(e)
	}
	resp := e.forward()
	s.w.trace.reply(p.name, c, resp, e.fault)
	switch resp := resp.(type) {
	case *kmsg.MetadataResponse:
		s.remember(resp)
	case *kmsg.OffsetCommitResponse:
		s.noteCommit(c.Request.(*kmsg.OffsetCommitRequest), resp)
	}
}

// noteCommit keeps the highest plain commit that a client was told is stored. An older one
// that the network delivers later can undo it, and no client can prevent that.
func (s *storm) noteCommit(req *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range resp.Topics { // the input alone
		for _, answer := range t.Partitions {
			for _, asked := range req.Topics[0].Partitions {
				if answer.ErrorCode == 0 && asked.Partition == answer.Partition {
					s.highestCommit[asked.Partition] = max(s.highestCommit[asked.Partition], asked.Offset)
				}
			}
		}
	}
}

func (s *storm) onceCommitted(partition int32) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.highestCommit[partition]
}

func (s *storm) remember(metadata *kmsg.MetadataResponse) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range metadata.Topics {
		if _, ok := s.firstSeen[t.TopicID]; !ok && t.ErrorCode == 0 && t.TopicID != [16]byte{} {
			s.firstSeen[t.TopicID] = t
		}
	}
}

func (s *storm) count() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.requests++; s.requests == maxRequests {
		s.w.report(spin, fmt.Sprintf("%d in one run", maxRequests))
	}
	return s.requests < maxRequests
}

func (s *storm) raging() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.left > 0 && time.Now().Before(s.ends)
}

func (s *storm) spend() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.left--
	return s.left >= 0 && time.Now().Before(s.ends)
}

// lasts notes a fault that takes d to play out.
func (s *storm) lasts(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quietAt = slices.MaxFunc([]time.Time{s.quietAt, time.Now().Add(d)}, time.Time.Compare)
}

// stop allows no more faults and waits out those under way, with a leader's retries after them.
func (s *storm) stop() {
	s.mu.Lock()
	s.left = 0
	quietAt := s.quietAt
	s.mu.Unlock()
	time.Sleep(max(0, time.Until(quietAt)) + 200*time.Millisecond)
}

// event is a request that a fault may strike.
type event struct {
	*faultnet.Call
	storm     *storm
	process   *process
	dice      dice
	fault     string
	forwarded bool
}

// forward applies the request, unless the fault has settled it, and returns the reply so far.
func (e *event) forward() kmsg.Response {
	if !e.forwarded {
		// A request that outlives its connection is harsh: on classic it can open a
		// transaction just before InitProducerId, which then fences its own sender.
		if e.forwarded = true; !e.storm.harsh && e.Abandoned() {
			e.Drop()
			e.fault += " (lost with its connection)"
		}
		e.storm.w.trace.request(e.process.name, e.Call, e.fault)
	}
	return e.Forward()
}

// beforeOrAfter applies the request first, half of the time.
func (e *event) beforeOrAfter() {
	if e.dice.oneIn(2) {
		e.forward()
		e.fault += ", after it was applied"
	}
}

// span returns how long a fault lasts. A harsh one may outlast every timeout.
func (e *event) span() time.Duration {
	switch {
	case !e.storm.harsh:
		return e.dice.upTo(100 * time.Millisecond)
	case e.dice.oneIn(5):
		return sessionTimeout + time.Duration(e.dice.Int64N(int64(sessionTimeout)))
	case e.dice.oneIn(4):
		return requestTimeout + time.Duration(e.dice.Int64N(int64(sessionTimeout)))
	}
	return 5*time.Millisecond + e.dice.upTo(requestTimeout)
}

func (e *event) wait() {
	d := e.span()
	e.fault += fmt.Sprintf(" by %v", d.Round(100*time.Microsecond))
	e.storm.w.trace.note(e.process.name, e.Key.Name()+": "+e.fault)
	e.storm.lasts(d)
	e.Sleep(d)
}
