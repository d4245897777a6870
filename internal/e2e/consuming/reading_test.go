package consuming

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/protocol"
)

// shared lets a test run beside others on the package's one broker.
func shared(t *testing.T) *kafka.Cluster {
	t.Parallel()
	return kafka.Shared(t, kafka.Config{})
}

// prompt is reach for tests that wait for a change of the topics to be noticed.
func prompt(c *kafka.Cluster) semel.Cluster {
	to := reach(c)
	to.MetadataInterval, to.TopicTimeout = 200*time.Millisecond, time.Second
	return to
}

func deleteBefore(t *testing.T, c *kafka.Cluster, topic string, offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	deleted, err := c.Admin().DeleteRecords(patient(t), offsets)
	require.NoError(t, err)
	require.NoError(t, deleted.Error())
}

func TestRecordsArriveAsWritten(t *testing.T) {
	c := shared(t)
	topic, when := c.Topic(t, 1), time.Now().Add(-time.Minute).Truncate(time.Millisecond)
	c.Write(t,
		&kgo.Record{Topic: topic, Timestamp: when, Key: []byte("k"), Value: []byte("v"),
			Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("1")}, {Key: "h"}, {Key: "", Value: []byte{}}}},
		&kgo.Record{Topic: topic, Timestamp: when.Add(-time.Second)},
		&kgo.Record{Topic: topic, Timestamp: when, Key: []byte{}, Value: []byte{}, Headers: []kgo.RecordHeader{{Key: "i", Value: []byte("2")}}})
	b := poll(t, open(t, reach(c), consumer.Config{Topics: []string{topic}}))
	require.Equal(t, []semel.Record{
		{Topic: topic, Time: when, Key: []byte("k"), Value: []byte("v"),
			Headers: []semel.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}, {Key: "", Value: []byte{}}}},
		{Topic: topic, Time: when.Add(-time.Second), Offset: 1},
		{Topic: topic, Time: when, Offset: 2, Key: []byte{}, Value: []byte{}, Headers: []semel.Header{{Key: "i", Value: []byte("2")}}},
	}, slices.Collect(b.All()))
	require.Equal(t, at(topic, 0, 0), b.StartOffsets())
	require.Equal(t, semel.Offsets{tp(topic, 0): semel.Position{Offset: 3}.WithLeaderEpoch(0)}, b.Offsets())

	stamped := c.Topic(t, 1, "message.timestamp.type=LogAppendTime")
	c.Write(t, &kgo.Record{Topic: stamped, Timestamp: when})
	got := slices.Collect(poll(t, open(t, reach(c), consumer.Config{Topics: []string{stamped}})).All())
	require.True(t, c.Read(t, stamped, kafka.Committed)[0].Timestamp.Equal(got[0].Time))
}

func TestStartAndSeek(t *testing.T) {
	c := shared(t)
	topic, origin := c.Topic(t, 1), time.Now().Add(-time.Hour)
	list := records(topic, 0, numbers(0, 10)...)
	for i, r := range list {
		r.Timestamp = origin.Add(time.Duration(i) * time.Second)
	}
	c.Write(t, list...)
	from := func(start consumer.Start) *consumer.Consumer {
		return open(t, reach(c), consumer.Config{Topics: []string{topic}, Start: start})
	}
	newest, future, middle := from(consumer.Newest), from(consumer.AtTime(time.Now().Add(time.Hour))), from(consumer.AtTime(list[7].Timestamp))
	bounded := open(t, reach(c), consumer.Config{Topics: []string{topic}, StopAtEnd: true})
	for _, reader := range []*consumer.Consumer{newest, future, bounded} { // New waits only a little for a slow broker
		eventually(t, "the end is known", func() bool { return reader.Stats().Partitions[0].Lag >= 0 })
	}
	c.Write(t, records(topic, 0, "10")...)
	require.Equal(t, numbers(10, 11), take(t, newest, 1))
	require.Equal(t, numbers(10, 11), take(t, future, 1))
	require.Equal(t, numbers(7, 11), take(t, middle, 4))
	require.Equal(t, numbers(0, 10), drain(t, bounded))

	require.NoError(t, bounded.Seek(at(topic, 0, 8)))
	require.Equal(t, numbers(8, 10), drain(t, bounded))
	require.NoError(t, newest.SeekTo(consumer.Oldest, tp(topic, 0)))
	b := poll(t, newest)
	b.Rewind()
	require.Equal(t, numbers(0, 11), take(t, newest, 11))
	require.Equal(t, int64(11), newest.Positions()[tp(topic, 0)].Offset)

	require.ErrorIs(t, newest.Seek(at(topic, 1, 0)), consumer.ErrNotAssigned)
	require.ErrorContains(t, newest.Seek(at(topic, 0, -1)), "negative")
	for _, reader := range []*consumer.Consumer{newest, bounded} {
		require.NoError(t, reader.Seek(at(topic, 0, 50)))
		_, err := untilError(t, reader)
		require.Equal(t, consumer.LostError{TopicPartition: tp(topic, 0), Loss: consumer.Truncated, Position: 50, Resume: 11}, lostError(t, err))
	}
	for range 2 { // past its own end, but in the log
		require.NoError(t, bounded.Seek(at(topic, 0, 11)))
		require.Empty(t, drain(t, bounded))
	}
}

