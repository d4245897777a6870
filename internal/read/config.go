package read

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
)

// Config is consumer.Config, which documents it and converts to it.
type Config struct {
	Group      string
	Topics     []string
	Pattern    *regexp.Regexp
	Partitions []semel.TopicPartition

	Start           Start
	LoadOffsets     func(context.Context, []semel.TopicPartition) (semel.Offsets, error)
	StopAtEnd       bool
	SkipLost        bool
	ReadUncommitted bool

	Commits            Commits
	AutoCommitInterval time.Duration

	MaxPollRecords    int
	ReuseBuffers      bool
	BufferBytes       int
	MaxBatchBytes     int
	FetchMaxBytes     int
	PartitionMaxBytes int
	FetchMinBytes     int
	FetchMaxWait      time.Duration
	Rack              string

	InstanceID        string
	Protocol          Protocol
	Assignors         []group.Assignor
	ServerAssignor    string
	SessionTimeout    time.Duration
	HeartbeatInterval time.Duration
	MaxPollInterval   time.Duration

	OnAssigned func(context.Context, []semel.TopicPartition)
	OnRevoked  func(context.Context, []semel.TopicPartition)
	OnLost     func(context.Context, []semel.TopicPartition)
}

// Options are for the packages that build on the engine.
type Options struct {
	// Client is used in place of one of the consumer's own, and is not closed.
	Client *cluster.Client
	// Unmanaged leaves progress to the caller: nothing is committed or delivered again unasked,
	// and there is no limit on the time between polls nor, by default, on a batch's records.
	Unmanaged bool
	// BeforeNewMember runs, on a goroutine of the engine, before every join under a new
	// identity but the first. An error is final, and Poll returns it.
	BeforeNewMember func(context.Context) error
	// Quiet leaves out the info lines, which for a consumer that restores state would read as rebalances.
	Quiet bool
	// LeaveOnClose makes a static member leave the group, as others do.
	LeaveOnClose bool
	// CoPartitioned gives the same partition number of every topic to one member.
	CoPartitioned bool
	// EveryRebalance calls OnAssigned also after a rebalance that added nothing.
	EveryRebalance bool
	// ReportEnds delivers a Part with AtEnd, if need be an empty one, whenever a partition is read to its end.
	ReportEnds bool
	// SkipToStart makes SkipLost go to Config.Start when an offset is out of range.
	SkipToStart bool
}

// Start is a place in a partition that the broker has to look up.
type Start int64

// The places that are not times. A time is its Unix milliseconds.
const (
	Oldest  Start = 0
	Newest  Start = -1
	Nowhere Start = -2 // as Config.Start: a partition without an offset fails with ErrNoOffset
	Stored  Start = -3 // for SeekTo: the committed offset, or else Config.Start
)

// AtTime is the first record with a timestamp of t or later, or the end if there is none.
func AtTime(t time.Time) Start { return Start(max(t.UnixMilli(), 0)) }

// Commits says who commits offsets.
type Commits int

// The ways to commit.
const (
	Auto Commits = iota
	Manual
	InTransaction
)

// Protocol is a group protocol.
type Protocol int

// The group protocols.
const (
	Classic Protocol = iota
	KIP848
)

// Check returns the error that New would for these settings, without I/O.
func (c Config) Check(options Options) error {
	if len(c.Topics) == 0 && c.Pattern == nil && len(c.Partitions) == 0 {
		return errors.New("consumer Config names nothing to read: set Topics, Pattern or Partitions")
	}
	_, err := c.complete(options)
	return err
}

// complete checks c and returns it with its defaults.
func (c Config) complete(options Options) (Config, error) {
	err := cmp.Or(c.checkNames(), c.checkConflicts(options))
	if err == nil {
		err = c.fill(options)
	}
	if err == nil {
		err = c.checkRanges()
	}
	if err != nil {
		return c, fmt.Errorf("consumer Config: %w", err)
	}
	return c, nil
}

func (c *Config) checkNames() error {
	if max(len(c.Group), len(c.InstanceID), len(c.Rack), len(c.ServerAssignor)) > cluster.MaxNameLength {
		return fmt.Errorf("Group, InstanceID, Rack and ServerAssignor may have at most %d bytes", cluster.MaxNameLength)
	}
	for i, a := range c.Assignors {
		if a != group.CooperativeSticky && a != group.Range && a != group.RoundRobin || slices.Contains(c.Assignors[:i], a) {
			return fmt.Errorf("the Assignors may list CooperativeSticky, Range and RoundRobin once each, but has %q", a)
		}
	}
	return checkTopics(c.Topics, c.Partitions)
}

func checkTopics(topics []string, partitions []semel.TopicPartition) (err error) {
	for _, topic := range topics {
		err = cmp.Or(err, cluster.CheckTopic(topic))
	}
	for _, tp := range partitions {
		if err = cmp.Or(err, cluster.CheckTopic(tp.Topic)); err == nil && tp.Partition < 0 {
			err = fmt.Errorf("partition %d of topic %q is negative", tp.Partition, tp.Topic)
		}
	}
	return err
}

// A rule is a complaint, and whether it applies.
type rule struct {
	broken    bool
	complaint string
}

func firstBroken(rules ...rule) error {
	for _, r := range rules {
		if r.broken {
			return errors.New(r.complaint)
		}
	}
	return nil
}

