package group

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// A script is a machine's link and owner. It notes what the machine does, and keeps what it may answer.
type script struct {
	t       *testing.T
	machine machine
	now     time.Time
	log     []string
	state   State

	revoked func()
	joined  reply[*protocol.JoinGroupResponse]
	synced  reply[*protocol.SyncGroupResponse]
	beat    reply[*protocol.HeartbeatResponse]
	told    reply[*protocol.ConsumerGroupHeartbeatResponse]
}

var topicID = protocol.UUID{1}

func newScript(t *testing.T, assignors ...Assignor) *script {
	s := &script{t: t, now: time.Unix(1e9, 0)}
	base := newTenure(Config{Group: "g", SessionTimeout: time.Minute, RebalanceTimeout: 20 * time.Second, HeartbeatInterval: time.Second, Assignors: assignors}, s, s)
	if s.machine = newClassic(base); len(assignors) == 0 {
		s.machine = newModern(base, "me")
	}
	s.machine.subscribe([]string{"a"})
	return s
}

// expect lets time pass, and checks what has happened since the last call.
func (s *script) expect(after time.Duration, want ...string) {
	s.t.Helper()
	s.now = s.now.Add(after)
	s.machine.advance(s.now)
	require.Equal(s.t, want, s.log)
	s.log = nil
}

func (s *script) note(text string) { s.log = append(s.log, text) }

func (s *script) Changed(state State)                    { s.state = state }
func (s *script) BeforeJoin(context.Context, bool) error { return nil }
func (s *script) Failed(err error, _ bool)               { s.note(err.Error()) }
func (s *script) Assigned(p []semel.TopicPartition)      { s.note(fmt.Sprint("assigned ", p)) }
func (s *script) Lost(p []semel.TopicPartition, _ error) {
	s.note(fmt.Sprint("lost ", p, " under ", s.state.Generation))
}

func (s *script) Revoke(p []semel.TopicPartition, done func()) {
	s.note(fmt.Sprint("revoke ", p))
	s.revoked = done
}

func (s *script) join(_ *protocol.JoinGroupRequest, _ bool, then reply[*protocol.JoinGroupResponse]) {
	s.note("join")
	s.joined = then
}

func (s *script) sync(_ *protocol.SyncGroupRequest, then reply[*protocol.SyncGroupResponse]) {
	s.synced = then
}

func (s *script) heartbeat(_ *protocol.HeartbeatRequest, then reply[*protocol.HeartbeatResponse]) {
	s.beat = then
}

func (s *script) modernHeartbeat(req *protocol.ConsumerGroupHeartbeatRequest, _ bool, then reply[*protocol.ConsumerGroupHeartbeatResponse]) {
	var owned []int32
	for _, t := range req.TopicPartitions {
		owned = t.Partitions
	}
	s.note(fmt.Sprint("epoch ", req.MemberEpoch, " holding ", owned))
	s.told = then
}

func (s *script) remove(*protocol.LeaveGroupRequest, reply[*protocol.LeaveGroupResponse]) {
	s.note("remove")
}
func (s *script) abandon()                         {}
func (s *script) leave(farewell)                   { s.note("leave") }
func (s *script) watch([]string)                   {}
func (s *script) event(f func()) func()            { return f }
func (s *script) retryIn(int, error) time.Duration { return 0 }
func (s *script) topic(name string) *cluster.Topic {
	return &cluster.Topic{Name: name, ID: topicID, Partitions: make([]cluster.Partition, 3)}
}

func (s *script) answerJoin(generation int32, a Assignor) {
	s.joined(s.now, &protocol.JoinGroupResponse{GenerationID: generation, MemberID: "me", Leader: "other", ProtocolName: string(a)}, nil)
}

// answerSync answers as a leader that is not semel.
func (s *script) answerSync(partitions ...int32) {
	a := protocol.ConsumerProtocolAssignment{AssignedPartitions: []protocol.ConsumerProtocolAssignmentTopicPartition{{Topic: "a", Partitions: partitions}}}
	s.synced(s.now, &protocol.SyncGroupResponse{Assignment: a.Encode()}, nil)
}

func (s *script) answerModern(epoch int32, partitions ...int32) {
	s.told(s.now, &protocol.ConsumerGroupHeartbeatResponse{MemberEpoch: epoch, Assignment: &protocol.ConsumerGroupHeartbeatResponseAssignment{
		TopicPartitions: []protocol.ConsumerGroupHeartbeatResponseTopicPartitions{{TopicID: topicID, Partitions: partitions}},
	}}, nil)
}

