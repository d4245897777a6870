package consumer

import (
	"context"
	"regexp"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/internal/read"
)

// Config says what to read and how. It needs Topics, Pattern or Partitions; every other
// zero value is the safe choice. New refuses a setting that the others make meaningless.
type Config struct {
	// Group shares the partitions among its members, and keeps their offsets. Without one,
	// this consumer reads every partition and commits nothing.
	Group string
	// Topics must exist. Partitions added to them later are read from their first record.
	Topics []string
	// Pattern adds every topic, now or later, whose name it matches. Anchor it with ^ and $.
	Pattern *regexp.Regexp
	// Partitions are read in place of Topics, without joining Group, which may still keep the offsets.
	Partitions []semel.TopicPartition

	// Start is where to begin in a partition that has no stored offset.
	Start Start
	// LoadOffsets supplies offsets that are kept outside Kafka, and turns Auto into Manual. It
	// runs inside Poll, for each assignment. Partitions that it leaves out begin at Start.
	LoadOffsets func(context.Context, []semel.TopicPartition) (semel.Offsets, error)
	// StopAtEnd makes Poll return io.EOF once every partition has been delivered up to the
	// end that it had when it was assigned.
	StopAtEnd bool
	// SkipLost goes on, with a warning, where Poll would return a [LostError].
	SkipLost bool
	// ReadUncommitted also delivers the records of open and aborted transactions.
	ReadUncommitted bool

	// Commits says who commits offsets to Group.
	Commits Commits
	// AutoCommitInterval is the time between Auto's commits. Default 5 s.
	AutoCommitInterval time.Duration

	// MaxPollRecords limits a batch. By default the limit starts at 500 and follows your pace,
	// up to what you get through in about a second.
	MaxPollRecords int
	// ReuseBuffers saves memory and time, but a batch and the bytes of its records are then
	// valid only until the next Poll.
	ReuseBuffers bool
	// BufferBytes bounds the memory for fetched records, decompressed ones included. One record
	// batch from each broker is let through even if it is larger. Default 256 MiB, which is
	// approached only if brokers are far or many partitions are paused.
	BufferBytes int
	// MaxBatchBytes refuses a record batch that decompresses to more. Default 64 MiB.
	MaxBatchBytes int
	// FetchMaxBytes caps a fetch, which is 2 to 8 MiB unless the broker is far. Default 64 MiB.
	FetchMaxBytes int
	// PartitionMaxBytes caps one partition's share of a fetch. Default FetchMaxBytes.
	PartitionMaxBytes int
	// FetchMinBytes makes a broker hold a fetch until it has so much, or FetchMaxWait is over. Default 1.
	FetchMinBytes int
	// FetchMaxWait is the longest that a broker holds a fetch. Default 5 s, or 500 ms with FetchMinBytes.
	FetchMaxWait time.Duration
	// Rack lets brokers that have a replica.selector.class send this consumer to a follower
	// with the same broker.rack (KIP-392).
	Rack string

	// InstanceID makes the member static: it keeps its partitions through a restart within
	// SessionTimeout, and does not leave on Close. A newer holder of the ID fences the older.
	InstanceID string
	// Protocol is the group protocol.
	Protocol Protocol
	// Assignors are those that a Classic member offers, by preference. Default: all three,
	// so that it can share a group with other clients at their defaults.
	Assignors []Assignor
	// ServerAssignor names the broker's assignor under KIP848, such as "uniform" or "range".
	ServerAssignor string
	// SessionTimeout is how long the member keeps its partitions without word from the
	// coordinator. Under KIP848, match it to the brokers' group.consumer.session.timeout.ms. Default 45 s.
	SessionTimeout time.Duration
	// HeartbeatInterval is how soon a Classic member hears of a rebalance. Default 1 s.
	HeartbeatInterval time.Duration
	// MaxPollInterval is how long you may stay away from Poll, or in a callback. After that
	// the member loses its partitions and leaves, until the next Poll. Default 5 min.
	MaxPollInterval time.Duration

	// OnAssigned runs inside Poll before the partitions' first records. It may Seek and Pause them.
	OnAssigned func(context.Context, []semel.TopicPartition)
	// OnRevoked runs inside Poll or Close while the partitions are still yours, so it may Commit.
	OnRevoked func(context.Context, []semel.TopicPartition)
	// OnLost runs in place of OnRevoked if others may have the partitions already.
	OnLost func(context.Context, []semel.TopicPartition)
}

// Start is a place in a partition: [Oldest], [Newest] or [AtTime].
type Start = read.Start

const (
	// Oldest is the first record that the partition still has.
	Oldest Start = read.Oldest
	// Newest is the end: the last stable offset, or with ReadUncommitted the high watermark.
	Newest Start = read.Newest
)

// AtTime is the first record with a timestamp of t or later, or the end if there is none.
func AtTime(t time.Time) Start { return read.AtTime(t) }

// Commits says who commits offsets: [Auto], [Manual] or [InTransaction].
type Commits = read.Commits

const (
	// Auto commits a batch once a later Poll has shown that you are finished with it:
	// regularly, before a partition is revoked, and on Close.
	Auto Commits = read.Auto
	// Manual commits only when you call Commit or CommitOffsets.
	Manual Commits = read.Manual
	// InTransaction leaves commits to a transaction's SendOffsets. Poll moves past records only
	// if they were given to a transaction that has not aborted, and otherwise delivers them again.
	InTransaction Commits = read.InTransaction
)

// Protocol is a group protocol: [Classic] or [KIP848].
type Protocol = read.Protocol

const (
	// Classic works with every broker. One of the members assigns the partitions.
	Classic Protocol = read.Classic
	// KIP848 is the "consumer" protocol of Kafka 4.0 and later. The broker assigns the partitions.
	KIP848 Protocol = read.KIP848
)

// Assignor is a way to share out partitions in a Classic group. The members vote for one.
type Assignor = group.Assignor

const (
	// CooperativeSticky moves as few partitions as it can, and never stops the others.
	CooperativeSticky Assignor = group.CooperativeSticky
	// Range gives each member a run of each topic's partitions. Every rebalance revokes everything.
	Range Assignor = group.Range
	// RoundRobin deals the partitions out in turn. Every rebalance revokes everything.
	RoundRobin Assignor = group.RoundRobin
)
