package consuming

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/faultnet"
)

// Whichever request goes unanswered, Close keeps to its context, ends a Poll, and leaves no
// socket. A goroutine that it left would fail the bubble.
func TestG1_CloseInEveryState(t *testing.T) {
	for _, key := range []kmsg.Key{
		kmsg.FindCoordinator, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.ConsumerGroupHeartbeat,
		kmsg.OffsetFetch, kmsg.ListOffsets, kmsg.Fetch, kmsg.OffsetCommit, kmsg.LeaveGroup, faultnet.Any,
	} {
		for _, limit := range []time.Duration{time.Second, time.Hour} {
			t.Run(key.Name()+"/"+limit.String(), func(t *testing.T) {
				inGroup(t, 1, func(t *testing.T, s *stage, config consumer.Config) {
					s.write(t, 0, "a")
					if key != faultnet.Any {
						s.network.On(key, (*faultnet.Call).Stall)
					}
					reader := s.open(t, config)
					polled := make(chan error)
					go func() {
						_, err := untilError(t, reader)
						polled <- err
					}()
					if time.Sleep(time.Second); key == faultnet.Any {
						s.network.Freeze()
					}
					ctx, cancel := context.WithTimeout(t.Context(), limit)
					defer cancel()
					began := time.Now()
					_ = reader.Close(ctx)
					require.LessOrEqual(t, time.Since(began), min(limit, 20*time.Second))
					require.ErrorIs(t, <-polled, semel.ErrClosed)
					s.network.Heal()
					synctest.Wait()
					require.Zero(t, s.network.Open())
				})
			})
		}
	}
}

func TestG1_CloseReportsAFailedCommit(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		s.write(t, 0, "a")
		reader := s.open(t, consumer.Config{Group: "g"})
		require.Len(t, pollFor(t, reader, time.Second), 1)
		s.network.Cut()
		require.ErrorContains(t, reader.Close(t.Context()), "committing offsets")
	})
}

func TestG3_CallsFromCallbacksAndAfterClose(t *testing.T) {
	inGroup(t, 1, func(t *testing.T, s *stage, config consumer.Config) {
		var reader *consumer.Consumer
		calls := func(ctx context.Context) []error {
			reader.Pause(tp(in, 0))
			reader.Resume(tp(in, 0))
			reader.Stats()
			_, err := reader.Committed(ctx)
			return []error{err, reader.Seek(at(in, 0, 0)), reader.SeekTo(consumer.Oldest, tp(in, 0)), reader.Commit(ctx),
				reader.CommitOffsets(ctx, at(in, 0, 0)), reader.Ping(ctx)}
		}
		called := 0
		callback := func(ctx context.Context, _ []semel.TopicPartition) {
			for _, err := range calls(ctx) {
				require.NoError(t, err)
			}
			_, err := reader.Poll(ctx)
			require.Error(t, err)
			require.NoError(t, reader.Close(context.Background()))
			called++
		}
		config.OnAssigned = callback
		reader = s.open(t, config)
		_, err := reader.Poll(patient(t))
		require.ErrorIs(t, err, semel.ErrClosed)

		config.OnAssigned, config.OnRevoked = nil, callback
		reader = s.open(t, config)
		pollFor(t, reader, 10*time.Second)
		require.NoError(t, reader.Close(t.Context()))
		require.Equal(t, 2, called)
		for _, err := range append(calls(t.Context()), reader.Subscribe(nil, nil)) {
			require.ErrorIs(t, err, semel.ErrClosed)
		}
	})
}

func TestG3_PanicInACallbackLeavesItUsable(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		s.write(t, 0, "a")
		reader := s.open(t, consumer.Config{Group: "g", OnAssigned: func(context.Context, []semel.TopicPartition) { panic("oops") }})
		require.PanicsWithValue(t, "oops", func() { _, _ = reader.Poll(patient(t)) })
		require.Equal(t, []string{"a"}, take(t, reader, 1))
	})
}

// A goroutine that is left would fail the bubble.
func TestG4_ManyConsumersLeaveNothing(t *testing.T) {
	inGroup(t, 3, func(t *testing.T, s *stage, config consumer.Config) {
		s.write(t, 0, "a")
		for i := range 100 {
			attempt := config
			if i%10 == 0 {
				attempt.Topics = []string{"missing"}
			}
			reader, err := consumer.New(t.Context(), s.to, attempt)
			if i%10 == 0 {
				require.Error(t, err)
				continue
			}
			require.NoError(t, err)
			if i%2 == 0 {
				poll(t, reader)
			}
			require.NoError(t, reader.Close(t.Context()))
		}
		synctest.Wait()
		require.Zero(t, s.network.Open())
	})
}