// rejoining returns a classic member that holds two partitions from generation 1, and has sent another JoinGroup.
func rejoining(t *testing.T) *script {
	s := newScript(t, CooperativeSticky, Range)
	s.expect(0, "join")
	s.answerJoin(1, CooperativeSticky)
	s.answerSync(0, 1)
	s.expect(time.Second, "assigned [a-0 a-1]")
	s.beat(s.now, nil, protocol.ErrRebalanceInProgress)
	s.expect(0, "join")
	return s
}

func TestCooperativeMemberJoinsAgainOnlyAfterRevoking(t *testing.T) {
	s := rejoining(t)
	s.answerJoin(2, CooperativeSticky)
	s.expect(0)
	require.Equal(t, int32(2), s.state.Generation, "commits need not wait for SyncGroup")
	s.answerSync(1, 2)
	s.expect(10*time.Second, "revoke [a-0]", "assigned [a-2]")
	s.revoked()
	s.expect(0, "join")
}

// The new generation would let us commit for a partition that another member is reading already.
func TestTurningEagerLosesWhatMovedBeforeTheGenerationIsUsed(t *testing.T) {
	s := rejoining(t)
	s.answerJoin(2, Range)
	s.expect(0)
	s.answerSync(1)
	s.expect(0, "lost [a-0] under 1", "assigned []")
	require.Equal(t, int32(2), s.state.Generation)
	s.beat(s.now, nil, nil)
	s.expect(time.Second)
	s.beat(s.now, nil, protocol.ErrRebalanceInProgress)
	s.expect(0, "revoke [a-1]")

	s = rejoining(t)
	s.answerJoin(2, Range)
	s.synced(s.now, nil, protocol.ErrRebalanceInProgress)
	s.expect(0, "lost [a-0 a-1] under 1", "join")
}

func TestMissedGenerationLosesEverything(t *testing.T) {
	s := rejoining(t)
	s.expect(20 * time.Second)
	s.answerJoin(3, CooperativeSticky)
	s.expect(0, "lost [a-0 a-1] under 1")
}

// The leader saw the claim to a-1, so it gives that to nobody until the member has joined without it.
func TestMemberJoinsAgainForAClaimThatItHasSinceLost(t *testing.T) {
	s := rejoining(t)
	s.expect(20 * time.Second)
	s.answerJoin(3, CooperativeSticky)
	s.answerSync(0)
	s.expect(0, "lost [a-0 a-1] under 1", "assigned [a-0]", "join")
}

// A JoinGroup that is only sent again has the same claims, so a generation made from either copy
// took nothing away. That is no longer so once the member has been given more.
func TestUnansweredJoinMattersOnlyInALaterRound(t *testing.T) {
	s := rejoining(t)
	s.joined(s.now, nil, cluster.Transient(errors.New("connection reset")))
	s.expect(0, "join")
	s.answerJoin(3, CooperativeSticky)
	s.answerSync(0, 1, 2)
	s.expect(time.Second, "assigned [a-2]")
	s.beat(s.now, nil, protocol.ErrRebalanceInProgress)
	s.expect(0, "join")
	s.answerJoin(5, CooperativeSticky)
	s.expect(0, "lost [a-0 a-1 a-2] under 3")
}

func TestHeartbeatThatCrossedAJoinExpelsNobody(t *testing.T) {
	s := rejoining(t)
	s.expect(time.Second)
	s.answerJoin(2, CooperativeSticky)
	s.answerSync(0, 1)
	s.beat(s.now, nil, protocol.ErrIllegalGeneration)
	s.expect(time.Second, "assigned []")
	s.beat(s.now, nil, protocol.ErrIllegalGeneration)
	s.expect(0, "lost [a-0 a-1] under 2", "join")
}

func TestLateEndOfARevocationGivesUpNothing(t *testing.T) {
	s := newScript(t)
	s.expect(0, "epoch 0 holding []")
	s.answerModern(1, 0)
	s.expect(0, "assigned [a-0]", "epoch 1 holding [0]")
	s.answerModern(1)
	s.expect(0, "revoke [a-0]")
	late := s.revoked
	s.expect(time.Second, "epoch 1 holding [0]")
	s.told(s.now, nil, protocol.ErrFencedMemberEpoch)
	s.expect(0, "lost [a-0] under 1", "epoch 0 holding []")
	s.answerModern(5, 0)
	s.expect(0, "assigned [a-0]", "epoch 5 holding [0]")
	late()
	s.told(s.now, nil, cluster.Transient(errors.New("reply lost")))
	s.expect(0, "epoch 5 holding [0]")
}

func TestEndOfTheSubscriptionRevokesAndThenLeaves(t *testing.T) {
	s := rejoining(t)
	s.machine.subscribe(nil)
	s.expect(0, "revoke [a-0 a-1]")
	s.revoked()
	s.expect(0, "leave")
	s.expect(time.Hour)
	s.machine.subscribe([]string{"a"})
	s.expect(0, "join")
}
