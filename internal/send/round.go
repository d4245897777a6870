package send

import (
	"context"
	"iter"
	"sync/atomic"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
)

// Round is the records of one transaction, or all those of a producer that has none.
// A transaction's records wait until their partition has been registered and admitted.
type Round struct {
	producer   *Producer
	maxVersion int16       // of Produce, or 0
	failed     func(error) // nil outside a transaction
	due        chan struct{}

	sealed  atomic.Pointer[error]
	doubted atomic.Bool
	witness atomic.Pointer[Place]

	newcomers []*Partition // guarded by the ledger's lock
	probes    []*tracker   // the first batches of the partitions last admitted; only Admit's caller uses it
}

// Place is where a record was stored.
type Place struct {
	semel.TopicPartition
	Offset int64
}

// lastClassicProduce is the newest Produce that does not register its own partitions.
const lastClassicProduce = 11

// Begin starts a transaction's round; the last must be sealed and drained. failed is
// told of each batch that fails, under a lock, so it must not call the pipeline.
func (p *Producer) Begin(identity *Identity, v2 bool, failed func(error)) *Round {
	r := &Round{producer: p, failed: failed, due: make(chan struct{}, 1)}
	if !v2 {
		r.maxVersion = lastClassicProduce
	}
	p.identity.Store(identity)
	p.round.Store(r)
	return r
}

func (r *Round) transactional() bool { return r.failed != nil }

// Seal makes later sends fail with reason.
func (r *Round) Seal(reason error) { r.sealed.Store(&reason) }

func (r *Round) refusal() error {
	if reason := r.sealed.Load(); reason != nil {
		return *reason
	}
	return nil
}

// Due fires when there may be Newcomers that should wait no longer.
func (r *Round) Due() <-chan struct{} { return r.due }

func (r *Round) signalDue() {
	if r.transactional() {
		cluster.Signal(r.due)
	}
}

// ask makes a partition a newcomer, unless it has been one. The caller holds the ledger's lock.
func (r *Round) ask(part *Partition) {
	if part.asked != r {
		part.asked = r
		r.newcomers = append(r.newcomers, part)
	}
}

// Expect makes newcomers of the partitions that will be sent to, as far as routing has chosen them.
func (r *Round) Expect(parts iter.Seq[*Partition]) {
	l := &r.producer.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	for part := range parts {
		if part.Partition >= 0 {
			r.ask(part)
		}
	}
}

// Newcomers returns, once each, the partitions that have been sent to.
func (r *Round) Newcomers() []*Partition {
	r.producer.release()
	l := &r.producer.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	parts := r.newcomers
	r.newcomers = nil
	select {
	case <-r.due:
	default:
	}
	return parts
}

// OneLeader reports whether one broker is known to lead all the partitions.
func OneLeader(parts []*Partition) bool {
	var leader *sink
	for _, part := range parts {
		part.mu.Lock()
		s := part.sink
		part.mu.Unlock()
		if s == nil || leader != nil && s != leader {
			return false
		}
		leader = s
	}
	return true
}

// Admit lets the batches of registered partitions go.
func (r *Round) Admit(parts []*Partition) {
	r.probes = r.probes[:0]
	for _, part := range parts {
		part.mu.Lock()
		part.admitted = r
		if len(part.queue) > 0 {
			part.queue[0].ripe = true
			r.probes = append(r.probes, part.queue[0].tracker)
		}
		part.list()
		part.mu.Unlock()
	}
	r.producer.wakeSinks(true)
}

// AwaitAdmitted waits until each partition of the last Admit has had its first batch answered.
func (r *Round) AwaitAdmitted(ctx context.Context) {
	for _, t := range r.probes {
		if done := t.pending(); done != nil {
			select {
			case <-done:
			case <-ctx.Done():
				return
			}
		}
	}
}

// Tainted reports whether the round used up sequence numbers in vain, or sent a request
// that a broker may still act on. Its epoch must then not be used again.
func (r *Round) Tainted() bool { return r.doubted.Load() || r.producer.identity.Load() == nil }

// Witness returns the place of one record of the round, or nil.
func (r *Round) Witness() *Place { return r.witness.Load() }

func (r *Round) observe(part *Partition, res *result) {
	switch {
	case !r.transactional():
	case res.err != nil:
		r.failed(res.err)
	case res.offset >= 0 && r.witness.Load() == nil:
		r.witness.Store(&Place{part.TopicPartition, res.offset})
	}
}
