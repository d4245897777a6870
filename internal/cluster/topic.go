package cluster

import (
	"slices"
	"time"

	"github.com/semel/semel/protocol"
)

// Topic is what is known of a topic. It never changes: news makes a new value, so
// comparing pointers shows whether there is any.
type Topic struct {
	Name     string
	ID       protocol.UUID // zero before Kafka 2.8; a new ID means that the topic was made again
	Internal bool
	// Partitions is indexed by partition number. It survives an Err, since one broker's
	// ignorance proves nothing, and shrinks only if the topic was made again.
	Partitions []Partition
	// Err is the code in the newest reply, and ErrSince when replies began to have it.
	Err      protocol.Error
	ErrSince time.Time

	staleReplies int // in a row
}

// Partition is where a partition lives.
type Partition struct {
	Leader      int32 // the last one known, or -1
	LeaderEpoch int32 // or -1
	Offline     bool  // the newest reply named no leader
	Replicas    []int32
}

// maxStaleReplies is how many replies in a row may be older than what we know before we
// believe them. Without topic IDs, nothing else shows that a topic was made again.
const maxStaleReplies = 5

// merge returns old, which may be nil, updated by a reply. It returns old itself if nothing changed.
func merge(old *Topic, reply *protocol.MetadataResponseTopic, now time.Time) *Topic {
	next := Topic{Name: reply.Name}
	if old != nil {
		next = *old
	}
	code := reply.ErrorCode
	if code == 0 && !numberedFromZero(reply.Partitions) {
		code = protocol.ErrLeaderNotAvailable
	}
	if code != next.Err {
		next.Err, next.ErrSince = code, now
	}
	if code == 0 {
		var none protocol.UUID
		if reply.TopicID != none && next.ID != none && reply.TopicID != next.ID || next.staleReplies >= maxStaleReplies {
			next.Partitions = nil
		}
		if reply.TopicID != none {
			next.ID = reply.TopicID
		}
		next.Internal = reply.IsInternal
		var stale bool
		next.Partitions, stale = mergePartitions(next.Partitions, reply.Partitions)
		if next.staleReplies++; !stale {
			next.staleReplies = 0
		}
	}
	if old != nil && next.ID == old.ID && next.Err == old.Err && next.staleReplies == old.staleReplies &&
		slices.EqualFunc(next.Partitions, old.Partitions, Partition.equal) {
		return old
	}
	return &next
}

func mergePartitions(known []Partition, reply []protocol.MetadataResponsePartition) (merged []Partition, stale bool) {
	merged = slices.Clone(known)
	for len(merged) < len(reply) {
		merged = append(merged, Partition{Leader: -1, LeaderEpoch: -1})
	}
	stale = len(reply) < len(known)
	for _, r := range reply {
		p := &merged[r.PartitionIndex]
		switch {
		case r.LeaderEpoch >= 0 && r.LeaderEpoch < p.LeaderEpoch:
			stale = true
		case r.LeaderID < 0:
			p.Offline = true
		default:
			*p = Partition{Leader: r.LeaderID, LeaderEpoch: r.LeaderEpoch, Replicas: r.ReplicaNodes}
		}
	}
	return merged, stale
}

// numberedFromZero reports whether the partitions are 0 to n-1, each once, in any order.
func numberedFromZero(partitions []protocol.MetadataResponsePartition) bool {
	seen := make([]bool, len(partitions))
	for _, p := range partitions {
		if p.PartitionIndex < 0 || int(p.PartitionIndex) >= len(seen) || seen[p.PartitionIndex] {
			return false
		}
		seen[p.PartitionIndex] = true
	}
	return len(partitions) > 0
}

func (p Partition) equal(q Partition) bool {
	return p.Leader == q.Leader && p.LeaderEpoch == q.LeaderEpoch && p.Offline == q.Offline && slices.Equal(p.Replicas, q.Replicas)
}

// Gone reports whether the brokers have refused the topic outright, or have not known
// it or failed to describe it for TopicTimeout.
func (c *Client) Gone(t *Topic) bool {
	switch {
	case t.Err == protocol.ErrTopicAuthorizationFailed || t.Err == protocol.ErrInvalidTopicException:
		return true
	case t.Err == 0 || t.Err.Retriable() && t.Err != protocol.ErrUnknownTopicOrPartition:
		return false
	}
	c.meta.mu.Lock()
	defer c.meta.mu.Unlock()
	return c.meta.answeredAt.Sub(t.ErrSince) >= c.Config.TopicTimeout // an outage says nothing of the topic
}
