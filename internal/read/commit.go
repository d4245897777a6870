package read

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/protocol"
)

// commitTimeout bounds a commit whose context does not end first.
const commitTimeout = time.Minute

var errInTransaction = errors.New("Commits is InTransaction: give each batch to a transaction's SendOffsets")

// A doubt is a reason why the coordinator may hold another offset than the one last committed.
// While there is one, a commit includes the partition even if it has not moved.
type doubt int8

const (
	noDoubt     doubt = iota
	mayBeStored       // a commit failed, perhaps only in part; the next good one settles it
	mayLandLate       // a commit went unanswered, and would be taken even after newer ones
)

// noteOutcome keeps the doubts up to date after one attempt, whose error may be nil.
func (c *Consumer) noteOutcome(k *commit, err error) {
	for _, g := range k.grants {
		switch tp := g.TopicPartition; {
		case c.doubts[tp] == mayLandLate, errors.Is(err, cluster.ErrNotSent):
		case err == nil:
			delete(c.doubts, tp)
		case cluster.Code(err) == 0:
			c.doubts[tp] = mayLandLate
		default:
			c.doubts[tp] = mayBeStored
		}
	}
}

// A commit is the offsets that are to be committed, and the grants that vouch for them.
type commit struct {
	offsets  semel.Offsets
	grants   []*Grant
	finished semel.Offsets // theirs, when the offsets were chosen
	ids      map[string]protocol.UUID
	// stale is set when a grant ends first, and its offset is left out.
	stale error
}

func newCommit() *commit {
	return &commit{offsets: semel.Offsets{}, finished: semel.Offsets{}, ids: map[string]protocol.UUID{}}
}

func (k *commit) add(g *Grant, p semel.Position) {
	k.offsets[g.TopicPartition], k.finished[g.TopicPartition], k.grants = p, g.finished, append(k.grants, g)
	k.ids[g.Topic] = cmp.Or(k.ids[g.Topic], g.topicID)
}

func (c *Consumer) prune(k *commit) {
	k.grants = slices.DeleteFunc(k.grants, func(g *Grant) bool {
		err := c.outlived(g, k.ids[g.Topic])
		if g.released {
			err = errEnded(g)
		}
		if err != nil {
			delete(k.offsets, g.TopicPartition)
			k.stale = err
		}
		return err != nil
	})
}

// outlived returns an error if the topic that g was read from, which had the given ID, is
// gone. Its offsets would make the group skip the first records of a new one of that name.
func (c *Consumer) outlived(g *Grant, id protocol.UUID) error {
	t := c.client.Topic(g.Topic)
	if g.obsolete() || g.vanished && id == (protocol.UUID{}) ||
		t != nil && (t.Err == protocol.ErrUnknownTopicOrPartition && c.client.Gone(t) || id != protocol.UUID{} && id != t.ID) {
		return fmt.Errorf("%w: topic %q has been deleted since it was read", ErrStale, g.Topic)
	}
	return nil
}

// Commit commits the position of every partition, which includes the batch in hand.
func (c *Consumer) Commit(ctx context.Context) error {
	return c.commitByHand(ctx, func(k *commit) error {
		for _, g := range c.grants {
			switch {
			case !g.announced || !g.located():
			case g.position.Offset != g.committed:
				k.add(g, g.position)
			case c.doubts[g.TopicPartition] == noDoubt:
			case g.finished.Offset == g.committed:
				k.add(g, g.finished) // which has the Metadata
			default:
				k.add(g, g.position)
			}
		}
		k.stale, c.lostWork = c.lostWork, nil
		return nil
	})
}

// CommitOffsets commits the offsets. A member of a group may name only its own partitions.
func (c *Consumer) CommitOffsets(ctx context.Context, offsets semel.Offsets) error {
	return c.commitByHand(ctx, func(k *commit) error {
		for tp, p := range offsets {
			if g := c.assigned(tp); g != nil {
				k.add(g, p)
			} else if k.offsets[tp] = p; c.subscribed() {
				return fmt.Errorf("%w: %v: %w", ErrStale, tp, ErrNotAssigned)
			}
		}
		return checkOffsets(offsets)
	})
}

func (c *Consumer) commitByHand(ctx context.Context, choose func(*commit) error) error {
	switch {
	case c.coordinator == nil:
		return errNoGroup
	case c.config.Commits == InTransaction:
		return errInTransaction
	}
	k, err := c.commit(ctx, commitTimeout, choose)
	return cmp.Or(err, k.stale)
}

// commitFinished is Auto's commit.
func (c *Consumer) commitFinished(ctx context.Context, timeout time.Duration) error {
	choose := func(k *commit) error {
		for _, grants := range []map[semel.TopicPartition]*Grant{c.grants, c.leaving} {
			for _, g := range grants {
				if g.dirty || g.committed >= 0 && c.doubts[g.TopicPartition] != noDoubt {
					k.add(g, g.finished)
				}
			}
		}
		return nil
	}
	if c.config.Commits != Auto {
		return nil
	}
	due := newCommit()
	c.mu.Lock()
	_ = choose(due)
	c.unlock()
	if len(due.grants) == 0 {
		return nil
	}
	_, err := c.commit(ctx, timeout, choose)
	return err
}

