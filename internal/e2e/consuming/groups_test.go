package consuming

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/protocol"
)

func eachProtocol(t *testing.T, test func(t *testing.T, c *kafka.Cluster, p consumer.Protocol)) {
	t.Parallel()
	for name, p := range protocols {
		t.Run(name, func(t *testing.T) { test(t, shared(t), p) })
	}
}

func count(entries []string, verb string) int {
	return len(slices.DeleteFunc(entries, func(e string) bool { return !strings.HasPrefix(e, verb) }))
}

// groupShares has members come and go. Each record must be read once, and a cooperative group
// must take from a member only what it gives to another.
func groupShares(t *testing.T, c *kafka.Cluster, config consumer.Config) {
	topic := c.Topic(t, 6)
	config.Group, config.Topics = kafka.Name(t), []string{topic}
	var seen diary
	written := 0
	flow := func() {
		c.Write(t, spread(topic, 6, numbers(written, written+60))...)
		written += 60
		require.ElementsMatch(t, numbers(0, written), seen.await(t, written))
	}
	a := join(t, reach(c), config, &seen)
	flow()
	b := join(t, reach(c), config, &seen)
	flow()
	a.awaitShare(t, 3)
	b.awaitShare(t, 3)
	flow()
	revoked := 3
	if len(config.Assignors) > 0 {
		revoked = 6
	}
	require.Equal(t, revoked, count(a.events.list(), "revoked"))
	a.leave()
	flow()
	b.leave()
	require.Zero(t, count(append(a.events.list(), b.events.list()...), "lost"))
	require.Equal(t, c.HighWatermarks(t, topic), c.CommittedOffsets(t, config.Group, topic))
}

func TestGroupSharesItsPartitions(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]consumer.Config{
		"range":       {Assignors: []consumer.Assignor{consumer.Range}},
		"round robin": {Assignors: []consumer.Assignor{consumer.RoundRobin}},
		"KIP-848":     {Protocol: consumer.KIP848},
	} {
		t.Run(name, func(t *testing.T) { groupShares(t, shared(t), config) })
	}
}

// With a session longer than the test's patience, a restart that waited for it would fail.
func staticMembers(t *testing.T, c *kafka.Cluster, p consumer.Protocol) {
	topic, second := c.Topic(t, 2), c.Topic(t, 1)
	config := consumer.Config{Group: kafka.Name(t), Topics: []string{topic}, InstanceID: "only", Protocol: p, SessionTimeout: 10 * time.Minute}
	c.Write(t, spread(topic, 2, numbers(0, 4))...)

	network := faultnet.New(nil)
	defer network.Close()
	doomed := reach(c)
	doomed.Dial = network.Dial
	crashed := open(t, doomed, config)
	take(t, crashed, 4)
	require.NoError(t, crashed.Commit(patient(t)))
	network.Cut()

	successor := open(t, reach(c), config)
	c.Write(t, spread(topic, 2, numbers(4, 8))...)
	require.ElementsMatch(t, numbers(4, 8), take(t, successor, 4))
	require.NoError(t, successor.Commit(patient(t)))

	network.Heal()
	_, err := untilError(t, crashed)
	require.ErrorIs(t, err, semel.ErrFenced)
	require.ErrorIs(t, crashed.Commit(patient(t)), semel.ErrFenced)
	require.ErrorIs(t, crashed.Ping(patient(t)), semel.ErrFenced)
	require.NoError(t, crashed.Close(patient(t)))
	require.NoError(t, successor.CommitOffsets(patient(t), at(topic, 0, 4)), "the old one's Close has not removed it")
	require.NoError(t, successor.Close(patient(t)))

	// The coordinator hands a restarted member its old assignment, whatever it now subscribes to.
	config.Topics = []string{topic, second}
	c.Write(t, records(second, 0, "more")...)
	require.Equal(t, []string{"more"}, take(t, open(t, reach(c), config), 1))
}

func TestE5_StaticMembersUnderKIP848(t *testing.T) { staticMembers(t, shared(t), consumer.KIP848) }

func TestStaticRestartDisturbsNobody(t *testing.T) {
	eachProtocol(t, func(t *testing.T, c *kafka.Cluster, p consumer.Protocol) {
		config := consumer.Config{Group: kafka.Name(t), Topics: []string{c.Topic(t, 4)}, Protocol: p, InstanceID: "leader"}
		other := config
		other.InstanceID = "follower"
		leader := join(t, reach(c), config, new(diary))
		leader.awaitShare(t, 4)
		follower := join(t, reach(c), other, new(diary))
		follower.awaitShare(t, 2)
		share := leader.Assignment()
		leader.leave()
		leader = join(t, reach(c), config, new(diary))
		leader.awaitShare(t, 2)
		require.Equal(t, share, leader.Assignment())
		require.Len(t, follower.events.list(), 2)

		leader.leave()
		leaving := openEngine(t, reach(c), config, read.Options{LeaveOnClose: true})
		eventually(t, "it has joined", func() bool { return len(leaving.Assignment()) == 2 })
		require.NoError(t, leaving.Close(patient(t)))
		follower.awaitShare(t, 4)
	})
}

