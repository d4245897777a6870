package send

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// Partition drives one window. It lives as long as the producer, whatever the metadata
// says, because its sequence numbers must.
type Partition struct {
	semel.TopicPartition
	topic *topic
	held  bool // SendAll has mu; nothing else uses this

	mu sync.Mutex
	window
	open        *batch // the last of queue, while it takes records
	lastSize    int    // of the batch before, to size the next
	stickyBytes int    // of keyless records since it became the sticky partition

	sink     *sink // the leader's, or nil
	listedOn *sink
	flyingOn *sink
	asked    *Round // the last round that it asked to be registered in
	admitted *Round

	failures int // in a row
	lastErr  error
	paused   bool
	resume   *time.Timer
}

// next returns the batch that may go to the leader now. The caller holds mu, as for all below unless it says so.
func (part *Partition) next(current *Identity) *batch {
	p := part.topic.producer
	b := part.sendable(current, p.opts.window)
	if b == nil || part.paused || part.sink == nil || part.flying > 0 && part.flyingOn != part.sink {
		return nil
	}
	if round := b.tracker.round; round.transactional() && part.admitted != round {
		return nil
	}
	return b
}

// list puts the partition on its sink's list if it has a batch to send, and returns that sink to be woken.
func (part *Partition) list() *sink {
	b := part.next(part.topic.producer.identity.Load())
	if b == nil {
		return nil
	}
	if full := b.room == 0; part.listedOn != part.sink || full {
		part.sink.add(part, part.listedOn != part.sink, full)
		part.listedOn = part.sink
		return part.sink
	}
	return nil
}

func (part *Partition) schedule() {
	if s := part.list(); s != nil {
		cluster.Signal(s.wake)
	}
}

func (part *Partition) closeOpen() {
	if b := part.open; b != nil {
		b.close()
		part.open, part.lastSize = nil, b.size
	}
}

// ripen locks, and ends the linger. The caller wakes the sinks.
func (part *Partition) ripen() {
	part.mu.Lock()
	defer part.mu.Unlock()
	if part.open != nil {
		part.open.ripe = true
	}
	part.list()
}

// take locks, and puts the next batch in flight on s.
func (part *Partition) take(s *sink) *batch {
	part.mu.Lock()
	defer part.mu.Unlock()
	if part.listedOn != s {
		return nil
	}
	part.listedOn = nil
	current := part.topic.producer.identity.Load()
	b := part.next(current)
	if b == nil || part.sink != s {
		return nil
	}
	if b == part.open {
		part.closeOpen()
		part.unstick()
	}
	if limit := int(part.topic.batchLimit.Load()); b.size > limit && b.count > 1 && (b.tooLarge || !b.inDoubt) {
		part.queue = slices.Replace(part.queue, part.flying, part.flying+1, b.split(limit)...)
		b = part.queue[part.flying]
	}
	part.launch(b, current)
	part.flyingOn = s
	part.list()
	return b
}

// reply is an answer with what the user is told of it.
type reply struct {
	answer
	err        error // why the answer was lost
	offset     int64
	appendTime int64
	detail     string
	culprits   []protocol.ProduceResponseBatchIndexAndErrorMessage
}

// landed locks, and acts on the reply to a batch.
func (part *Partition) landed(b *batch, r *reply) {
	part.mu.Lock()
	defer part.mu.Unlock()
	defer part.schedule()
	if b.finished { // given up while in flight
		b.flying = false
		b.free()
		return
	}
	p := part.topic.producer
	verdict := part.land(b, r.answer, b.tracker.round.transactional())
	if verdict == stored {
		part.failures, part.lastErr = 0, nil
		res := result{offset: r.offset, appendTime: r.appendTime}
		if b.inDoubt && r.appendTime == b.maxTimestamp {
			res.appendTime = -1 // a duplicate is answered with its newest timestamp, whatever the topic's type
		}
		part.finish(part.remove(0), res)
		return
	}
	if b.inDoubt {
		b.tracker.round.doubted.Store(true)
	}
	if b != part.queue[0] || !r.lost && r.code == 0 {
		return
	}
	part.lastErr = explain(part, r)
	if verdict == resend && (b.attempts >= p.opts.MaxAttempts || p.config.Guarantee == NoAck && b.inDoubt) {
		verdict = fail
	}
	switch verdict {
	case resend:
		p.counters.retries.Add(1)
		if r.code == protocol.ErrNotEnoughReplicas && b.attempts == 1 && b.tracker.round.transactional() {
			return // also said when the broker's check of the transaction has collided with that of its offsets
		}
		p.client.Refresh()
		part.pause()
	case renumber:
		if r.code == protocol.ErrOutOfOrderSequenceNumber && b.identity == p.identity.Load() {
			p.client.Warn("kafka: a leader does not know this producer's last batch, as after an unclean election; going on under a new epoch",
				slog.String("partition", part.String()))
		}
		p.retire(b.identity)
		b.identity = nil
		part.pause()
	case split:
		part.topic.batchLimit.Store(min(int64(b.size/2), part.topic.batchLimit.Load()))
	default:
		part.giveUp(0, part.lastErr, r.culprits)
	}
}

