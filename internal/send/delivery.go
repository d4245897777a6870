package send

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
)

// Receipt says where a record was stored.
type Receipt struct {
	Topic     string
	Partition int32
	Offset    int64 // -1 if the broker did not say, as with NoAck
	Time      time.Time
}

// Delivery is one record's share of a tracker.
type Delivery struct {
	tracker   *tracker
	timestamp int64
	index     int32
}

// tracker holds the outcome of the records that were batched together. It outlives
// their bytes, and has several results only if the batch had to be split.
// The partition's lock guards it until done; after that it never changes.
type tracker struct {
	part         *Partition
	round        *Round
	created      time.Time
	createdNanos int64
	charge       int // on the budget

	pieces    int // unfinished batches
	results   []result
	done      chan struct{} // made for the first waiter
	callbacks []callback

	serial       uint64 // these three belong to the ledger
	older, newer *tracker

	batch  batch // saves an allocation each
	result [1]result
}

// result is the outcome of count records, from the tracker's index first.
type result struct {
	first, count int32
	offset       int64
	appendTime   int64 // -1 unless the broker replaced the timestamps
	err          error
	culprits     map[int32]string
}

func (t *tracker) add(r result) {
	t.results = append(t.results, r)
	if t.pieces--; t.pieces > 0 {
		return
	}
	slices.SortFunc(t.results, func(a, b result) int { return cmp.Compare(a.first, b.first) })
	p := t.part.topic.producer
	p.opts.Budget.give(t.charge)
	if len(t.callbacks) > 0 {
		p.Callbacks.enqueue(job{tracker: t, callbacks: t.callbacks})
		t.callbacks = nil
	}
	p.ledger.remove(t)
	if t.done != nil {
		close(t.done)
	}
}

// pending returns a channel that is closed when the tracker is done, or nil if it is.
func (t *tracker) pending() <-chan struct{} {
	t.part.mu.Lock()
	defer t.part.mu.Unlock()
	if t.pieces == 0 {
		return nil
	}
	if t.done == nil {
		t.done = make(chan struct{})
	}
	return t.done
}

func (t *tracker) outcome(index int32, timestamp int64) (Receipt, error) {
	r := &t.results[0]
	if len(t.results) > 1 {
		r = &t.results[sort.Search(len(t.results), func(i int) bool { return t.results[i].first > index })-1]
	}
	receipt := Receipt{Topic: t.part.Topic, Partition: t.part.Partition, Offset: -1}
	if r.err != nil {
		return receipt, r.errorOf(index)
	}
	if r.offset >= 0 {
		receipt.Offset = r.offset + int64(index-r.first)
	}
	if r.appendTime >= 0 {
		timestamp = r.appendTime
	}
	receipt.Time = time.UnixMilli(timestamp)
	return receipt, nil
}

var errNoDelivery = errors.New("nothing was sent: Send returned an error with this Delivery")

// Wait returns the record's outcome. If ctx ends first, that is unknown, and Wait may be called again.
func (d Delivery) Wait(ctx context.Context) (Receipt, error) {
	t := d.tracker
	if t == nil {
		return Receipt{Offset: -1}, errNoDelivery
	}
	if done := t.pending(); done != nil {
		p := t.part.topic.producer
		if p.config.Linger == 0 {
			p.release()
		}
		select {
		case <-done:
		case <-ctx.Done():
			return Receipt{Topic: t.part.Topic, Partition: t.part.Partition, Offset: -1},
				fmt.Errorf("%w: the record for %v is still being sent: %w", semel.ErrUnknownOutcome, t.part, cluster.Ended(ctx, p.Trouble()))
		}
	}
	return t.outcome(d.index, d.timestamp)
}

// Err returns the record's error if it has failed by now.
func (d Delivery) Err() error {
	if d.tracker == nil || d.tracker.pending() != nil {
		return nil
	}
	_, err := d.tracker.outcome(d.index, d.timestamp)
	return err
}

// OnDone has the producer's Callbacks run fn with the record's outcome.
func (d Delivery) OnDone(fn func(Receipt, error)) {
	t := d.tracker
	switch {
	case fn == nil:
		return
	case t == nil:
		fn(Receipt{Offset: -1}, errNoDelivery)
		return
	}
	c := callback{fn: fn, timestamp: d.timestamp, index: d.index}
	callbacks := &t.part.topic.producer.Callbacks
	t.part.mu.Lock()
	defer t.part.mu.Unlock()
	if t.callbacks == nil {
		t.callbacks = callbacks.spareList()
	}
	if t.callbacks = append(t.callbacks, c); t.pieces == 0 {
		callbacks.enqueue(job{tracker: t, callbacks: t.callbacks})
		t.callbacks = nil
	}
}
