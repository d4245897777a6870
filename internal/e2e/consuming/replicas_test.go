package consuming

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
)

func TestThreeBrokers(t *testing.T) {
	c := kafka.Start(t, kafka.Config{Brokers: 3, Racks: []string{"rack1", "rack2", "rack3"}, Properties: map[string]string{
		"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
	}})
	t.Run("the nearest replica serves", func(t *testing.T) { nearestReplica(t, c) })
	t.Run("D10_UncleanElection", func(t *testing.T) { uncleanElection(t, c) })
}

func nearestReplica(t *testing.T, c *kafka.Cluster) {
	topic := c.Topic(t, 1)
	follower := c.Leader(t, topic, 0)%3 + 1
	network := faultnet.New(nil)
	defer network.Close()
	var servers diary
	network.On(kmsg.Fetch, func(call *faultnet.Call) {
		onRecords(func(*kmsg.FetchResponseTopicPartition) { servers.add(call.Addr) })(call)
	})
	to := reach(c)
	to.Dial = network.Dial
	c.Write(t, records(topic, 0, "a")...)
	reader := open(t, to, consumer.Config{Topics: []string{topic}, Rack: fmt.Sprint("rack", follower)})
	require.Equal(t, []string{"a"}, take(t, reader, 1))
	c.Write(t, records(topic, 0, "b")...)
	require.Equal(t, []string{"b"}, take(t, reader, 1))
	require.Equal(t, []string{c.Addr(follower)}, slices.Compact(servers.list()))

	network.Cut(c.Addr(follower))
	c.Write(t, records(topic, 0, "c")...)
	require.Equal(t, []string{"c"}, take(t, reader, 1), "the leader steps in")
	require.NoError(t, reader.Close(patient(t)))
}

// The new leader lacks records that were read, and has other ones at their offsets by the time
// it is asked. No offset is out of range then: only the epochs show what happened.
// Meanwhile a group reads a replicated topic through the same outages, and must notice nothing.
func uncleanElection(t *testing.T, c *kafka.Cluster) {
	topic, safe := kafka.Name(t), c.Topic(t, 3)
	created, err := c.Admin().CreateTopic(patient(t), 1, 2, map[string]*string{"min.insync.replicas": kadm.StringPtr("1")}, topic)
	require.NoError(t, errors.Join(err, created.Err))
	var first, second int32
	kafka.Await(t, "both replicas are in sync", func(ctx context.Context) error {
		details, err := c.Admin().ListTopics(ctx, topic)
		p := details[topic].Partitions[0]
		if len(p.ISR) < 2 {
			return errors.Join(err, fmt.Errorf("in sync: %v", p.ISR))
		}
		first, second = p.Leader, p.ISR[0]+p.ISR[1]-p.Leader
		return nil
	})
	var seen diary
	// Its session must outlast a broker's restart on a slow machine.
	steady := join(t, reach(c), consumer.Config{Group: safe, Topics: []string{safe}, SessionTimeout: 10 * time.Minute}, &seen)
	write := func(from, to int) {
		c.Write(t, records(topic, 0, numbers(from, to)...)...)
		c.Write(t, spread(safe, 3, numbers(from, to))...)
	}

	write(0, 3)
	c.Stop(t, second)
	write(3, 6)
	strict := open(t, reach(c), consumer.Config{Topics: []string{topic}})
	lenient := open(t, reach(c), consumer.Config{Topics: []string{topic}, SkipLost: true})
	for _, reader := range []*consumer.Consumer{strict, lenient} {
		require.Equal(t, numbers(0, 6), take(t, reader, 6))
	}
	position := strict.Positions()

	c.Kill(first)
	c.Restart(t, second)
	kafka.Await(t, "the stale replica leads", func(ctx context.Context) error {
		var set kadm.TopicsSet
		set.Add(topic, 0)
		results, err := c.Admin().ElectLeaders(ctx, kadm.ElectLiveReplica, set)
		return errors.Join(err, results[topic][0].Err)
	})
	write(6, 12)

	returning := open(t, reach(c), consumer.Config{Topics: []string{topic}})
	require.NoError(t, returning.Seek(position))
	for _, reader := range []*consumer.Consumer{strict, returning} {
		values, err := untilError(t, reader)
		require.Empty(t, values)
		require.Equal(t, consumer.LostError{TopicPartition: tp(topic, 0), Loss: consumer.Truncated, Position: 6, Resume: 3}, lostError(t, err))
	}
	require.Equal(t, numbers(6, 12), take(t, lenient, 6))
	require.ElementsMatch(t, numbers(0, 12), seen.await(t, 12))
	require.Zero(t, steady.Stats().Losses)
}
