package processing

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/fake"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/protocol"
	"github.com/semel/semel/txn"
)

// At a shutdown one context ends both calls. Saying "aborted" then would have the work done twice.
func TestCloseDuringACommitLeavesItUnknown(t *testing.T) {
	fake.EachProtocol(t, inAndOut(1), func(t *testing.T, c *fake.Cluster) {
		for range 20 {
			cluster, network := c.Connect()
			p, err := txn.NewProducer(t.Context(), cluster, txn.Config{ID: "a"})
			require.NoError(t, err)
			stalled := network.Once(kmsg.EndTxn, faultnet.StallReply)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			result := make(chan error)
			go func() { result <- p.Do(ctx, sending(ctx, "out", "v")) }()
			<-stalled.Hit()
			assert.ErrorIs(t, p.Close(ctx), semel.ErrUnknownOutcome)
			err = <-result
			cancel()
			require.ErrorIs(t, err, semel.ErrUnknownOutcome)
			require.NotErrorIs(t, err, semel.ErrAborted)
		}
		assert.Len(t, c.Values("out"), 20)
	})
}

func TestPartitionAddedToOneStatefulInputStopsRun(t *testing.T) {
	fake.Run(t, fake.Config{Topics: map[string]int32{"in": 1, "other": 1, "out": 1}}, func(t *testing.T, c *fake.Cluster) {
		cluster, _ := c.Connect()
		config := named("a")
		config.Topics, config.Stores = []string{"in", "other"}, []string{"counts"}
		r := start(t, cluster, config, count("out"))
		time.Sleep(time.Second)
		_, err := kadm.NewClient(c.Franz()).CreatePartitions(t.Context(), 1, "in")
		require.NoError(t, err)
		time.Sleep(time.Minute)
		assert.ErrorContains(t, r.stop(), "must be co-partitioned")
	})
}

// A handler's error promises that what came before is committed, so Run must say if it is not.
func TestFailedLastCommitIsReportedBesideTheHandlersError(t *testing.T) {
	fake.Run(t, inAndOut(1), func(t *testing.T, c *fake.Cluster) {
		fill(c, 1, 10)
		cluster, network := c.Connect()
		network.On(kmsg.AddPartitionsToTxn, faultnet.Fail(kerr.TopicAuthorizationFailed))
		err := <-start(t, cluster, named("a"), func(ctx context.Context, in semel.Record, out *txn.Output) error {
			if in.Offset == 9 {
				return errBad
			}
			return copyTo("out")(ctx, in, out)
		}).result
		assert.ErrorIs(t, err, errBad)
		assert.ErrorIs(t, err, protocol.ErrTopicAuthorizationFailed)
	})
}

func TestRejectedBatchIsNotTriedWholeAgainAfterLosingItsTurn(t *testing.T) {
	fake.Run(t, inAndOut(2), func(t *testing.T, c *fake.Cluster) {
		c.Append("in", 0, fake.Plain, numbered("a", 5)...)
		c.Append("in", 1, fake.Plain, numbered("b", 200)...)
		cluster, _ := c.Connect()
		config := named("a")
		config.DeadLetterTopic, config.Consumer.StopAtEnd, config.Consumer.MaxPollRecords = "out", true, 5
		whole := 0
		p, err := txn.NewBatchProcessor(cluster, config, func(_ context.Context, in []semel.Record, _ *txn.Output) error {
			time.Sleep(150 * time.Millisecond)
			if in[0].Partition == 0 && len(in) > 1 {
				whole++
			}
			if string(in[len(in)-1].Value) == "a4" {
				return txn.Reject(errBad)
			}
			return nil
		})
		require.NoError(t, err)
		require.NoError(t, p.Run(t.Context()))
		assert.Equal(t, 1, whole)
		assert.Equal(t, []string{"a4"}, c.Values("out"))
	})
}