// An end beyond an open transaction would skip its records when it commits.
func TestD9_TheEndIsTheLastStableOffset(t *testing.T) {
	c := shared(t)
	topic, writer := c.Topic(t, 1), c.Client(t, manual, kgo.TransactionalID(kafka.Name(t)))
	c.Write(t, records(topic, 0, "old")...)
	begin(t, writer, records(topic, 0, "a", "b")...)
	latest := open(t, reach(c), consumer.Config{Topics: []string{topic}, Start: consumer.Newest})
	require.Equal(t, []string{"old"}, drain(t, open(t, reach(c), consumer.Config{Topics: []string{topic}, StopAtEnd: true})))

	client, err := cluster.New(reach(c))
	require.NoError(t, err)
	defer client.Close()
	for uncommitted, want := range map[bool]int64{false: 1, true: 3} {
		ends, err := read.ListOffsets(patient(t), client, map[semel.TopicPartition]read.Start{tp(topic, 0): read.Newest}, uncommitted)
		require.NoError(t, err)
		require.Equal(t, want, ends[tp(topic, 0)].Offset)
	}
	eventually(t, "Stats show the open transaction", func() bool {
		return latest.Stats().Partitions[0] == consumer.PartitionStats{TopicPartition: tp(topic, 0), Position: 1, LastStable: 1, HighWatermark: 3, Unstable: 2}
	})
	end(t, writer, true)
	require.Equal(t, []string{"a", "b"}, take(t, latest, 2))
}

// Lag must reach zero when the log ends in markers and aborted records, also many fetches' worth of them.
func TestC8_D4_OffsetsMovePastMarkersAndAbortedData(t *testing.T) {
	c := shared(t)
	topic, group := c.Topic(t, 1), kafka.Name(t)
	writer := c.Client(t, manual, kgo.TransactionalID(kafka.Name(t)), kgo.ProducerBatchMaxBytes(1024), kgo.ProducerBatchCompression(kgo.NoCompression()))
	transact(t, writer, true, records(topic, 0, "kept")...)
	transact(t, writer, false, records(topic, 0, numbers(0, 2000)...)...)
	c.AwaitStable(t, topic)
	reader := open(t, reach(c), consumer.Config{Group: group, Topics: []string{topic}, FetchMaxBytes: 1500, StopAtEnd: true})
	require.Equal(t, []string{"kept"}, drain(t, reader))
	require.Zero(t, reader.Stats().Partitions[0].Lag)
	require.NoError(t, reader.Close(patient(t)))
	require.Equal(t, c.HighWatermarks(t, topic), c.CommittedOffsets(t, group, topic))
}

func TestPauseAndResume(t *testing.T) {
	c := shared(t)
	topic := c.Topic(t, 2)
	reader := open(t, reach(c), consumer.Config{Topics: []string{topic}})
	reader.Pause(tp(topic, 0))
	c.Write(t, records(topic, 0, "held")...)
	c.Write(t, records(topic, 1, "free")...)
	require.Equal(t, []string{"free"}, take(t, reader, 1))
	require.Empty(t, pollFor(t, reader, 300*time.Millisecond))
	reader.Resume(tp(topic, 0))
	require.Equal(t, []string{"held"}, take(t, reader, 1))
	require.NoError(t, reader.Ping(patient(t)))
	require.NoError(t, reader.Close(patient(t)))
	require.ErrorIs(t, reader.Ping(patient(t)), semel.ErrClosed)
}

func TestLoadOffsets(t *testing.T) {
	c := shared(t)
	topic, group := c.Topic(t, 2), kafka.Name(t)
	c.Write(t, spread(topic, 2, numbers(0, 6))...)
	failure := errors.New("the database is down")
	results := []error{failure, nil}
	reader := open(t, reach(c), consumer.Config{Group: group, Topics: []string{topic}, StopAtEnd: true,
		LoadOffsets: func(_ context.Context, partitions []semel.TopicPartition) (_ semel.Offsets, err error) {
			require.Equal(t, []semel.TopicPartition{tp(topic, 0), tp(topic, 1)}, partitions)
			err, results = results[0], results[1:]
			return at(topic, 0, 2), err
		}})
	_, err := reader.Poll(patient(t))
	require.ErrorIs(t, err, failure)
	require.ElementsMatch(t, []string{"4", "1", "3", "5"}, drain(t, reader))
	require.NoError(t, reader.Close(patient(t)))
	require.Empty(t, c.CommittedOffsets(t, group, topic), "the offsets are kept elsewhere")
}

