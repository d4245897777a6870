package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/internal/read"
)

// The rebalance protocols.
const (
	noProtocol  = "NONE"
	eager       = "EAGER"
	cooperative = "COOPERATIVE"
)

// GetRebalanceProtocol returns "EAGER" or "COOPERATIVE", or "NONE" until the group has made an assignment.
func (c *Consumer) GetRebalanceProtocol() string {
	c.lock()
	defer c.mu.Unlock()
	return c.protocol()
}

func (c *Consumer) protocol() string {
	switch assignors := c.settings.Consumer.Assignors; {
	case !c.joined:
		return noProtocol
	case len(assignors) == 0 || assignors[0] == group.CooperativeSticky:
		return cooperative
	}
	return eager
}

// AssignmentLost reports whether the partitions being revoked may have another owner already, so that no commit can succeed.
func (c *Consumer) AssignmentLost() bool {
	c.lock()
	defer c.mu.Unlock()
	return len(c.lost) > 0 || c.losing
}

// inGroup reports whether the group decides what the consumer may read.
func (c *Consumer) inGroup() bool { return len(c.topics) > 0 || c.joined }

func (c *Consumer) onAssigned(_ context.Context, partitions []semel.TopicPartition) {
	c.serveLoss()
	c.lock()
	subscribed := len(c.topics) > 0
	c.joined = c.joined || subscribed
	c.mu.Unlock()
	answered := !subscribed || c.tell(AssignedPartitions{locate(partitions, nil)})
	c.lock()
	defer c.mu.Unlock()
	for _, tp := range partitions {
		switch g := c.engine.Grant(tp); {
		case g == nil || c.held[tp] != nil:
		case answered: // and left it out
			c.engine.PauseGrant(g, true)
		default:
			c.hold(g, OffsetInvalid)
		}
	}
}

func (c *Consumer) onRevoked(_ context.Context, partitions []semel.TopicPartition) {
	c.serveLoss()
	c.revoke(partitions)
}

func (c *Consumer) revoke(partitions []semel.TopicPartition) {
	c.lock()
	joined := c.joined
	c.revokedAt = time.Now()
	c.mu.Unlock()
	if joined {
		c.tell(RevokedPartitions{locate(partitions, nil)})
	}
	c.release(among(partitions))
	c.lock()
	defer c.mu.Unlock()
	c.joined = c.joined && (len(c.topics) > 0 || len(c.held) > 0)
}

// onLost leaves the revocation to the next poll, since the program is to hear the cause first.
func (c *Consumer) onLost(_ context.Context, partitions []semel.TopicPartition) {
	if cause := c.engine.LastLoss(); errors.Is(cause, read.ErrPollInterval) {
		c.announce(translate(cause))
	}
	c.lock()
	defer c.mu.Unlock()
	c.lost = slices.Concat(c.lost, partitions)
	c.interrupt()
}

func (c *Consumer) serveLoss() {
	c.lock()
	lost := c.lost
	c.lost, c.losing = nil, c.losing || len(lost) > 0
	c.mu.Unlock()
	if len(lost) == 0 {
		return
	}
	defer func() {
		c.lock()
		defer c.mu.Unlock()
		c.losing = false
	}()
	c.revoke(lost)
}

// tell lets the program see a rebalance, and reports whether it made an assign or unassign call.
func (c *Consumer) tell(event Event) (answered bool) {
	c.lock()
	callback, reply := c.callback, make(chan struct{})
	asks := c.events != nil && c.settings.Go.ApplicationRebalance && !c.closing
	c.unanswered, c.inCallback = reply, callback != nil
	c.rebalances++
	c.interrupt()
	c.mu.Unlock()
	defer func() {
		c.lock()
		defer c.mu.Unlock()
		answered, c.unanswered, c.inCallback = c.unanswered == nil, nil, false
	}()
	if callback != nil {
		_ = callback(c, event) // as in the binding
	} else if asks {
		c.ask(event, reply)
	}
	return
}

func (c *Consumer) answer() {
	if c.unanswered != nil {
		close(c.unanswered)
		c.unanswered = nil
	}
}
