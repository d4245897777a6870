package producing

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/check"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/protocol"
)

// A broker drops other records that come under the numbers of a batch that it has stored.
func TestA1_UnansweredBatchKeepsItsSequence(t *testing.T) {
	for name, rule := range map[string]faultnet.Rule{
		"reply lost":       faultnet.DropReply,
		"timed out":        faultnet.FailAfter(kerr.RequestTimedOut),
		"too few replicas": faultnet.FailAfter(kerr.NotEnoughReplicasAfterAppend),
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, 1, func(w *world) {
				p := w.producer(producer.Config{})
				ctx, cancel := context.WithCancel(w.ctx)
				fault := w.net.On(kmsg.Produce, func(c *faultnet.Call) { rule(c); cancel() })
				a := w.send(p, w.message("a"))
				_, err := a.Wait(ctx)
				require.ErrorIs(w, err, semel.ErrUnknownOutcome)
				require.False(w, semel.Retriable(err))

				b := w.send(p, w.message("b"))
				fault.Remove()
				require.EqualValues(w, 0, w.stored(a).Offset)
				require.EqualValues(w, 1, w.stored(b).Offset)
				w.wantValues("a", "b")
			})
		})
	}
}

func TestA1_ExpiredBatchTakesItsEpochAlong(t *testing.T) {
	onBoth(t, 1, func(w *world) {
		p, wire := w.producer(producer.Config{DeliveryTimeout: 2 * time.Second}), w.watch()
		fault := w.net.On(kmsg.Produce, faultnet.DropReply)
		err := w.failed(w.send(p, w.message("a")))
		require.ErrorIs(w, err, semel.ErrUnknownOutcome)
		require.ErrorContains(w, err, "DeliveryTimeout")
		fault.Remove()

		w.write(p, "b")
		require.Greater(w, wire.last().ProducerEpoch, wire.batches()[0].ProducerEpoch)
		w.wantValues("a", "b")
	})
}

// sendSpaced gives each value a batch of its own without waiting for replies.
func (w *world) sendSpaced(p sender, partition int32, values ...string) {
	for _, value := range values {
		w.send(p, w.messageAt(partition, value))
		time.Sleep(moment)
	}
}

// Sequence errors behind a failed batch are no reason for a new epoch, which would duplicate another partition's batch.
func TestA2_FailureInTheWindowIsResentInOrder(t *testing.T) {
	onFake(t, 2, func(w *world) {
		p, wire := w.producer(producer.Config{}), w.watch()
		w.write(p, "a")
		lost := w.net.On(kmsg.Produce, w.toBroker(1, faultnet.DropReply))
		w.send(p, w.messageAt(1, "other"))
		release := make(chan struct{})
		w.net.On(kmsg.Produce, w.toBroker(0, func(c *faultnet.Call) {
			select {
			case <-release:
			default:
				c.Wait(release)
				c.Fail(kerr.NotEnoughReplicas)
			}
		}))
		w.sendSpaced(p, 0, "b", "c", "d", "e", "f", "g")
		close(release)
		time.Sleep(time.Second)
		lost.Remove()
		require.NoError(w, p.Flush(w.ctx))

		w.wantValues("a", "b", "c", "d", "e", "f", "g", "other")
		most := 0
		for _, b := range wire.batches() {
			require.Zero(w, b.ProducerEpoch)
			most = max(most, b.inFlight)
		}
		require.Equal(w, 5, most, "batches in flight")
	})
}

func TestA2_NewEpochLeavesBatchesInDoubtAlone(t *testing.T) {
	onFake(t, 3, func(w *world) {
		p, wire := w.producer(producer.Config{}), w.watch()
		w.stored(w.send(p, w.messageAt(2, "idle")))
		lost := w.net.On(kmsg.Produce, w.toBroker(1, faultnet.DropReply))
		w.sendSpaced(p, 1, "in doubt", "behind it")
		refused := w.net.On(kmsg.Produce, w.toBroker(0, faultnet.Fail(kerr.InvalidRecord)))
		require.ErrorIs(w, w.failed(w.send(p, w.message("refused"))), protocol.ErrInvalidRecord)
		refused.Remove()
		w.write(p, "a")
		lost.Remove()
		require.ErrorIs(w, p.Flush(w.ctx), protocol.ErrInvalidRecord)

		w.stored(w.send(p, w.messageAt(2, "woken")))
		require.EqualValues(w, 1, wire.last().ProducerEpoch)
		require.Zero(w, wire.last().FirstSequence)
		w.wantValues("a", "in doubt", "behind it", "idle", "woken")
	})
}