func TestTransactionsShrinkToFitASlowLink(t *testing.T) {
	fake.Run(t, inAndOut(1), func(t *testing.T, c *fake.Cluster) {
		fill(c, 1, 400)
		cluster, network := c.Connect()
		network.On(kmsg.Produce, func(call *faultnet.Call) { call.Sleep(100 * time.Millisecond) })
		config := named("a")
		config.TransactionTimeout, config.Producer.BatchBytes = 2*time.Second, 16<<10
		r := start(t, cluster, config, func(ctx context.Context, _ semel.Record, out *txn.Output) error {
			return out.Send(ctx, semel.Message{Topic: "out", Value: make([]byte, 10<<10)})
		})
		await(t, "all are processed", func() bool { return r.Stats().Processed == 400 })
		assert.Len(t, c.Values("out"), 400)
	})
}

func TestHandlerStuckSinceARevocationIsReportedAtTheStop(t *testing.T) {
	fake.Run(t, inAndOut(2), func(t *testing.T, c *fake.Cluster) {
		c.Append("in", 1, fake.Plain, "v")
		cluster, _ := c.Connect()
		config := named("a")
		config.Consumer.Assignors = []consumer.Assignor{consumer.Range}
		release := make(chan struct{})
		defer close(release)
		first := start(t, cluster, config, func(context.Context, semel.Record, *txn.Output) error {
			<-release
			return nil
		})
		time.Sleep(time.Second)
		config.ID = "b"
		start(t, cluster, config, copyTo("out"))
		time.Sleep(5 * time.Second)
		assert.Equal(t, []string{"v"}, c.Values("out"))
		assert.ErrorContains(t, first.stop(), "the handler for in-1 ignores its context")
	})
}

func TestStartAtNewestSkipsNothingAcrossARestart(t *testing.T) {
	fake.Run(t, inAndOut(1), func(t *testing.T, c *fake.Cluster) {
		c.Append("in", 0, fake.Plain, "before")
		cluster, _ := c.Connect()
		config := named("a")
		config.Consumer.Start = consumer.Newest
		for _, meanwhile := range []string{"while stopped", "after"} {
			r := start(t, cluster, config, copyTo("out"))
			time.Sleep(time.Second)
			require.NoError(t, r.stop())
			c.Append("in", 0, fake.Plain, meanwhile)
		}
		assert.Equal(t, []string{"while stopped"}, c.Values("out"))
	})
}

// With a replica dead, a classic coordinator fences a timed-out producer seconds before it can record why.
func TestSlowlyRecordedTimeoutIsNoTakeover(t *testing.T) {
	config := inAndOut(1)
	config.Classic = true
	fake.Run(t, config, func(t *testing.T, c *fake.Cluster) {
		cluster, network := c.Connect()
		ctx := t.Context()
		p, err := txn.NewProducer(ctx, cluster, txn.Config{ID: "a", Timeout: 5 * time.Second})
		require.NoError(t, err)
		defer p.Close(ctx)
		tx, err := p.Begin(ctx)
		require.NoError(t, err)
		require.NoError(t, sending(ctx, "out", "late")(tx))
		network.Cut()
		time.Sleep(time.Minute)
		unrecorded := network.Times(5, kmsg.DescribeTransactions, faultnet.Rewrite(func(resp *kmsg.DescribeTransactionsResponse) {
			resp.TransactionStates[0].State = "Ongoing"
		}))
		network.Heal()

		assert.True(t, semel.Retriable(tx.Commit(ctx)))
		require.NoError(t, p.Do(ctx, sending(ctx, "out", "again")))
		assert.Equal(t, 5, unrecorded.Hits())
		assert.Equal(t, []string{"again"}, c.Values("out"))
	})
}

// A broker verifies one request of a transaction at a time, and turns the other away.
func TestCollidingVerificationsCostNoPauseAndNoEpoch(t *testing.T) {
	fake.EachProtocol(t, inAndOut(1), func(t *testing.T, c *fake.Cluster) {
		cluster, network := c.Connect()
		ctx := t.Context()
		p, err := txn.NewProducer(ctx, cluster, txn.Config{ID: "a"})
		require.NoError(t, err)
		network.Once(kmsg.Produce, faultnet.Fail(kerr.NotEnoughReplicas))
		network.Once(kmsg.TxnOffsetCommit, faultnet.Fail(kerr.CoordinatorLoadInProgress))
		renewals := network.On(kmsg.InitProducerID, func(*faultnet.Call) {})
		began := time.Now()
		require.NoError(t, p.Do(ctx, func(tx *txn.Tx) error {
			return errors.Join(sending(ctx, "out", "v")(tx),
				tx.SendGroupOffsets(ctx, semel.Offsets{{Topic: "in"}: {Offset: 1}}, semel.GroupMetadata{Group: "g"}))
		}))
		assert.Less(t, time.Since(began), 5*time.Millisecond)
		time.Sleep(time.Second)
		assert.Zero(t, renewals.Hits())
		require.NoError(t, p.Close(ctx))
	})
}