func (part *Partition) pause() {
	part.failures++
	part.paused = true
	pause := part.topic.producer.client.Backoff(part.failures)
	if part.resume != nil {
		part.resume.Reset(pause)
		return
	}
	part.resume = time.AfterFunc(pause, func() {
		part.mu.Lock()
		defer part.mu.Unlock()
		part.paused = false
		part.schedule()
	})
}

// route locks, and points the partition at its leader's sink.
func (part *Partition) route(s *sink) {
	part.mu.Lock()
	defer part.mu.Unlock()
	if s != part.sink {
		part.sink, part.proven, part.paused = s, nil, false
	}
	if s == nil && len(part.queue) > 0 {
		part.topic.producer.client.Refresh()
	}
	part.schedule()
}

// giveUp fails queue[i].
func (part *Partition) giveUp(i int, cause error, culprits []protocol.ProduceResponseBatchIndexAndErrorMessage) {
	if part.queue[i] == part.open {
		part.closeOpen()
	}
	b := part.remove(i)
	if b.flying {
		part.flyingOn.abandon() // a connection that sits on one request holds up the rest
	}
	if b.identity != nil {
		part.topic.producer.retire(b.identity)
	}
	if b.inDoubt {
		cause = fmt.Errorf("%w: %w", semel.ErrUnknownOutcome, cause)
	}
	part.finish(b, result{err: fmt.Errorf("sending to %v: %w", part, cause), culprits: reasons(culprits, b)})
}

// purge locks, and fails the batches from the newest back.
func (part *Partition) purge(cause error, inDoubtToo bool) {
	part.mu.Lock()
	defer part.mu.Unlock()
	keep := len(part.queue)
	for keep > 0 && (inDoubtToo || !part.queue[keep-1].flying && !part.queue[keep-1].inDoubt) {
		keep--
	}
	for len(part.queue) > keep {
		part.giveUp(keep, cause, nil)
	}
	if keep == 0 {
		part.failures, part.lastErr, part.paused = 0, nil, false
	}
}

// ErrExpired is in the error of a record that was not acknowledged within DeliveryTimeout.
var ErrExpired = errors.New("not acknowledged within DeliveryTimeout")

// expire locks, and fails what is left of t.
func (part *Partition) expire(t *tracker) {
	part.mu.Lock()
	defer part.mu.Unlock()
	cause := fmt.Errorf("%w (%v)", ErrExpired, part.topic.producer.config.DeliveryTimeout)
	if last := part.trouble(); last != nil {
		cause = fmt.Errorf("%w; last error: %w", cause, last)
	}
	for len(part.queue) > 0 && part.queue[0].tracker == t {
		part.giveUp(0, cluster.Transient(cause), nil)
	}
	part.schedule()
}

// trouble returns why the partition is not making progress, if that is known.
func (part *Partition) trouble() error {
	if _, err := part.topic.producer.client.Refreshed(); err != nil && !semel.Retriable(err) {
		return err
	}
	if part.sink == nil {
		return fmt.Errorf("%v: %w", part, protocol.ErrLeaderNotAvailable)
	}
	return cmp.Or(part.sink.trouble(), part.lastErr)
}

// finish records the result of a batch that has left the window.
func (part *Partition) finish(b *batch, r result) {
	p, t := part.topic.producer, b.tracker
	b.finished = true
	if r.err == nil {
		p.counters.batches.Add(1)
		p.counters.records.Add(int64(b.count))
		p.counters.bytes.Add(int64(len(b.bytes)))
	} else {
		p.counters.failed.Add(int64(b.count))
	}
	if !b.flying {
		b.free()
	}
	r.first, r.count = b.first, b.count
	t.round.observe(part, &r)
	t.add(r)
}
