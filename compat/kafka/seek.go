package kafka

import (
	"context"
	"slices"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/read"
)

var starts = map[Offset]read.Start{OffsetBeginning: read.Oldest, OffsetEnd: read.Newest, OffsetStored: read.Stored, OffsetInvalid: read.Stored}

func (o Offset) seekable() bool {
	_, named := starts[o]
	return named || o >= 0 || o <= offsetTailBase
}

// Seek moves an assigned partition. No message fetched before it is returned afterwards.
func (c *Consumer) Seek(partition TopicPartition, ignoredTimeoutMs int) error {
	results, err := c.SeekPartitions([]TopicPartition{partition})
	if err != nil {
		return err
	}
	return results[0].Error
}

// SeekPartitions is Seek for several partitions, which it returns with each one's Error.
func (c *Consumer) SeekPartitions(partitions []TopicPartition) ([]TopicPartition, error) {
	return c.each(partitions, func(h *holding, p *TopicPartition) {
		switch {
		case h == nil:
			p.Error = c.notHeld(p)
		case !p.Offset.seekable():
			p.Error = Error{code: ErrInvalidArg}
		default:
			p.Error = c.seek(h, *p)
		}
	})
}

// each returns a copy of partitions that f has been through, under the mutex. h is nil for one that is not held.
func (c *Consumer) each(partitions []TopicPartition, f func(h *holding, p *TopicPartition)) ([]TopicPartition, error) {
	if c.IsClosed() {
		return nil, errClosed
	}
	partitions = slices.Clone(partitions)
	c.lock()
	defer c.mu.Unlock()
	for i := range partitions {
		p := &partitions[i]
		p.Error = nil
		f(c.held[p.key()], p)
	}
	return partitions, nil
}

func (c *Consumer) notHeld(p *TopicPartition) error {
	if c.known[p.key()] {
		return Error{code: ErrState}
	}
	return Error{code: ErrUnknownPartition}
}

func (c *Consumer) seek(h *holding, to TopicPartition) error {
	if h.grant.Ended() {
		return Error{code: ErrState}
	}
	h.cancelLookup()
	h.handed, h.sent = 0, 0
	// What was stored is forgotten, or a commit would skip the messages that are to be read again.
	if h.position, h.committed = nowhere, int64(OffsetInvalid); c.settings.AutoStore {
		h.stored = nowhere
	}
	defer c.applyPause(h)
	if start, named := starts[to.Offset]; named {
		return translated(c.engine.SeekTo(start, h.grant.TopicPartition))
	}
	if to.Offset >= 0 {
		to.Metadata = nil
		c.engine.SeekGrant(h.grant, to.position())
		return nil
	}
	ctx, cancel := context.WithCancel(c.life)
	h.stopLookup = cancel
	c.applyPause(h)
	go c.seekTail(ctx, h, int64(offsetTailBase-to.Offset))
	return translated(c.engine.SeekTo(read.Newest, h.grant.TopicPartition))
}

func (h *holding) cancelLookup() {
	if h.stopLookup != nil {
		h.stopLookup()
		h.stopLookup = nil
	}
}

// seekTail moves a partition to n before its end. It stays paused until the bounds are known.
func (c *Consumer) seekTail(ctx context.Context, h *holding, n int64) {
	low, high, err := c.watermarks(ctx, h.grant.TopicPartition)
	for err != nil && ctx.Err() == nil {
		c.announce(lookupError(err))
		if !c.client.Sleep(ctx, c.client.Config.MetadataInterval) {
			return
		}
		low, high, err = c.watermarks(ctx, h.grant.TopicPartition)
	}
	c.lock()
	defer c.mu.Unlock()
	if ctx.Err() == nil {
		h.cancelLookup()
		c.engine.SeekGrant(h.grant, semel.Position{Offset: max(low, high-n)})
		c.applyPause(h)
	}
}

// Pause stops the delivery of the partitions' messages, also after a rebalance, until Resume.
func (c *Consumer) Pause(partitions []TopicPartition) (err error) {
	return c.setPaused(partitions, true)
}

// Resume goes on from the first message that was not handed out.
func (c *Consumer) Resume(partitions []TopicPartition) (err error) {
	return c.setPaused(partitions, false)
}

func (c *Consumer) setPaused(partitions []TopicPartition, paused bool) error {
	_, err := c.each(partitions, func(h *holding, p *TopicPartition) {
		if c.paused[p.key()] = paused; h != nil {
			h.paused = paused
			c.applyPause(h)
		}
	})
	return err
}

// Position returns the offset after the last message handed out, or OffsetInvalid before the first.
func (c *Consumer) Position(partitions []TopicPartition) (offsets []TopicPartition, err error) {
	return c.each(partitions, func(h *holding, p *TopicPartition) {
		if h == nil {
			*p = at(p.key(), nowhere)
		} else {
			*p = at(p.key(), h.position)
		}
	})
}

// GetWatermarkOffsets returns an assigned partition's bounds as last fetched, and OffsetInvalid where they are unknown.
func (c *Consumer) GetWatermarkOffsets(topic string, partition int32) (low, high int64, err error) {
	if c.IsClosed() {
		return 0, 0, errClosed
	}
	marks, _ := c.engine.Watermarks(semel.TopicPartition{Topic: topic, Partition: partition})
	if marks.High < 0 {
		return int64(OffsetInvalid), int64(OffsetInvalid), nil
	}
	return marks.LogStart, marks.High, nil
}
