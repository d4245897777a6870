package producing

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/fake"
	"github.com/semel/semel/txn"
)

// eachProtocolOnFake has the topics "out" and "in".
func eachProtocolOnFake(t *testing.T, partitions int32, test func(*world)) {
	config := outTopic(partitions)
	config.Topics["in"] = 2
	fake.EachProtocol(t, config, func(t *testing.T, c *fake.Cluster) { test(fakeWorld(t, c)) })
}

func eachProtocolOnKafka(t *testing.T, partitions int32, test func(*world)) {
	t.Run("v2", func(t *testing.T) { onKafka(t, partitions, test) })
	t.Run("classic", func(t *testing.T) {
		onKafka(t, partitions, func(w *world) {
			w.setTransactionVersion(1)
			test(w)
		})
	})
}

func eachProtocol(t *testing.T, partitions int32, test func(*world)) {
	t.Run("fake", func(t *testing.T) { eachProtocolOnFake(t, partitions, test) })
	t.Run("kafka", func(t *testing.T) { eachProtocolOnKafka(t, partitions, test) })
}

// setTransactionVersion lasts until the test ends.
func (w *world) setTransactionVersion(level int16) {
	if w.fake != nil {
		w.fake.SetTransactionVersion(level)
		return
	}
	w.Cleanup(func() { w.real.SetTransactionVersion(w.T, 2) })
	w.real.SetTransactionVersion(w.T, level)
}

// The transactional ID and the group are named after the world's topic.
func (w *world) id() string    { return w.out + "-id" }
func (w *world) group() string { return w.out + "-group" }

func (w *world) txnProducer(config txn.Config) *txn.Producer {
	w.Helper()
	config.ID = w.id()
	p, err := txn.NewProducer(w.ctx, w.cluster, config)
	require.NoError(w, err)
	w.Cleanup(func() { _ = p.Close(w.within(time.Second)) })
	return p
}

// begin returns a transaction in which each value has been stored.
func (w *world) begin(p *txn.Producer, values ...string) *txn.Tx {
	w.Helper()
	tx, err := p.Begin(w.ctx)
	require.NoError(w, err)
	w.write(tx, values...)
	return tx
}

func (w *world) commit(p *txn.Producer, values ...string) {
	w.Helper()
	require.NoError(w, w.begin(p, values...).Commit(w.ctx))
}

// sendOffset puts an offset for partition 0 of the world's topic into tx, for a group without members.
func (w *world) sendOffset(tx *txn.Tx, offset int64) error {
	return tx.SendGroupOffsets(w.ctx, semel.Offsets{{Topic: w.out}: {Offset: offset}}, semel.GroupMetadata{Group: w.group()})
}

func (w *world) committedOffsets(topic string) map[int32]int64 {
	if w.real != nil {
		w.eventually("the markers", func(ctx context.Context) (bool, error) {
			described, err := w.real.Admin().DescribeTransactions(ctx, w.id())
			return strings.HasPrefix(described[w.id()].State, "Complete"), err
		})
		return w.real.CommittedOffsets(w.T, w.group(), topic)
	}
	group, offsets := w.fake.Logs([]string{topic}, w.group()).Groups[w.group()], map[int32]int64{}
	require.Empty(w, group.Pending)
	for tp, offset := range group.Committed {
		offsets[tp.Partition] = offset
	}
	return offsets
}

// awaitNothingOpen waits until the coordinator has ended the world's transaction.
func (w *world) awaitNothingOpen() {
	if w.real != nil {
		w.real.AwaitStable(w.T, w.out)
		return
	}
	for w.fake.Busy() {
		require.NoError(w, w.ctx.Err())
		time.Sleep(moment)
	}
}

func (w *world) wantAborted(err error, want outcome) {
	w.Helper()
	require.ErrorIs(w, err, semel.ErrAborted)
	require.Equal(w, want, outcomeOf(err), "%v", err)
}
