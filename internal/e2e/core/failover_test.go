package core

import (
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/txn"
)

var failover = flag.Bool("failover", false, "run the test that races a broker's restart against its session")

// A coordinator dies with a decision to commit that it has not replicated, and is back before its session
// has expired. It then commits some of the partitions, while its successor still holds the transaction
// open. Only a commit that reaches the successor before the timeout keeps the transaction whole.
func TestCommitOutlastsACoordinatorsFailover(t *testing.T) {
	if !*failover {
		t.Skip("needs a quiet machine: pass -failover")
	}
	s := newScene(t, kafka.Start(t, kafka.Config{Version: *release, Brokers: 3, Properties: map[string]string{
		"broker.session.timeout.ms": "9000", "broker.heartbeat.interval.ms": "2000", // Kafka's defaults
	}}))
	in, out, group := s.Topic(t, 6), s.Topic(t, 6), kafka.Name(t)
	s.feed(t, in, 6, 0, 60)

	// The failover is longest if the dead broker was the controller too.
	quorum := kmsg.NewPtrDescribeQuorumRequest()
	quorum.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}}}
	described, err := quorum.RequestWith(s.ctx, s.Client(t))
	require.NoError(t, err)
	victim, id := described.Topics[0].Partitions[0].LeaderID, kafka.Name(t)
	for s.TxnCoordinator(t, id) != victim {
		id = kafka.Name(t)
	}
	followers := []*kafka.Process{s.Broker(victim%3 + 1), s.Broker((victim+1)%3 + 1)}

	cluster, network := s.faulty(t)
	cluster.RequestTimeout = 0 // the default
	commit := faultnet.NewHold()
	network.Once(kmsg.EndTxn, commit.Request)
	config := txn.ProcessorConfig{ID: id, Group: group, Topics: []string{in}}
	config.OnEnd = func(r txn.Result) { t.Log("a transaction ended after", r.Duration, "with", r.Err) }
	processor := s.run(t, cluster, config, copyTo(out))
	s.await(t, commit.Caught(), "the commit")

	for _, follower := range followers {
		follower.Freeze()
	}
	time.Sleep(600 * time.Millisecond) // their waiting fetches return empty
	undecided := transactionLogBytes(t, s.DataDir(victim))
	go commit.Release()
	kafka.Await(t, "the decision", func(context.Context) error {
		if transactionLogBytes(t, s.DataDir(victim)) == undecided {
			return errors.New("the log has not grown")
		}
		return nil
	})
	s.Kill(victim)
	for _, follower := range followers {
		follower.Thaw()
	}
	s.Restart(t, victim)

	s.awaitProcessed(t, group, in)
	require.NoError(t, processor.stop())
	assert.ElementsMatch(t, s.committed(t, in), s.committed(t, out))
}

func transactionLogBytes(t *testing.T, dataDir string) (bytes int64) {
	segments, err := filepath.Glob(filepath.Join(dataDir, "__transaction_state-*", "*.log"))
	require.NoError(t, err)
	for _, segment := range segments {
		info, err := os.Stat(segment)
		require.NoError(t, err)
		bytes += info.Size()
	}
	return bytes
}
