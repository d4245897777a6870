package producing

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/protocol"
	"github.com/semel/semel/txn"
)

// A delayed copy of one transaction's EndTxn must not end the next.
func TestB1_LateEndTxnMeetsANewerEpoch(t *testing.T) {
	eachProtocol(t, 1, func(w *world) {
		p := w.txnProducer(txn.Config{})
		lateCommit, lateAbort := faultnet.NewHold(), faultnet.NewHold()
		w.net.Once(kmsg.EndTxn, lateCommit.Late)
		w.commit(p, "a")

		tx := w.begin(p, "aborted")
		require.NotZero(w, lateCommit.Release().(*kmsg.EndTxnResponse).ErrorCode)
		w.net.Once(kmsg.EndTxn, lateAbort.Late)
		require.NoError(w, tx.Abort(w.ctx))

		tx = w.begin(p, "b")
		require.NotZero(w, lateAbort.Release().(*kmsg.EndTxnResponse).ErrorCode)
		w.write(tx, "c")
		require.NoError(w, tx.Commit(w.ctx))
		w.wantValues("a", "b", "c")
	})
}

func TestB2_UnansweredCommitIsRepeated(t *testing.T) {
	for name, rule := range map[string]faultnet.Rule{
		"request lost": faultnet.DropRequest, "reply lost": faultnet.DropReply, "no reply": faultnet.StallReply,
		"server error": faultnet.FailAfter(kerr.UnknownServerError),
	} {
		t.Run(name, func(t *testing.T) {
			eachProtocolOnFake(t, 1, func(w *world) {
				p := w.txnProducer(txn.Config{})
				w.net.Times(2, kmsg.EndTxn, rule)
				w.commit(p, "a")
				w.commit(p, "b")
				w.wantValues("a", "b")
			})
		})
	}
}

// cutShort commits tx with a context that ends once rule has dealt with the EndTxn, as it does with all until removed.
func (w *world) cutShort(tx *txn.Tx, rule faultnet.Rule) *faultnet.Fault {
	ctx, cancel := context.WithCancel(w.ctx)
	fault := w.net.On(kmsg.EndTxn, func(c *faultnet.Call) { rule(c); cancel() })
	err := tx.Commit(ctx)
	require.Equal(w, unknown, outcomeOf(err), "%v", err)
	require.NotErrorIs(w, err, semel.ErrAborted)
	return fault
}

// An error from Commit must not pass for an abort, and nothing may turn the commit into one.
func TestB2_CancelledCommitIsUnknownAndStaysACommit(t *testing.T) {
	eachProtocol(t, 1, func(w *world) {
		p := w.txnProducer(txn.Config{})
		tx := w.begin(p, "a")
		fault := w.cutShort(tx, faultnet.DropRequest)
		require.ErrorIs(w, tx.Abort(w.within(moment)), semel.ErrUnknownOutcome)
		fault.Remove()
		w.commit(p, "b")
		require.NoError(w, tx.Commit(w.ctx))
		w.wantValues("a", "b")
	})
}

func TestB2_FencedRetryIsUnknown(t *testing.T) {
	eachProtocol(t, 1, func(w *world) {
		tx := w.begin(w.txnProducer(txn.Config{}), "a")
		fault := w.cutShort(tx, faultnet.DropReply)
		rival := w.another()
		rival.commit(rival.txnProducer(txn.Config{}), "b")
		fault.Remove()
		err := tx.Commit(w.ctx)
		require.ErrorIs(w, err, semel.ErrUnknownOutcome)
		require.ErrorIs(w, err, semel.ErrFenced)
		w.wantValues("a", "b")
	})
}

// A transaction must not commit without one of its records, whether or not anyone looked.
func TestB3_AnyFailedRecordAbortsTheCommit(t *testing.T) {
	for name, test := range map[string]struct {
		spoil func(*world) semel.Message
		cause string
		want  outcome
	}{
		"refused locally": {func(w *world) semel.Message { return w.message(strings.Repeat("x", 1<<20)) }, "BufferBytes", notStored},
		"missing topic":   {func(*world) semel.Message { return semel.Message{Topic: "absent"} }, "absent", notStored},
		"refused by the broker": {func(w *world) semel.Message {
			w.net.Once(kmsg.Produce, faultnet.Fail(kerr.InvalidRecord))
			return w.message("refused")
		}, "INVALID_RECORD", notStored},
		"expired in doubt": {func(w *world) semel.Message {
			w.net.Once(kmsg.Produce, faultnet.StallReply)
			return w.message("expired")
		}, "DeliveryTimeout", worthRetrying},
	} {
		t.Run(name, func(t *testing.T) {
			eachProtocolOnFake(t, 1, func(w *world) {
				p := w.txnProducer(txn.Config{Producer: producer.Config{BufferBytes: 1 << 20, DeliveryTimeout: 5 * time.Second}})
				tx := w.begin(p, "aborted")
				_, _ = tx.Send(w.ctx, test.spoil(w))
				err := tx.Commit(w.ctx)
				w.wantAborted(err, test.want)
				require.ErrorContains(w, err, test.cause)
				w.commit(p, "a")
				w.wantValues("a")
			})
		})
	}
}

