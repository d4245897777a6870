package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const transactionVersion = "transaction.version"

func (c *Cluster) clientOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(c.Addrs()...),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.DisableClientMetrics(),
	}
}

func (c *Cluster) awaitFirstStart() error {
	if err := c.whileAlive(c.brokersServe); err != nil {
		return err
	}
	return c.whileAlive(c.coordinatorsServe)
}

// ask sends a request to one broker, whether or not the cluster lists it yet.
func (c *Cluster) ask(node int32) kmsg.Requestor { return c.client.SeedBrokers()[node-1] }

// metadata returns one broker's view of some topics; of all, if topics is nil.
func (c *Cluster) metadata(ctx context.Context, node int32, topics []string) (*kmsg.MetadataResponse, error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return request.RequestWith(ctx, c.ask(node))
}

// brokersServe checks that every running broker knows of all the others.
func (c *Cluster) brokersServe(ctx context.Context) error {
	running := c.running()
	for _, node := range running {
		view, err := c.metadata(ctx, node, nil)
		if err != nil {
			return err
		}
		if len(view.Brokers) < len(running) {
			return fmt.Errorf("broker %d knows of only %d brokers", node, len(view.Brokers))
		}
	}
	return nil
}

// AwaitGone waits until the running brokers have given up on one that has ended.
func (c *Cluster) AwaitGone(t T, gone int32) {
	t.Helper()
	Await(t, "a broker's session to expire", func(ctx context.Context) error {
		for _, node := range c.running() {
			view, err := c.metadata(ctx, node, nil)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(view.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == gone }) {
				return fmt.Errorf("broker %d still lists broker %d", node, gone)
			}
		}
		return nil
	})
}

// coordinatorsServe uses each partition of the two internal topics: names that differ by one in their
// last character hash to neighbouring partitions.
func (c *Cluster) coordinatorsServe(ctx context.Context) error {
	for i := range internalPartitions {
		name := fmt.Sprint("harness-ready-", i)
		if _, err := c.Admin().FetchOffsets(ctx, name); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return fmt.Errorf("group coordinator: %w", err)
		}
		request := kmsg.NewPtrInitProducerIDRequest()
		request.TransactionalID, request.TransactionTimeoutMillis = &name, 1000
		reply, err := request.RequestWith(ctx, c.client)
		if err == nil {
			err = kerr.ErrorForCode(reply.ErrorCode)
		}
		if err != nil {
			return fmt.Errorf("transaction coordinator: %w", err)
		}
	}
	return nil
}

// AwaitInSync waits until every partition has a leader and all its replicas in sync.
func (c *Cluster) AwaitInSync(t T) {
	t.Helper()
	Await(t, "replicas to be in sync", func(ctx context.Context) error {
		return c.checkPartitions(ctx, nil, func(p kmsg.MetadataResponseTopicPartition) bool {
			return p.Leader > 0 && len(p.ISR) == len(p.Replicas)
		})
	})
}

// checkPartitions checks the partitions of some topics as every running broker sees them.
func (c *Cluster) checkPartitions(ctx context.Context, topics []string, ready func(kmsg.MetadataResponseTopicPartition) bool) error {
	for _, node := range c.running() {
		view, err := c.metadata(ctx, node, topics)
		if err != nil {
			return err
		}
		for _, topic := range view.Topics {
			if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
				return err
			}
			for _, p := range topic.Partitions {
				if !ready(p) {
					return fmt.Errorf("broker %d sees %s-%d with leader %d and %v in sync", node, *topic.Topic, p.Partition, p.Leader, p.ISR)
				}
			}
		}
	}
	return nil
}

// SetTransactionVersion raises or lowers transaction.version, and waits until every running broker reports it.
func (c *Cluster) SetTransactionVersion(t T, level int16) {
	t.Helper()
	const upgrade, safeDowngrade = 1, 2
	update := kmsg.UpdateFeaturesRequestFeatureUpdate{Feature: transactionVersion, MaxVersionLevel: level, UpgradeType: upgrade}
	if level < 2 {
		update.UpgradeType = safeDowngrade
	}
	Await(t, "the controller to accept "+transactionVersion, func(ctx context.Context) error {
		request := kmsg.NewPtrUpdateFeaturesRequest()
		request.FeatureUpdates = append(request.FeatureUpdates, update)
		reply, err := request.RequestWith(ctx, c.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(reply.ErrorCode)
	})
	for _, node := range c.running() {
		Await(t, "brokers to report "+transactionVersion, func(ctx context.Context) error {
			got, err := c.transactionVersionAt(ctx, node)
			if err == nil && got != level {
				err = fmt.Errorf("broker %d is at level %d", node, got)
			}
			return err
		})
	}
}

// TransactionVersion returns the finalized level of transaction.version: 0 before Kafka 4.0.
func (c *Cluster) TransactionVersion(t T) (level int16) {
	t.Helper()
	Await(t, transactionVersion, func(ctx context.Context) (err error) {
		level, err = c.transactionVersionAt(ctx, c.informant())
		return err
	})
	return level
}

func (c *Cluster) transactionVersionAt(ctx context.Context, node int32) (int16, error) {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "harness", "1"
	reply, err := request.RequestWith(ctx, c.ask(node))
	if err != nil {
		return 0, err
	}
	for _, feature := range reply.FinalizedFeatures {
		if feature.Name == transactionVersion {
			return feature.MaxVersionLevel, nil
		}
	}
	return 0, kerr.ErrorForCode(reply.ErrorCode)
}

// GroupCoordinator returns the node ID of a group's coordinator.
func (c *Cluster) GroupCoordinator(t T, group string) int32 {
	t.Helper()
	return c.coordinator(t, 0, group)
}

// TxnCoordinator returns the node ID of a transactional ID's coordinator.
func (c *Cluster) TxnCoordinator(t T, id string) int32 {
	t.Helper()
	return c.coordinator(t, 1, id)
}

func (c *Cluster) coordinator(t T, kind int8, key string) (node int32) {
	t.Helper()
	Await(t, "the coordinator of "+key, func(ctx context.Context) error {
		request := kmsg.NewPtrFindCoordinatorRequest()
		request.CoordinatorType, request.CoordinatorKey = kind, key
		reply, err := request.RequestWith(ctx, c.client)
		if err != nil {
			return err
		}
		node = reply.NodeID
		return kerr.ErrorForCode(reply.ErrorCode)
	})
	return node
}