// Records that expire unsent must use no sequence numbers, and the rest must keep their order.
func TestA3_ManyWritersThroughAnOutage(t *testing.T) {
	onFake(t, 1, func(w *world) {
		p, history := w.producer(producer.Config{DeliveryTimeout: 3 * time.Second, BatchBytes: 200}), check.NewHistory()
		w.net.Delay(20 * time.Millisecond)
		var writers sync.WaitGroup
		for _, writer := range numbered("w", 8) {
			writers.Go(func() {
				for _, id := range numbered(writer+"-", 200) {
					history.Send(check.Write{Writer: writer, Topic: w.out, ID: id})
					d, err := p.Send(w.ctx, w.message(id))
					assert.NoError(w, err)
					d.OnDone(func(r producer.Receipt, err error) { history.Stored(id, r.Partition, r.Offset, err) })
					time.Sleep(50 * time.Millisecond)
				}
			})
		}
		time.Sleep(2*time.Second + 5*time.Millisecond)
		w.net.Cut(w.cluster.Brokers[0])
		time.Sleep(5 * time.Second)
		w.net.Heal()
		writers.Wait()

		require.ErrorContains(w, p.Flush(w.ctx), "DeliveryTimeout")
		require.Empty(w, check.Run(history.Events(), w.fake.Logs([]string{w.out})))
		require.Greater(w, p.Stats().Records, int64(1000))
		require.EqualValues(w, 8*200, p.Stats().Records+p.Stats().Failed)
	})
}

// A leader that does not know the producer takes any sequence, so a second batch must not be on its way yet.
func TestA4_OneBatchInFlightUntilTheLeaderKnowsUs(t *testing.T) {
	onFake(t, 1, func(w *world) {
		p := w.producer(producer.Config{BatchBytes: 1})
		w.net.Delay(time.Second)
		w.net.Once(kmsg.Produce, faultnet.Fail(kerr.NotLeaderForPartition))
		w.sendSpaced(p, 0, "a", "b", "c")
		require.NoError(w, p.Flush(w.ctx))
		w.wantValues("a", "b", "c")
	})
}

// topicsFail gives every topic of a Metadata reply the code.
func topicsFail(code protocol.Error) faultnet.Rule {
	return faultnet.Rewrite(func(resp *kmsg.MetadataResponse) {
		for i := range resp.Topics {
			resp.Topics[i].ErrorCode, resp.Topics[i].Partitions = int16(code), nil
		}
	})
}

var unknownTopics = topicsFail(protocol.ErrUnknownTopicOrPartition)

// Starting again at sequence 0 would have new records acknowledged as duplicates and dropped.
func TestA5_SequencesOutliveTheMetadata(t *testing.T) {
	for name, denial := range map[string]time.Duration{"briefly": time.Second, "until it counts as gone": time.Minute} {
		t.Run(name, func(t *testing.T) {
			onFake(t, 1, func(w *world) {
				w.cluster.MetadataInterval = 500 * time.Millisecond
				p, wire := w.producer(producer.Config{}), w.watch()
				w.write(p, "a")
				fault := w.net.On(kmsg.Metadata, unknownTopics)
				time.Sleep(denial)
				fault.Remove()
				require.Positive(w, fault.Hits())
				w.write(p, "b")
				require.EqualValues(w, 1, wire.last().FirstSequence)
				w.wantValues("a", "b")
			})
		})
	}
}

func TestA5_OneDenialBeforeAnOutageFailsNothing(t *testing.T) {
	onFake(t, 1, func(w *world) {
		p := w.producer(producer.Config{})
		w.write(p, "a")
		denial := w.net.Once(kmsg.Metadata, unknownTopics)
		silence := w.net.On(kmsg.Metadata, func(c *faultnet.Call) { time.AfterFunc(time.Millisecond, func() { w.net.Cut() }) })
		w.await(denial.Hit())
		time.Sleep(moment)
		silence.Remove()
		b := w.send(p, w.message("b"))
		time.Sleep(30 * time.Second)
		w.net.Heal()
		w.stored(b)
	})
}

// A broker recognises a retry only by its first and last sequence number.
func TestA6_RetryIsTheSameBatch(t *testing.T) {
	onFake(t, 1, func(w *world) {
		p, wire := w.producer(producer.Config{Linger: moment / 2}), w.watch()
		w.net.Times(6, kmsg.Produce, faultnet.DropReply)
		values := numbered("v", 100)
		for _, value := range values {
			w.send(p, w.message(value))
			time.Sleep(moment / 10)
		}
		require.NoError(w, p.Flush(w.ctx))
		seen := wire.batches()
		require.Greater(w, seen[0].NumRecords, int32(1))
		for _, retry := range seen[1:7] {
			require.Equal(w, seen[0].RecordBatch, retry.RecordBatch)
		}
		w.wantValues(values...)
	})
}

