package producing

import (
	"context"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/fake"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/txn"
)

// A timeout is no takeover: the producer must say which it was, and go on.
func TestB6_TimedOutTransactionAbortsAndTheProducerGoesOn(t *testing.T) {
	for name, cutOff := range map[string]bool{"noticed by the client": false, "enforced by the broker": true} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, 1, func(w *world) {
				w.cluster.MaxBackoff = moment
				p := w.txnProducer(txn.Config{Timeout: 2 * time.Second})
				tx := w.begin(p, "aborted")
				if cutOff {
					w.net.Cut()
				}
				w.awaitNothingOpen()
				w.net.Heal()
				err := tx.Commit(w.ctx)
				w.wantAborted(err, worthRetrying)
				require.ErrorContains(w, err, "txn.Config.Timeout")
				w.commit(p, "a")
				w.wantValues("a")
			})
		})
	}
}

// A fenced producer that asked for the ID again would abort its successor's transaction.
func TestB6_FencedIsFinal(t *testing.T) {
	for name, wake := range map[string]func(*world, *txn.Tx){
		"commit":        func(*world, *txn.Tx) {},
		"write":         func(w *world, tx *txn.Tx) { w.send(tx, w.message("zombie")) },
		"new partition": func(w *world, tx *txn.Tx) { w.send(tx, w.messageAt(1, "zombie")) },
		"offsets":       func(w *world, tx *txn.Tx) { require.ErrorIs(w, w.sendOffset(tx, 1), semel.ErrFenced) },
	} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, 2, func(w *world) {
				zombie, rival := w.txnProducer(txn.Config{}), w.another()
				tx := w.begin(zombie, "aborted")
				successor := rival.begin(rival.txnProducer(txn.Config{}), "a")
				inits := w.net.On(kmsg.InitProducerID, func(*faultnet.Call) {})
				wake(w, tx)
				w.wantAborted(tx.Commit(w.ctx), fenced)
				_, err := zombie.Begin(w.ctx)
				require.ErrorIs(w, err, semel.ErrFenced)
				require.NoError(w, zombie.Close(w.ctx))

				require.Zero(w, inits.Hits())
				require.NoError(w, successor.Commit(w.ctx))
				w.wantValues("a")
			})
		})
	}
}

// The protocol follows the finalized feature and not the request versions, and changes only between transactions.
func TestB8_ProtocolChangesBetweenTransactions(t *testing.T) {
	onBoth(t, 2, func(w *world) {
		w.setTransactionVersion(1)
		var endedOnV2 atomic.Bool
		w.net.On(kmsg.EndTxn, func(c *faultnet.Call) { endedOnV2.Store(c.Version >= 5) })
		p, wire := w.txnProducer(txn.Config{}), w.watch()
		var want []string
		run := func(meanwhile func()) (v2 bool) {
			start := len(wire.batches())
			tx := w.begin(p, "before")
			meanwhile()
			w.write(tx, "after")
			require.NoError(w, tx.Commit(w.ctx))
			want = append(want, "before", "after")
			for _, b := range wire.batches()[start:] {
				require.Equal(w, endedOnV2.Load(), b.version >= 12, "one transaction, one protocol")
			}
			return endedOnV2.Load()
		}
		for _, level := range []int16{2, 1} {
			require.Equal(w, level == 1, run(func() { w.setTransactionVersion(level) }))
			old := wire.last()
			for run(func() { time.Sleep(moment) }) != (level == 2) {
				old = wire.last()
			}
			require.Greater(w, wire.last().ProducerEpoch, old.ProducerEpoch)
		}
		w.wantValues(want...)
	})
}

// crossRollover commits across the last epochs, and loses the first reply to each request that changes the epoch.
func (w *world) crossRollover() {
	p, wire := w.txnProducer(txn.Config{}), w.watch()
	var seen sync.Map
	type change struct {
		key   kmsg.Key
		id    int64
		epoch int16
	}
	loseOnce := func(c *faultnet.Call, id int64, epoch int16) {
		if resp, ok := c.Forward().(*kmsg.InitProducerIDResponse); ok && resp.ErrorCode != 0 {
			return
		}
		if _, again := seen.LoadOrStore(change{c.Key, id, epoch}, true); !again {
			c.Drop()
		}
	}
	w.net.On(faultnet.Any, func(c *faultnet.Call) {
		switch req := c.Request.(type) {
		case *kmsg.EndTxnRequest:
			loseOnce(c, req.ProducerID, req.ProducerEpoch)
		case *kmsg.InitProducerIDRequest:
			loseOnce(c, req.ProducerID, req.ProducerEpoch)
		}
	})
	values := numbered("v", 10)
	for _, value := range values {
		w.commit(p, value)
	}
	require.NotEqual(w, wire.batches()[0].ProducerID, wire.last().ProducerID)
	for _, b := range wire.batches() {
		require.Less(w, b.ProducerEpoch, int16(math.MaxInt16-1))
	}
	w.wantValues(values...)
}

const lateEpoch = math.MaxInt16 - 6

