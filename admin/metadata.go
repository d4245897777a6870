package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/protocol"
)

// Metadata is one broker's view of the cluster, sorted by ID, name and partition number.
type Metadata struct {
	ClusterID  string   `json:"clusterId"`
	Controller int32    `json:"controller"` // the broker that takes changes to topics
	Brokers    []Broker `json:"brokers"`
	Topics     []Topic  `json:"topics"`
}

// A Broker is a live member of the cluster.
type Broker struct {
	ID   int32  `json:"id"`
	Host string `json:"host"`
	Port int32  `json:"port"`
	Rack string `json:"rack,omitempty"`
}

// A Topic is a topic and where its partitions live.
type Topic struct {
	Name       string      `json:"name"`
	ID         string      `json:"id,omitempty"` // empty before Kafka 2.8
	Internal   bool        `json:"internal"`
	Partitions []Partition `json:"partitions"`
	Err        error       `json:"-"` // why a topic that was asked for by name could not be described
}

// A Partition lists the brokers that hold one partition.
type Partition struct {
	ID       int32   `json:"id"`
	Leader   int32   `json:"leader"` // -1 if there is none
	Replicas []int32 `json:"replicas"`
	ISR      []int32 `json:"isr"` // the replicas that are in sync
}

// Metadata describes the cluster and the named topics. Nil names every topic; an empty slice, none.
func (c *Client) Metadata(ctx context.Context, topics ...string) (Metadata, error) {
	for _, name := range topics {
		if err := cluster.CheckTopic(name); err != nil {
			return Metadata{}, err
		}
	}
	resp, err := retry(ctx, c, func() (*protocol.MetadataResponse, error) { return c.kafka.Metadata(ctx, topics) })
	if err != nil {
		return Metadata{}, err
	}
	m := Metadata{ClusterID: resp.ClusterID, Controller: resp.ControllerID}
	for _, b := range resp.Brokers {
		m.Brokers = append(m.Brokers, Broker{b.NodeID, b.Host, b.Port, b.Rack})
	}
	for _, t := range resp.Topics {
		m.Topics = append(m.Topics, newTopic(t))
	}
	slices.SortFunc(m.Brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(m.Topics, func(a, b Topic) int { return cmp.Compare(a.Name, b.Name) })
	return m, nil
}

func newTopic(from protocol.MetadataResponseTopic) Topic {
	t := Topic{Name: from.Name, Internal: from.IsInternal}
	if from.TopicID != (protocol.UUID{}) {
		t.ID = from.TopicID.String()
	}
	if from.ErrorCode != 0 {
		t.Err = cluster.TopicError(t.Name, "Describe", from.ErrorCode)
	}
	for _, p := range from.Partitions {
		t.Partitions = append(t.Partitions, Partition{p.PartitionIndex, p.LeaderID, p.ReplicaNodes, p.IsrNodes})
	}
	slices.SortFunc(t.Partitions, func(a, b Partition) int { return cmp.Compare(a.ID, b.ID) })
	return t
}

func (c *Client) brokers(ctx context.Context) (Metadata, error) {
	return c.Metadata(ctx, []string{}...)
}

// A layout says where partitions live.
type layout map[semel.TopicPartition]Partition

// locate returns the partitions of the topics, or of all. It fails unless each topic and each wanted
// partition exists, but allows a new one the cluster's TopicTimeout to appear.
func (c *Client) locate(ctx context.Context, topics []string, wanted ...semel.TopicPartition) (layout, error) {
	deadline := time.Now().Add(c.kafka.Config.TopicTimeout)
	return retry(ctx, c, func() (layout, error) {
		m, err := c.Metadata(ctx, topics...)
		if err != nil {
			return nil, err
		}
		found := layout{}
		for _, t := range m.Topics {
			err = cmp.Or(err, t.Err)
			for _, p := range t.Partitions {
				found[semel.TopicPartition{Topic: t.Name, Partition: p.ID}] = p
			}
		}
		for _, tp := range wanted {
			if _, exists := found[tp]; !exists && err == nil {
				err = fmt.Errorf("topic %q has no partition %d: %w", tp.Topic, tp.Partition, protocol.ErrUnknownTopicOrPartition)
			}
		}
		if err != nil && time.Now().After(deadline) {
			err = cluster.Permanent(err)
		}
		return found, err
	})
}

// Partitions returns the partitions of the named topics, or of all, in order.
func (c *Client) Partitions(ctx context.Context, topics ...string) ([]semel.TopicPartition, error) {
	found, err := c.locate(ctx, topics)
	return group.Sorted(found), err
}
