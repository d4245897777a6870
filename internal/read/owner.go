package read

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
)

// owner is the consumer as its group.Member sees it.
type owner Consumer

// lock returns the consumer, locked, and whether it still listens.
func (o *owner) lock() (*Consumer, bool) {
	o.mu.Lock()
	return (*Consumer)(o), o.life.Err() == nil
}

func (o *owner) Changed(state group.State) {
	c, _ := o.lock()
	defer c.unlock()
	if state.MemberID != "" && state.GroupMetadata != c.state.GroupMetadata {
		c.stats.Rebalances++
	}
	c.state, c.joining = state, c.joining && state.Joining
	c.broadcast()
	cluster.Signal(c.wakePoll)
}

func (o *owner) Assigned(partitions []semel.TopicPartition) {
	c, open := o.lock()
	defer c.unlock()
	if !open || c.closing || len(partitions) == 0 && !c.options.EveryRebalance {
		return
	}
	grants := make([]*Grant, len(partitions))
	for i, tp := range partitions {
		grants[i] = c.grant(tp)
		grants[i].ofGroup = true
	}
	c.logChange("kafka: partitions assigned", partitions)
	c.begin(grants, true)
}

func (o *owner) Revoke(partitions []semel.TopicPartition, done func()) {
	c, _ := o.lock()
	defer c.unlock()
	c.queueChange(change{kind: revoked, grants: c.grantsOf(partitions), done: done})
}

func (o *owner) Lost(partitions []semel.TopicPartition, cause error) {
	c, open := o.lock()
	defer c.unlock()
	if !open {
		return
	}
	known := slices.DeleteFunc(c.grantsOf(partitions), func(g *Grant) bool { return !g.announced })
	for _, g := range known {
		if g.delivered && g.position.Offset != g.committed {
			c.lostWork = fmt.Errorf("%w: %w", errEnded(g), cluster.Permanent(cause))
		}
	}
	for _, tp := range partitions {
		c.forfeit(tp)
	}
	c.lastLoss = cause
	c.stats.Losses++
	c.warn("kafka: lost partitions, so what was not committed will be read again",
		slog.String("group", c.config.Group), partitionsAttr(partitions), errorAttr(cause))
	if len(known) > 0 {
		c.queueChange(change{kind: lost, grants: known})
	}
}

func (o *owner) Failed(err error, final bool) {
	c, _ := o.lock()
	defer c.unlock()
	if final {
		c.fatal = err
	}
	c.report(err)
}

func (o *owner) BeforeJoin(ctx context.Context, newMember bool) error {
	c := (*Consumer)(o)
	if newMember && c.options.BeforeNewMember != nil {
		if err := c.options.BeforeNewMember(ctx); err != nil {
			return err
		}
	}
	c.commitQuietly(ctx, time.Second)
	c.mu.Lock()
	defer c.unlock()
	c.joining = c.joining || ctx.Err() == nil && c.state.Joining
	return nil
}