func (c *Config) checkConflicts(options Options) error {
	joins := c.Group != "" && len(c.Partitions) == 0
	membership := c.InstanceID != "" || c.Protocol != Classic || len(c.Assignors) > 0 || c.ServerAssignor != "" ||
		c.SessionTimeout != 0 || c.HeartbeatInterval != 0 || c.MaxPollInterval != 0
	automatic := c.Group != "" && c.Commits == Auto && c.LoadOffsets == nil && !options.Unmanaged
	return firstBroken(
		rule{len(c.Partitions) > 0 && (len(c.Topics) > 0 || c.Pattern != nil), "Partitions cannot be combined with Topics or Pattern"},
		rule{c.Start < Nowhere, "Start is none of Oldest, Newest and AtTime"},
		rule{c.Commits < Auto || c.Commits > InTransaction, "Commits is none of Auto, Manual and InTransaction"},
		rule{c.Protocol != Classic && c.Protocol != KIP848, "Protocol is neither Classic nor KIP848"},
		rule{c.Commits == InTransaction && c.Group == "", "Commits is InTransaction, which needs a Group to commit to"},
		rule{c.Commits == InTransaction && c.LoadOffsets != nil, "LoadOffsets keeps offsets outside Kafka, so Commits cannot be InTransaction"},
		rule{c.AutoCommitInterval != 0 && !automatic, "AutoCommitInterval needs a Group, Auto commits and no LoadOffsets"},
		rule{membership && !joins, "InstanceID, Protocol, Assignors, ServerAssignor, SessionTimeout, HeartbeatInterval and " +
			"MaxPollInterval are for members of a group: set Group, and Topics or Pattern in place of Partitions"},
		rule{c.Protocol == KIP848 && len(c.Assignors) > 0, "under KIP848 the broker assigns: set ServerAssignor in place of Assignors"},
		rule{c.Protocol == KIP848 && c.HeartbeatInterval != 0, "under KIP848 the broker sets HeartbeatInterval: leave it zero"},
		rule{c.Protocol == Classic && c.ServerAssignor != "", "ServerAssignor needs Protocol KIP848"},
		rule{options.CoPartitioned && (len(c.Assignors) > 0 || cmp.Or(c.ServerAssignor, "range") != "range"),
			"state needs each partition number of all topics in one place: leave Assignors and ServerAssignor empty"},
	)
}

func (c *Config) fill(options Options) error {
	if c.Commits == Auto && (c.Group == "" || c.LoadOffsets != nil) || options.Unmanaged {
		c.Commits = Manual
	}
	switch {
	case options.CoPartitioned && c.Protocol == KIP848:
		c.ServerAssignor = "range"
	case options.CoPartitioned:
		c.Assignors = []group.Assignor{group.CoPartitioned}
	case c.Protocol == Classic && len(c.Assignors) == 0:
		c.Assignors = []group.Assignor{group.CooperativeSticky, group.Range, group.RoundRobin}
	default:
		c.Assignors = slices.Clone(c.Assignors)
	}
	wait := 5 * time.Second // a record ends the wait, so a long one only makes idleness cheap
	if c.FetchMinBytes > 1 {
		wait = 500 * time.Millisecond
	}
	return cmp.Or(
		cluster.Default(&c.AutoCommitInterval, "AutoCommitInterval", 5*time.Second),
		cluster.Default(&c.MaxPollRecords, "MaxPollRecords", 0),
		cluster.Default(&c.BufferBytes, "BufferBytes", 256<<20),
		cluster.Default(&c.MaxBatchBytes, "MaxBatchBytes", 64<<20),
		cluster.Default(&c.FetchMaxBytes, "FetchMaxBytes", 64<<20),
		cluster.Default(&c.PartitionMaxBytes, "PartitionMaxBytes", c.FetchMaxBytes),
		cluster.Default(&c.FetchMinBytes, "FetchMinBytes", 1),
		cluster.Default(&c.FetchMaxWait, "FetchMaxWait", wait),
		cluster.Default(&c.SessionTimeout, "SessionTimeout", 45*time.Second),
		cluster.Default(&c.HeartbeatInterval, "HeartbeatInterval", min(time.Second, c.SessionTimeout/3)),
		cluster.Default(&c.MaxPollInterval, "MaxPollInterval", 5*time.Minute),
	)
}

func (c *Config) checkRanges() error {
	times := []time.Duration{c.AutoCommitInterval, c.FetchMaxWait, c.SessionTimeout, c.HeartbeatInterval, c.MaxPollInterval}
	return firstBroken(
		rule{slices.Min(times) < time.Millisecond || slices.Max(times).Milliseconds() > math.MaxInt32,
			"AutoCommitInterval, FetchMaxWait, SessionTimeout, HeartbeatInterval and MaxPollInterval must lie between 1 ms and 24 days; mind the unit"},
		rule{c.HeartbeatInterval >= c.SessionTimeout, "HeartbeatInterval must be less than SessionTimeout"},
		rule{max(c.FetchMaxBytes, c.PartitionMaxBytes) > math.MaxInt32, "FetchMaxBytes and PartitionMaxBytes must be less than 2 GiB"},
		rule{c.FetchMinBytes > min(c.FetchMaxBytes, c.BufferBytes), "FetchMinBytes must not exceed FetchMaxBytes or BufferBytes"},
	)
}

func (c *Config) membership() group.Config {
	return group.Config{
		Group: c.Group, InstanceID: c.InstanceID, Rack: c.Rack, Assignors: c.Assignors, ServerAssignor: c.ServerAssignor,
		SessionTimeout: c.SessionTimeout, RebalanceTimeout: c.MaxPollInterval, HeartbeatInterval: c.HeartbeatInterval,
	}
}