func TestB3_NothingCommitsWhileTheClusterIsDown(t *testing.T) {
	eachProtocolOnFake(t, 1, func(w *world) {
		p := w.txnProducer(txn.Config{})
		w.commit(p, "a")
		w.net.Cut()
		tx := w.begin(p)
		w.send(tx, w.message("aborted"))
		w.wantAborted(tx.Commit(w.ctx), worthRetrying)
		w.net.Heal()
		w.commit(p, "b")
		w.wantValues("a", "b")
	})
}

// A new epoch in mid-transaction would silently drop what came before it.
func TestB4_SequenceErrorAbortsTheWholeTransaction(t *testing.T) {
	for _, code := range []*kerr.Error{kerr.OutOfOrderSequenceNumber, kerr.UnknownProducerID} {
		t.Run(code.Message, func(t *testing.T) {
			eachProtocolOnFake(t, 1, func(w *world) {
				p, wire := w.txnProducer(txn.Config{}), w.watch()
				tx := w.begin(p, "acknowledged")
				w.net.Once(kmsg.Produce, faultnet.Fail(code))
				_ = w.failed(w.send(tx, w.message("refused")))
				_, _ = tx.Send(w.ctx, w.message("later"))
				w.wantAborted(tx.Commit(w.ctx), worthRetrying)
				require.Len(w, wire.batches(), 2)

				w.commit(p, "a")
				require.Greater(w, wire.last().ProducerEpoch, wire.batches()[0].ProducerEpoch)
				w.wantValues("a")
			})
		})
	}
}

