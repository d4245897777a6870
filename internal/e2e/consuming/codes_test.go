package consuming

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/protocol"
)

// decided lists the codes that a request can get, by what the user sees of one.
type decided struct {
	absorbed []*kerr.Error // nothing
	reported []*kerr.Error // an error, after which the consumer goes on
	final    []*kerr.Error // ErrFenced
}

func codes(lists ...[]*kerr.Error) []*kerr.Error { return slices.Concat(lists...) }

var (
	fromTheFuture = &kerr.Error{Message: "NEWER_THAN_SEMEL", Code: 9999}
	ofCoordinator = []*kerr.Error{kerr.NotCoordinator, kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress, kerr.UnknownServerError}
	ofMembership  = []*kerr.Error{kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress}
	ofLeader      = []*kerr.Error{kerr.NotLeaderForPartition, kerr.LeaderNotAvailable, kerr.ReplicaNotAvailable, kerr.FencedLeaderEpoch,
		kerr.UnknownLeaderEpoch, kerr.KafkaStorageError, kerr.UnknownTopicOrPartition, kerr.OffsetNotAvailable, kerr.RequestTimedOut, kerr.UnknownServerError}
	groupRefusals = []*kerr.Error{kerr.GroupAuthorizationFailed, kerr.InvalidGroupID, fromTheFuture}
	topicRefusals = []*kerr.Error{kerr.TopicAuthorizationFailed, fromTheFuture}
	fenced        = []*kerr.Error{kerr.FencedInstanceID}
)

var decisions = map[kmsg.Key]decided{
	kmsg.Fetch: {
		absorbed: codes(ofLeader, []*kerr.Error{kerr.UnknownTopicID, kerr.InconsistentTopicID, kerr.OffsetOutOfRange,
			kerr.FetchSessionIDNotFound, kerr.InvalidFetchSessionEpoch, kerr.FetchSessionTopicIDError}),
		reported: codes(topicRefusals, []*kerr.Error{kerr.CorruptMessage, kerr.UnsupportedCompressionType, kerr.UnsupportedVersion}),
	},
	kmsg.ListOffsets:          {absorbed: ofLeader, reported: codes(topicRefusals, []*kerr.Error{kerr.UnsupportedForMessageFormat})},
	kmsg.OffsetForLeaderEpoch: {absorbed: ofLeader, reported: topicRefusals},
	kmsg.OffsetFetch: {
		absorbed: codes(ofCoordinator, []*kerr.Error{kerr.UnstableOffsetCommit, kerr.UnknownTopicOrPartition}),
		reported: codes(groupRefusals, topicRefusals),
	},
	kmsg.OffsetCommit: {
		absorbed: codes(ofCoordinator, ofMembership, []*kerr.Error{kerr.StaleMemberEpoch, kerr.RequestTimedOut, kerr.UnknownTopicOrPartition,
			kerr.UnknownTopicID, kerr.GroupIDNotFound}),
		reported: codes(groupRefusals, topicRefusals, []*kerr.Error{kerr.OffsetMetadataTooLarge, kerr.InvalidCommitOffsetSize}),
		final:    fenced,
	},
	kmsg.JoinGroup: {
		absorbed: codes(ofCoordinator, ofMembership, []*kerr.Error{kerr.MemberIDRequired}),
		reported: codes(groupRefusals, []*kerr.Error{kerr.InvalidSessionTimeout, kerr.InconsistentGroupProtocol, kerr.GroupMaxSizeReached}),
		final:    fenced,
	},
	kmsg.SyncGroup: {absorbed: codes(ofCoordinator, ofMembership), reported: codes(groupRefusals, []*kerr.Error{kerr.InconsistentGroupProtocol}), final: fenced},
	kmsg.Heartbeat: {absorbed: codes(ofCoordinator, ofMembership), reported: groupRefusals, final: fenced},
	kmsg.ConsumerGroupHeartbeat: {
		absorbed: codes(ofCoordinator, []*kerr.Error{kerr.UnknownMemberID, kerr.FencedMemberEpoch, kerr.UnreleasedInstanceID}),
		reported: codes(groupRefusals, topicRefusals, []*kerr.Error{kerr.UnsupportedAssignor, kerr.GroupMaxSizeReached, kerr.InvalidRequest, kerr.GroupIDNotFound}),
		final:    fenced,
	},
	kmsg.LeaveGroup: {
		absorbed: codes(fenced, []*kerr.Error{kerr.NotCoordinator, kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress, kerr.UnknownMemberID, kerr.GroupIDNotFound}),
		reported: codes(groupRefusals, []*kerr.Error{kerr.UnknownServerError}),
	},
}

// A member reads, sees a leader move, commits and leaves, and one request gets one error on the way.
func TestEveryErrorCodeHasADecision(t *testing.T) {
	for key, d := range decisions {
		for _, code := range codes(d.absorbed, d.reported, d.final) {
			t.Run(key.Name()+"/"+code.Message, func(t *testing.T) {
				onStage(t, 1, func(t *testing.T, s *stage) {
					fault := s.network.Once(key, faultnet.Fail(code))
					values, offset, err := lifeOfAMember(t, s, key == kmsg.ConsumerGroupHeartbeat)
					require.Equal(t, 1, fault.Hits())
					if slices.Contains(d.final, code) {
						require.ErrorIs(t, err, semel.ErrFenced)
						return
					}
					if slices.Contains(d.reported, code) {
						require.ErrorIs(t, err, protocol.Error(code.Code))
					} else {
						require.NoError(t, err)
					}
					require.Equal(t, []string{"a", "b"}, slices.Compact(values))
					require.Equal(t, int64(2), offset)
				})
			})
		}
	}
}

func lifeOfAMember(t *testing.T, s *stage, kip848 bool) (values []string, offset int64, errs error) {
	config := consumer.Config{Group: "g"}
	if kip848 {
		config.Protocol, config.InstanceID = consumer.KIP848, "static"
	}
	reader := s.open(t, config)
	for i, value := range []string{"a", "b"} {
		require.NoError(t, s.MoveTopicPartition(in, 0, int32(i+1)))
		s.write(t, 0, value)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		for ctx.Err() == nil {
			b, err := reader.Poll(ctx)
			if errors.Is(err, semel.ErrFenced) {
				return nil, 0, err
			} else if err == nil {
				values = append(values, valuesOf(b)...)
			} else if ctx.Err() == nil {
				errs = errors.Join(errs, err)
			}
		}
	}
	return values, committed(t, reader, 0), errors.Join(errs, reader.Close(t.Context()))
}
