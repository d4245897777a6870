package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/fake"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/txn"
)

// While a v2 coordinator writes one transaction's markers, it answers an abort under the
// next epoch with PRODUCER_FENCED. A producer with no rival must not stop for that.
func TestAbortDuringTheLastTransactionsMarkersIsNotFencing(t *testing.T) {
	config := fake.Config{Topics: map[string]int32{output: 1}, MarkerDelay: func() time.Duration { return time.Second }}
	fake.EachProtocol(t, config, func(t *testing.T, c *fake.Cluster) {
		cluster, network := c.Connect()
		client, err := txn.NewProducer(t.Context(), cluster, txn.Config{ID: "x"})
		require.NoError(t, err)
		defer func() { require.NoError(t, client.Close(t.Context())) }()
		write := func(value string, then func() error) error {
			return client.Do(t.Context(), func(tx *txn.Tx) error {
				_, err := tx.Send(t.Context(), semel.Message{Topic: output, Value: []byte(value)})
				require.NoError(t, err)
				return then()
			})
		}
		commit := func() error { return nil }
		require.NoError(t, write("a", commit))

		lost := network.Once(kmsg.AddPartitionsToTxn, faultnet.DropRequest)
		err = write("b", func() error {
			<-lost.Hit()
			return errOnPurpose
		})
		require.ErrorIs(t, err, semel.ErrAborted)
		require.NotErrorIs(t, err, semel.ErrFenced)
		require.NoError(t, write("c", commit))
		require.Equal(t, []string{"a", "c"}, c.Values(output))
	})
}
