package consuming

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/read"
)

func enlist(t *testing.T, b *consumer.Batch) *read.Claim {
	t.Helper()
	claim, err := (*read.Batch)(b).Enlist()
	require.NoError(t, err)
	return claim
}

func requireStale(t *testing.T, b *consumer.Batch) {
	t.Helper()
	_, err := (*read.Batch)(b).Enlist()
	require.ErrorIs(t, err, consumer.ErrStale)
}

// There is no committed offset to go back to, and "latest" has moved on.
func TestC2_AbortReturnsToTheResolvedStart(t *testing.T) {
	onStage(t, 3, func(t *testing.T, s *stage) {
		produce(t, s.writer, spread(in, 3, numbers(0, 6))...)
		reader := s.open(t, consumer.Config{Group: "g", Start: consumer.Newest, Commits: consumer.InTransaction})
		require.Empty(t, pollFor(t, reader, time.Second))
		produce(t, s.writer, spread(in, 3, numbers(6, 12))...)
		for range 2 {
			var values []string
			var claims []*read.Claim
			for len(values) < 6 {
				b := poll(t, reader)
				values, claims = append(values, valuesOf(b)...), append(claims, enlist(t, b))
			}
			require.ElementsMatch(t, numbers(6, 12), values)
			for _, claim := range claims {
				claim.Abort()
			}
		}
	})
}

func TestOnlyATransactionMovesThePosition(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		s.write(t, 0, numbers(0, 4)...)
		reader := s.open(t, consumer.Config{Group: "g", Commits: consumer.InTransaction, MaxPollRecords: 1})
		next := func(want string) *consumer.Batch {
			t.Helper()
			b := poll(t, reader)
			require.Equal(t, []string{want}, valuesOf(b))
			return b
		}
		forgotten, again := next("0"), next("0")
		requireStale(t, forgotten)
		first := enlist(t, again)
		requireStale(t, again)
		again.Rewind() // it is the transaction's now

		second := enlist(t, next("1"))
		require.NoError(t, second.Follows([]*read.Claim{first}))
		require.ErrorContains(t, second.Follows(nil), "another transaction")
		ahead := next("2")
		first.Abort()
		requireStale(t, ahead)

		enlist(t, next("0")).Commit()
		enlist(t, next("1")).Commit()
		second.Abort() // late: the first one's abort has covered it
		enlist(t, next("2")).Commit()

		last := enlist(t, next("3"))
		time.AfterFunc(time.Second, last.Abort)
		next("3")
		require.ErrorContains(t, reader.Commit(patient(t)), "InTransaction")
	})
}

// Users skip a batch without records. It must not come back for ever, and its progress must not be lost.
func TestC8_SkippedEmptyBatchIsCarried(t *testing.T) {
	onStage(t, 2, func(t *testing.T, s *stage) {
		transact(t, s.Franz(manual, kgo.TransactionalID("w")), false, records(in, 0, "aborted")...)
		s.Settle()
		reader := s.open(t, consumer.Config{Group: "g", Commits: consumer.InTransaction})
		require.Zero(t, poll(t, reader).Len())
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := reader.Poll(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		s.write(t, 1, "a")
		poll(t, reader)
		offsets := enlist(t, poll(t, reader)).Offsets()
		require.Equal(t, []int64{2, 1}, []int64{offsets[tp(in, 0)].Offset, offsets[tp(in, 1)].Offset})
	})
}

// The coordinator would accept old offsets under the new generation, and undo the other member's work.
func TestC5_WorkDiesWithItsGrant(t *testing.T) {
	inGroup(t, 1, func(t *testing.T, s *stage, config consumer.Config) {
		s.write(t, 0, numbers(0, 3)...)
		slow := config
		slow.Commits, slow.MaxPollRecords, slow.MaxPollInterval = consumer.InTransaction, 1, 10*time.Second
		reader := s.open(t, slow)
		claim, old := enlist(t, poll(t, reader)), poll(t, reader)

		var seen diary
		other := s.join(t, config, &seen)
		seen.await(t, 3)
		other.leave()
		requireStale(t, old)

		s.write(t, 0, "3")
		b := poll(t, reader)
		require.Equal(t, []string{"3"}, valuesOf(b))
		_, err := claim.Consumer().Member(patient(t), claim.Grants(), nil)
		require.ErrorIs(t, err, consumer.ErrStale)
		enlist(t, b).Commit()
		claim.Abort()
		old.Rewind()
		require.Empty(t, pollFor(t, reader, time.Minute))
	})
}

// A rebalance that takes nothing from us must not cost a transaction, nor wait for a Poll.
func TestC6_NewGenerationForUnbrokenGrants(t *testing.T) {
	inGroup(t, 1, func(t *testing.T, s *stage, config consumer.Config) {
		s.write(t, 0, "a")
		loop := config
		loop.Commits = consumer.InTransaction
		claim := enlist(t, poll(t, s.open(t, loop)))
		ask := func(refused *semel.GroupMetadata) semel.GroupMetadata {
			as, err := claim.Consumer().Member(patient(t), claim.Grants(), refused)
			require.NoError(t, err)
			return as
		}
		old := ask(nil)
		hold := faultnet.NewHold()
		s.network.Once(kmsg.JoinGroup, hold.Request)
		s.join(t, config, new(diary))
		if config.Protocol == consumer.Classic {
			<-hold.Caught()
			require.Equal(t, old, ask(nil), "the old generation is good until the join ends")
			hold.Release()
		}
		eventually(t, "there is a new generation", func() bool { return ask(&old).Generation > old.Generation })
		require.Equal(t, old.MemberID, ask(nil).MemberID)
	})
}

// Pending offsets do not mean that there are none, however long they stay pending.
func TestC7_PendingOffsetsAreWaitedOut(t *testing.T) {
	inGroup(t, 2, func(t *testing.T, s *stage, config consumer.Config) {
		s.write(t, 0, "done", "next")
		s.write(t, 1, "free")
		previous := open(t, s.to, consumer.Config{Group: "g", Partitions: []semel.TopicPartition{tp(in, 0)}})
		require.NoError(t, previous.CommitOffsets(patient(t), at(in, 0, 1)))
		require.NoError(t, previous.Close(patient(t)))
		pending := s.network.On(kmsg.OffsetFetch, func(call *faultnet.Call) {
			resp := call.Forward().(*kmsg.OffsetFetchResponse)
			for i, p := range resp.Topics[0].Partitions {
				if p.Partition == 0 && call.Request.(*kmsg.OffsetFetchRequest).RequireStable {
					resp.Topics[0].Partitions[i].Offset, resp.Topics[0].Partitions[i].ErrorCode = -1, kerr.UnstableOffsetCommit.Code
				}
			}
		})
		reader := s.open(t, config)
		require.Equal(t, []string{"free"}, pollFor(t, reader, 15*time.Minute))
		pending.Remove()
		require.Equal(t, []string{"next"}, take(t, reader, 1))
		require.Zero(t, reader.Stats().Losses)
	})
}