// Epochs have 15 bits, and v2 spends one on each transaction.
func TestB9_EpochRollover(t *testing.T) {
	config := outTopic(1)
	config.FirstEpoch = lateEpoch
	fake.EachProtocol(t, config, func(t *testing.T, c *fake.Cluster) { fakeWorld(t, c).crossRollover() })
	t.Run("kafka", func(t *testing.T) {
		onKafka(t, 1, func(w *world) {
			conn, err := net.Dial("tcp", w.real.Addr(w.real.TxnCoordinator(w.T, w.id())))
			require.NoError(w, err)
			defer conn.Close()
			req := &kmsg.InitProducerIDRequest{Version: 4, TransactionalID: new(w.id()), TransactionTimeoutMillis: 1000, ProducerID: -1, ProducerEpoch: -1}
			for epoch := int16(0); epoch < lateEpoch; {
				resp, err := faultnet.Exchange(conn, req)
				require.NoError(w, err)
				epoch = resp.(*kmsg.InitProducerIDResponse).ProducerEpoch
			}
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // however long that took
			defer cancel()
			w.ctx = ctx
			w.crossRollover()
		})
	})
}

// transfer runs a transaction that makes every kind of request.
func (w *world) transfer(p *txn.Producer, value string, offset int64) error {
	return p.Do(w.ctx, func(tx *txn.Tx) error {
		if _, err := tx.Send(w.ctx, w.message(value)); err != nil {
			return err
		}
		return w.sendOffset(tx, offset)
	})
}

var coordinatorRequests = []kmsg.Key{kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn}

// A coordinator that is busy, loading or on the move is a delay, however many tries it takes.
func TestB10_CoordinatorTroubleIsWaitedOut(t *testing.T) {
	for _, key := range coordinatorRequests {
		t.Run(key.Name(), func(t *testing.T) {
			eachProtocolOnFake(t, 1, func(w *world) {
				w.net.Times(60, key, faultnet.Fail(kerr.ConcurrentTransactions))
				w.net.Times(3, key, faultnet.Fail(kerr.CoordinatorLoadInProgress))
				moves := w.net.Times(3, key, func(*faultnet.Call) {
					if key == kmsg.TxnOffsetCommit {
						w.fake.MoveCoordinator(w.group())
					} else {
						w.fake.MoveCoordinator(w.id())
					}
				})
				require.NoError(w, w.transfer(w.txnProducer(txn.Config{}), "a", 1))
				require.Equal(w, 3, moves.Hits())
				w.wantValues("a")
				require.Equal(w, map[int32]int64{0: 1}, w.committedOffsets(w.out))
			})
		})
	}
}

func TestB10_TakeoverThenBackToBackCommits(t *testing.T) {
	eachProtocol(t, 1, func(w *world) {
		crashed := w.another()
		crashed.begin(crashed.txnProducer(txn.Config{}), "aborted")
		crashed.net.Cut()
		p, values := w.txnProducer(txn.Config{}), numbered("v", 50)
		for i, value := range values {
			require.NoError(w, w.transfer(p, value, int64(i)))
		}
		w.wantValues(values...)
		require.Equal(w, map[int32]int64{0: 49}, w.committedOffsets(w.out))
		crashed.net.Heal()
	})
}

func TestF2_CoordinatorLeavesForGood(t *testing.T) {
	eachProtocolOnFake(t, 1, func(w *world) {
		p := w.txnProducer(txn.Config{})
		tx, old := w.begin(p, "a"), w.fake.CoordinatorFor(w.id())
		require.NoError(w, w.fake.MoveTopicPartition(w.out, 0, (old+1)%3))
		w.fake.MoveCoordinator(w.id())
		w.net.Freeze(w.cluster.Brokers[old])
		require.NoError(w, tx.Commit(w.ctx))
		w.commit(p, "b")
		w.wantValues("a", "b")
	})
}

// The broker commits whichever offsets it accepted, so one that it did not must be sent again or abort all.
func TestB11_EveryPartitionOfAnOffsetCommitCounts(t *testing.T) {
	type partitions = []kmsg.TxnOffsetCommitResponseTopicPartition
	refuse := func(code *kerr.Error) func(partitions) partitions {
		return func(p partitions) partitions {
			return append(p, kmsg.TxnOffsetCommitResponseTopicPartition{Partition: 1, ErrorCode: code.Code})
		}
	}
	for name, test := range map[string]struct {
		second func(partitions) partitions
		want   map[int32]int64
	}{
		"left out":         {func(p partitions) partitions { return p }, map[int32]int64{0: 3, 1: 4}},
		"refused for now":  {refuse(kerr.UnknownTopicOrPartition), map[int32]int64{0: 3, 1: 4}},
		"refused for good": {refuse(kerr.OffsetMetadataTooLarge), map[int32]int64{}},
	} {
		t.Run(name, func(t *testing.T) {
			eachProtocolOnFake(t, 1, func(w *world) {
				w.net.Once(kmsg.TxnOffsetCommit, func(c *faultnet.Call) {
					asked := &c.Request.(*kmsg.TxnOffsetCommitRequest).Topics[0]
					asked.Partitions = asked.Partitions[:1]
					c.Rewrite()
					answered := &c.Forward().(*kmsg.TxnOffsetCommitResponse).Topics[0]
					answered.Partitions = test.second(answered.Partitions)
				})
				tx := w.begin(w.txnProducer(txn.Config{}), "a")
				offsets := semel.Offsets{{Topic: "in", Partition: 0}: {Offset: 3}, {Topic: "in", Partition: 1}: {Offset: 4}}
				_ = tx.SendGroupOffsets(w.ctx, offsets, semel.GroupMetadata{Group: w.group()})
				require.Equal(w, len(test.want) > 0, tx.Commit(w.ctx) == nil)
				require.Equal(w, test.want, w.committedOffsets("in"))
				require.Len(w, w.values(w.out), len(test.want)/2)
			})
		})
	}
}
