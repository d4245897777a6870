package kafka

import (
	"context"
	"slices"

	"github.com/semel/semel"
)

var errNoOffset error = Error{code: ErrNoOffset}

// Commit commits the stored offsets, and returns the assignment with those that were new. With none it gives ErrNoOffset.
func (c *Consumer) Commit() ([]TopicPartition, error) {
	if c.IsClosed() {
		return nil, errClosed
	}
	offsets, err := c.commitStored(context.Background(), c.everyHolding())
	if err != nil {
		return nil, err
	}
	return offsets, nil
}

func (c *Consumer) everyHolding() []*holding {
	c.lock()
	defer c.mu.Unlock()
	return c.holdings(every)
}

func (c *Consumer) commitStored(ctx context.Context, holdings []*holding) ([]TopicPartition, error) {
	c.committing.Lock()
	defer c.committing.Unlock()
	partitions, offsets, nothing := make([]semel.TopicPartition, len(holdings)), semel.Offsets{}, errNoOffset
	c.lock()
	for i, h := range holdings {
		switch partitions[i] = h.grant.TopicPartition; {
		case h.ofGroup && h.grant.Ended():
			nothing = Error{code: ErrAssignmentLost}
		case h.stored.Offset >= 0 && h.stored.Offset > h.committed:
			offsets[partitions[i]] = h.stored
		}
	}
	c.mu.Unlock()
	if len(offsets) == 0 {
		return nil, nothing
	}
	return locate(partitions, offsets), c.commit(ctx, offsets, holdings)
}

// commit needs c.committing, so that an older offset never lands after a newer one.
func (c *Consumer) commit(ctx context.Context, offsets semel.Offsets, holdings []*holding) error {
	if err := c.engine.CommitOffsets(ctx, offsets); err != nil {
		return translate(err)
	}
	c.lock()
	defer c.mu.Unlock()
	for _, h := range holdings {
		if position, named := offsets[h.grant.TopicPartition]; named {
			h.committed = position.Offset
		}
	}
	return nil
}

// CommitOffsets commits the next offsets to read. A member of a group may name only its own partitions.
func (c *Consumer) CommitOffsets(offsets []TopicPartition) ([]TopicPartition, error) {
	if offsets == nil {
		return c.Commit()
	}
	var holdings []*holding
	committed, err := c.each(offsets, func(h *holding, _ *TopicPartition) {
		if h != nil {
			holdings = append(holdings, h)
		}
	})
	next := offsetsOf(offsets)
	if err == nil && len(next) == 0 {
		err = errNoOffset
	}
	if err == nil {
		c.committing.Lock()
		defer c.committing.Unlock()
		err = c.commit(context.Background(), next, holdings)
	}
	if err != nil {
		return nil, err
	}
	return committed, nil
}

// CommitMessage commits the offset after m.
func (c *Consumer) CommitMessage(m *Message) ([]TopicPartition, error) {
	return after(m, c.CommitOffsets)
}

// StoreMessage stores the offset after m.
func (c *Consumer) StoreMessage(m *Message) (storedOffsets []TopicPartition, err error) {
	return after(m, c.StoreOffsets)
}

func after(m *Message, use func([]TopicPartition) ([]TopicPartition, error)) ([]TopicPartition, error) {
	if m == nil || m.TopicPartition.Error != nil || m.TopicPartition.Offset < 0 {
		return nil, invalid("the message is nil, has an error, or has no offset")
	}
	next := m.TopicPartition
	next.Offset++
	return use([]TopicPartition{next})
}

// StoreOffsets sets the next offsets to read, for a later commit. It needs enable.auto.offset.store=false,
// and fails only if no partition is assigned; the result has each one's Error.
func (c *Consumer) StoreOffsets(offsets []TopicPartition) (storedOffsets []TopicPartition, err error) {
	if !c.IsClosed() && c.settings.AutoStore {
		return offsets, Error{code: ErrInvalidArg}
	}
	storedOffsets, err = c.each(offsets, func(h *holding, p *TopicPartition) {
		switch {
		case h != nil:
			h.stored = p.position()
		case c.client.Topic(p.key().Topic) != nil:
			p.Error = Error{code: ErrState}
		default:
			p.Error = c.notHeld(p)
		}
	})
	if n := len(storedOffsets); n > 0 && !slices.ContainsFunc(storedOffsets, func(p TopicPartition) bool { return p.Error == nil }) {
		err = storedOffsets[n-1].Error
	}
	return storedOffsets, err
}

// Committed returns the group's offsets, with OffsetInvalid where there is none. It waits for pending transactions.
func (c *Consumer) Committed(partitions []TopicPartition, timeoutMs int) (offsets []TopicPartition, err error) {
	if c.IsClosed() {
		return nil, errClosed
	}
	if len(partitions) == 0 {
		return []TopicPartition{}, nil
	}
	ctx, cancel := within(timeoutMs)
	defer cancel()
	keys := keysOf(partitions)
	found, err := c.engine.Committed(ctx, keys...)
	if err != nil && ctx.Err() != nil {
		return nil, timedOut(err)
	} else if err != nil {
		return nil, translate(err)
	}
	return locate(keys, found), nil
}

func (c *Consumer) commitRegularly() {
	for c.client.Sleep(c.life, c.settings.AutoCommitInterval) {
		c.commitAutomatically(c.everyHolding())
	}
}

// commitAutomatically has nobody to return an error to, so its result is an event.
func (c *Consumer) commitAutomatically(holdings []*holding) {
	if !c.settings.AutoCommit || c.transactional.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(c.life, c.client.Config.RequestTimeout)
	defer cancel()
	offsets, err := c.commitStored(ctx, holdings)
	if offsets == nil {
		return
	}
	if err != nil {
		c.client.Warn("kafka: an automatic commit failed", errorAttr(err))
	}
	c.announce(OffsetsCommitted{err, offsets})
}
