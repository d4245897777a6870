package consuming

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/read"
)

// inGroup runs a test for each protocol, with the settings of a member of group "g".
func inGroup(t *testing.T, partitions int32, test func(*testing.T, *stage, consumer.Config)) {
	for name, p := range protocols {
		t.Run(name, func(t *testing.T) {
			onStage(t, partitions, func(t *testing.T, s *stage) {
				test(t, s, consumer.Config{Group: "g", Topics: []string{in}, Protocol: p})
			})
		})
	}
}

// join adds a member with a network of its own.
func (s *stage) join(t *testing.T, config consumer.Config, seen *diary) *member {
	to, _ := s.Connect()
	return join(t, to, config, seen)
}

func heartbeatOf(config consumer.Config) kmsg.Key {
	if config.Protocol == consumer.KIP848 {
		return kmsg.ConsumerGroupHeartbeat
	}
	return kmsg.Heartbeat
}

func committed(t *testing.T, c *consumer.Consumer, partition int32) int64 {
	offsets, err := c.Committed(patient(t), tp(in, partition))
	require.NoError(t, err)
	return offsets[tp(in, partition)].Offset
}

// Leaders may still serve a member that its coordinator has given up on. It must stop by its own clock.
func TestE1_SessionIsTimedLocally(t *testing.T) {
	inGroup(t, 1, func(t *testing.T, s *stage, config consumer.Config) {
		var seen diary
		m := join(t, s.to, config, &seen)
		m.awaitShare(t, 1)
		silence := s.network.On(heartbeatOf(config), (*faultnet.Call).Stall)
		joins := s.network.On(kmsg.JoinGroup, (*faultnet.Call).Stall)
		time.Sleep(45 * time.Second)
		synctest.Wait()
		require.Equal(t, []string{"assigned 0", "lost 0"}, m.events.list())
		s.write(t, 0, "a")
		time.Sleep(time.Minute)
		require.Empty(t, seen.list())
		silence.Remove()
		joins.Remove()
		require.Equal(t, []string{"a"}, seen.await(t, 1))
	})
}

// A cooperative member reads on while it joins, so it must go on timing its session then too.
func TestE1_CutOffDuringAJoin(t *testing.T) {
	onStage(t, 2, func(t *testing.T, s *stage) {
		config := consumer.Config{Group: "g", Topics: []string{in}}
		m := join(t, s.to, config, new(diary))
		m.awaitShare(t, 2)
		joining := s.network.On(kmsg.JoinGroup, (*faultnet.Call).Stall)
		s.join(t, config, new(diary))
		<-joining.Hit()
		time.Sleep(2 * time.Minute)
		require.Len(t, m.Assignment(), 2, "heartbeats keep the session alive")
		s.network.On(kmsg.Heartbeat, (*faultnet.Call).Stall)
		time.Sleep(46 * time.Second)
		require.Equal(t, 2, count(m.events.list(), "lost"))
	})
}

func TestE1_UnknownMemberOnACommitLosesThePartitions(t *testing.T) {
	inGroup(t, 1, func(t *testing.T, s *stage, config consumer.Config) {
		s.write(t, 0, "a")
		var events diary
		config.Commits = consumer.Manual
		reader := s.open(t, events.watch(config))
		take(t, reader, 1)
		s.network.Once(kmsg.OffsetCommit, faultnet.Fail(kerr.UnknownMemberID))
		require.ErrorIs(t, reader.Commit(patient(t)), consumer.ErrStale)
		require.Equal(t, []string{"a"}, take(t, reader, 1))
		require.Equal(t, []string{"assigned 0", "lost 0", "assigned 0"}, events.list())
	})
}

// One member's nonsense must not keep the leader from serving the others.
func TestE2_MalformedSubscription(t *testing.T) {
	onStage(t, 2, func(t *testing.T, s *stage) {
		s.network.On(kmsg.JoinGroup, faultnet.Rewrite(func(resp *kmsg.JoinGroupResponse) {
			for i, m := range resp.Members {
				if m.MemberID != resp.MemberID {
					resp.Members[i].ProtocolMetadata = []byte{0, 1, 0x7f, 0xff, 0xff, 0xff}
				}
			}
		}))
		config := consumer.Config{Group: "g", Topics: []string{in}}
		leader := join(t, s.to, config, new(diary))
		leader.awaitShare(t, 2)
		other := s.join(t, config, new(diary))
		time.Sleep(time.Minute)
		require.Equal(t, int64(1), other.Stats().Rebalances)
		require.Empty(t, other.Assignment())
		require.Len(t, leader.Assignment(), 2)
	})
}

var modern = consumer.Config{Group: "g", Topics: []string{in}, Protocol: consumer.KIP848}