// Neither the buffered records of an aborted transaction nor its delayed requests may join the next.
func TestB5_AbortedRecordsStayOutOfTheNextTransaction(t *testing.T) {
	eachProtocol(t, 1, func(w *world) {
		p, hold := w.txnProducer(txn.Config{}), faultnet.NewHold()
		w.net.Once(kmsg.Produce, hold.Request)
		tx := w.begin(p)
		held := w.send(tx, w.message("held"))
		w.await(hold.Caught())
		buffered := w.send(tx, w.message("buffered"))
		require.NoError(w, tx.Abort(w.ctx))
		require.ErrorIs(w, w.failed(held), semel.ErrAborted)
		require.ErrorIs(w, w.failed(buffered), semel.ErrAborted)

		tx = w.begin(p, "a")
		require.NotZero(w, hold.Release().(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
		w.write(tx, "b")
		require.NoError(w, tx.Commit(w.ctx))
		w.wantValues("a", "b")
	})
}

func TestB7_EmptyTransactionSendsNothing(t *testing.T) {
	eachProtocol(t, 1, func(w *world) {
		p := w.txnProducer(txn.Config{})
		w.commit(p, "a")
		ends := w.net.On(kmsg.EndTxn, func(*faultnet.Call) {})
		w.commit(p)
		require.NoError(w, w.begin(p).Abort(w.ctx))
		require.Zero(w, ends.Hits())
		w.commit(p, "b")
		w.wantValues("a", "b")
	})
}

func TestB7_OffsetsAloneAreATransaction(t *testing.T) {
	eachProtocol(t, 1, func(w *world) {
		p := w.txnProducer(txn.Config{})
		require.NoError(w, p.Do(w.ctx, func(tx *txn.Tx) error { return w.sendOffset(tx, 5) }))
		tx := w.begin(p)
		require.NoError(w, w.sendOffset(tx, 9))
		require.NoError(w, tx.Abort(w.ctx))
		require.Equal(w, map[int32]int64{0: 5}, w.committedOffsets(w.out))
	})
}

func TestB7_TransactionWhoseWritesAllFailedIsEnded(t *testing.T) {
	eachProtocol(t, 1, func(w *world) {
		w.out = w.topic(1, "max.message.bytes=200")
		p := w.txnProducer(txn.Config{})
		ends := w.net.On(kmsg.EndTxn, func(c *faultnet.Call) { assert.False(w, c.Request.(*kmsg.EndTxnRequest).Commit) })
		tx := w.begin(p)
		w.send(tx, w.message(strings.Repeat("x", 300)))
		require.ErrorIs(w, tx.Commit(w.ctx), protocol.ErrMessageTooLarge)
		require.Positive(w, ends.Hits())
		ends.Remove()
		w.commit(p, "a")
		w.wantValues("a")
	})
}

// A second call must join the first, not meet a state that it did not expect.
func TestB12_RacingEndsAgree(t *testing.T) {
	eachProtocolOnFake(t, 1, func(w *world) {
		p := w.txnProducer(txn.Config{})
		var committed []string
		for i, value := range numbered("v", 40) {
			tx := w.begin(p, value)
			var results [2]error
			var racers sync.WaitGroup
			racers.Go(func() { results[0] = tx.Commit(w.ctx) })
			racers.Go(func() {
				time.Sleep(time.Duration(i % 2))
				assert.NoError(w, tx.Abort(w.ctx))
			})
			racers.Go(func() { results[1] = tx.Commit(w.ctx) })
			racers.Wait()
			require.Equal(w, outcomeOf(results[0]), outcomeOf(results[1]))
			if results[0] == nil {
				committed = append(committed, value)
			} else {
				require.ErrorIs(w, results[0], semel.ErrAborted)
			}
		}
		w.wantValues(committed...)
	})
}

func TestB12_MisuseChangesNothing(t *testing.T) {
	eachProtocolOnFake(t, 1, func(w *world) {
		p := w.txnProducer(txn.Config{})
		old := w.begin(p, "a")
		_, err := p.Begin(w.ctx)
		require.ErrorContains(w, err, "already open")
		require.NoError(w, old.Commit(w.ctx))

		tx := w.begin(p, "b")
		_, err = old.Send(w.ctx, w.message("too late"))
		require.ErrorContains(w, err, "has ended")
		require.ErrorContains(w, w.sendOffset(old, 1), "has ended")
		require.NoError(w, old.Abort(w.ctx))
		require.NoError(w, old.Commit(w.ctx))
		require.NoError(w, tx.Commit(w.ctx))
		w.wantValues("a", "b")
	})
}

func TestB12_StartThatTimedOutMayBeRepeated(t *testing.T) {
	eachProtocolOnFake(t, 1, func(w *world) {
		w.net.Once(kmsg.InitProducerID, faultnet.StallReply)
		_, err := txn.NewProducer(w.within(time.Second), w.cluster, txn.Config{ID: w.id()})
		require.ErrorIs(w, err, context.DeadlineExceeded)
		w.commit(w.txnProducer(txn.Config{}), "a")
		w.wantValues("a")
	})
}

func TestG1_CloseAbortsTheOpenTransaction(t *testing.T) {
	eachProtocolOnFake(t, 1, func(w *world) {
		p := w.txnProducer(txn.Config{})
		tx := w.begin(p, "aborted")
		require.NoError(w, p.Close(w.ctx))
		w.fake.Settle()
		require.False(w, w.fake.Busy())
		w.wantAborted(tx.Commit(w.ctx), notStored)
		_, err := p.Begin(w.ctx)
		require.ErrorIs(w, err, semel.ErrClosed)
		w.wantValues()
	})
}

func TestG1_CloseInATransactionDuringAnOutage(t *testing.T) {
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			eachProtocolOnFake(t, 2, func(w *world) {
				p := w.txnProducer(txn.Config{})
				tx := w.begin(p, "aborted")
				outage(w)
				pending := []producer.Delivery{w.send(tx, w.message("registered")), w.send(tx, w.messageAt(1, "not registered"))}
				time.Sleep(moment)
				began := time.Now()
				_ = p.Close(w.within(moment))
				require.LessOrEqual(w, time.Since(began), moment)
				for _, d := range pending {
					require.ErrorIs(w, w.failed(d), semel.ErrClosed)
				}
				require.ErrorIs(w, tx.Commit(w.ctx), semel.ErrAborted)
				w.net.Heal()
				w.awaitNothingOpen()
				w.wantValues()
			})
		})
	}
}

func TestG1_CloseDuringAnUnansweredCommitSaysUnknown(t *testing.T) {
	eachProtocolOnFake(t, 1, func(w *world) {
		p := w.txnProducer(txn.Config{})
		tx := w.begin(p, "a")
		w.cutShort(tx, faultnet.DropReply)
		require.ErrorIs(w, p.Close(w.within(time.Second)), semel.ErrUnknownOutcome)
		require.ErrorIs(w, tx.Commit(w.ctx), semel.ErrUnknownOutcome)
		w.wantValues("a")
	})
}

func TestG3_TransactionEndedFromACallback(t *testing.T) {
	eachProtocolOnFake(t, 1, func(w *world) {
		p, done := w.txnProducer(txn.Config{}), make(chan error)
		tx := w.begin(p)
		w.send(tx, w.message("a")).OnDone(func(producer.Receipt, error) {
			done <- errors.Join(tx.Commit(w.ctx), p.Do(w.ctx, func(tx *txn.Tx) error {
				_, err := tx.Send(w.ctx, w.message("b"))
				return err
			}), p.Close(w.ctx))
		})
		require.NoError(w, <-done)
		w.wantValues("a", "b")
	})
}
