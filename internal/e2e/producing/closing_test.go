package producing

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/protocol"
)

// outages are the ways for a cluster to stop answering.
var outages = map[string]func(*world){
	"refused":    func(w *world) { w.net.Cut(); time.Sleep(moment) },
	"silent":     func(w *world) { w.net.Freeze() },
	"no replies": func(w *world) { w.net.On(faultnet.Any, faultnet.StallReply) },
	"errors":     func(w *world) { w.net.On(kmsg.Produce, faultnet.Fail(kerr.NotEnoughReplicas)) },
}

// Close must keep its deadline, give every record one result and leave nothing open.
func TestG1_CloseDuringAnOutage(t *testing.T) {
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			onFake(t, 3, func(w *world) {
				p := w.producer(producer.Config{})
				w.write(p, "first")
				outage(w)
				var results atomic.Int32
				for i := range int32(30) {
					w.send(p, w.messageAt(i%3, "pending")).OnDone(func(_ producer.Receipt, err error) {
						assert.ErrorIs(w, err, semel.ErrClosed)
						results.Add(1)
					})
					time.Sleep(moment)
				}
				began := time.Now()
				err := p.Close(w.within(time.Second))
				require.Equal(w, time.Second, time.Since(began))
				require.ErrorIs(w, err, semel.ErrClosed)
				require.ErrorContains(w, err, "30 records failed")
				synctest.Wait()
				require.EqualValues(w, 30, results.Load())
				w.net.Heal()
				time.Sleep(moment)
				require.Zero(w, w.net.Open())
			})
		})
	}
}

func TestG1_CloseReleasesWaitingSends(t *testing.T) {
	onFake(t, 1, func(w *world) {
		p := w.producer(producer.Config{BufferBytes: 1024})
		w.write(p, "first")
		w.net.Freeze()
		w.sendSpaced(p, 0, "takes the whole buffer")
		var waiting sync.WaitGroup
		for _, msg := range []semel.Message{w.message("waits for room"), {Topic: "waits-for-metadata"}} {
			waiting.Go(func() {
				_, err := p.Send(w.ctx, msg)
				assert.ErrorIs(w, err, semel.ErrClosed)
				assert.NotErrorIs(w, err, semel.ErrUnknownOutcome)
			})
		}
		time.Sleep(moment)
		began := time.Now()
		require.ErrorIs(w, p.Close(w.within(time.Second)), semel.ErrUnknownOutcome)
		waiting.Wait()
		require.Equal(w, time.Second, time.Since(began))
	})
}

// Results that nobody reads must neither pile up nor block.
func TestG2_UnreadResultsCostNothing(t *testing.T) {
	onFake(t, 1, func(w *world) {
		const records = 200_000
		p := w.producer(producer.Config{BufferBytes: 64 << 10, BatchBytes: 4 << 10})
		w.net.On(kmsg.Produce, faultnet.Fail(kerr.InvalidRecord))
		before, msg := memory().HeapAlloc, w.message("never read")
		for range records {
			w.send(p, msg)
		}
		time.Sleep(time.Minute)
		require.Less(w, memory().HeapAlloc, before+2<<20)
		require.ErrorContains(w, p.Flush(w.ctx), "200000 records failed")
	})
}

func TestG3_SendDuringAndAfterClose(t *testing.T) {
	onFake(t, 3, func(w *world) {
		p := w.producer(producer.Config{})
		w.write(p, "first")
		var taken atomic.Int32
		var senders sync.WaitGroup
		for range 4 {
			senders.Go(func() {
				for {
					if _, err := p.Send(w.ctx, semel.Message{Topic: w.out, Value: []byte("v")}); err != nil {
						assert.ErrorIs(w, err, semel.ErrClosed)
						return
					}
					if taken.Add(1) == 1000 {
						senders.Go(func() { assert.NoError(w, p.Close(w.ctx)) })
					}
				}
			})
		}
		senders.Wait()
		require.Len(w, w.values(w.out), int(taken.Load())+1, "what Send took, Close has flushed")
		require.NoError(w, p.Flush(w.ctx))
		require.NoError(w, p.Close(w.ctx))
		require.ErrorIs(w, p.Ping(w.ctx), semel.ErrClosed)
	})
}

func TestG3_CallsFromACallback(t *testing.T) {
	onFake(t, 1, func(w *world) {
		p := w.producer(producer.Config{BufferBytes: 1024})
		done := make(chan struct{})
		w.send(p, w.message("a")).OnDone(func(producer.Receipt, error) {
			defer close(done)
			for range 50 { // more callbacks than may wait before Send does
				d, err := p.Send(w.ctx, w.message("b"))
				assert.NoError(w, err)
				d.OnDone(func(producer.Receipt, error) {})
				assert.NoError(w, p.Flush(w.ctx))
			}
			_, err := p.SendSync(w.ctx, w.message("c"))
			assert.NoError(w, err)
			assert.NoError(w, p.Close(w.ctx))
		})
		w.await(done)
		require.Len(w, w.values(w.out), 52)
	})
}

