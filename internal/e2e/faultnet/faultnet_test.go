package faultnet

import (
	"context"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/bubble"
)

// world is a broker behind a Network. Creating a topic is the write that tests watch.
type world struct {
	*Network
	t      *testing.T
	broker *kfake.Cluster
}

func newWorld(t *testing.T, dial DialFunc, opts ...kfake.Opt) world {
	w := world{New(dial), t, kfake.MustCluster(opts...)}
	t.Cleanup(w.broker.Close)
	t.Cleanup(w.Close)
	return w
}

func inMemory(t *testing.T, test func(world)) {
	bubble.Test(t, func(t *testing.T) {
		var vn kfake.VirtualNetwork
		test(newWorld(t, vn.DialContext, kfake.ListenFn(vn.Listen), kfake.Ports(9092)))
	})
}

func (w world) connect() net.Conn {
	conn, err := w.Dial(w.t.Context(), "tcp", w.broker.ListenAddrs()[0])
	require.NoError(w.t, err)
	return conn
}

func creation(topic string) kmsg.Request {
	return &kmsg.CreateTopicsRequest{Version: 5, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: 1, ReplicationFactor: 1}}}
}

// create writes its request a byte at a time.
func (w world) create(conn net.Conn, topic string) net.Conn {
	for _, b := range new(kmsg.RequestFormatter).AppendRequest(nil, creation(topic), 7) {
		_, err := conn.Write([]byte{b})
		require.NoError(w.t, err)
	}
	return conn
}