func TestE3_LostHeartbeatRepliesFenceNobody(t *testing.T) {
	onStage(t, 4, func(t *testing.T, s *stage) {
		var beats atomic.Int64
		s.network.On(kmsg.ConsumerGroupHeartbeat, func(call *faultnet.Call) {
			if beats.Add(1)%2 == 1 {
				faultnet.DropReply(call)
			}
		})
		a := join(t, s.to, modern, new(diary))
		a.awaitShare(t, 4)
		b := s.join(t, modern, new(diary))
		b.awaitShare(t, 2)
		b.leave()
		a.awaitShare(t, 4)
		require.Zero(t, a.Stats().Losses)
	})
}

func TestE3_FencedMemberStartsOverWithItsID(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		m := join(t, s.to, modern, new(diary))
		m.awaitShare(t, 1)
		time.Sleep(time.Minute)
		requests := make(chan *kmsg.ConsumerGroupHeartbeatRequest, 2)
		s.network.Times(2, kmsg.ConsumerGroupHeartbeat, func(call *faultnet.Call) { requests <- call.Request.(*kmsg.ConsumerGroupHeartbeatRequest) })
		s.network.Once(kmsg.ConsumerGroupHeartbeat, faultnet.Fail(kerr.FencedMemberEpoch))
		before, after := <-requests, <-requests
		require.Equal(t, before.MemberID, after.MemberID)
		require.Zero(t, after.MemberEpoch)
		require.Empty(t, after.Topics)
		require.Equal(t, []string{"assigned 0", "lost 0", "assigned 0"}, m.events.await(t, 3))
	})
}

func TestE4_AssignedTopicThatIsNotKnownYet(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		m := join(t, s.to, modern, new(diary))
		m.awaitShare(t, 1)
		require.NoError(t, s.CreateTopic("late", 2, nil))
		ignorance := s.network.On(kmsg.Metadata, faultnet.Rewrite(func(resp *kmsg.MetadataResponse) {
			for i, topic := range resp.Topics {
				if *topic.Topic == "late" {
					resp.Topics[i] = kmsg.MetadataResponseTopic{Topic: topic.Topic, ErrorCode: kerr.LeaderNotAvailable.Code}
				}
			}
		}))
		require.NoError(t, m.Subscribe([]string{in, "late"}, nil))
		time.Sleep(time.Minute)
		require.Len(t, m.Assignment(), 1)
		ignorance.Remove()
		m.awaitShare(t, 3)
	})
}

// However long the handler takes, the member must stay in the group, and its partition with it.
func TestE4_RevocationWaitsForTheHandler(t *testing.T) {
	inGroup(t, 2, func(t *testing.T, s *stage, config consumer.Config) {
		s.write(t, 0, "a")
		s.write(t, 1, "b")
		busy := s.open(t, config)
		take(t, busy, 2)
		var seen diary
		other := s.join(t, config, &seen)
		time.Sleep(3 * time.Minute)
		require.Empty(t, other.Assignment())
		keepPolling(t, busy, &seen)
		other.awaitShare(t, 1)
		time.Sleep(time.Minute)
		require.Empty(t, seen.list(), "the finished batch was committed before the partition moved")
		require.Zero(t, busy.Stats().Losses)
	})
}

// A member that is stopped while it gives a partition up never sends the join that would hand it on.
func TestE5_StaticMemberRestartsBetweenTwoRounds(t *testing.T) {
	onStage(t, 2, func(t *testing.T, s *stage) {
		config := consumer.Config{Group: "g", Topics: []string{in}}
		static := config
		static.InstanceID = "s"
		s.write(t, 0, "a")
		first := s.open(t, static)
		take(t, first, 1)
		other := s.join(t, config, new(diary))
		time.Sleep(10 * time.Second)
		require.NoError(t, first.Close(patient(t)))
		s.join(t, static, new(diary)).awaitShare(t, 1)
		other.awaitShare(t, 1)
	})
}

func TestNewIdentityNeedsConsent(t *testing.T) {
	inGroup(t, 1, func(t *testing.T, s *stage, config consumer.Config) {
		s.write(t, 0, "a")
		replaced := errors.New("a successor has the transactional ID")
		config.InstanceID = "s"
		reader := (*consumer.Consumer)(openEngine(t, s.to, config, read.Options{BeforeNewMember: func(context.Context) error { return replaced }}))
		take(t, reader, 1)
		s.network.Once(heartbeatOf(config), faultnet.Fail(kerr.UnknownMemberID))
		_, err := untilError(t, reader)
		require.ErrorIs(t, err, replaced)
		joins, beats := s.network.On(kmsg.JoinGroup, faultnet.DropRequest), s.network.On(heartbeatOf(config), faultnet.DropRequest)
		time.Sleep(time.Minute)
		require.Zero(t, joins.Hits()+beats.Hits())
	})
}

// If an older commit could land after a newer one, the group would go back.
func TestE6_CommitsGoInOrder(t *testing.T) {
	inGroup(t, 1, func(t *testing.T, s *stage, config consumer.Config) {
		m := join(t, s.to, config, new(diary))
		m.awaitShare(t, 1)
		first := s.network.Times(5, kmsg.OffsetCommit, faultnet.Fail(kerr.CoordinatorLoadInProgress))
		var commits sync.WaitGroup
		commits.Go(func() { assert.NoError(t, m.CommitOffsets(patient(t), at(in, 0, 1))) })
		<-first.Hit()
		require.NoError(t, m.CommitOffsets(patient(t), at(in, 0, 2)))
		commits.Wait()
		require.Equal(t, int64(2), committed(t, m.Consumer, 0))
	})
}

