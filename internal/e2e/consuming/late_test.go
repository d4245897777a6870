package consuming

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
)

// A commit that went unanswered may land after newer ones, and the coordinator takes it.
// Unless the member says its offsets again, the next owner reads finished records twice.
func TestE6_LateCommitIsPutRight(t *testing.T) {
	for name, commits := range map[string]consumer.Commits{"auto": consumer.Auto, "manual": consumer.Manual} {
		t.Run(name, func(t *testing.T) {
			inGroup(t, 1, func(t *testing.T, s *stage, config consumer.Config) {
				config.Commits = commits
				reader := s.open(t, config)
				finish := func(want ...string) {
					require.Equal(t, want, pollFor(t, reader, 20*time.Second))
					if commits == consumer.Manual {
						require.NoError(t, reader.Commit(patient(t)))
					}
				}
				late := faultnet.NewHold()
				s.network.Once(kmsg.OffsetCommit, late.Late)
				for _, value := range []string{"a", "b"} {
					s.write(t, 0, value)
					finish(value)
				}
				late.Release()
				require.Equal(t, int64(1), committed(t, reader, 0))
				finish()
				require.Equal(t, int64(2), committed(t, reader, 0))
			})
		})
	}
}

// A commit that failed may have been stored all the same. If the reader then goes back to
// its last good commit, that is news to the group, which would otherwise skip the records.
func TestB11_FailedCommitMayHaveBeenStored(t *testing.T) {
	for name, fault := range map[string]faultnet.Rule{
		"unanswered":      faultnet.StallReply,
		"refused in part": faultnet.FailAfter(kerr.OffsetMetadataTooLarge),
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, 1, func(t *testing.T, s *stage) {
				s.write(t, 0, "a", "b")
				reader := s.open(t, consumer.Config{Group: "g", Commits: consumer.Manual, MaxPollRecords: 1})
				poll(t, reader)
				require.NoError(t, reader.Commit(patient(t)))
				b := poll(t, reader)
				s.network.Once(kmsg.OffsetCommit, fault)
				brief, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				require.Error(t, reader.Commit(brief))
				b.Rewind()
				require.NoError(t, reader.Commit(patient(t)))
				require.Equal(t, int64(1), committed(t, reader, 0))
			})
		})
	}
}

// A late copy of a member's first JoinGroup claims nothing, so a rebalance that takes it for
// the member's word hands its partitions on at once. The next generation must not vouch for them.
func TestC5_LateJoinGivesPartitionsAway(t *testing.T) {
	t.Run("fake", func(t *testing.T) {
		onStage(t, 4, func(t *testing.T, s *stage) {
			others, _ := s.Connect()
			lateJoin(t, consumer.Config{Group: "g", Topics: []string{in}}, s.to, s.network, others)
		})
	})
	t.Run("Kafka", func(t *testing.T) {
		c, network := shared(t), faultnet.New(nil)
		t.Cleanup(network.Close)
		to := reach(c)
		to.Dial = network.Dial
		lateJoin(t, consumer.Config{Group: kafka.Name(t), Topics: []string{c.Topic(t, 4)}}, to, network, reach(c))
	})
}

func lateJoin(t *testing.T, config consumer.Config, to semel.Cluster, network *faultnet.Network, others semel.Cluster) {
	join(t, others, config, new(diary)).awaitShare(t, 4)
	late, slow := faultnet.NewHold(), faultnet.NewHold()
	network.Once(kmsg.JoinGroup, faultnet.Rewrite(func(*kmsg.JoinGroupResponse) { // which brings the member ID
		network.Once(kmsg.JoinGroup, late.Late)
	}))
	m := join(t, to, config, new(diary))
	m.awaitShare(t, 2)

	network.Once(kmsg.JoinGroup, slow.Request)
	newcomer := join(t, others, config, new(diary))
	<-slow.Caught()
	late.Release()
	newcomer.awaitShare(t, 1)
	require.Contains(t, m.Assignment(), newcomer.Assignment()[0])
	slow.Release()
	events := m.events.await(t, 3)
	require.Zero(t, count(events, "revoked"), "a revocation would let it commit")
	m.awaitShare(t, 1)
	require.Equal(t, 2, count(m.events.list(), "lost"))
}

// Within a fetch session a broker says only once where a partition ends, even if a seek has
// overtaken that reply. Without it a quiet partition would never be known to be read to its end.
func TestC3_OvertakenReplyStillTellsTheEnd(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		s.write(t, 0, "a")
		hold := faultnet.NewHold()
		s.network.Once(kmsg.Fetch, hold.Reply)
		reader := s.open(t, consumer.Config{})
		<-hold.Caught()
		require.NoError(t, reader.Seek(at(in, 0, 1)))
		hold.Release()
		require.Empty(t, pollFor(t, reader, time.Minute))
		require.Equal(t, consumer.PartitionStats{TopicPartition: tp(in, 0), Position: 1, LastStable: 1, HighWatermark: 1}, reader.Stats().Partitions[0])
	})
}