func TestNewRefusesWhatDoesNotExist(t *testing.T) {
	c := shared(t)
	_, err := consumer.New(patient(t), prompt(c), consumer.Config{Group: "g", Topics: []string{"no-such-topic"}})
	require.ErrorIs(t, err, protocol.ErrUnknownTopicOrPartition)
	require.ErrorContains(t, err, `"no-such-topic" does not exist`)
	_, err = consumer.New(patient(t), reach(c), consumer.Config{Partitions: []semel.TopicPartition{tp(c.Topic(t, 2), 2)}})
	require.ErrorContains(t, err, "has no partition 2")
}

func eachWayToSubscribe(t *testing.T, test func(t *testing.T, c *kafka.Cluster, config consumer.Config)) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) { test(t, shared(t), consumer.Config{}) })
	for name, p := range protocols {
		t.Run(name, func(t *testing.T) { test(t, shared(t), consumer.Config{Group: kafka.Name(t), Protocol: p}) })
	}
}

// Start says what to do about the past. A partition or topic that comes later has none, so all of it is read.
func TestNewPartitionsAndTopicsAreReadFromTheirFirstRecord(t *testing.T) {
	eachWayToSubscribe(t, func(t *testing.T, c *kafka.Cluster, config consumer.Config) {
		prefix := kafka.Name(t)
		first, second, other := prefix+".a", prefix+".b", c.Topic(t, 1)
		c.CreateTopic(t, first, 1)
		c.Write(t, records(first, 0, "past")...)
		config.Pattern, config.Start = regexp.MustCompile("^"+regexp.QuoteMeta(prefix)+`\.`), consumer.Newest
		reader := open(t, prompt(c), config)
		eventually(t, "the start is known", func() bool { return len(reader.Positions()) == 1 })

		_, err := c.Admin().UpdatePartitions(patient(t), 2, first)
		require.NoError(t, err)
		c.CreateTopic(t, second, 1)
		kafka.Await(t, "the new partition takes a record", func(ctx context.Context) error {
			return c.Client(t, manual).ProduceSync(ctx, records(first, 1, "grown")...).FirstErr()
		})
		c.Write(t, records(second, 0, "created")...)
		require.ElementsMatch(t, []string{"grown", "created"}, take(t, reader, 2))

		var seen diary
		keepPolling(t, reader, &seen)
		require.NoError(t, reader.Subscribe([]string{other}, nil))
		eventually(t, "only the new subscription is read", func() bool {
			_, known := reader.Positions()[tp(other, 0)]
			return known && len(reader.Assignment()) == 1
		})
		c.Write(t, records(first, 0, "unwanted")...)
		c.Write(t, records(other, 0, "wanted")...)
		require.Equal(t, []string{"wanted"}, seen.await(t, 1))
		require.NoError(t, reader.Subscribe(nil, nil))
		eventually(t, "nothing is read", func() bool { return len(reader.Assignment()) == 0 })
	})
}

// Going on at the old offset would skip the first records of the new topic without a word.
func TestTopicDeletedAndMadeAgain(t *testing.T) {
	eachWayToSubscribe(t, func(t *testing.T, c *kafka.Cluster, config consumer.Config) {
		topic := c.Topic(t, 1)
		c.Write(t, records(topic, 0, numbers(0, 3)...)...)
		config.Topics = []string{topic}
		reader := open(t, prompt(c), config)
		take(t, reader, 3)
		_, err := c.Admin().DeleteTopic(patient(t), topic)
		require.NoError(t, err)
		_, err = untilError(t, reader)
		require.ErrorContains(t, err, "does not exist")

		c.CreateTopic(t, topic, 1)
		c.Write(t, records(topic, 0, numbers(10, 15)...)...)
		var values []string
		for len(values) < 5 {
			b, err := reader.Poll(patient(t))
			if lost, ok := errors.AsType[*consumer.LostError](err); ok {
				require.Equal(t, consumer.Recreated, lost.Loss)
				require.NoError(t, reader.Seek(at(topic, 0, lost.Resume)))
			} else if !errors.Is(err, protocol.ErrUnknownTopicOrPartition) {
				require.NoError(t, err)
				values = append(values, valuesOf(b)...)
			}
		}
		require.Equal(t, numbers(10, 15), values)
	})
}

// The fetch session still has the partition, so the broker sees no reason to repeat where it ends.
func TestPartitionAssignedAgainLearnsItsEnd(t *testing.T) {
	c := shared(t)
	topic := c.Topic(t, 1)
	c.Write(t, records(topic, 0, "a")...)
	partitions := []semel.TopicPartition{tp(topic, 0)}
	engine := openEngine(t, reach(c), consumer.Config{Partitions: partitions}, read.Options{ReportEnds: true})
	for _, want := range []int{1, 0, 0} {
		b, err := engine.Poll(patient(t))
		require.NoError(t, err)
		require.Equal(t, want, b.Len())
		require.True(t, b.Parts()[0].AtEnd)
		require.True(t, engine.CaughtUp())
		engine.Unassign(partitions...)
		require.NoError(t, engine.Assign(partitions, at(topic, 0, 1)))
	}
}
