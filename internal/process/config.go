package process

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/internal/transact"
)

// Config is what txn.ProcessorConfig documents, in the engines' terms.
type Config struct {
	Group           string
	Topics          []string
	Workers         int
	CommitInterval  time.Duration
	StopGrace       time.Duration
	DeadLetterTopic string
	Stores          []string
	Backend         Backend
	OnRestore       func(Restore)
	Session         transact.Config
	Consumer        read.Config

	batchRecords int
}

// maxWorkers is far more than there can be partitions to work on.
const maxWorkers = 1 << 16

func (c Config) withDefaults() (Config, error) {
	c.Session.IDSetting, c.Session.TimeoutSetting = "ProcessorConfig.ID", "ProcessorConfig.TransactionTimeout"
	c.Session.DefaultTimeout = 10 * time.Second
	c.Session.Producer.BufferBytes = cmp.Or(c.Session.Producer.BufferBytes, 256<<20) // reached only if brokers are far
	c.Topics, c.Stores = slices.Compact(slices.Sorted(slices.Values(c.Topics))), slices.Clone(c.Stores)
	var err error
	c.Session, err = c.Session.WithDefaults()
	err = cmp.Or(err,
		cluster.Default(&c.Workers, "ProcessorConfig.Workers", 1),
		cluster.Default(&c.CommitInterval, "ProcessorConfig.CommitInterval", 100*time.Millisecond),
		cluster.Default(&c.StopGrace, "ProcessorConfig.StopGrace", 5*time.Second),
		c.checkOwn(), c.checkConsumer())
	if err != nil {
		return c, err
	}
	in := &c.Consumer
	in.Group, in.Topics, in.InstanceID = c.Group, c.Topics, c.Session.ID
	if in.PartitionMaxBytes == 0 && c.Workers > 1 {
		in.PartitionMaxBytes = max(16<<20/c.Workers, 16<<10) // so that a few fetches feed every worker
	}
	c.batchRecords = cmp.Or(in.MaxPollRecords, 1000)
	if c.Backend == nil {
		c.Backend = memoryBackend{}
	}
	return c, in.Check(c.consumerOptions())
}

func (c *Config) consumerOptions() read.Options {
	return read.Options{
		Unmanaged: true, LeaveOnClose: true, CoPartitioned: len(c.Stores) > 0,
		ReportEnds: c.Consumer.Start != read.Oldest, // commits where a quiet partition began, which a restart would look up anew
	}
}

func (c *Config) changelog(store string) string { return c.Group + "-" + store + "-changelog" }

func (c *Config) checkOwn() error {
	switch {
	case c.Group == "":
		return errors.New("ProcessorConfig.Group is empty: name the group that all instances share, which keeps their offsets")
	case len(c.Topics) == 0 && c.Consumer.Pattern == nil:
		return errors.New("ProcessorConfig.Topics is empty: name the topics to read")
	case c.Workers > maxWorkers:
		return fmt.Errorf("ProcessorConfig.Workers is %d: the limit is %d, and more than one per partition is of no use", c.Workers, maxWorkers)
	case len(c.Stores) == 0 && (c.Backend != nil || c.OnRestore != nil):
		return errors.New("ProcessorConfig.Backend and OnRestore need Stores")
	}
	if dlq := c.DeadLetterTopic; dlq != "" {
		if err := cluster.CheckTopic(dlq); err != nil {
			return fmt.Errorf("ProcessorConfig.DeadLetterTopic: %w", err)
		}
		if slices.Contains(c.Topics, dlq) || c.Consumer.Pattern != nil && c.Consumer.Pattern.MatchString(dlq) {
			return fmt.Errorf("ProcessorConfig.DeadLetterTopic %q is also an input, so a rejected record would go round for ever: use another topic", dlq)
		}
	}
	for i, store := range c.Stores {
		if store == "" || slices.Contains(c.Stores[:i], store) {
			return fmt.Errorf("ProcessorConfig.Stores has %q, but each name must be there once and not be empty", store)
		}
		if err := cluster.CheckTopic(c.changelog(store)); err != nil {
			return fmt.Errorf("ProcessorConfig.Group and Stores make up the name of each changelog, but %w", err)
		}
	}
	return nil
}

func (c *Config) checkConsumer() error {
	in := &c.Consumer
	var conflict string
	switch {
	case in.Group != "" && in.Group != c.Group:
		conflict = "Group differs from the Processor's"
	case len(in.Topics) > 0 && !slices.Equal(slices.Sorted(slices.Values(in.Topics)), c.Topics):
		conflict = "Topics differ from the Processor's"
	case in.InstanceID != "" && in.InstanceID != c.Session.ID:
		conflict = "InstanceID differs from the Processor's ID, which serves as that"
	case len(in.Partitions) > 0:
		conflict = "Partitions would bypass the group, which fences zombies"
	case in.Pattern != nil && len(c.Stores) > 0:
		conflict = "Pattern cannot be used with Stores, whose inputs must be co-partitioned"
	case in.ReadUncommitted:
		conflict = "ReadUncommitted would process aborted records"
	case in.Commits == read.Manual:
		conflict = "Commits is Manual, but offsets are committed in the transactions"
	case in.LoadOffsets != nil:
		conflict = "LoadOffsets is set, but offsets are committed in the transactions"
	case in.ReuseBuffers:
		conflict = "ReuseBuffers would overwrite records that wait for a worker"
	case in.MaxPollInterval != 0:
		conflict = "MaxPollInterval does not apply, since the Processor polls while handlers run"
	default:
		return nil
	}
	return fmt.Errorf("ProcessorConfig.Consumer.%s: leave it unset", conflict)
}