// The bubble itself fails the test if a goroutine is left.
func TestG4_ClientsLeaveNothingBehind(t *testing.T) {
	onFake(t, 1, func(w *world) {
		w.net.On(kmsg.Produce, func(c *faultnet.Call) { c.Reply(faultnet.EmptyReply(c.Request)) }) // keeps the log out of the heap
		cycle := func(i int) {
			if i%3 == 0 {
				w.net.Once(kmsg.ApiVersions, faultnet.Fail(kerr.InvalidRequest))
				_, err := producer.New(w.ctx, w.cluster, producer.Config{})
				require.ErrorIs(w, err, protocol.ErrInvalidRequest)
				return
			}
			p, err := producer.New(w.ctx, w.cluster, producer.Config{Compression: producer.Zstd})
			require.NoError(w, err)
			w.send(p, semel.Message{Topic: w.out, Value: make([]byte, 10<<10)})
			require.NoError(w, p.Close(w.ctx))
		}
		cycle(1)
		before := memory().HeapAlloc
		for i := range 1000 {
			cycle(i)
		}
		synctest.Wait()
		require.Zero(w, w.net.Open())
		require.Less(w, memory().HeapAlloc, before+8<<20)
	})
}

func TestFlushAndCloseReportEachFailureOnce(t *testing.T) {
	onFake(t, 1, func(w *world) {
		p := w.producer(producer.Config{})
		fail := func(code *kerr.Error) {
			w.net.Once(kmsg.Produce, faultnet.Fail(code))
			_ = w.failed(w.send(p, w.message("refused")))
		}
		fail(kerr.InvalidRecord)
		w.write(p, "a")
		err := p.Flush(w.ctx)
		require.ErrorIs(w, err, protocol.ErrInvalidRecord)
		require.ErrorContains(w, err, "out-0")
		require.NoError(w, p.Flush(w.ctx))

		fail(kerr.TopicAuthorizationFailed)
		require.ErrorIs(w, p.Close(w.ctx), protocol.ErrTopicAuthorizationFailed)
		require.Equal(w, producer.Stats{Records: 1, Batches: 1, Bytes: 69, Failed: 2}, p.Stats())
	})
}

func TestFlushThatIsCutShortSaysSo(t *testing.T) {
	onFake(t, 1, func(w *world) {
		p := w.producer(producer.Config{})
		fault := w.net.On(kmsg.Produce, faultnet.Fail(kerr.NotEnoughReplicas))
		w.send(p, w.message("a"))
		err := p.Flush(w.within(time.Second))
		require.ErrorIs(w, err, semel.ErrUnknownOutcome)
		require.ErrorIs(w, err, context.DeadlineExceeded)
		require.ErrorIs(w, err, protocol.ErrNotEnoughReplicas)
		fault.Remove()
		require.NoError(w, p.Flush(w.ctx))
		w.wantValues("a")
	})
}

func TestFlushDoesNotWaitForLaterRecords(t *testing.T) {
	onFake(t, 2, func(w *world) {
		p := w.producer(producer.Config{})
		w.net.Delay(time.Second)
		w.net.On(kmsg.Produce, w.toBroker(1, faultnet.StallReply))
		w.send(p, w.message("before"))
		time.AfterFunc(moment, func() { _, _ = p.Send(w.ctx, w.messageAt(1, "after")) })
		require.NoError(w, p.Flush(w.within(10*time.Second)))
		require.Positive(w, p.Stats().BufferedBytes)
	})
}

func TestOnDoneKeepsOrderAndHoldsBackSend(t *testing.T) {
	onFake(t, 1, func(w *world) {
		const records = 5000
		p := w.producer(producer.Config{BufferBytes: 8 << 10, BatchBytes: 1 << 10})
		w.net.Times(3, kmsg.Produce, faultnet.DropReply)
		var finished atomic.Int64
		for i := range int64(records) {
			w.send(p, w.message("v")).OnDone(func(r producer.Receipt, err error) {
				assert.NoError(w, err)
				assert.Equal(w, i, r.Offset)
				time.Sleep(time.Millisecond)
				assert.Equal(w, i+1, finished.Add(1))
			})
			require.Less(w, i-finished.Load(), int64(1500), "callbacks waiting")
		}
		require.NoError(w, p.Flush(w.ctx))
		require.EqualValues(w, records, finished.Load())
	})
}
