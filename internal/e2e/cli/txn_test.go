package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel"
	"github.com/semel/semel/admin"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/protocol"
)

// hang writes a transactional record to partition 0 of broker 1 without telling the coordinator, as a delayed
// request does. The record is an hour old.
func hang(t *testing.T, c *kafka.Cluster, id, topic string) (producerID int64) {
	t.Helper()
	client, err := cluster.Connect(t.Context(), semel.Cluster{Brokers: c.Addrs()})
	require.NoError(t, err)
	defer client.Close()
	coordinator := client.TransactionCoordinator(id)
	var identity *protocol.InitProducerIDResponse
	require.NoError(t, coordinator.Retry(t.Context(), func() error {
		identity, err = cluster.Call(t.Context(), coordinator, &protocol.InitProducerIDRequest{TransactionalID: id, TransactionTimeoutMs: 1000, ProducerID: -1, ProducerEpoch: -1})
		if err != nil {
			return err
		}
		return identity.ErrorCode.Err()
	}))

	value, then := []byte("stray"), time.Now().Add(-time.Hour).UnixMilli()
	batch := protocol.AppendRecordPrefix(make([]byte, protocol.BatchHeaderSize), protocol.RecordBodySize(nil, value, nil), 0, 0)
	batch = protocol.AppendRecordBody(batch, nil, value, nil)
	header := protocol.BatchHeader{Transactional: true, BaseTimestamp: then, MaxTimestamp: then, ProducerID: identity.ProducerID, ProducerEpoch: identity.ProducerEpoch, Count: 1}
	header.Seal(batch)
	req := &protocol.ProduceRequest{TransactionalID: id, Acks: -1, TimeoutMs: 60_000, TopicData: []protocol.ProduceRequestTopicProduceData{
		{Name: topic, PartitionData: []protocol.ProduceRequestPartitionProduceData{{Records: batch}}},
	}}
	resp, err := cluster.CallWith(t.Context(), client.Broker(1), req, cluster.Options{MaxVersion: 11}) // later ones register the partition
	require.NoError(t, err)
	require.Zero(t, resp.Responses[0].PartitionResponses[0].ErrorCode)
	return identity.ProducerID
}

func commit(t *testing.T, c *kafka.Cluster, group, topic string, offset int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	require.NoError(t, c.Admin().CommitAllOffsets(t.Context(), group, offsets))
}

// The night's work: a consumer has stalled. One command names the cause, and the one that it suggests ends it.
func TestAHangingTransactionIsFoundAndAborted(t *testing.T) {
	c := lax(t)
	topic, id, group := c.Topic(t, 2), kafka.Name(t), kafka.Name(t)
	write(t, c, topic, "before")
	producerID := hang(t, c, id, topic)
	end := begin(t, c, kafka.Name(t), topic, "live")
	commit(t, c, group, topic, 1)

	lag := run(t, c, "", "lag", "--group", group)
	assert.Regexp(t, topic+` +0 +1 +1 +3 +2 +1h\d+m\d+s +`+id+` \(hanging\)\n`+topic+` +1 +- +0 +0 +0 +- +-\n`, lag.out)
	abort := []string{"txn", "abort", "--topic", topic, "--partition", "0", "--start-offset", "1"}
	assert.Contains(t, lag.log, strings.Join(abort, " "))

	hanging := query[admin.OpenTransaction](t, c, 3, "txn", "find-hanging", "--broker-id", "1")
	require.Len(t, hanging, 1, "the live transaction does not hang")
	h := hanging[0]
	assert.Equal(t, producerID, h.ProducerID)
	assert.Equal(t, fmt.Sprintln(h.Topic, h.Partition, h.ProducerID, h.ProducerEpoch, h.CoordinatorEpoch, h.StartOffset, h.LastWrite.UnixMilli()),
		strings.Join(javaTool(t, c, "find-hanging", "--broker-id", "1")[0][:7], " ")+"\n")
	assert.Len(t, query[admin.OpenTransaction](t, c, 3, "txn", "find-hanging", "--max-transaction-timeout", "0"), 1)
	assert.Len(t, query[admin.OpenTransaction](t, c, 3, "txn", "find-hanging", "--topic", ""), 1, "an unset variable must not hide it")
	assert.Contains(t, run(t, c, "", "txn", "find-hanging", "--max-transaction-timeout", "90").log, "Passed over 1")
	assert.Contains(t, verdicts(t, c, 3, "--group", group), "problem transactions "+topic+"-0")

	fail(t, c, "does not hang", "txn", "abort", "--topic", topic, "--partition", "0", "--start-offset", "2", "--yes")
	fail(t, c, "at offset 1", "txn", "abort", "--topic", topic, "--partition", "0", "--start-offset", "0", "--yes")
	fail(t, c, "not confirmed", abort...)
	require.NoError(t, end(kgo.TryCommit))
	require.EqualValues(t, 1, c.StableOffsets(t, topic)[0])

	confirmed := run(t, c, "y\n", abort...)
	require.Zero(t, confirmed.code, confirmed.log)
	assert.Contains(t, confirmed.log, "this will abort producer")
	assert.Equal(t, []string{"before", "live"}, kafka.Values(c.Read(t, topic, kafka.Committed)))
	assert.Empty(t, query[admin.OpenTransaction](t, c, 0, "txn", "find-hanging", "--topic", topic))
}

