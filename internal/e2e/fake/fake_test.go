package fake

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/semel/semel/internal/e2e/check"
)

// writeWithAborts has franz-go write while leaders move, aborting every other transaction.
func writeWithAborts(t *testing.T, c *Cluster) {
	client, history := c.Franz(kgo.TransactionalID("x")), check.NewHistory()
	for i := range 8 {
		txn, commit := strconv.Itoa(i), i%2 == 0
		require.NoError(t, client.BeginTransaction())
		for _, id := range []string{txn + "a", txn + "b", txn + "c"} {
			history.Send(check.Write{ID: id, Topic: "out", Writer: "x", Txn: txn})
			r, err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "out", Key: []byte(id), Value: []byte(id)}).First()
			history.Stored(id, r.Partition, r.Offset, err)
		}
		require.NoError(t, client.EndTransaction(t.Context(), kgo.TransactionEndTry(commit)))
		if commit {
			history.Commit(txn)
			history.Ended(txn, nil)
		}
		c.ShufflePartitionLeaders()
		c.MoveCoordinator("x")
	}
	logs := c.Logs([]string{"out"}, "g")
	require.Empty(t, check.Run(history.Events(), logs))
	require.Len(t, c.Values("out"), 12)

	franz, err := check.ReadLogs(t.Context(), check.Through(client), []string{"out"}, []string{"g"})
	require.NoError(t, err)
	require.Equal(t, logs, franz)
}

func TestAnotherClientsTransactionsHold(t *testing.T) {
	topics := map[string]int32{"out": 3}
	EachProtocol(t, Config{Topics: topics}, writeWithAborts)
	t.Run("rollover", func(t *testing.T) { Run(t, Config{Topics: topics, FirstEpoch: 32764}, writeWithAborts) })
	t.Run("2.5", func(t *testing.T) { Run(t, Config{Topics: topics, Versions: kversion.V2_5_0()}, writeWithAborts) })
}

func TestOpenTransactionLastsUntilItsTimeout(t *testing.T) {
	EachProtocol(t, Config{Topics: map[string]int32{"out": 1}}, func(t *testing.T, c *Cluster) {
		client := c.Franz(kgo.TransactionalID("x"), kgo.TransactionTimeout(10*time.Second))
		require.NoError(t, client.BeginTransaction())
		require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "out"}).FirstErr())
		time.Sleep(9 * time.Second)
		require.Len(t, check.Run(nil, c.Logs([]string{"out"})), 1)
		time.Sleep(2 * time.Second)
		require.Empty(t, check.Run(nil, c.Logs([]string{"out"})))
		require.Empty(t, c.Values("out"))
	})
}

func TestAppendedBatchesMeetTheirFate(t *testing.T) {
	Run(t, Config{Topics: map[string]int32{"in": 1}}, func(t *testing.T, c *Cluster) {
		c.Append("in", 0, Plain, "a", "b")
		c.Append("in", 0, Aborted, "x")
		c.Append("in", 0, Committed, "c")
		require.Equal(t, []string{"a", "b", "c"}, c.Values("in"))
	})
}

func TestAddrIsWhatClientsDial(t *testing.T) {
	Run(t, Config{}, func(t *testing.T, c *Cluster) {
		require.Equal(t, c.ListenAddrs(), []string{c.Addr(0), c.Addr(1), c.Addr(2)})
	})
}
