package send

import (
	"context"
	"fmt"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// Now is the timestamp of a record that takes the time at which it is appended.
const Now = -1

// Timestamp returns a message's time in milliseconds, or Now.
func Timestamp(msg *semel.Message) (int64, error) {
	if msg.Time.IsZero() {
		return Now, nil
	}
	timestamp := msg.Time.UnixMilli()
	if timestamp < 0 {
		return 0, fmt.Errorf("the Time of a message for topic %q is %v, and Kafka stores none before 1970: %w",
			msg.Topic, msg.Time, protocol.ErrInvalidTimestamp)
	}
	return timestamp, nil
}

// Send copies msg into a batch. It waits only for a topic's first metadata and for
// buffer space, so with a context that has ended it never blocks.
func (r *Round) Send(ctx context.Context, msg *semel.Message) (Delivery, error) {
	timestamp, err := Timestamp(msg)
	if err == nil {
		err = r.refusal()
	}
	if err != nil {
		return Delivery{}, err
	}
	to, err := r.producer.Route(ctx, msg)
	if err != nil {
		return Delivery{}, err
	}
	size := protocol.RecordBodySize(msg.Key, msg.Value, msg.Headers)
	b, err := r.lockRoom(ctx, to, size)
	if err != nil {
		return Delivery{}, err
	}
	d := b.addRecord(size, timestamp)
	b.bytes = protocol.AppendRecordBody(b.bytes, msg.Key, msg.Value, msg.Headers)
	r.unlockRoom(b)
	return d, nil
}

// stickyBytes is how much keyless data one partition gets before the next has its turn.
const stickyBytes = 64 << 10

// lockRoom returns an open batch with room for a record, and its partition locked.
func (r *Round) lockRoom(ctx context.Context, part *Partition, bodySize int) (*batch, error) {
	need := bodySize + protocol.MaxRecordPrefixSize
	keyless := part.Partition < 0
	if keyless {
		part = part.topic.sticky.Load()
	}
	part.mu.Lock()
	if keyless {
		if part.stickyBytes += need; part.stickyBytes >= stickyBytes {
			part.unstick()
		}
	}
	if r.fits(part.open, need) {
		return part.open, nil
	}
	b, err := r.makeRoom(ctx, part, need)
	if err != nil {
		part.mu.Unlock()
	}
	return b, err
}

func (r *Round) fits(b *batch, need int) bool {
	return b != nil && len(b.bytes)+need <= b.room && b.tracker.round == r
}

// unlockRoom follows lockRoom, once the record has been added.
func (r *Round) unlockRoom(b *batch) {
	part := b.tracker.part
	if int(b.count) == r.producer.opts.BatchRecords {
		r.sendFull(part)
	}
	part.mu.Unlock()
}

// sendFull closes the partition's open batch, which ends its linger.
func (r *Round) sendFull(part *Partition) {
	part.closeOpen()
	part.schedule()
	r.signalDue()
}

// CheckSize refuses a record that could never be buffered.
func (p *Producer) CheckSize(topic string, bodySize int) error {
	limit := min(p.opts.Budget.limit, maxBatchSize)
	if protocol.BatchHeaderSize+protocol.MaxRecordPrefixSize+bodySize > limit {
		return fmt.Errorf("a record of %d bytes for topic %q does not fit in BufferBytes (%d): %w",
			bodySize, topic, limit, protocol.ErrMessageTooLarge)
	}
	return nil
}

// makeRoom grows the open batch or starts another. It lets go of the lock while it waits.
// It would rather wait than close a small batch: a broker's work goes by batches.
func (r *Round) makeRoom(ctx context.Context, part *Partition, need int) (*batch, error) {
	p, budget := r.producer, r.producer.opts.Budget
	if err := p.CheckSize(part.Topic, need-protocol.MaxRecordPrefixSize); err != nil {
		return nil, err
	}
	credit := 0 // taken from the budget by waiting
	defer func() { budget.give(credit) }()
	for waited := false; ; waited = true {
		if err := r.refusal(); err != nil {
			return nil, err
		}
		if b := part.open; b != nil && len(b.bytes)+need <= b.room {
			return b, nil
		}
		size, limit, cost := r.nextBuffer(part, need, credit)
		slowCallbacks := !waited && p.Callbacks.behind(budget.limit/bytesPerCallback)
		if !slowCallbacks && (cost <= credit || budget.tryTake(cost-credit)) {
			credit = max(credit-cost, 0)
			return r.useBuffer(part, size, limit, waited)
		}
		budget.give(credit)
		credit = 0
		part.mu.Unlock()
		err := r.awaitBudget(ctx, cost, slowCallbacks)
		part.mu.Lock()
		if err != nil {
			return nil, err
		}
		credit = cost
	}
}

// nextBuffer closes the open batch if the record must not join it, and sizes the buffer that takes the record.
func (r *Round) nextBuffer(part *Partition, need, credit int) (size, limit, cost int) {
	budget := r.producer.opts.Budget
	limit = int(part.topic.batchLimit.Load())
	if b := part.open; b != nil {
		if len(b.bytes)+need <= limit {
			size = max(min(2*b.tracker.charge, limit), b.tracker.charge, len(b.bytes)+need)
			return size, limit, budget.cost(size) - b.tracker.charge
		}
		r.sendFull(part)
	}
	least := protocol.BatchHeaderSize + need
	size = min(part.lastSize, limit, budget.limit/16) // a guess must leave room for other partitions
	if credit > 0 {
		size = min(size, credit)
	}
	size = max(size, least)
	return size, max(limit, least), budget.cost(size)
}

// useBuffer moves the open batch to a buffer that has been paid for, or starts a batch in it.
func (r *Round) useBuffer(part *Partition, size, limit int, scarce bool) (b *batch, err error) {
	if b = part.open; b != nil {
		old := b.buffer
		b.buffer = newBuffer(size)
		b.bytes = append(b.bytes, old.bytes...)
		old.free()
		b.tracker.charge = r.producer.opts.Budget.cost(size)
		b.room = min(b.tracker.charge, limit)
	} else if b, err = r.startBatch(part, size, limit); err != nil {
		return nil, err
	}
	if scarce && !b.ripe { // others may be waiting for its room
		b.ripe = true
		part.schedule()
		r.signalDue()
	}
	return b, nil
}

// bytesPerCallback is the memory that a waiting OnDone function is taken to hold.
const bytesPerCallback = 128

func (r *Round) awaitBudget(ctx context.Context, cost int, slowCallbacks bool) error {
	p := r.producer
	p.release()
	p.wakeSinks(true)
	if slowCallbacks {
		if err := p.Callbacks.Wait(ctx); err != nil {
			return err
		}
	}
	if !p.opts.Budget.tryTake(cost) && p.opts.Budget.take(ctx, cost) != nil {
		return fmt.Errorf("waiting for room in BufferBytes: %w", cluster.Ended(ctx, p.Trouble()))
	}
	return nil
}

// startBatch opens a batch whose cost has been taken from the budget.
func (r *Round) startBatch(part *Partition, size, limit int) (*batch, error) {
	p := r.producer
	t := &tracker{part: part, round: r, created: time.Now(), charge: p.opts.Budget.cost(size), pieces: 1}
	t.createdNanos, t.results = t.created.UnixNano(), t.result[:0]
	if err := p.ledger.add(t); err != nil {
		p.opts.Budget.give(t.charge)
		return nil, err
	}
	b := &t.batch
	*b = batch{buffer: newBuffer(size), tracker: t, room: min(t.charge, limit), ripe: p.opts.hold == 0}
	b.bytes = b.bytes[:protocol.BatchHeaderSize]
	part.open, part.queue = b, append(part.queue, b)
	if part.sink == nil {
		p.client.Refresh()
	}
	part.schedule()
	if !b.ripe && !p.lingering.Swap(true) {
		p.linger.Reset(p.opts.hold)
	}
	return b, nil
}
