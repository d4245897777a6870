package read

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/protocol"
)

const (
	// replicaLease is how long a follower is read from before the leader is asked again.
	// A follower that has fallen behind does not say so.
	replicaLease = time.Minute
	// quietFailures is how many failures in a row are usual when a leader moves.
	quietFailures = 6
)

// tend follows the metadata, retries resting grants, and watches the time between polls.
func (c *Consumer) tend() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	refreshed, _ := c.client.Refreshed()
	for fresh, failure := true, error(nil); ; {
		c.mu.Lock()
		if c.life.Err() != nil {
			c.unlock()
			return
		}
		if fresh {
			c.refreshed(failure)
		}
		now := time.Now()
		timer.Reset(min(c.wakeResting(now), c.watchPolls(now)))
		c.unlock()
		select {
		case <-refreshed:
			refreshed, failure = c.client.Refreshed()
			fresh = true
			if failure == nil {
				c.countListing()
			}
		case <-c.wakeTend:
			fresh = false
		case <-timer.C:
			fresh = false
		case <-c.life.Done():
		}
	}
}

func (c *Consumer) countListing() {
	c.mu.Lock()
	defer c.unlock()
	if c.listed++; c.pattern != nil && c.listed < 2 {
		c.client.Refresh()
	}
}

func (c *Consumer) refreshed(failure error) {
	if failure != nil && !semel.Retriable(failure) {
		c.report(failure)
	}
	c.follow()
	for name, t := range c.known {
		if _, named := slices.BinarySearch(c.topics, name); t == nil || t.Err == 0 || !named && c.subscribed() {
			continue
		}
		if c.client.Gone(t) {
			c.report(cluster.Permanent(cluster.TopicError(name, "Describe", t.Err)))
		} else {
			c.client.Refresh()
		}
	}
	if c.config.Rack != "" {
		for _, g := range c.grants {
			c.reroute(g)
		}
	}
}

// rest takes a grant from its fetcher for a while.
func (c *Consumer) rest(g *Grant, pause time.Duration) {
	g.retryAt, c.resting[g] = time.Now().Add(pause), true
	c.attach(g, nil)
	cluster.Signal(c.wakeTend)
}

// wakeResting retries the grants whose time has come, and returns the time until the next one's.
func (c *Consumer) wakeResting(now time.Time) time.Duration {
	next := time.Hour
	for g := range c.resting {
		if wait := g.retryAt.Sub(now); wait > 0 {
			next = min(next, wait)
			continue
		}
		delete(c.resting, g)
		if g.failureDue = g.final; !g.final {
			g.failure = nil
		}
		c.reroute(g)
	}
	return next
}

// stumble deals with an error that a broker gave for one partition.
func (c *Consumer) stumble(g *Grant, err error) {
	code := cluster.Code(err)
	switch g.failures++; {
	case g.replica >= 0:
		c.shunFollowers(g)
	case code == protocol.ErrCorruptMessage:
		c.fail(g, fmt.Errorf("%v: reading at offset %d: %w", g.TopicPartition, g.next.Offset, cluster.Permanent(err)), false)
	case group.Passing(err):
		if g.failures > quietFailures {
			c.warn("kafka: cannot read a partition; still trying", slog.String("partition", g.String()), errorAttr(err))
		}
		c.client.Refresh()
		c.rest(g, c.client.Backoff(g.failures))
	default:
		c.report(fmt.Errorf("reading %v: %w", g.TopicPartition, cluster.TopicError(g.Topic, "Read", code)))
		c.rest(g, reportInterval)
	}
}

// shunFollowers goes back to the leader. If that happens again and again, the leader must
// not name a follower for a while, which it only does when it is told the rack.
func (c *Consumer) shunFollowers(g *Grant) {
	if g.replica = -1; g.failures > 2 {
		c.rackAt = time.Now().Add(replicaLease)
	}
	c.client.Refresh()
	c.rest(g, c.client.Backoff(g.failures))
}

// reroute gives a grant to the fetcher that can do what it needs next, if there is one.
func (c *Consumer) reroute(g *Grant) {
	t := c.client.Topic(g.Topic)
	switch {
	case g.Ended() || g.failure != nil || t == nil:
		c.attach(g, nil)
	case c.client.Gone(t):
		g.vanished = g.vanished || g.located() && t.Err == protocol.ErrUnknownTopicOrPartition
		c.awaitLeader(g, reportInterval)
	case c.recreated(g, t):
		g.route = route{fetcher: g.fetcher, topicID: t.ID, leaderEpoch: -1, checkedEpoch: -1, replica: -1}
		g.marks, g.stopAt, g.wantEnd, g.committed = Watermarks{-1, -1, -1}, -1, c.config.StopAtEnd, -1
		c.place(g, g.position) // what has been delivered must not be committed to the new topic
		c.lose(g, Recreated, 0)
		g.finished, g.dirty = semel.Position{}, false
	case int(g.Partition) >= len(t.Partitions) || t.Partitions[g.Partition].Leader < 0:
		if err := checkPartition(t, g.TopicPartition); err != nil && t.Err == 0 && g.pinned && g.failures > quietFailures {
			c.report(err)
		}
		c.awaitLeader(g, c.client.Backoff(g.failures+1))
	default:
		c.routeTo(g, t)
	}
}

func (c *Consumer) recreated(g *Grant, t *cluster.Topic) bool {
	if g.topicID == (protocol.UUID{}) {
		return g.vanished && t.Err == 0
	}
	return g.located() && t.ID != g.topicID && t.ID != protocol.UUID{}
}

func (c *Consumer) awaitLeader(g *Grant, pause time.Duration) {
	if !c.resting[g] {
		g.failures++
		c.client.Refresh()
		c.rest(g, pause)
	}
	c.update(g)
}

func (c *Consumer) routeTo(g *Grant, t *cluster.Topic) {
	p := t.Partitions[g.Partition]
	if p.Leader != g.leader || p.LeaderEpoch != g.leaderEpoch || t.ID != g.topicID {
		g.leader, g.leaderEpoch, g.topicID, g.replica = p.Leader, p.LeaderEpoch, t.ID, -1
		g.version++
		delete(c.resting, g)
	}
	if g.replica >= 0 && (g.wantsLookup() || g.unchecked() || time.Now().After(g.replicaUntil)) {
		g.replica = -1
	}
	switch {
	case c.resting[g]:
		c.attach(g, nil)
	case g.replica >= 0:
		c.attach(g, c.fetcherOf(g.replica))
	default:
		c.attach(g, c.fetcherOf(g.leader))
	}
}

func (c *Consumer) attach(g *Grant, f *fetcher) {
	if old := g.fetcher; old != f {
		if old != nil {
			delete(old.grants, g.TopicPartition)
			old.dirty[g.TopicPartition] = true
		}
		if f != nil {
			f.grants[g.TopicPartition] = g
		}
		g.fetcher = f
		g.version++
	}
	c.touch(g)
}

// touch is update after a change that the grant's fetcher must act on.
func (c *Consumer) touch(g *Grant) {
	if g.fetcher != nil {
		g.fetcher.notice(g)
	}
	c.update(g)
}
