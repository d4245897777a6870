package read

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
)

// membership is the consumer's side of its group.
type membership struct {
	member    *group.Member // nil until there is a subscription, and without a Group
	state     group.State
	joining   bool // plain commits wait
	suspended bool // for want of a Poll
	changes   []change
	leaving   map[semel.TopicPartition]*Grant // revoked, with a last commit to come
	lastLoss  error
	lostWork  error // Commit cannot cover all that was delivered
}

type changeKind int8

const (
	assigned changeKind = iota
	revoked
	lost
)

// A change of the assignment waits for Poll to act on it.
type change struct {
	kind   changeKind
	grants []*Grant
	done   func() // of a revocation
}

func (c *Consumer) queueChange(ch change) {
	c.changes = append(c.changes, ch)
	cluster.Signal(c.wakePoll)
}

func (c *Consumer) nextChange() change {
	ch := c.changes[0]
	c.changes = slices.Delete(c.changes, 0, 1)
	return ch
}

// apply runs a change's callback, with mu released.
func (c *Consumer) apply(ctx context.Context, ch change) {
	live := slices.DeleteFunc(slices.Clone(ch.grants), (*Grant).Ended)
	switch {
	case ch.kind == lost:
		c.callBack(ctx, c.config.OnLost, partitionsOf(ch.grants))
		c.lostWork = nil
	case ch.kind == revoked:
		defer func() { c.giveUp(live, ch.done) }() // even if the callback panics
		if len(live) > 0 {
			c.callBack(ctx, c.config.OnRevoked, partitionsOf(live))
		}
	case len(live) > 0 || len(ch.grants) == 0:
		for _, g := range live {
			g.announced = true
			c.touch(g)
		}
		c.callBack(ctx, c.config.OnAssigned, partitionsOf(live))
	}
}

// callBack runs f with mu released. Its context outlasts ctx by a little, since a Poll with
// a short timeout must not cut off a commit.
func (c *Consumer) callBack(ctx context.Context, f func(context.Context, []semel.TopicPartition), partitions []semel.TopicPartition) {
	if f == nil {
		return
	}
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		c.client.Sleep(longer, grace)
		cancel()
	})()
	c.inCallback, c.awaySince = true, time.Now()
	c.unlock()
	defer func() {
		c.mu.Lock()
		c.inCallback = false
		c.back()
	}()
	f(longer, partitions)
}

// giveUp ends grants, commits what Auto has seen finished of them, and calls done, which may be nil.
func (c *Consumer) giveUp(grants []*Grant, done func()) {
	if c.life.Err() != nil {
		return
	}
	grants = slices.DeleteFunc(grants, (*Grant).Ended)
	for _, g := range grants {
		c.retire(g)
	}
	c.logChange("kafka: partitions revoked", partitionsOf(grants))
	c.running.Go(func() {
		c.commitQuietly(c.life, commitTimeout)
		c.mu.Lock()
		defer c.unlock()
		if c.closing {
			return // Close commits what is left, and leaves
		}
		for _, g := range grants {
			if !g.released {
				c.forfeit(g.TopicPartition)
			}
		}
		if c.track(); done != nil {
			done()
		}
	})
}

// watchPolls leaves the group if Poll is overdue, and returns when to look again.
func (c *Consumer) watchPolls(now time.Time) time.Duration {
	limit := c.config.MaxPollInterval
	if c.member == nil || c.options.Unmanaged || c.suspended || c.awaySince.IsZero() {
		return limit
	}
	if left := limit - now.Sub(c.awaySince); left > 0 {
		return left
	}
	c.suspended = true
	c.member.Suspend(fmt.Errorf("%w (%v): raise it, or lower MaxPollRecords", ErrPollInterval, limit))
	return limit
}

// back notes that the user has come back to Poll.
func (c *Consumer) back() {
	if c.awaySince = (time.Time{}); c.suspended && !c.closing {
		c.suspended = false
		c.member.Resume()
	}
}

// Group returns what the consumer knows of its membership.
func (c *Consumer) Group() group.State {
	c.mu.Lock()
	defer c.unlock()
	return c.state
}

// LastLoss returns the cause of the latest loss of partitions, or nil.
func (c *Consumer) LastLoss() error {
	c.mu.Lock()
	defer c.unlock()
	return c.lastLoss
}

// recheck is how long Member waits for a refusal to be borne out before it offers the same metadata again.
const recheck = 250 * time.Millisecond

// Member returns the metadata to commit under, at a moment when all the grants were unbroken;
// if one is not, the error is ErrStale. Given metadata that the broker has just refused, it
// first finds out why. It needs no Poll to make progress. Without a subscription the generation is -1.
func (c *Consumer) Member(ctx context.Context, grants []*Grant, refused *semel.GroupMetadata) (semel.GroupMetadata, error) {
	c.mu.Lock()
	defer c.unlock()
	return c.identity(ctx, refused, func() ([]*Grant, error) {
		for _, g := range grants {
			if g.Ended() {
				return nil, errEnded(g)
			}
			if err := c.outlived(g, g.topicID); err != nil {
				return nil, err
			}
		}
		return grants, nil
	})
}

// identity is Member for whatever grants check returns when it is ready to answer.
func (c *Consumer) identity(ctx context.Context, refused *semel.GroupMetadata, check func() ([]*Grant, error)) (as semel.GroupMetadata, err error) {
	if c.coordinator == nil {
		return as, errNoGroup
	}
	answered := func() bool {
		var grants []*Grant
		if err = c.usable(); err == nil {
			grants, err = check()
		}
		if !c.subscribed() && !slices.ContainsFunc(grants, func(g *Grant) bool { return g.ofGroup }) {
			if as = (semel.GroupMetadata{Group: c.config.Group, Generation: -1}); err == nil && refused != nil && *refused == as {
				err = fmt.Errorf("group %q has members, so a consumer that reads Partitions of its own choice cannot commit to it: use another Group", as.Group)
			}
			return true
		}
		as = c.state.GroupMetadata
		return err != nil || as.MemberID != "" && (refused == nil || *refused != as)
	}
	if refused != nil && !answered() {
		c.member.Prod()
		brief, cancel := context.WithTimeout(ctx, recheck)
		defer cancel()
		_ = c.await(brief, answered)
		refused = nil
	}
	if waitErr := c.await(ctx, answered); waitErr != nil {
		return as, fmt.Errorf("waiting to be a member of group %q: %w", c.config.Group, waitErr)
	}
	return as, err
}
