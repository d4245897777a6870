package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/e2e/kafka"
)

// nemesis injects one fault at a time, and undoes it before the next.
type nemesis struct {
	*run
	*rand.Rand
}

var (
	workerFaults = []func(nemesis){
		nemesis.killInTransaction, nemesis.killInTransaction, nemesis.killInTransaction, nemesis.killInTransaction,
		nemesis.killAnywhere, nemesis.stopWorker, nemesis.freezeInTransaction, nemesis.freezeInTransaction,
		nemesis.cutOffTxnCoordinator, nemesis.cutOffGroupCoordinator, nemesis.cutOffLeader,
	}
	clusterFaults = []func(nemesis){nemesis.killBroker, nemesis.rollBrokers, nemesis.switchProtocol}
)

// play deals the faults in shuffled rounds, at least one whole round, until the time is up.
func (r *run) play(stream uint64, faults []func(nemesis), afterRound func()) {
	n := nemesis{r, rand.New(rand.NewPCG(*seed, stream))}
	end := time.Now().Add(*duration)
	for round := 0; ; round++ {
		for _, i := range n.Perm(len(faults)) {
			if r.Failed() || round > 0 && time.Now().After(end) {
				return
			}
			faults[i](n)
			n.pause(0, time.Second)
		}
		afterRound()
	}
}

func (n nemesis) pause(least, most time.Duration) {
	time.Sleep(least + time.Duration(n.Int64N(int64(most-least))))
}

func pick[T any](n nemesis, choices ...T) T { return choices[n.IntN(len(choices))] }

// trap has a worker signal itself at a request that belongs to a transaction, before or after the broker sees it.
func (n nemesis) trap(event string, action action) *life {
	for began := time.Now(); ; { // a worker that is rebalancing, say, has no transaction to be caught in
		s, requests := pick(n, n.slots...), []kmsg.Key{kmsg.Produce, kmsg.EndTxn}
		if s.job.model != nil {
			requests = append(requests, kmsg.TxnOffsetCommit)
		} else if s.job.name == sink {
			requests = []kmsg.Key{insertion}
		}
		victim, o := s.current(), order{Action: action, At: pick(n, requests...), After: n.IntN(2) == 0 || s.job.name == sink}
		if victim.order(o) {
			n.note(event, fmt.Sprintf("%s at %s, applied: %t", victim.name, o.step(), o.After))
			return victim
		}
		require.Less(n, time.Since(began), kafka.Patience, "no worker runs transactions")
	}
}

func (n nemesis) killInTransaction() {
	<-n.trap("worker killed in a transaction", die).Exited()
}

func (n nemesis) freezeInTransaction() {
	victim := n.trap("worker frozen in a transaction, past its timeouts", freeze)
	n.pause(timeout+time.Second, 2*timeout)
	victim.Thaw()
}

func (n nemesis) killAnywhere() {
	victim := pick(n, n.slots...).current()
	n.note("worker killed at any point", victim.name)
	victim.Kill()
}

func (n nemesis) stopWorker() {
	victim := pick(n, n.slots...).current()
	n.note("worker stopped in good order", victim.name)
	victim.stopped.Store(true)
	_ = victim.Stop(n) // its supervisor judges the outcome
}

// member picks a worker that has both a group and transactions, or else is of the job named.
func (n nemesis) member(or string) *slot {
	for {
		if s := pick(n, n.slots...); s.job.model != nil || s.job.name == or {
			return s
		}
	}
}

func (n nemesis) cutOffTxnCoordinator() {
	s := n.member(relay)
	id := s.id
	if s.job.name == relay {
		id = relay
	}
	n.cutOff(s, "transaction coordinator", n.cluster.TxnCoordinator(n, id))
}

func (n nemesis) cutOffGroupCoordinator() {
	s := n.member(sink)
	n.cutOff(s, "group coordinator", n.cluster.GroupCoordinator(n, s.job.name))
}

func (n nemesis) cutOffLeader() {
	s := pick(n, n.slots...)
	topic := s.job.output()
	if s.job.name == sink {
		topic = input
	}
	n.cutOff(s, "leader of a partition", n.cluster.Leader(n, topic, n.Int32N(3)))
}

// cutOff parts one worker from one broker, by refusing its connections or by holding its bytes to deliver them late.
func (n nemesis) cutOff(s *slot, role string, node int32) {
	victim, how := s.current(), pick(n, refuse, stall)
	if victim.order(order{Action: how, Addr: n.addrs(s.job)[node-1]}) {
		n.note("worker cut off from its "+role, fmt.Sprintf("%s, broker %d, %s", victim.name, node, how))
		n.pause(timeout/2, 2*timeout)
	}
	victim.order(order{Action: heal})
}

func (n nemesis) killBroker() {
	node := 1 + n.Int32N(3)
	n.note("broker killed", fmt.Sprint(node))
	n.cluster.Kill(node)
	n.pause(0, timeout)
	n.revive(node)
}

func (n nemesis) rollBrokers() {
	for _, i := range n.Perm(3) {
		node := int32(i + 1)
		n.note("broker restarted in a roll", fmt.Sprint(node))
		n.cluster.Stop(n, node)
		n.revive(node)
	}
}

// revive brings a broker back and returns its partitions to it, which moves leaders and coordinators once more.
// Were it back within its session, Kafka itself could tear a transaction: see docs/guarantees.md.
func (n nemesis) revive(node int32) {
	n.cluster.AwaitGone(n, node)
	n.cluster.Restart(n, node)
	n.cluster.AwaitInSync(n)
	kafka.Await(n, "an election", func(ctx context.Context) error {
		_, err := n.cluster.Admin().ElectLeaders(ctx, kadm.ElectPreferredReplica, nil)
		return err
	})
	n.pause(time.Second, timeout)
}

// switchProtocol changes transaction.version. A run on one protocol returns to it once the workers have followed.
func (n nemesis) switchProtocol() {
	flip := func() {
		level := 3 - n.cluster.TransactionVersion(n)
		n.cluster.SetTransactionVersion(n, level)
		n.note(fmt.Sprint("transaction.version set to ", level), "")
		n.pause(metadataInterval+time.Second, metadataInterval+2*time.Second)
	}
	flip()
	flip()
	if *protocol == "both" {
		flip()
	}
}