// While the last transaction's markers are being written, a v2 coordinator calls an abort under the next epoch fenced.
func TestAbortBehindSlowMarkersIsNoTakeover(t *testing.T) {
	config := inAndOut(1)
	config.MarkerDelay = func() time.Duration { return 5 * time.Second }
	fake.EachProtocol(t, config, func(t *testing.T, c *fake.Cluster) {
		cluster, network := c.Connect()
		ctx := t.Context()
		p, err := txn.NewProducer(ctx, cluster, txn.Config{ID: "a"})
		require.NoError(t, err)
		defer p.Close(ctx)
		require.NoError(t, p.Do(ctx, sending(ctx, "out", "first")))
		network.Once(kmsg.AddPartitionsToTxn, faultnet.DropRequest)
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		require.ErrorIs(t, p.Do(brief, sending(brief, "out", "given up")), semel.ErrAborted)

		require.NoError(t, p.Do(ctx, sending(ctx, "out", "next")))
		assert.Equal(t, []string{"first", "next"}, c.Values("out"))
	})
}

// A zombie that guessed the exhausted epoch would be given its rival's new producer ID too.
func TestRivalsAtTheLastEpochNeverShareAnIdentity(t *testing.T) {
	config := inAndOut(1)
	config.Classic, config.FirstEpoch = true, 32765
	fake.Run(t, config, func(t *testing.T, c *fake.Cluster) {
		ctx := t.Context()
		cluster, network := c.Connect()
		zombie, err := txn.NewProducer(ctx, cluster, txn.Config{ID: "a"})
		require.NoError(t, err)
		defer zombie.Close(ctx)
		renewal, rotation := faultnet.NewHold(), faultnet.NewHold()
		network.Once(kmsg.Produce, faultnet.DropReply) // so that it needs a new epoch
		network.Once(kmsg.InitProducerID, renewal.Request)
		require.NoError(t, zombie.Do(ctx, sending(ctx, "out", "first")))
		<-renewal.Caught()
		c.Settle()

		cluster, network = c.Connect()
		network.On(kmsg.InitProducerID, func(call *faultnet.Call) {
			if call.Request.(*kmsg.InitProducerIDRequest).ProducerEpoch == 32766 {
				rotation.Request(call)
			}
		})
		go func() {
			<-rotation.Caught()
			renewal.Release()
			rotation.Release()
		}()
		rival, err := txn.NewProducer(ctx, cluster, txn.Config{ID: "a"})
		require.NoError(t, err)
		defer rival.Close(ctx)

		assert.ErrorIs(t, zombie.Do(ctx, sending(ctx, "out", "zombie")), semel.ErrFenced)
		require.NoError(t, rival.Do(ctx, sending(ctx, "out", "rival")))
		assert.Equal(t, []string{"first", "rival"}, c.Values("out"))
	})
}

// The timeout's cause then holds ILLEGAL_GENERATION, which must not pass for another refusal.
func TestTimeoutAmidRefusedOffsetsEndsTheTransaction(t *testing.T) {
	fake.Run(t, inAndOut(1), func(t *testing.T, c *fake.Cluster) {
		want := fill(c, 1, 3)
		cluster, network := c.Connect()
		refusals := network.On(kmsg.TxnOffsetCommit, faultnet.Fail(kerr.IllegalGeneration))
		r := start(t, cluster, named("a"), copyTo("out"))
		time.Sleep(25 * time.Second)
		refusals.Remove()
		await(t, "all are processed", func() bool { return r.Stats().Processed == 3 })
		assert.Positive(t, r.Stats().Transactions.Aborts[txn.CauseTimeout])
		assert.Equal(t, want, c.Values("out"))
	})
}
