package consuming

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/faultnet"
)

// An idle consumer's fetch is parked for seconds. Nothing that the user does may wait for it.
func TestParkedFetchDelaysNothing(t *testing.T) {
	onStage(t, 4, func(t *testing.T, s *stage) { // partitions 0 and 3 share a broker
		s.write(t, 0, "a")
		reader := s.open(t, consumer.Config{})
		take(t, reader, 1)
		for _, idle := range []time.Duration{0, 30 * time.Millisecond, time.Second, time.Minute} {
			for _, disturb := range []func(){
				func() { require.NoError(t, reader.Seek(at(in, 0, 0))) },
				func() { reader.Resume(tp(in, 0)) },
			} {
				reader.Pause(tp(in, 0))
				require.NoError(t, reader.Seek(at(in, 0, 0)))
				time.Sleep(idle)
				began := time.Now()
				disturb()
				reader.Resume(tp(in, 0))
				require.Equal(t, []string{"a"}, take(t, reader, 1))
				require.LessOrEqual(t, time.Since(began), min(idle/2+5*time.Millisecond, 100*time.Millisecond))
			}
		}
	})
}

func TestIdleConsumerIsQuiet(t *testing.T) {
	onStage(t, 300, func(t *testing.T, s *stage) {
		reader := s.open(t, consumer.Config{Group: "g"})
		pollFor(t, reader, time.Minute)
		var named atomic.Int64
		all := s.network.On(faultnet.Any, func(call *faultnet.Call) {
			if fetch, ok := call.Request.(*kmsg.FetchRequest); ok {
				named.Add(int64(len(fetch.Topics)))
			}
		})
		pollFor(t, reader, time.Minute)
		require.LessOrEqual(t, all.Hits(), 60+3*12+3+3, "heartbeats, fetches and metadata")
		require.Zero(t, named.Load(), "the fetch sessions remember the partitions")
	})
}

func TestFetchesGrowWithTheRoundTrip(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		for range 40 {
			s.write(t, 0, strings.Repeat("x", 500_000))
		}
		var sizes []int32
		s.network.On(kmsg.Fetch, func(call *faultnet.Call) { sizes = append(sizes, call.Request.(*kmsg.FetchRequest).MaxBytes>>20) })
		read := func() {
			sizes = nil
			reader := s.open(t, consumer.Config{StopAtEnd: true})
			require.Len(t, drain(t, reader), 40)
			require.NoError(t, reader.Close(context.Background()))
			synctest.Wait()
		}
		read()
		require.EqualValues(t, 2, sizes[0])
		require.LessOrEqual(t, slices.Max(sizes), int32(8))
		s.network.Delay(50 * time.Millisecond)
		read()
		require.Equal(t, []int32{2, 51}, sizes)
	})
}

func TestPausedPartitionsDoNotStarveOthers(t *testing.T) {
	onStage(t, 12, func(t *testing.T, s *stage) {
		const budget = 200_000
		for p := range int32(12) {
			for i := range 4 {
				s.write(t, p, strings.Repeat("x", 20_000), numbers(i, i+1)[0])
			}
		}
		reader := s.open(t, consumer.Config{BufferBytes: budget, MaxPollRecords: 1})
		delivered := 0
		for range 12 {
			for r := range poll(t, reader).All() {
				reader.Pause(tp(in, r.Partition))
				delivered++
			}
			synctest.Wait()
			require.LessOrEqual(t, reader.Stats().BufferedBytes, budget)
		}
		reader.Resume(reader.Assignment()...)
		require.Len(t, pollFor(t, reader, time.Minute), 12*8-delivered)
		require.Zero(t, reader.Stats().BufferedBytes)
	})
}

// Batches grow for a quick reader, and shrink again before a slow one runs into MaxPollInterval.
func TestBatchesFollowTheReadersPace(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		s.write(t, 0, numbers(0, 40_000)...)
		reader := s.open(t, consumer.Config{})
		var sizes []int
		for _, each := range []time.Duration{0, 500 * time.Microsecond, time.Second, 0} {
			b := poll(t, reader)
			sizes = append(sizes, b.Len())
			time.Sleep(time.Duration(b.Len()) * each)
		}
		require.Equal(t, []int{500, 8000, 2000, 500}, sizes)
	})
}

func TestLogsAndStats(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		var lines diary
		s.to.Logger = slog.New(slog.NewTextHandler(&lines, nil))
		s.write(t, 0, numbers(0, 1000)...)
		reader := s.open(t, consumer.Config{Group: "g", MaxPollRecords: 400})
		poll(t, reader)
		require.NoError(t, reader.Commit(patient(t)))
		stats := reader.Stats()
		require.Positive(t, stats.BufferedBytes)
		require.GreaterOrEqual(t, stats.FetchedBytes, int64(stats.BufferedBytes))
		stats.BufferedBytes, stats.FetchedBytes = 0, 0
		require.Equal(t, consumer.Stats{Records: 400, Commits: 1, Rebalances: 1, Partitions: []consumer.PartitionStats{
			{TopicPartition: tp(in, 0), Position: 400, LastStable: 1000, HighWatermark: 1000, Lag: 600},
		}}, stats)
		require.Len(t, lines.list(), 2)
		require.Contains(t, lines.list()[0], "consumer started")
		require.Contains(t, lines.list()[1], "partitions=[in-0]")

		s.network.Cut()
		pollFor(t, reader, 10*time.Minute)
		require.Contains(t, strings.Join(lines.list(), ""), "has not confirmed this member for SessionTimeout")
		require.Less(t, len(lines.list()), 200, "an outage makes no flood")
	})
}
