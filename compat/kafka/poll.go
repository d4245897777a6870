package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/read"
)

// A portion is one partition's messages that have been taken from the engine and not yet handed out.
type portion struct {
	part    read.Part
	holding *holding
	parcels []*parcel
	epoch   int32
}

// heedInterval is how long messages may be handed out before the engine is polled again, so
// that it sees the program alive and can rebalance.
const heedInterval = time.Millisecond

// Poll returns one event. It returns nil after timeoutMs, unless that is negative, and after a rebalance.
func (c *Consumer) Poll(timeoutMs int) (event Event) {
	if event = c.take(false); event != nil {
		return event
	}
	ctx, cancel := within(timeoutMs)
	defer cancel()
	for c.refill(ctx) {
		if event = c.take(true); event != nil || ctx.Err() != nil {
			return event
		}
	}
	return nil
}

// ReadMessage polls until a message or an Error comes, and drops other events. A negative timeout is none.
func (c *Consumer) ReadMessage(timeout time.Duration) (*Message, error) {
	var deadline time.Time
	for !c.IsClosed() {
		event := c.take(false)
		if event == nil {
			if deadline.IsZero() {
				deadline = time.Now().Add(timeout)
			}
			if timeout < 0 {
				event = c.Poll(-1)
			} else if left := time.Until(deadline); left > 0 {
				event = c.Poll(int(left.Milliseconds()) + 1)
			} else if event = c.Poll(0); event == nil {
				return nil, Error{code: ErrTimedOut}
			}
		}
		switch e := event.(type) {
		case *Message:
			return e, nil
		case Error:
			return nil, e
		case nil:
			if c.isClosing() {
				return nil, errClosed
			}
		}
	}
	return nil, errClosed
}

func (c *Consumer) isClosing() bool {
	c.lock()
	defer c.mu.Unlock()
	return c.closing
}

func (c *Consumer) announce(e Event) {
	c.lock()
	defer c.mu.Unlock()
	if len(c.queue) < maxQueuedEvents {
		c.queue = append(c.queue, e)
	}
	c.interrupt()
}

// take hands out the next event, if there is one and the engine has been polled lately.
func (c *Consumer) take(justPolled bool) Event {
	c.lock()
	defer c.mu.Unlock()
	event := c.peek(justPolled)
	if event != nil {
		c.handedOut(event)
	}
	return event
}

func (c *Consumer) peek(justPolled bool) Event {
	if c.closing {
		return nil
	}
	if len(c.queue) == 0 && (justPolled || time.Since(c.polledAt) < heedInterval) {
		if m := c.nextMessage(); m != nil {
			return m
		}
	}
	if len(c.queue) > 0 {
		return c.queue[0]
	}
	return nil
}

// nextMessage returns nil if there is none, or if an event has come first.
func (c *Consumer) nextMessage() *Message {
	for len(c.portions) > 0 && len(c.queue) == 0 {
		switch p := &c.portions[0]; {
		case p.holding.released || p.part.Stale():
		case len(p.parcels) > 0 && p.holding.paused:
			c.engine.SeekGrant(p.part.Grant, semel.Position{Offset: int64(p.parcels[0].TopicPartition.Offset)})
		case len(p.parcels) > 0:
			return &p.parcels[0].Message
		default:
			if p.part.End != p.part.Start { // past markers and aborted messages
				c.advance(p.holding, p.part.End)
			}
			if p.part.AtEnd && c.settings.PartitionEOF {
				eof := at(p.part.Grant.TopicPartition, semel.Position{Offset: p.part.End.Offset})
				eof.Error = Error{code: ErrPartitionEOF}
				c.queue = append(c.queue, PartitionEOF(eof))
			}
		}
		c.portions[0], c.portions = portion{}, c.portions[1:]
	}
	return nil
}

// handedOut notes that the program has what peek returned. It may be changing the message by now.
func (c *Consumer) handedOut(event Event) {
	if _, isMessage := event.(*Message); !isMessage {
		c.queue[0], c.queue = nil, c.queue[1:]
		return
	}
	p := &c.portions[0]
	p.holding.handed = p.parcels[0].offset + 1
	c.advance(p.holding, semel.Position{Offset: p.holding.handed}.WithLeaderEpoch(p.epoch))
	p.parcels[0], p.parcels = nil, p.parcels[1:]
}

