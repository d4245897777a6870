package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

func TestMain(m *testing.M) {
	Main(m, Workers{"owner": func(ctx context.Context, _ []string) error {
		Run(func(t T) {
			c := Start(t, Config{})
			fmt.Println(c.Addr(1), c.dir, "started")
			<-ctx.Done()
		})
		return nil
	}})
}

// Every other test believes what Read says, so it must tell the three views of a log apart.
func TestReadTellsCommittedFromAbortedAndOpen(t *testing.T) {
	t.Parallel()
	c := Shared(t, Config{TransactionVersion: 1})
	assert.EqualValues(t, 1, c.TransactionVersion(t))
	topic := c.Topic(t, 1)
	writer := c.Client(t, kgo.TransactionalID(Name(t)), kgo.DefaultProduceTopic(topic))
	write := func(value string) {
		require.NoError(t, writer.BeginTransaction())
		require.NoError(t, writer.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
	}

	c.Write(t, &kgo.Record{Topic: topic, Value: []byte("plain")})
	write("aborted")
	require.NoError(t, writer.EndTransaction(t.Context(), kgo.TryAbort))
	write("last")
	assert.Equal(t, []string{"plain"}, Values(c.Read(t, topic, CommittedSoFar)))
	assert.Equal(t, []string{"plain", "aborted", "last"}, Values(c.Read(t, topic, Uncommitted)))
	require.NoError(t, writer.EndTransaction(t.Context(), kgo.TryCommit))
	assert.Equal(t, []string{"plain", "last"}, Values(c.Read(t, topic, Committed)))
	assert.Empty(t, c.CommittedOffsets(t, "nobody", topic))
}

// A group's first offset is pending in a transaction. CommittedOffsets must wait for it, not report none.
func TestCommittedOffsetsWaitsForAFirstPendingOffset(t *testing.T) {
	t.Parallel()
	c := Shared(t, Config{TransactionVersion: 1})
	topic, name := c.Topic(t, 1), Name(t)
	client := c.Client(t, kgo.TransactionalID(name), kgo.MaxVersions(kversion.V3_9_0()))
	id, epoch, err := client.ProducerID(t.Context())
	require.NoError(t, err)
	send := func(request kmsg.Request) {
		_, err := client.Request(context.Background(), request)
		assert.NoError(t, err)
	}
	send(&kmsg.AddOffsetsToTxnRequest{TransactionalID: name, ProducerID: id, ProducerEpoch: epoch, Group: name})
	send(&kmsg.TxnOffsetCommitRequest{
		TransactionalID: name, ProducerID: id, ProducerEpoch: epoch, Group: name, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 7}}}},
	})
	var committer sync.WaitGroup
	defer committer.Wait()
	committer.Go(func() {
		time.Sleep(500 * time.Millisecond)
		send(&kmsg.EndTxnRequest{TransactionalID: name, ProducerID: id, ProducerEpoch: epoch, Commit: true})
	})
	assert.Equal(t, map[int32]int64{0: 7}, c.CommittedOffsets(t, name, topic))
}

func TestAKilledOwnerLeavesNoBrokerAndNoData(t *testing.T) {
	t.Parallel()
	owner := StartWorker(t, "owner")
	owner.AwaitOutput(t, "started")
	printed := strings.Fields(owner.Stdout())
	addr, dir := printed[0], printed[1]
	require.DirExists(t, filepath.Join(dir, "1", "data"))

	owner.Kill()
	Await(t, "the broker and its data to go", func(context.Context) error {
		if _, err := os.Stat(dir); err == nil {
			return errors.New("the data is still there")
		}
		port, err := net.Listen("tcp", addr)
		if err != nil {
			return err
		}
		return port.Close()
	})
}
