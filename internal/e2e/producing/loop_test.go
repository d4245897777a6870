package producing

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/txn"
)

// input returns a new topic of one partition that holds the values.
func (w *world) input(values ...string) string {
	feeder := w.another()
	feeder.out = w.topic(1)
	feeder.write(feeder.producer(producer.Config{}), values...)
	return feeder.out
}

func (w *world) member(in string, config consumer.Config) *consumer.Consumer {
	config.Group, config.Topics, config.Commits = w.group(), []string{in}, consumer.InTransaction
	c, err := consumer.New(w.ctx, w.cluster, config)
	require.NoError(w, err)
	w.Cleanup(func() { _ = c.Close(w.within(time.Second)) })
	return c
}

func (w *world) poll(c *consumer.Consumer) *consumer.Batch {
	for {
		batch, err := c.Poll(w.ctx)
		require.NoError(w, err)
		if batch.Len() > 0 {
			return batch
		}
	}
}

// copyBatch puts the batch's values and offsets into tx.
func (w *world) copyBatch(tx *txn.Tx, batch *consumer.Batch) error {
	for r := range batch.All() {
		w.send(tx, w.message(string(r.Value)))
	}
	return tx.SendOffsets(w.ctx, batch)
}

// If the position stayed ahead after an abort, those inputs would never be processed.
func TestC1_AbortedInputIsDeliveredAgain(t *testing.T) {
	eachProtocol(t, 1, func(w *world) {
		in := w.input("a", "b", "c")
		c, p := w.member(in, consumer.Config{MaxPollRecords: 1}), w.txnProducer(txn.Config{})
		changedMind := errors.New("changed my mind")
		for _, fn := range []func(*txn.Tx, *consumer.Batch) error{
			func(tx *txn.Tx, b *consumer.Batch) error { return errors.Join(w.copyBatch(tx, b), changedMind) },
			func(*txn.Tx, *consumer.Batch) error { return changedMind },
			func(tx *txn.Tx, b *consumer.Batch) error {
				w.net.Once(kmsg.Produce, faultnet.Fail(kerr.InvalidRecord))
				return w.copyBatch(tx, b)
			},
		} {
			batch := w.poll(c)
			require.ErrorIs(w, p.Do(w.ctx, func(tx *txn.Tx) error { return fn(tx, batch) }), semel.ErrAborted)
			batch = w.poll(c)
			require.NoError(w, p.Do(w.ctx, func(tx *txn.Tx) error { return w.copyBatch(tx, batch) }))
		}
		w.wantValues("a", "b", "c")
		require.Equal(w, map[int32]int64{0: 3}, w.committedOffsets(in))
	})
}

// Without its member ID and generation, the broker would take a replaced member's offsets.
func TestC4_ReplacedMemberCommitsNothing(t *testing.T) {
	eachProtocol(t, 1, func(w *world) {
		in, frozen := w.input("a"), w.another()
		quick := consumer.Config{SessionTimeout: 2 * time.Second, HeartbeatInterval: moment}
		batch, hold := w.poll(frozen.member(in, quick)), faultnet.NewHold()
		w.net.On(kmsg.TxnOffsetCommit, func(c *faultnet.Call) {
			req := c.Request.(*kmsg.TxnOffsetCommitRequest)
			assert.NotEmpty(w, req.MemberID)
			assert.Positive(w, req.Generation)
		})
		w.net.Once(kmsg.TxnOffsetCommit, hold.Request) // past every check that the client can make
		p, result := w.txnProducer(txn.Config{}), make(chan error, 1)
		go func() { result <- p.Do(w.ctx, func(tx *txn.Tx) error { return w.copyBatch(tx, batch) }) }()
		w.await(hold.Caught())
		frozen.net.Cut()

		taken := w.poll(w.member(in, quick))
		require.NotZero(w, hold.Release().(*kmsg.TxnOffsetCommitResponse).Topics[0].Partitions[0].ErrorCode)
		w.wantAborted(<-result, worthRetrying)
		require.NoError(w, p.Do(w.ctx, func(tx *txn.Tx) error { return w.copyBatch(tx, taken) }))
		w.wantValues("a")
		frozen.net.Heal()
	})
}

// A rebalance that takes nothing from this member must not cost it the transaction.
func TestC6_NewGenerationWithTheSamePartitionsCommits(t *testing.T) {
	for name, protocol := range map[string]consumer.Protocol{"classic group": consumer.Classic, "KIP-848": consumer.KIP848} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, 1, func(w *world) {
				in, config := w.input("a"), consumer.Config{Protocol: protocol}
				if protocol == consumer.Classic {
					config.HeartbeatInterval = moment
				}
				batch, hold := w.poll(w.member(in, config)), faultnet.NewHold()
				var sentUnder atomic.Int32
				w.net.Once(kmsg.TxnOffsetCommit, func(c *faultnet.Call) {
					sentUnder.Store(c.Request.(*kmsg.TxnOffsetCommitRequest).Generation)
					hold.Request(c)
				})
				p, result := w.txnProducer(txn.Config{}), make(chan error, 1)
				go func() { result <- p.Do(w.ctx, func(tx *txn.Tx) error { return w.copyBatch(tx, batch) }) }()
				w.await(hold.Caught())

				rebalanced, once := make(chan struct{}), sync.Once{}
				w.net.On(faultnet.Any, func(c *faultnet.Call) {
					if generationOf(c.Request) > sentUnder.Load() {
						once.Do(func() { close(rebalanced) })
					}
				})
				newcomer := w.another().member(w.input("other"), config)
				polling, stop := context.WithCancel(w.ctx)
				defer stop()
				go func() { _, _ = newcomer.Poll(polling) }()
				w.await(rebalanced)
				hold.Release()
				require.NoError(w, <-result)
				require.Equal(w, map[int32]int64{0: 1}, w.committedOffsets(in))
			})
		})
	}
}

func generationOf(heartbeat kmsg.Request) int32 {
	switch req := heartbeat.(type) {
	case *kmsg.HeartbeatRequest:
		return req.Generation
	case *kmsg.ConsumerGroupHeartbeatRequest:
		return req.MemberEpoch
	}
	return -1
}
