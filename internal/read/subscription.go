package read

import (
	"cmp"
	"errors"
	"regexp"
	"slices"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/protocol"
)

// subscription is what the user has asked to read.
type subscription struct {
	topics   []string
	pattern  *regexp.Regexp
	listed   int  // refreshes since the pattern was set; the second is sure to have had all topics
	resolved bool // the topics have been looked up and acted on

	tracked []string                  // the subscribed topics and those of grants
	known   map[string]*cluster.Topic // as the grants were last routed
	first   map[string]*cluster.Topic // when first subscribed to: what has come since is new
}

func (s *subscription) subscribed() bool { return len(s.topics) > 0 || s.pattern != nil }

func topicsOf(topics []string, partitions []semel.TopicPartition) []string {
	topics = slices.Clone(topics)
	for _, tp := range partitions {
		topics = append(topics, tp.Topic)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Subscribe replaces the subscription; with neither topics nor a pattern it ends it.
// Partitions that no longer belong are revoked in a later Poll.
func (c *Consumer) Subscribe(topics []string, pattern *regexp.Regexp) error {
	c.mu.Lock()
	defer c.unlock()
	if err := cmp.Or(c.usable(), checkTopics(topics, nil)); err != nil {
		return err
	}
	if c.closing {
		return semel.ErrClosed
	}
	for _, g := range c.grants {
		if g.pinned {
			return errors.New("a consumer that was given Partitions cannot subscribe to topics")
		}
	}
	c.subscribe(topics, pattern)
	return nil
}

func (c *Consumer) subscribe(topics []string, pattern *regexp.Regexp) {
	if (pattern != nil) != (c.pattern != nil) {
		c.client.TrackAll(pattern != nil)
	}
	c.topics, c.pattern, c.listed, c.resolved = topicsOf(topics, nil), pattern, 0, false
	if c.member == nil && c.coordinator != nil && c.subscribed() {
		c.member = group.Start(c.client, c.coordinator, c.config.membership(), (*owner)(c))
	}
	if pattern != nil {
		c.client.Refresh()
	}
	c.track()
	c.follow()
}

// Assign adds partitions to a consumer that has no subscription, at once and without callbacks.
// One that is assigned already starts afresh. Those not in offsets start as from SeekTo(Stored).
func (c *Consumer) Assign(partitions []semel.TopicPartition, offsets semel.Offsets) error {
	c.mu.Lock()
	defer c.unlock()
	if err := cmp.Or(c.usable(), checkTopics(nil, partitions), checkOffsets(offsets)); err != nil {
		return err
	}
	if c.subscribed() || slices.ContainsFunc(c.grantsOf(partitions), func(g *Grant) bool { return g.ofGroup }) {
		return errors.New("partitions cannot be assigned by hand while a subscription is in force")
	}
	c.assign(partitions, offsets, false)
	return nil
}

func (c *Consumer) assign(partitions []semel.TopicPartition, offsets semel.Offsets, callBack bool) {
	if len(partitions) == 0 {
		return
	}
	partitions = slices.Compact(slices.SortedFunc(slices.Values(partitions), semel.TopicPartition.Compare))
	grants := make([]*Grant, len(partitions))
	for i, tp := range partitions {
		grants[i] = c.grant(tp)
		grants[i].pinned = true
		if p, given := offsets[tp]; given {
			c.place(grants[i], p)
		}
	}
	c.begin(grants, callBack)
	c.follow()
}

// Unassign undoes Assign.
func (c *Consumer) Unassign(partitions ...semel.TopicPartition) {
	c.mu.Lock()
	defer c.unlock()
	if c.usable() == nil {
		c.giveUp(slices.DeleteFunc(c.grantsOf(partitions), func(g *Grant) bool { return !g.pinned }), nil)
	}
}

// begin starts new grants, and queues their callback.
func (c *Consumer) begin(grants []*Grant, callBack bool) {
	callBack = callBack && c.config.OnAssigned != nil
	for _, g := range grants {
		g.announced = !callBack || !g.ofGroup
	}
	if callBack {
		c.queueChange(change{kind: assigned, grants: grants})
	}
	c.track()
	for _, g := range grants {
		c.reroute(g)
	}
	c.locate(grants)
}

// track has the client follow the topics that are needed, and no others.
func (c *Consumer) track() {
	topics := topicsOf(c.topics, append(group.Sorted(c.grants), group.Sorted(c.leaving)...))
	c.client.Track(topics...)
	c.client.Untrack(c.tracked...)
	c.tracked = topics
}

func (c *Consumer) untrack() {
	c.client.Untrack(c.tracked...)
	if c.pattern != nil {
		c.client.TrackAll(false)
	}
	c.tracked, c.topics, c.pattern = nil, nil, nil
}

// follow brings the routes and the subscription up to date with the metadata.
func (c *Consumer) follow() {
	known, news := make(map[string]*cluster.Topic, len(c.tracked)), false
	for _, name := range c.tracked {
		known[name] = c.client.Topic(name)
		news = news || known[name] != c.known[name]
	}
	if c.known = known; news {
		for _, g := range c.grants {
			c.reroute(g)
		}
	}
	topics, complete := c.matching()
	if !complete {
		return
	}
	first := make(map[string]*cluster.Topic, len(topics))
	for _, t := range topics {
		if first[t.Name] = c.first[t.Name]; first[t.Name] == nil && !c.resolved {
			first[t.Name] = t
		}
	}
	c.first, c.resolved = first, true
	if c.member != nil {
		names := make([]string, len(topics))
		for i, t := range topics {
			names[i] = t.Name
		}
		c.member.Subscribe(topicsOf(names, nil))
	} else {
		c.readWhole(topics)
	}
	c.broadcast()
	if c.config.StopAtEnd {
		cluster.Signal(c.wakePoll)
	}
}

// matching returns the subscribed topics, and whether all are known.
func (c *Consumer) matching() (topics []*cluster.Topic, complete bool) {
	for _, name := range c.topics {
		t := c.known[name]
		if t == nil {
			return nil, false
		}
		topics = append(topics, t)
	}
	if c.pattern == nil {
		return topics, true
	}
	for _, t := range c.client.Topics() {
		_, named := slices.BinarySearch(c.topics, t.Name)
		if !named && !t.Internal && len(t.Partitions) > 0 && !c.client.Gone(t) && c.pattern.MatchString(t.Name) {
			topics = append(topics, t)
		}
	}
	return topics, c.listed >= 2
}

// readWhole gives a consumer without a group every partition of the topics, and no others.
func (c *Consumer) readWhole(topics []*cluster.Topic) {
	var added, surplus []*Grant
	sizes := map[string]int{}
	for _, t := range topics {
		sizes[t.Name] = len(t.Partitions)
		for n := range t.Partitions {
			if tp := (semel.TopicPartition{Topic: t.Name, Partition: int32(n)}); c.grants[tp] == nil {
				added = append(added, c.grant(tp))
			}
		}
	}
	for _, g := range c.grants {
		if !g.pinned && !g.doomed && int(g.Partition) >= sizes[g.Topic] {
			g.doomed, surplus = true, append(surplus, g)
		}
	}
	if len(surplus) > 0 {
		slices.SortFunc(surplus, func(a, b *Grant) int { return a.Compare(b.TopicPartition) })
		c.queueChange(change{kind: revoked, grants: surplus, done: c.client.Refresh})
	}
	if len(added) > 0 {
		c.begin(added, true)
	}
}

// startOf returns where a partition without a stored offset begins.
func (c *Consumer) startOf(g *Grant) Start {
	if g.pinned || c.config.Start == Nowhere {
		return c.config.Start
	}
	first, now := c.first[g.Topic], c.client.Topic(g.Topic)
	if first == nil || int(g.Partition) >= len(first.Partitions) || now != nil && first.ID != (protocol.UUID{}) && now.ID != first.ID {
		return Oldest // it is newer than the subscription, so all of it is
	}
	return c.config.Start
}
