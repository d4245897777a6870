package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/internal/read"
)

// assignment is the partitions as the program sees them. In a group they are those of the engine's
// grants that the program has accepted; the others stay paused.
type assignment struct {
	held   map[semel.TopicPartition]*holding
	paused map[semel.TopicPartition]bool // outlasts a rebalance, as in librdkafka
	known  map[semel.TopicPartition]bool // has ever been held

	callback   RebalanceCb
	joined     bool                   // the group has made an assignment, and not taken it back for good
	rebalances int                    // that have been served
	unanswered chan struct{}          // closed by an assign or unassign call during one
	lost       []semel.TopicPartition // and not yet revoked
	losing     bool                   // they are being revoked
	inCallback bool

	revokedAt  time.Time // when the latest revocation began
	orphanedAt time.Time // the same, of the latest that took messages whose offsets were in no transaction
}

// A holding is one partition from its assignment to its release.
type holding struct {
	grant            *read.Grant
	start            Offset // as it was assigned
	position, stored semel.Position
	committed        int64
	handed, sent     int64 // the offsets after the last message handed out, and last given to a transaction
	ofGroup          bool
	paused, released bool
	stopLookup       context.CancelFunc // not nil while an OffsetTail is being looked up
}

func (c *Consumer) hold(g *read.Grant, start Offset) *holding {
	h := &holding{
		grant: g, start: start, position: nowhere, stored: nowhere, committed: int64(OffsetInvalid),
		ofGroup: c.inGroup(), paused: c.paused[g.TopicPartition],
	}
	c.held[g.TopicPartition], c.known[g.TopicPartition] = h, true
	c.applyPause(h)
	return h
}

func (c *Consumer) applyPause(h *holding) {
	c.engine.PauseGrant(h.grant, h.paused || h.released || h.stopLookup != nil)
}

func among(partitions []semel.TopicPartition) func(*holding) bool {
	partitions = slices.SortedFunc(slices.Values(partitions), semel.TopicPartition.Compare)
	return func(h *holding) bool {
		_, found := slices.BinarySearchFunc(partitions, h.grant.TopicPartition, semel.TopicPartition.Compare)
		return found
	}
}

func every(*holding) bool { return true }

func (c *Consumer) holdings(chosen func(*holding) bool) (holdings []*holding) {
	for _, tp := range group.Sorted(c.held) {
		if h := c.held[tp]; chosen(h) {
			holdings = append(holdings, h)
		}
	}
	return holdings
}

// release stops reading the chosen partitions and, if commits are automatic, commits them.
func (c *Consumer) release(chosen func(*holding) bool) {
	c.lock()
	holdings := c.holdings(chosen)
	for _, h := range holdings {
		if h.released = true; h.ofGroup && h.handed > h.sent {
			c.orphanedAt = c.revokedAt
		}
		h.cancelLookup()
		delete(c.held, h.grant.TopicPartition)
		if h.ofGroup {
			c.applyPause(h)
		} else {
			c.engine.Unassign(h.grant.TopicPartition)
		}
	}
	c.mu.Unlock()
	if len(holdings) > 0 {
		c.commitAutomatically(holdings)
	}
}

// Assign replaces the assignment. A zero Offset is offset 0; OffsetStored is the committed one.
// A member of a group may name only partitions that the group has given it.
func (c *Consumer) Assign(partitions []TopicPartition) (err error) {
	return c.reassign(eager, every, partitions)
}

// Unassign stops reading every partition.
func (c *Consumer) Unassign() (err error) { return c.reassign(eager, every, nil) }

// IncrementalAssign adds to the assignment, as the cooperative protocol requires.
func (c *Consumer) IncrementalAssign(partitions []TopicPartition) (err error) {
	if err := c.checkHeld(partitions, false, ErrConflict); err != nil {
		return err
	}
	return c.reassign(cooperative, among(nil), partitions)
}

// IncrementalUnassign takes from the assignment, as the cooperative protocol requires.
func (c *Consumer) IncrementalUnassign(partitions []TopicPartition) (err error) {
	if err := c.checkHeld(partitions, true, ErrInvalidArg); err != nil {
		return err
	}
	return c.reassign(cooperative, among(keysOf(partitions)), nil)
}

func (c *Consumer) checkHeld(partitions []TopicPartition, want bool, code ErrorCode) error {
	c.lock()
	defer c.mu.Unlock()
	for _, tp := range keysOf(partitions) {
		if held := c.held[tp] != nil; held && !want && !c.IsClosed() {
			return Error{code: code, text: fmt.Sprint(tp, " is already part of the assignment")}
		} else if !held && want && !c.closing && c.unanswered == nil {
			return Error{code: code, text: fmt.Sprint(tp, " is not part of the assignment")}
		}
	}
	return nil
}

func (c *Consumer) reassign(style string, dropped func(*holding) bool, added []TopicPartition) error {
	if c.IsClosed() {
		return errClosed
	}
	if err := c.checkAssignable(style, added); err != nil {
		return err
	}
	c.release(dropped)
	c.lock()
	defer c.mu.Unlock()
	defer c.answer()
	if len(added) > 0 && !c.inGroup() {
		if err := c.engine.Assign(keysOf(added), offsetsOf(added)); err != nil {
			return translate(err)
		}
	}
	for _, p := range added {
		if g := c.engine.Grant(p.key()); g != nil {
			if err := c.seek(c.hold(g, p.Offset), p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Consumer) checkAssignable(style string, added []TopicPartition) error {
	c.lock()
	defer c.mu.Unlock()
	if protocol := c.protocol(); protocol != noProtocol && protocol != style && !c.closing {
		advice := map[string]string{eager: "Assign and Unassign", cooperative: "IncrementalAssign and IncrementalUnassign"}[protocol]
		return Error{code: ErrState, text: "the rebalance protocol is " + protocol + ": use " + advice}
	}
	for _, p := range added {
		switch tp := p.key(); {
		case cluster.CheckTopic(tp.Topic) != nil || tp.Partition < 0 || !p.Offset.seekable():
			return invalid(p.String() + " is not a topic, a partition and an offset")
		case c.inGroup() && c.engine.Grant(tp) == nil:
			return Error{code: ErrState, text: fmt.Sprint("the group has not given ", tp, " to this member: use a second consumer for it")}
		}
	}
	return nil
}

// Assignment returns the partitions being read, with the offsets that they were assigned with.
func (c *Consumer) Assignment() (partitions []TopicPartition, err error) {
	if c.IsClosed() {
		return nil, errClosed
	}
	c.lock()
	defer c.mu.Unlock()
	partitions = []TopicPartition{}
	for _, h := range c.holdings(every) {
		partitions = append(partitions, at(h.grant.TopicPartition, semel.Position{Offset: int64(h.start)}))
	}
	return partitions, nil
}