func TestAbortByProducerID(t *testing.T) {
	c := lax(t)
	topic := c.Topic(t, 1)
	abort := []string{"txn", "abort", "--topic", topic, "--partition", "0", "--yes", "--producer-epoch", "0", "--coordinator-epoch", "-1", "--producer-id"}
	producerID := hang(t, c, kafka.Name(t), topic)
	fail(t, c, "no such transaction", append(abort, fmt.Sprint(producerID+1))...)
	succeed(t, c, append(abort, fmt.Sprint(producerID))...)
	assert.Empty(t, c.Read(t, topic, kafka.Committed))
}

// The transactions are spread over three coordinators, and the partitions over three leaders.
func TestThreeBrokers(t *testing.T) {
	c := kafka.Start(t, kafka.Config{Brokers: 3})
	topic := c.Topic(t, 6)
	ends := map[string]func(kgo.TransactionEndTry) error{}
	for _, id := range []string{"billing-0", "billing-1", "billing-2", "billing-10"} {
		ends[id] = begin(t, c, id, topic, id)
	}

	t.Run("the answers are those of Kafka's tool", func(t *testing.T) { compareWithJava(t, c, topic) })

	t.Run("lag names the oldest transaction, and terminate ends it", func(t *testing.T) {
		holder := func() string { return query[admin.Lag](t, c, 0, "lag", "--topic", topic)[0].Holder.TransactionalID }
		assert.Equal(t, "billing-0", holder())
		fail(t, c, "TRANSACTIONAL_ID_NOT_FOUND", "txn", "terminate", "--transactional-id", "biling-0", "--yes")
		fail(t, c, "not confirmed", "txn", "terminate", "--transactional-id", "billing-0")
		succeed(t, c, "txn", "forceTerminateTransaction", "--transactionalId", "billing-0", "--yes")
		assert.Equal(t, "billing-1", holder())
		for id, end := range ends {
			assert.Equal(t, id == "billing-0", end(kgo.TryCommit) != nil, id)
		}
		assert.Equal(t, []string{"billing-1", "billing-2", "billing-10"}, kafka.Values(c.Read(t, topic, kafka.Committed)))
	})

	t.Run("doctor passes the cluster until a broker is lost", func(t *testing.T) {
		c.AwaitInSync(t)
		for _, f := range query[admin.Finding](t, c, 0, "doctor", "--topic", topic, "--group", "new") {
			assert.Equal(t, admin.OK, f.Verdict, f)
		}
		succeed(t, c, "topic", "create", "lone", "--partitions", "3", "--replication-factor", "1")
		c.Stop(t, 3)
		kafka.Await(t, "the broker's departure", func(context.Context) error {
			if !strings.Contains(succeed(t, c, "lag", "--topic", "lone"), "unknown: the partition has no leader") {
				return errors.New("every partition has a leader")
			}
			return nil
		})
		assert.Subset(t, verdicts(t, c, 0, "--topic", topic), []string{"warning in sync " + topic})
	})
}

func compareWithJava(t *testing.T, c *kafka.Cluster, topic string) {
	var rows [][]string
	for _, l := range query[admin.Listing](t, c, 0, "txn", "--bootstrap-server", c.Addr(2), "list", "--transactional-id-pattern", `billing-\d`, "--duration-filter", "1") {
		rows = append(rows, strings.Fields(fmt.Sprintln(l.ID, l.Coordinator, l.ProducerID, l.State)))
	}
	assert.Len(t, rows, 3)
	assert.ElementsMatch(t, javaTool(t, c, "list", "--transactional-id-pattern", `billing-\d`, "--duration-filter", "1"), rows)
	assert.Empty(t, query[admin.Listing](t, c, 0, "txn", "list", "--state", "Ongoing", "--duration-filter", "3600000"))
	fail(t, c, "no states", "txn", "list", "--state", "Open")

	d := query[admin.Transaction](t, c, 0, "txn", "describe", "--transactional-id", "billing-1")[0]
	want := javaTool(t, c, "describe", "--transactional-id", "billing-1")[0]
	assert.Equal(t, want, strings.Fields(fmt.Sprintln(d.Coordinator, d.ID, d.ProducerID, d.ProducerEpoch, d.State, d.TimeoutMs, d.Started.UnixMilli(), want[7], d.Partitions[0])))

	rows = nil
	args := []string{"describe-producers", "--topic", topic, "--partition", "0", "--broker-id", fmt.Sprint(c.Leader(t, topic, 0)%3 + 1)}
	for _, p := range query[admin.Producer](t, c, 0, append([]string{"txn"}, args...)...) {
		rows = append(rows, strings.Fields(fmt.Sprintln(p.ProducerID, p.ProducerEpoch, p.CoordinatorEpoch, p.LastSequence, p.LastWrite.UnixMilli(), p.StartOffset)))
	}
	assert.Len(t, rows, 4)
	assert.ElementsMatch(t, javaTool(t, c, args...), rows)
}

func TestLagWatchesUntilInterrupted(t *testing.T) {
	c := lax(t)
	topic := c.Topic(t, 1)
	watch := kafka.StartProcess(t, command(c, "lag", "--topic", topic, "--watch", "--interval", "20ms"))
	watch.AwaitOutput(t, topic)
	end := begin(t, c, "evil\x1b[2J", topic, "a")
	watch.AwaitOutput(t, `evil\x1b[2J`)
	require.NoError(t, watch.Stop(t))
	require.NoError(t, end(kgo.TryAbort))
	assert.NotContains(t, watch.Stdout(), "\x1b")
	fail(t, c, "has no committed offsets", "lag", "--group", "mistyped")
}
