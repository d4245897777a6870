package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/internal/transact"
)

// ConsumerGroupMetadata says who read a transaction's input, so that the offsets of a
// member that has lost its partitions are refused.
type ConsumerGroupMetadata struct {
	group    string
	consumer *Consumer // nil in a test's
	ofGroup  bool
	grants   map[semel.TopicPartition]*read.Grant
}

// NewTestConsumerGroupMetadata returns metadata that commits to a group without being its member.
func NewTestConsumerGroupMetadata(groupID string) (*ConsumerGroupMetadata, error) {
	return &ConsumerGroupMetadata{group: groupID}, nil
}

// GetConsumerGroupMetadata returns what SendOffsetsToTransaction needs. Get it for each transaction.
func (c *Consumer) GetConsumerGroupMetadata() (*ConsumerGroupMetadata, error) {
	if c.IsClosed() {
		return nil, errClosed
	}
	c.lock()
	defer c.mu.Unlock()
	m := &ConsumerGroupMetadata{
		group: c.settings.Consumer.Group, consumer: c, ofGroup: c.inGroup(),
		grants: make(map[semel.TopicPartition]*read.Grant, len(c.held)),
	}
	for tp, h := range c.held {
		m.grants[tp] = h.grant
	}
	return m, nil
}

// enlist notes that offsets are going into a transaction. It fails if that transaction was left open through
// a revocation: it may hold the output of messages that will be read again, and no offset would show it.
func (c *Consumer) enlist(offsets semel.Offsets, began time.Time) error {
	c.transactional.Store(true)
	c.lock()
	defer c.mu.Unlock()
	if c.orphanedAt.After(began) {
		return fmt.Errorf("%w: partitions were revoked during the transaction; end it in the rebalance callback", read.ErrStale)
	}
	for tp, position := range offsets {
		if h := c.held[tp]; h != nil {
			h.sent = position.Offset
		}
	}
	return nil
}

// member vouches for offsets only while their partitions have been the consumer's without a break.
func (m *ConsumerGroupMetadata) member(offsets semel.Offsets) transact.Member {
	c, ofGroup := m.consumer, m.ofGroup
	if c != nil {
		c.lock()
		ofGroup = ofGroup || c.inGroup()
		c.mu.Unlock()
	}
	if !ofGroup {
		return transact.Fixed(semel.GroupMetadata{Group: m.group})
	}
	var grants []*read.Grant
	var stale error
	for tp := range offsets {
		g := m.grants[tp]
		if len(m.grants) == 0 { // some programs get the metadata once, before the first assignment
			g = c.engine.Grant(tp)
		}
		if grants = append(grants, g); g == nil {
			stale = fmt.Errorf("%w: %v: %w", read.ErrStale, tp, read.ErrNotAssigned)
		}
	}
	return func(ctx context.Context, refused *semel.GroupMetadata) (semel.GroupMetadata, error) {
		if stale == nil && c.IsClosed() {
			stale = fmt.Errorf("%w: its consumer has been closed", read.ErrStale)
		}
		if stale != nil {
			return semel.GroupMetadata{}, stale
		}
		return c.engine.Member(ctx, grants, refused)
	}
}