func TestCommitModes(t *testing.T) {
	eachProtocol(t, func(t *testing.T, c *kafka.Cluster, p consumer.Protocol) {
		topic := c.Topic(t, 1)
		c.Write(t, records(topic, 0, numbers(0, 10)...)...)
		config := consumer.Config{Group: kafka.Name(t), Topics: []string{topic}, Protocol: p, MaxPollRecords: 2}
		committed := func() int64 { return c.CommittedOffsets(t, config.Group, topic)[0] }

		auto := open(t, reach(c), config)
		require.Equal(t, numbers(0, 4), take(t, auto, 4))
		require.NoError(t, auto.Close(patient(t)))
		require.Equal(t, int64(2), committed(), "the batch in hand may not be finished")

		config.AutoCommitInterval = 20 * time.Millisecond
		auto = open(t, reach(c), config)
		require.Equal(t, numbers(2, 6), take(t, auto, 4))
		eventually(t, "the finished batch is committed", func() bool { return committed() == 4 })
		require.NoError(t, auto.Close(patient(t)))

		config.Commits, config.AutoCommitInterval = consumer.Manual, 0
		byHand := open(t, reach(c), config)
		require.Equal(t, numbers(4, 6), take(t, byHand, 2))
		require.NoError(t, byHand.Commit(patient(t)))
		require.Equal(t, int64(6), committed())
		noted := semel.Offsets{tp(topic, 0): {Offset: 7, Metadata: "checkpoint 12"}}
		require.NoError(t, byHand.CommitOffsets(patient(t), noted))
		stored, err := byHand.Committed(patient(t))
		require.NoError(t, err)
		require.Equal(t, noted, stored)
		huge := semel.Offsets{tp(topic, 0): {Offset: 8, Metadata: strings.Repeat("x", 5000)}}
		require.ErrorIs(t, byHand.CommitOffsets(patient(t), huge), protocol.ErrOffsetMetadataTooLarge)
		require.ErrorIs(t, byHand.CommitOffsets(patient(t), at(topic, 5, 1)), consumer.ErrNotAssigned)

		outsider := open(t, reach(c), consumer.Config{Group: config.Group, Partitions: byHand.Assignment()})
		require.ErrorContains(t, outsider.CommitOffsets(patient(t), at(topic, 0, 1)), "has members")
		take(t, byHand, 4)
		require.NoError(t, byHand.Close(patient(t)))
		require.Equal(t, int64(7), committed())
	})
}

func TestCallbacksMaySeekAndCommit(t *testing.T) {
	eachProtocol(t, func(t *testing.T, c *kafka.Cluster, p consumer.Protocol) {
		topic, group := c.Topic(t, 1), kafka.Name(t)
		c.Write(t, records(topic, 0, numbers(0, 5)...)...)
		var reader *consumer.Consumer
		reader = open(t, reach(c), consumer.Config{
			Group: group, Topics: []string{topic}, Protocol: p, Commits: consumer.Manual,
			OnAssigned: func(context.Context, []semel.TopicPartition) { require.NoError(t, reader.Seek(at(topic, 0, 3))) },
			OnRevoked:  func(ctx context.Context, _ []semel.TopicPartition) { require.NoError(t, reader.Commit(ctx)) },
		})
		require.Equal(t, numbers(3, 5), take(t, reader, 2))
		require.NoError(t, reader.Close(patient(t)))
		require.Equal(t, map[int32]int64{0: 5}, c.CommittedOffsets(t, group, topic))
	})
}

// A member that does not poll must hand its partitions on, and must not commit for them afterwards.
func TestE1_StuckHandlerLosesItsPartitions(t *testing.T) {
	eachProtocol(t, func(t *testing.T, c *kafka.Cluster, p consumer.Protocol) {
		topic := c.Topic(t, 1)
		c.Write(t, records(topic, 0, "a")...)
		config := consumer.Config{Group: kafka.Name(t), Topics: []string{topic}, Protocol: p}
		var events, seen diary
		limited := events.watch(config)
		limited.MaxPollInterval = time.Second
		stuck := open(t, reach(c), limited)
		take(t, stuck, 1)
		other := join(t, reach(c), config, &seen)
		require.Equal(t, []string{"a"}, seen.await(t, 1))
		require.ErrorIs(t, stuck.Commit(patient(t)), consumer.ErrStale)
		other.leave()

		c.Write(t, records(topic, 0, "b")...)
		require.Equal(t, []string{"b"}, take(t, stuck, 1))
		require.Equal(t, []string{"assigned 0", "lost 0", "assigned 0"}, events.list())
	})
}