// commitQuietly is commitFinished with nobody to return an error to.
func (c *Consumer) commitQuietly(ctx context.Context, timeout time.Duration) {
	err := c.commitFinished(ctx, timeout)
	c.mu.Lock()
	defer c.unlock()
	if err != nil && ctx.Err() == nil && c.usable() == nil {
		c.complain("kafka: an automatic commit failed", err)
	}
}

func (c *Consumer) commitRegularly() {
	for c.client.Sleep(c.life, c.config.AutoCommitInterval) {
		c.commitQuietly(c.life, commitTimeout)
	}
}

// commit takes the turn, and keeps it through every retry, so that an older offset is never
// sent after a newer one. choose runs with mu held.
func (c *Consumer) commit(ctx context.Context, timeout time.Duration, choose func(*commit) error) (*commit, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	k := newCommit()
	var err error
	select {
	case c.commitTurn <- struct{}{}:
		defer func() { <-c.commitTurn }()
		c.mu.Lock()
		if err = c.usable(); err == nil {
			err = choose(k)
		}
		c.unlock()
		if err != nil {
			return k, err
		}
		var refused *semel.GroupMetadata
		err = c.coordinator.Retry(ctx, func() (err error) {
			refused, err = c.attempt(ctx, k, refused)
			return err
		})
	case <-ctx.Done():
		err = cluster.Ended(ctx, nil)
	}
	if err != nil && c.life.Err() != nil {
		err = semel.ErrClosed
	}
	if err != nil {
		return k, fmt.Errorf("committing offsets of group %q: %w", c.config.Group, err)
	}
	return k, nil
}

var errNothingLeft = errors.New("no offset is left to commit")

// attempt sends the commit once. If the broker refuses the member, it returns the metadata that it used.
func (c *Consumer) attempt(ctx context.Context, k *commit, refused *semel.GroupMetadata) (*semel.GroupMetadata, error) {
	check := func() ([]*Grant, error) {
		if c.prune(k); len(k.offsets) == 0 {
			return nil, errNothingLeft
		}
		for topic := range k.ids {
			if t := c.client.Topic(topic); t != nil && t.Err == protocol.ErrUnknownTopicOrPartition && !c.client.Gone(t) {
				c.client.Refresh()
				return nil, cluster.TopicError(topic, "Describe", t.Err) // until it is clear whether it is gone
			}
		}
		return k.grants, nil
	}
	c.mu.Lock()
	defer c.unlock()
	if err := c.await(ctx, func() bool { return !c.joining || c.closing || len(k.offsets) == 0 }); err != nil {
		return nil, fmt.Errorf("waiting for a rebalance to end: %w", err)
	}
	as, err := c.identity(ctx, refused, check)
	if errors.Is(err, errNothingLeft) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	c.unlock()
	err = group.Commit(ctx, c.coordinator, as, k.offsets, k.ids)
	c.mu.Lock()
	if c.noteOutcome(k, err); err != nil {
		return c.refusal(k, as, err)
	}
	c.stats.Commits++
	for _, g := range k.grants {
		p, before := k.offsets[g.TopicPartition], k.finished[g.TopicPartition]
		g.committed = p.Offset
		// Auto must not undo a commit made by hand, but must follow a rewind made meanwhile.
		if g.finished == before || g.finished.Offset > before.Offset && g.finished.Offset <= p.Offset {
			g.finished, g.dirty = p, false
		}
	}
	return nil, nil
}

func (c *Consumer) refusal(k *commit, as semel.GroupMetadata, err error) (*semel.GroupMetadata, error) {
	switch code := cluster.Code(err); code {
	case protocol.ErrUnknownMemberID, protocol.ErrIllegalGeneration, protocol.ErrStaleMemberEpoch,
		protocol.ErrFencedMemberEpoch, protocol.ErrGroupIDNotFound:
		if code == protocol.ErrUnknownMemberID && as.MemberID != "" {
			c.member.Unknown(as)
		}
		return &as, cluster.Transient(err)
	case protocol.ErrRebalanceInProgress:
		return nil, cluster.Transient(err)
	case protocol.ErrFencedInstanceID:
		if c.member != nil {
			c.member.Prod()
		}
		return nil, group.Fenced(as.Group, as.InstanceID)
	case protocol.ErrUnknownTopicOrPartition, protocol.ErrUnknownTopicID:
		if c.client.Refresh(); len(k.grants) < len(k.offsets) { // not one that we read, so nothing will tell us more
			return nil, cluster.Permanent(err)
		}
	}
	return nil, err
}

// Committed returns the group's offsets for the partitions, or with none for the assignment,
// once no transaction has any of them pending. Partitions without one are left out.
func (c *Consumer) Committed(ctx context.Context, partitions ...semel.TopicPartition) (semel.Offsets, error) {
	if c.coordinator == nil {
		return nil, errNoGroup
	}
	c.mu.Lock()
	err := cmp.Or(c.usable(), checkTopics(nil, partitions))
	if len(partitions) == 0 {
		partitions = slices.AppendSeq([]semel.TopicPartition{}, maps.Keys(c.grants))
	}
	c.unlock()
	if err != nil {
		return nil, err
	}
	return group.Committed(ctx, c.coordinator, c.config.Group, partitions, true)
}