func (c *Consumer) advance(h *holding, to semel.Position) {
	if h.position = to; c.settings.AutoStore {
		h.stored = to
	}
}

// refill polls the engine once, and waits only if there is nothing to hand out. It returns false
// after a rebalance, if another goroutine kept the engine until ctx ended, and once Close has begun.
func (c *Consumer) refill(ctx context.Context) bool {
	if !trySend(c.turn, struct{}{}) {
		select {
		case c.turn <- struct{}{}:
		case <-ctx.Done():
			return false
		}
	}
	defer func() { <-c.turn }()
	poll, interrupt := context.WithCancel(context.Background())
	defer interrupt()

	c.lock()
	closing, failed, lost, rebalances := c.closing, c.failed, len(c.lost) > 0 && len(c.queue) == 0, c.rebalances
	if c.interrupt = interrupt; closing || lost || c.nextMessage() != nil || len(c.queue) > 0 {
		interrupt()
	}
	c.mu.Unlock()
	switch {
	case closing:
		return false
	case lost:
		c.serveLoss()
		return false
	}
	wait := lastChance{poll, ctx, interrupt}
	if failed {
		<-wait.Done()
		return true
	}
	batch, err := c.engine.Poll(wait)
	return c.stock(batch, err) == rebalances
}

// lastChance is a context that follows timeout only once somebody waits for it. So a poll whose
// time is up, as Poll(0)'s is from the start, still gets the records that are ready.
type lastChance struct {
	context.Context
	timeout context.Context
	cancel  context.CancelFunc
}

func (l lastChance) Done() <-chan struct{} {
	context.AfterFunc(l.timeout, l.cancel)
	return l.Context.Done()
}

// stock keeps what the engine returned, and returns how many rebalances have been served.
func (c *Consumer) stock(batch *read.Batch, err error) int {
	var portions []portion
	if batch != nil {
		portions = c.unpack(batch)
	}
	trouble := err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, semel.ErrClosed)
	final := trouble && c.engine.Seek(nil) != nil // which does nothing but ask whether the engine still works
	c.lock()
	defer c.mu.Unlock()
	c.polledAt = time.Now()
	for _, p := range portions {
		if p.holding = c.held[p.part.Grant.TopicPartition]; p.holding != nil {
			c.portions = append(c.portions, p)
		}
	}
	if trouble {
		e := translate(err)
		e.fatal, c.failed = final, final
		c.queue = append(c.queue, e)
	}
	return c.rebalances
}

// unpack copies the records, since the engine reuses their memory.
func (c *Consumer) unpack(batch *read.Batch) []portion {
	a, parcels := &c.arena, make([]*parcel, 0, batch.Len())
	portions := make([]portion, len(batch.Parts()))
	for i, part := range batch.Parts() {
		first, epoch, kind := len(parcels), int32(-1), TimestampCreateTime
		if part.Len > 0 {
			epoch = part.After(part.Start.Offset).LeaderEpoch()
		}
		if part.LogAppendTime() {
			kind = TimestampLogAppendTime
		}
		part.Each(func(r semel.Record) bool {
			m := a.parcel(r.Topic)
			m.offset, m.TopicPartition.Partition, m.TopicPartition.Offset = r.Offset, r.Partition, Offset(r.Offset)
			m.Key, m.Value, m.Headers = a.clone(r.Key), a.clone(r.Value), cloneHeaders(a, r.Headers)
			if !r.Time.IsZero() {
				m.Timestamp, m.TimestampType = r.Time, kind
			}
			if epoch >= 0 {
				m.epoch, m.TopicPartition.LeaderEpoch, m.LeaderEpoch = epoch, &m.epoch, &m.epoch
			}
			parcels = append(parcels, m)
			return true
		})
		portions[i] = portion{part: part, parcels: parcels[first:], epoch: epoch}
	}
	return portions
}
