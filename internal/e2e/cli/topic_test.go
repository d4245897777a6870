package cli

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/admin"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/protocol"
)

func TestTopicsAreCreatedListedAndDeleted(t *testing.T) {
	c := lax(t)
	name := kafka.Name(t)
	created := query[admin.Topic](t, c, 0, "topic", "create", name, "--partitions", "3", "--set", "cleanup.policy=compact,delete")
	assert.Equal(t, admin.Partition{ID: 2, Leader: 1, Replicas: []int32{1}, ISR: []int32{1}}, created[0].Partitions[2])
	details, err := c.Admin().ListTopics(t.Context(), name)
	require.NoError(t, err)
	assert.Equal(t, protocol.UUID(details[name].ID).String(), created[0].ID)

	fail(t, c, "TOPIC_ALREADY_EXISTS", "topic", "create", name)
	fail(t, c, "no.such.setting", "topic", "create", "other", "--set", "no.such.setting=1")
	fail(t, c, "INVALID_REPLICATION_FACTOR", "topic", "create", "other", "--replication-factor", "2")
	fail(t, c, `"a b"`, "topic", "create", "a b")
	assert.NotContains(t, succeed(t, c, "topic", "list"), "__consumer_offsets")
	assert.Contains(t, succeed(t, c, "topic", "list", "--internal"), "__consumer_offsets")

	fail(t, c, "not confirmed", "topic", "delete", name)
	assert.Contains(t, succeed(t, c, "topic", "list"), name)
	succeed(t, c, "topic", "delete", name, "--yes")
	require.Eventually(t, func() bool { return !strings.Contains(succeed(t, c, "topic", "list"), name) }, kafka.Patience, 10*time.Millisecond)
}

// A topic that the controller has made is not missing, however long a busy broker takes to hear of it.
func TestCreateTopicsOutwaitsALaggingBroker(t *testing.T) {
	c := lax(t)
	var denials atomic.Int32
	network := faultnet.New(nil, func(call *faultnet.Call) {
		if req, ok := call.Request.(*kmsg.MetadataRequest); ok && len(req.Topics) > 0 && denials.Add(1) <= 5 {
			if resp, ok := call.Forward().(*kmsg.MetadataResponse); ok {
				resp.Topics[0].ErrorCode, resp.Topics[0].Partitions = int16(protocol.ErrUnknownTopicOrPartition), nil
			}
		}
	})
	defer network.Close()
	client, err := admin.New(t.Context(), semel.Cluster{Brokers: c.Addrs(), Dial: network.Dial, TopicTimeout: time.Millisecond})
	require.NoError(t, err)
	defer client.Close()
	require.NoError(t, client.CreateTopics(t.Context(), admin.TopicSpec{Name: kafka.Name(t)}))
	assert.Greater(t, denials.Load(), int32(5))
}

func TestOffsetsThroughThePackage(t *testing.T) {
	c := lax(t)
	client, err := admin.New(t.Context(), semel.Cluster{Brokers: c.Addrs(), TopicTimeout: time.Second})
	require.NoError(t, err)
	defer client.Close()
	tp, group := semel.TopicPartition{Topic: kafka.Name(t)}, kafka.Name(t)
	require.NoError(t, client.CreateTopics(t.Context(), admin.TopicSpec{Name: tp.Topic, Replicas: [][]int32{{1}, {1}}}))
	write(t, c, tp.Topic, "a", "b")
	commit(t, c, group, tp.Topic, 1)

	for place, want := range map[admin.Place]int64{admin.Oldest: 0, admin.LastStable: 2, admin.AtTime(time.Now().Add(time.Hour)): -1} {
		offsets, err := client.ListOffsets(t.Context(), place, tp)
		require.NoError(t, err)
		assert.Equal(t, map[semel.TopicPartition]int64{tp: want}, offsets)
	}
	committed, err := client.Committed(t.Context(), group, tp, semel.TopicPartition{Topic: tp.Topic, Partition: 1})
	require.NoError(t, err)
	require.Len(t, committed, 1)
	assert.EqualValues(t, 1, committed[tp].Offset)

	_, err = client.ListOffsets(t.Context(), admin.Oldest, semel.TopicPartition{Topic: tp.Topic, Partition: 2})
	require.ErrorContains(t, err, "no partition 2")
	assert.ErrorIs(t, client.DeleteTopics(t.Context(), "mistyped"), protocol.ErrUnknownTopicOrPartition)
}
