// Package group makes a consumer a member of a group, by the classic protocol or by
// KIP-848, and reads and writes a group's offsets.
//
// Each protocol is a state machine without sockets, clocks or locks. A Member is the
// goroutine that feeds one with replies and the time, and tells an Owner what it decided.
package group

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/semel/semel"
)

// Config describes a member. Every default has been filled in.
type Config struct {
	Group, InstanceID, Rack string

	SessionTimeout    time.Duration
	RebalanceTimeout  time.Duration
	HeartbeatInterval time.Duration // under KIP-848, until the broker has named one

	Assignors []Assignor // by preference; none selects KIP-848
	// ServerAssignor is for KIP-848. Empty leaves the choice to the broker.
	ServerAssignor string
}

// Owner is the consumer that reads a member's partitions. Except for BeforeJoin, its
// methods are called in order from one goroutine, and must not wait.
type Owner interface {
	// Changed brings a new generation only after Lost for whatever it does not cover.
	Changed(State)
	// Assigned adds partitions. It is called with none after a rebalance that added none.
	Assigned([]semel.TopicPartition)
	// Revoke asks for partitions back. They are the owner's until it calls done.
	Revoke(partitions []semel.TopicPartition, done func())
	// Lost says that others may be reading the partitions already.
	Lost(partitions []semel.TopicPartition, cause error)
	// Failed reports a refusal that the user must hear of. Unless it is final, the member keeps trying.
	Failed(err error, final bool)
	// BeforeJoin runs before each attempt to join. newMember says that an earlier identity
	// is gone and the attempt makes another. An error is final.
	BeforeJoin(ctx context.Context, newMember bool) error
}

// State is what a member knows of itself.
type State struct {
	semel.GroupMetadata      // without a MemberID while there is none to commit under
	Joining             bool // between JoinGroup and the reply to SyncGroup
	Eager               bool // every rebalance revokes everything
	Settled             bool // nothing has changed for a while, so an empty assignment will stay so
}

type partitionSet map[semel.TopicPartition]bool

func setOf(partitions []semel.TopicPartition) partitionSet {
	set := make(partitionSet, len(partitions))
	for _, tp := range partitions {
		set[tp] = true
	}
	return set
}

// without returns, in order, the partitions of s that are not in other.
func (s partitionSet) without(other partitionSet) []semel.TopicPartition {
	return slices.DeleteFunc(Sorted(s), func(tp semel.TopicPartition) bool { return other[tp] })
}

// Sorted returns the keys of m in order.
func Sorted[V any](m map[semel.TopicPartition]V) []semel.TopicPartition {
	return slices.SortedFunc(maps.Keys(m), semel.TopicPartition.Compare)
}

// ByTopic gives a list of partitions the nested form of a request: an entry for each run
// of one topic, holding an entry for each partition. The result is never nil.
func ByTopic[T, P any](partitions []semel.TopicPartition, entry func(semel.TopicPartition) P, topic func(string, []P) T) []T {
	topics, entries := []T{}, make([]P, len(partitions))
	start := 0
	for i, tp := range partitions {
		entries[i] = entry(tp)
		if end := i + 1; end == len(partitions) || partitions[end].Topic != tp.Topic {
			topics = append(topics, topic(tp.Topic, entries[start:end:end]))
			start = end
		}
	}
	return topics
}

// Number is the entry for ByTopic where a request lists bare partition numbers.
func Number(tp semel.TopicPartition) int32 { return tp.Partition }

func appendPartitions(dst []semel.TopicPartition, topic string, numbers []int32) []semel.TopicPartition {
	for _, n := range numbers {
		dst = append(dst, semel.TopicPartition{Topic: topic, Partition: n})
	}
	return dst
}

func millis(d time.Duration) int32 { return int32(d.Milliseconds()) }