func (w world) answer(conn net.Conn) (kmsg.CreateTopicsResponseTopic, error) {
	frame, err := readFrame(conn, func() {})
	if err != nil {
		return kmsg.CreateTopicsResponseTopic{}, err
	}
	resp, ok := parseResponse(creation(""), frame).(*kmsg.CreateTopicsResponse)
	require.True(w.t, ok)
	return resp.Topics[0], kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

func (w world) exists(topic string) bool { return w.broker.TopicInfo(topic) != nil }

func TestRulesDecideWhatIsAppliedAndWhatIsHeard(t *testing.T) {
	for name, c := range map[string]struct {
		rule    Rule
		applied bool
		heard   error
	}{
		"observe":      {func(*Call) {}, true, nil},
		"drop request": {DropRequest, false, io.EOF},
		"drop reply":   {DropReply, true, io.EOF},
		"cut request":  {func(c *Call) { c.CutRequest(9) }, false, io.EOF},
		"cut reply":    {func(c *Call) { c.CutReply(9) }, true, io.ErrUnexpectedEOF},
		"fail":         {Fail(kerr.NotController), false, kerr.NotController},
		"fail after":   {FailAfter(kerr.RequestTimedOut), true, kerr.RequestTimedOut},
		"rewrite":      {Rewrite(func(r *kmsg.CreateTopicsResponse) { r.Topics[0].ErrorCode = -1 }), true, kerr.UnknownServerError},
	} {
		test := func(w world) {
			fault := w.Once(kmsg.CreateTopics, c.rule)
			_, err := w.answer(w.create(w.connect(), "a"))
			require.ErrorIs(w.t, err, c.heard)
			require.Equal(w.t, c.applied, w.exists("a"))

			_, err = w.answer(w.create(w.connect(), "b"))
			require.NoError(w.t, err)
			require.Equal(w.t, 1, fault.Hits())
		}
		t.Run(name+" in memory", func(t *testing.T) { inMemory(t, test) })
		t.Run(name+" over TCP", func(t *testing.T) { test(newWorld(t, nil, kfake.NumBrokers(1))) })
	}
}

func TestHeldRequestArrivesAfterItsConnectionIsGone(t *testing.T) {
	inMemory(t, func(w world) {
		hold := NewHold()
		w.Once(Any, hold.Late)
		_, err := w.answer(w.create(w.connect(), "a"))
		require.ErrorIs(w.t, err, io.EOF)
		synctest.Wait()
		require.Zero(w.t, w.Open())
		require.False(w.t, w.exists("a"))
		require.NotNil(w.t, hold.Release())
		require.True(w.t, w.exists("a"))
	})
}

func TestDelayKeepsPipelining(t *testing.T) {
	inMemory(t, func(w world) {
		w.Delay(time.Second)
		var inFlight []int
		w.On(Any, func(c *Call) { inFlight = append(inFlight, c.InFlight) })
		start, conn, topics := time.Now(), w.connect(), []string{"a", "b", "c", "d", "e"}
		for _, topic := range topics {
			w.create(conn, topic)
		}
		for _, topic := range topics {
			got, err := w.answer(conn)
			require.NoError(w.t, err)
			require.Equal(w.t, topic, got.Topic)
		}
		require.Equal(w.t, time.Second, time.Since(start))
		require.Equal(w.t, []int{1, 2, 3, 4, 5}, inFlight)
	})
}

func TestAHangUpIsNoticedDuringAFreeze(t *testing.T) {
	inMemory(t, func(w world) {
		conn := w.connect()
		w.Freeze()
		go func() { _, _ = conn.Write([]byte{0, 0, 0, 9, 0}) }() // stalls after the size
		synctest.Wait()
		require.Equal(w.t, 1, w.Open())
		require.NoError(w.t, conn.Close())
		synctest.Wait()
		require.Zero(w.t, w.Open())
	})
}

func TestOutagesLastUntilHealed(t *testing.T) {
	inMemory(t, func(w world) {
		addr, conn := w.broker.ListenAddrs()[0], w.connect()
		w.Freeze()
		go w.create(conn, "a")
		ctx, cancel := context.WithTimeout(w.t.Context(), time.Minute)
		defer cancel()
		_, err := w.Dial(ctx, "tcp", addr)
		require.ErrorIs(w.t, err, context.DeadlineExceeded)
		require.False(w.t, w.exists("a"))
		w.Heal()
		_, err = w.answer(conn)
		require.NoError(w.t, err)

		w.Cut(addr)
		_, err = w.answer(conn)
		require.ErrorIs(w.t, err, io.EOF)
		_, err = w.Dial(w.t.Context(), "tcp", addr)
		require.ErrorContains(w.t, err, "refused")
	})
}

func TestErrorReplyPutsTheCodeWhereABrokerDoes(t *testing.T) {
	fetch := &kmsg.FetchRequest{Topics: []kmsg.FetchRequestTopic{{Topic: "t", Partitions: []kmsg.FetchRequestTopicPartition{{Partition: 3}}}}}
	fetched := ErrorReply(fetch, kerr.NotLeaderForPartition).(*kmsg.FetchResponse)
	require.Zero(t, fetched.ErrorCode)
	require.Equal(t, "t", fetched.Topics[0].Topic)
	require.EqualValues(t, 3, fetched.Topics[0].Partitions[0].Partition)
	require.Equal(t, kerr.NotLeaderForPartition.Code, fetched.Topics[0].Partitions[0].ErrorCode)
	require.Equal(t, kerr.FetchSessionIDNotFound.Code, ErrorReply(fetch, kerr.FetchSessionIDNotFound).(*kmsg.FetchResponse).ErrorCode)

	offsets := &kmsg.OffsetFetchRequest{Version: 8, Groups: []kmsg.OffsetFetchRequestGroup{{Group: "g", Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: "t", Partitions: []int32{3}}}}}}
	require.Equal(t, kerr.NotCoordinator.Code, ErrorReply(offsets, kerr.NotCoordinator).(*kmsg.OffsetFetchResponse).Groups[0].ErrorCode)
	unstable := ErrorReply(offsets, kerr.UnstableOffsetCommit).(*kmsg.OffsetFetchResponse).Groups[0].Topics[0].Partitions[0]
	require.EqualValues(t, 3, unstable.Partition)
	require.Equal(t, kerr.UnstableOffsetCommit.Code, unstable.ErrorCode)

	found := ErrorReply(&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: []string{"g"}}, kerr.CoordinatorNotAvailable).(*kmsg.FindCoordinatorResponse)
	require.Equal(t, "g", found.Coordinators[0].Key)
	require.Equal(t, kerr.CoordinatorNotAvailable.Code, found.Coordinators[0].ErrorCode)

	for key := range int16(kmsg.MaxKey) {
		if req := kmsg.RequestForKey(key); req != nil {
			require.Equal(t, key, ErrorReply(req, kerr.UnknownServerError).Key())
		}
	}
}