// A buffer that is reused while a write still refers to it would put one topic's records into another.
func TestA7_StalledWriteKeepsItsBuffer(t *testing.T) {
	onFake(t, 2, func(w *world) {
		gate := w.gateWrites(w.cluster.Brokers[0])
		p := w.producer(producer.Config{DeliveryTimeout: time.Second})
		w.write(p, "first")
		gate.shut()
		value := []byte(strings.Repeat("s", 30<<10))
		stalled := w.send(p, semel.Message{Topic: w.out, Value: value, Partition: semel.At(0)})
		clear(value) // the caller's again, once Send has returned
		require.ErrorIs(w, w.failed(stalled), semel.ErrUnknownOutcome)

		for range 20 {
			w.stored(w.send(p, w.messageAt(1, strings.Repeat("o", 30<<10))))
		}
		written := gate.open()
		require.Contains(w, written, strings.Repeat("s", 30<<10))
		require.NotContains(w, written, "oooooooo")
	})
}

// The wrap of sequence numbers is in internal/send's tests: it takes 2^31 records to get there.
func TestA8_LastEpochBringsANewProducerID(t *testing.T) {
	for _, first := range []int16{math.MaxInt16 - 2, math.MaxInt16} {
		t.Run(fmt.Sprint(first), func(t *testing.T) {
			onFake(t, 1, func(w *world) {
				w.net.Once(kmsg.InitProducerID, faultnet.Rewrite(func(r *kmsg.InitProducerIDResponse) { r.ProducerEpoch = first }))
				p, wire := w.producer(producer.Config{}), w.watch()
				for _, value := range []string{"a", "b", "c"} {
					w.net.Once(kmsg.Produce, faultnet.Fail(kerr.UnknownProducerID))
					w.write(p, value)
				}
				for _, b := range wire.batches() {
					require.GreaterOrEqual(w, b.ProducerEpoch, int16(0))
				}
				require.NotEqual(w, wire.batches()[0].ProducerID, wire.last().ProducerID)
				w.wantValues("a", "b", "c")
			})
		})
	}
}

// A leader that has forgotten an idle producer has lost none of its records.
func TestA9_ForgottenProducerGoesOn(t *testing.T) {
	for _, code := range []*kerr.Error{kerr.UnknownProducerID, kerr.OutOfOrderSequenceNumber} {
		t.Run(code.Message, func(t *testing.T) {
			onFake(t, 1, func(w *world) {
				p := w.producer(producer.Config{})
				w.write(p, "a")
				w.fake.ForgetProducers()
				w.net.Once(kmsg.Produce, faultnet.Fail(code))
				w.write(p, "b", "c")
				w.wantValues("a", "b", "c")
			})
		})
	}
}

// Budget that one exit fails to return is gone for good, and in the end Send hangs.
func TestA10_EveryExitReturnsItsBudget(t *testing.T) {
	onFake(t, 1, func(w *world) {
		const budget = 8 << 10
		p := w.producer(producer.Config{BufferBytes: budget, DeliveryTimeout: time.Minute})
		w.write(p, "first")
		w.net.Cut()
		kilobyte := w.message(strings.Repeat("x", 900))
		for p.Stats().BufferedBytes < budget {
			w.send(p, kilobyte)
		}
		var blocked sync.WaitGroup
		for range 20 {
			blocked.Go(func() {
				_, err := p.Send(w.within(time.Second), w.message(strings.Repeat("y", 5000)))
				assert.ErrorIs(w, err, context.DeadlineExceeded)
				assert.ErrorContains(w, err, "BufferBytes")
				assert.True(w, semel.Retriable(err))
			})
		}
		for _, invalid := range []semel.Message{
			w.message(strings.Repeat("x", budget)), w.messageAt(-1, "x"), {Topic: "no spaces"}, {Topic: w.out, Time: time.Unix(-1, 0)},
		} {
			_, err := p.Send(w.ctx, invalid)
			require.Error(w, err)
			require.False(w, semel.Retriable(err))
		}
		blocked.Wait()
		require.ErrorContains(w, p.Flush(w.ctx), "DeliveryTimeout")
		require.Zero(w, p.Stats().BufferedBytes)

		w.net.Heal()
		w.write(p, strings.Repeat("z", budget-100))
	})
}
