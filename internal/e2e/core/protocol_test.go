package core

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/txn"
)

// firstV2 has, for each request that differs, the first version that means KIP-890's protocol.
var firstV2 = map[kmsg.Key]int16{kmsg.Produce: 12, kmsg.TxnOffsetCommit: 5, kmsg.EndTxn: 5}

// versions notes the request versions that a client sends. A broker accepts either protocol whatever its
// transaction.version, so nothing else shows which one is in use.
type versions struct {
	mu   sync.Mutex
	sent map[kmsg.Key]int16
}

func watchVersions(network *faultnet.Network) *versions {
	v := &versions{sent: map[kmsg.Key]int16{}}
	for key := range firstV2 {
		network.On(key, func(c *faultnet.Call) {
			v.mu.Lock()
			defer v.mu.Unlock()
			v.sent[key] = c.Version
		})
	}
	return v
}

// wasV2 tells the protocol of the transaction since the last call, which must not have mixed the two.
func (v *versions) wasV2(t *testing.T) bool {
	t.Helper()
	v.mu.Lock()
	defer v.mu.Unlock()
	require.Len(t, v.sent, len(firstV2))
	v2 := v.sent[kmsg.EndTxn] >= firstV2[kmsg.EndTxn]
	for key, version := range v.sent {
		require.Equal(t, v2, version >= firstV2[key], "one transaction used both protocols: %v", v.sent)
	}
	clear(v.sent)
	return v2
}

func TestProtocolFollowsTheCluster(t *testing.T) {
	onEach(t, short, func(t *testing.T, s scene) {
		topic, name := s.Topic(t, 1), kafka.Name(t)
		cluster, network := s.faulty(t)
		sent := watchVersions(network)
		require.NoError(t, s.writeWithOffset(s.txnProducer(t, cluster, txn.Config{ID: name}), topic, "x", name, topic, 1))
		assert.Equal(t, s.TransactionVersion(t) == 2, sent.wasV2(t))
	})
}

// An operator lowers and raises transaction.version under an open transaction. That one must finish as it
// began, a later one must follow the cluster, and none may fail.
func TestProtocolSwitchesLiveInBothDirections(t *testing.T) {
	t.Parallel()
	version := max(clusters(full)[0].Version, kafka.V4_0) // older releases have nothing to switch
	s := newScene(t, kafka.Start(t, kafka.Config{Version: version}))
	in, out, name := s.Topic(t, 1), s.Topic(t, 1), kafka.Name(t)
	cluster, network := s.faulty(t)
	cluster.MetadataInterval = 100 * time.Millisecond
	sent := watchVersions(network)
	p := s.txnProducer(t, cluster, txn.Config{ID: name})
	var want []string
	commit := func(meanwhile ...func()) (v2 bool) {
		want = append(want, fmt.Sprint(len(want)))
		require.NoError(t, s.writeWithOffset(p, out, want[len(want)-1], name, in, len(want), meanwhile...))
		return sent.wasV2(t)
	}

	for _, level := range []int16{1, 2, 1, 2} {
		toV2 := level == 2
		require.Equal(t, !toV2, commit(func() {
			s.SetTransactionVersion(t, level)
			time.Sleep(3 * cluster.MetadataInterval) // time to find out, and to be tempted
		}))
		kafka.Await(t, "the producer to follow", func(context.Context) error {
			if commit() != toV2 {
				return errors.New("it still speaks the old protocol")
			}
			return nil
		})
		require.NoError(t, s.begin(t, p, out, "aborted").Abort(s.ctx))
		require.Equal(t, toV2, commit())
	}
	assert.Equal(t, want, s.committed(t, out))
	assert.Equal(t, map[int32]int64{0: int64(len(want))}, s.CommittedOffsets(t, name, in))
}

// A transaction outlasts its timeout and the broker aborts it. That is no rival's doing, so the producer
// goes on, whether it learns of it from a write or from the commit.
func TestGoingOnAfterATimeout(t *testing.T) {
	onEach(t, short, func(t *testing.T, s scene) {
		for _, writesAgain := range []bool{false, true} {
			topic := s.Topic(t, 1)
			p := s.txnProducer(t, s.direct(), txn.Config{ID: kafka.Name(t), Timeout: 2 * time.Second})
			tx := s.begin(t, p, topic, "too slow")
			s.AwaitStable(t, topic)
			if writesAgain {
				require.Error(t, deliver(s.ctx, tx, semel.Message{Topic: topic, Value: []byte("too late")}))
			}
			err := tx.Commit(s.ctx)
			require.Error(t, err)
			assert.NotErrorIs(t, err, semel.ErrUnknownOutcome)
			assert.Regexp(t, `(?i)time.?out|timed out`, err.Error())
			assert.Empty(t, s.committed(t, topic))

			require.ErrorIs(t, err, semel.ErrAborted)
			require.True(t, semel.Retriable(err), err)
			for semel.Retriable(err) && s.ctx.Err() == nil { // on a busy machine this one may time out too
				err = s.transact(p, topic, "in time")
			}
			require.NoError(t, err)
			assert.Equal(t, []string{"in time"}, s.committed(t, topic))
		}
	})
}