// The last owner's transaction has its offsets pending. Reading from the older ones would double its work.
func TestC7_NewOwnerWaitsForAnOpenTransaction(t *testing.T) {
	eachProtocol(t, func(t *testing.T, c *kafka.Cluster, p consumer.Protocol) {
		topic, name := c.Topic(t, 2), kafka.Name(t)
		c.Write(t, records(topic, 0, "done", "next")...)
		c.Write(t, records(topic, 1, "free")...)
		commit := holdOffset(t, c.Client(t, kgo.TransactionalID(name)), name, topic)
		reader := open(t, reach(c), consumer.Config{Group: name, Topics: []string{topic}, Protocol: p})
		require.Equal(t, []string{"free"}, take(t, reader, 1))
		require.Empty(t, pollFor(t, reader, 300*time.Millisecond))
		commit()
		require.Equal(t, []string{"next"}, take(t, reader, 1))
	})
}

// holdOffset opens a transaction with offset 1 of partition 0. name is its ID, and the group's.
func holdOffset(t *testing.T, client *kgo.Client, name, topic string) (commit func()) {
	id, epoch, err := client.ProducerID(patient(t))
	require.NoError(t, err)
	added, err := (&kmsg.AddOffsetsToTxnRequest{TransactionalID: name, ProducerID: id, ProducerEpoch: epoch, Group: name}).RequestWith(patient(t), client)
	require.NoError(t, err)
	require.Zero(t, added.ErrorCode)
	details, err := kadm.NewClient(client).ListTopics(patient(t), topic)
	require.NoError(t, err)
	sent, err := (&kmsg.TxnOffsetCommitRequest{
		TransactionalID: name, ProducerID: id, ProducerEpoch: epoch, Group: name, Generation: -1, Topics: []kmsg.TxnOffsetCommitRequestTopic{
			{Topic: topic, TopicID: details[topic].ID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 1, LeaderEpoch: -1}}},
		},
	}).RequestWith(patient(t), client)
	require.NoError(t, err)
	require.Zero(t, sent.Topics[0].Partitions[0].ErrorCode)
	return func() {
		ended, err := (&kmsg.EndTxnRequest{TransactionalID: name, ProducerID: id, ProducerEpoch: epoch, Commit: true}).RequestWith(patient(t), client)
		require.NoError(t, err)
		require.Zero(t, ended.ErrorCode)
	}
}

func TestCoPartitionedTopicsStayTogether(t *testing.T) {
	eachProtocol(t, func(t *testing.T, c *kafka.Cluster, p consumer.Protocol) {
		config := consumer.Config{Group: kafka.Name(t), Topics: []string{c.Topic(t, 3), c.Topic(t, 3)}, Protocol: p}
		var members []*consumer.Consumer
		for range 2 {
			m := (*consumer.Consumer)(openEngine(t, reach(c), config, read.Options{CoPartitioned: true}))
			keepPolling(t, m, new(diary))
			members = append(members, m)
		}
		eventually(t, "one has both topics' shares of two numbers, and the other of one", func() bool {
			sizes := 1
			for _, m := range members {
				share := m.Assignment()
				for _, held := range share {
					if !slices.Contains(share, tp(config.Topics[0], held.Partition)) || !slices.Contains(share, tp(config.Topics[1], held.Partition)) {
						return false
					}
				}
				sizes *= len(share)
			}
			return sizes == 4*2
		})
	})
}

func TestRefusedSettingsAreNamed(t *testing.T) {
	c := shared(t)
	topics := []string{c.Topic(t, 1)}
	for setting, config := range map[string]consumer.Config{
		"SessionTimeout": {SessionTimeout: 10 * time.Hour},
		"ServerAssignor": {Protocol: consumer.KIP848, ServerAssignor: "none-such"},
	} {
		config.Group, config.Topics = kafka.Name(t), topics
		_, err := open(t, reach(c), config).Poll(patient(t))
		require.ErrorContains(t, err, setting)
	}
	config := consumer.Config{Group: kafka.Name(t), Topics: topics, Assignors: []consumer.Assignor{consumer.Range}}
	join(t, reach(c), config, new(diary)).awaitShare(t, 1)
	config.Assignors = []consumer.Assignor{consumer.RoundRobin}
	_, err := open(t, reach(c), config).Poll(patient(t))
	require.ErrorContains(t, err, "Assignors")
}

// Members are replaced one by one while the others read on, and then the group goes back.
func TestLiveMigrationToKIP848(t *testing.T) {
	c := shared(t)
	topic := c.Topic(t, 4)
	var seen diary
	written, members := 0, []*member{}
	for _, p := range []consumer.Protocol{consumer.Classic, consumer.Classic, consumer.KIP848, consumer.KIP848, consumer.Classic, consumer.Classic} {
		if len(members) == 2 {
			members[0].leave()
			require.Zero(t, count(members[0].events.list(), "lost"))
			members = members[1:]
		}
		members = append(members, join(t, reach(c), consumer.Config{Group: topic, Topics: []string{topic}, Protocol: p}, &seen))
		c.Write(t, spread(topic, 4, numbers(written, written+40))...)
		written += 40
		for _, m := range members {
			m.awaitShare(t, 4/len(members))
		}
		require.ElementsMatch(t, numbers(0, written), seen.await(t, written))
	}
}
