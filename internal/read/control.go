package read

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/group"
)

// assigned returns the grant of a partition that the user knows to have, or nil.
func (c *Consumer) assigned(tp semel.TopicPartition) *Grant {
	if g := c.grants[tp]; g != nil && g.announced {
		return g
	}
	return nil
}

func (c *Consumer) assignment() []semel.TopicPartition {
	return slices.DeleteFunc(group.Sorted(c.grants), func(tp semel.TopicPartition) bool { return c.assigned(tp) == nil })
}

// Assignment returns the partitions being read, in order.
func (c *Consumer) Assignment() []semel.TopicPartition {
	c.mu.Lock()
	defer c.unlock()
	return c.assignment()
}

// Grant returns the current grant of a partition, or nil.
func (c *Consumer) Grant(tp semel.TopicPartition) *Grant {
	c.mu.Lock()
	defer c.unlock()
	return c.assigned(tp)
}

// Positions returns the next offset to deliver, for each partition where it is known.
func (c *Consumer) Positions() semel.Offsets {
	c.mu.Lock()
	defer c.unlock()
	offsets := make(semel.Offsets, len(c.grants))
	for tp, g := range c.grants {
		if g.announced && g.located() {
			offsets[tp] = g.position
		}
	}
	return offsets
}

// Watermarks returns the bounds of an assigned partition as last fetched.
func (c *Consumer) Watermarks(tp semel.TopicPartition) (marks Watermarks, assigned bool) {
	c.mu.Lock()
	defer c.unlock()
	if g := c.grants[tp]; g != nil {
		return g.marks, true
	}
	return Watermarks{-1, -1, -1}, false
}

// CaughtUp reports whether every partition that is not paused has been delivered up to its last known end.
func (c *Consumer) CaughtUp() bool {
	c.mu.Lock()
	defer c.unlock()
	return c.tally.behind == 0
}

func (c *Consumer) checkAssigned(partitions []semel.TopicPartition) error {
	if err := c.usable(); err != nil {
		return err
	}
	for _, tp := range partitions {
		if c.assigned(tp) == nil {
			return fmt.Errorf("%v: %w", tp, ErrNotAssigned)
		}
	}
	return nil
}

func checkOffsets(offsets semel.Offsets) error {
	for tp, p := range offsets {
		if p.Offset < 0 {
			return fmt.Errorf("%v: the offset, %d, is negative", tp, p.Offset)
		}
	}
	return nil
}

// Seek moves partitions, which makes their earlier Parts stale. After an error none has moved.
func (c *Consumer) Seek(offsets semel.Offsets) error {
	c.mu.Lock()
	defer c.unlock()
	if err := errors.Join(checkOffsets(offsets), c.checkAssigned(slices.Collect(maps.Keys(offsets)))); err != nil {
		return err
	}
	for tp, p := range offsets {
		c.move(c.grants[tp], p)
	}
	return nil
}

// SeekGrant is Seek for one grant, and does nothing if that has ended.
func (c *Consumer) SeekGrant(g *Grant, p semel.Position) {
	c.mu.Lock()
	defer c.unlock()
	if !g.Ended() {
		c.move(g, p)
	}
}

// SeekTo is Seek to a place that has to be looked up.
func (c *Consumer) SeekTo(start Start, partitions ...semel.TopicPartition) error {
	c.mu.Lock()
	defer c.unlock()
	if start < Stored {
		return errors.New("the place to seek to is none of Oldest, Newest and AtTime")
	}
	if err := c.checkAssigned(partitions); err != nil {
		return err
	}
	grants := c.grantsOf(partitions)
	for _, g := range grants {
		c.moveToStart(g, start)
	}
	c.locate(grants)
	return nil
}

// Pause stops the delivery and fetching of those of the partitions that are assigned.
func (c *Consumer) Pause(partitions ...semel.TopicPartition) { c.setPaused(partitions, true) }

// Resume undoes Pause.
func (c *Consumer) Resume(partitions ...semel.TopicPartition) { c.setPaused(partitions, false) }

func (c *Consumer) setPaused(partitions []semel.TopicPartition, paused bool) {
	c.mu.Lock()
	defer c.unlock()
	for _, tp := range partitions {
		if g := c.assigned(tp); g != nil {
			c.pause(g, paused)
		}
	}
}

// PauseGrant is Pause or Resume for one grant, and does nothing if that has ended.
func (c *Consumer) PauseGrant(g *Grant, paused bool) {
	c.mu.Lock()
	defer c.unlock()
	c.pause(g, paused)
}

func (c *Consumer) pause(g *Grant, paused bool) {
	if g.paused == paused {
		return
	}
	if g.paused = paused; paused && c.memory() > c.config.BufferBytes {
		c.evict(g)
	}
	c.touch(g)
}

func (c *Consumer) grantsOf(partitions []semel.TopicPartition) (grants []*Grant) {
	for _, tp := range partitions {
		if g := c.grants[tp]; g != nil {
			grants = append(grants, g)
		}
	}
	return grants
}

func partitionsOf(grants []*Grant) []semel.TopicPartition {
	partitions := make([]semel.TopicPartition, len(grants))
	for i, g := range grants {
		partitions[i] = g.TopicPartition
	}
	return partitions
}