func TestE6_CommitWaitsOutAJoin(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		config := consumer.Config{Group: "g", Topics: []string{in}}
		m := join(t, s.to, config, new(diary))
		m.awaitShare(t, 1)
		hold := faultnet.NewHold()
		s.network.Once(kmsg.SyncGroup, hold.Request)
		sent := s.network.On(kmsg.OffsetCommit, func(*faultnet.Call) {})
		s.join(t, config, new(diary))
		<-hold.Caught()
		time.AfterFunc(5*time.Second, func() { hold.Release() })
		require.NoError(t, m.CommitOffsets(patient(t), at(in, 0, 1)))
		require.Equal(t, 1, sent.Hits())
	})
}

// When a member that knows only eager assignors joins, the others still hold their partitions.
func TestGroupTurnsEagerWithoutDoubles(t *testing.T) {
	onStage(t, 4, func(t *testing.T, s *stage) {
		var seen diary
		config := consumer.Config{Group: "g", Topics: []string{in}}
		old := join(t, s.to, config, &seen)
		old.awaitShare(t, 4)
		hold := faultnet.NewHold()
		s.network.Once(kmsg.JoinGroup, hold.Request)
		config.Assignors = []consumer.Assignor{consumer.Range}
		eager := s.join(t, config, &seen)
		<-hold.Caught()
		produce(t, s.writer, spread(in, 4, numbers(0, 8))...)
		seen.await(t, 8)
		hold.Release()
		eager.awaitShare(t, 2)
		time.Sleep(time.Minute)
		require.ElementsMatch(t, numbers(0, 8), seen.list())
		require.Zero(t, old.Stats().Losses)
	})
}

func TestCoordinatorMovesGoUnnoticed(t *testing.T) {
	inGroup(t, 1, func(t *testing.T, s *stage, config consumer.Config) {
		var seen diary
		m := join(t, s.to, config, &seen)
		for i := range 3 {
			s.write(t, 0, "x")
			seen.await(t, i+1)
			s.MoveCoordinator("g")
			time.Sleep(time.Minute)
			require.Equal(t, int64(i+1), committed(t, m.Consumer, 0))
		}
		require.Equal(t, []string{"assigned 0"}, m.events.list())
	})
}

// A loop that was left because its context ended has not finished its batch.
func TestPollAfterCancellationCommitsOnlyAWholeBatch(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		s.write(t, 0, "a", "b")
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for _, stopAt := range []string{"a", "nowhere"} {
			reader := s.open(t, consumer.Config{Group: "g"})
			for r := range poll(t, reader).All() {
				if string(r.Value) == stopAt {
					break
				}
			}
			_, err := reader.Poll(ended)
			require.ErrorIs(t, err, context.Canceled)
			require.NoError(t, reader.Close(patient(t)))
		}
		require.Equal(t, int64(2), committed(t, s.open(t, consumer.Config{Group: "g"}), 0))
	})
}

// Otherwise the next owner would start at a later end, and skip what came between.
func TestNewestStartIsCommitted(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		s.write(t, 0, "past")
		config := consumer.Config{Group: "g", Start: consumer.Newest}
		first := s.open(t, config)
		require.Empty(t, pollFor(t, first, time.Second))
		require.NoError(t, first.Close(patient(t)))
		s.write(t, 0, "between")
		require.Equal(t, []string{"between"}, take(t, s.open(t, config), 1))
	})
}

func TestStopAtEndWaitsForItsShare(t *testing.T) {
	inGroup(t, 2, func(t *testing.T, s *stage, config consumer.Config) {
		s.write(t, 0, "x")
		s.write(t, 1, "x")
		config.Commits = consumer.Manual
		s.join(t, config, new(diary)).awaitShare(t, 2)
		config.StopAtEnd = true
		require.Equal(t, []string{"x"}, drain(t, s.open(t, config)))
	})
	inGroup(t, 1, func(t *testing.T, s *stage, config consumer.Config) {
		s.join(t, config, new(diary)).awaitShare(t, 1)
		config.StopAtEnd = true
		require.Empty(t, drain(t, s.open(t, config)))
	})
}

func TestPauseEndsWithTheGrant(t *testing.T) {
	inGroup(t, 1, func(t *testing.T, s *stage, config consumer.Config) {
		var seen diary
		m := join(t, s.to, config, &seen)
		m.awaitShare(t, 1)
		m.Pause(tp(in, 0))
		s.write(t, 0, "a")
		time.Sleep(time.Minute)
		require.Empty(t, seen.list())
		s.network.Once(heartbeatOf(config), faultnet.Fail(kerr.UnknownMemberID))
		require.Equal(t, []string{"a"}, seen.await(t, 1))
	})
}
