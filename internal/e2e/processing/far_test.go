package processing

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/txn"
)

// Far from a v2 cluster, a lone leader registers its own partitions. The transaction is
// then open without the coordinator having said so, and must end as surely as any other.
func TestFarProducerSavesARoundTripAndNoGuarantee(t *testing.T) {
	j := newJob(t, 1)
	ctx, cluster, network := j.context(), j.cluster(), faultnet.New(nil)
	defer network.Close()
	cluster.Dial = network.Dial
	network.Delay(25 * time.Millisecond)
	far, err := txn.NewProducer(ctx, cluster, txn.Config{ID: j.config.ID})
	require.NoError(t, err)
	defer far.Close(ctx)
	require.NoError(t, far.Do(ctx, sending(ctx, j.out, "measured")))
	registrations := network.On(kmsg.AddPartitionsToTxn, func(*faultnet.Call) {})

	network.Once(kmsg.Produce, faultnet.DropReply)
	require.NoError(t, far.Do(ctx, sending(ctx, j.out, "retried")))
	require.ErrorIs(t, far.Do(ctx, func(tx *txn.Tx) error {
		assert.NoError(t, sending(ctx, j.out, "aborted")(tx))
		return errBad
	}), semel.ErrAborted)
	tx, _ := j.prepare(far, "prepared and aborted")
	require.NoError(t, tx.Abort(ctx))
	tx, token := j.prepare(far, "recovered")
	_, err = j.producer(txn.Config{Recover: token})
	require.NoError(t, err)
	require.NoError(t, tx.Commit(ctx))
	assert.Zero(t, registrations.Hits())

	zombie, err := txn.NewProducer(ctx, cluster, txn.Config{ID: j.config.ID})
	require.NoError(t, err)
	defer zombie.Close(ctx)
	require.NoError(t, zombie.Do(ctx, sending(ctx, j.out, "last")))
	_, err = j.producer(txn.Config{})
	require.NoError(t, err)
	assert.ErrorIs(t, zombie.Do(ctx, sending(ctx, j.out, "fenced")), semel.ErrFenced)
	assert.Equal(t, []string{"measured", "retried", "recovered", "last"}, j.outputs())
}
