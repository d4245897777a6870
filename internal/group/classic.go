package group

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// classic is membership by JoinGroup, SyncGroup and Heartbeat. Heartbeats go on during a
// join, since a cooperative member keeps reading and must notice if it is cut off.
type classic struct {
	tenure
	memberID   string
	generation int32 // the last one joined, or -1
	mustJoin   bool
	joinAt     time.Time
	stableAt   time.Time // when the coordinator last had no rebalance for us
	// stray is the first generation from which a JoinGroup with memberID went unanswered, or
	// noStray. It may yet reach the coordinator, and lacks the partitions that we got since.
	stray   int32
	claimed partitionSet // by the last JoinGroup

	assignor Assignor // of the generation
	// exposed says that the group turned eager while we held partitions. Unless its leader
	// is semel, they are being handed out with no regard to that.
	exposed bool
	members []candidate    // to be assigned to, once all their topics are known
	led     map[string]int // as leader: the topics' sizes that the assignment was made for

	seen, stamp []byte // the stamp of our topics as we know them, and as the leader did
	suspect     bool   // compare the two after the next SyncGroup
	resumed     bool   // that SyncGroup may hand back a predecessor's assignment
}

const noStray = math.MaxInt32

func newClassic(t tenure) *classic {
	return &classic{tenure: t, generation: -1, stray: noStray, mustJoin: true}
}

func (m *classic) advance(now time.Time) (next time.Time) {
	defer m.tell()
	if m.expire(now) {
		if m.state.Joining {
			m.joinUnanswered()
		}
		m.restart(m.memberID)
	}
	switch {
	case !m.wanted():
		if m.release() && (m.memberID != "" || m.state.Joining) {
			m.link.leave(m.quit(true))
			m.restart("")
		}
	case m.members != nil:
		m.lead()
	case !m.mustJoin || m.state.Joining || m.revoking != nil:
	case m.state.Eager && len(m.owned) > 0:
		m.release()
	case now.Before(m.joinAt):
		next = m.joinAt
	case m.known(m.topics):
		m.join(now)
	}
	if m.mustJoin {
		m.unsettle(now)
	}
	beats := m.generation >= 0
	if beats && !m.beating && !now.Before(m.beatAt) {
		m.heartbeat(now)
	}
	return m.deadline(beats, next)
}

// restart drops the generation, and whatever was in flight for it. Nothing is owned.
func (m *classic) restart(memberID string) {
	if m.abandon(); memberID != m.memberID || memberID == "" {
		m.stray = noStray
	}
	m.memberID, m.generation, m.mustJoin = memberID, -1, true
	m.state.Joining, m.exposed, m.members = false, false, nil
	m.identify("", -1)
}

func (m *classic) subscribe(topics []string) { m.topics, m.mustJoin = topics, true }

func (m *classic) known(topics []string) bool {
	return !slices.ContainsFunc(topics, func(name string) bool { return m.link.topic(name) == nil })
}

func (m *classic) size(topic string) int {
	if t := m.link.topic(topic); t != nil {
		return len(t.Partitions)
	}
	return 0
}

func (m *classic) refreshed() {
	for topic, count := range m.led {
		m.mustJoin = m.mustJoin || m.size(topic) != count
	}
	// Followers look too: a leader may be slow to, or a restarted one not know that it leads.
	if seen := stamp(m.topics, m.size); !bytes.Equal(seen, m.seen) {
		m.seen, m.suspect = seen, m.state.Joining
		m.mustJoin = m.mustJoin || !m.state.Joining && !bytes.Equal(seen, m.stamp)
	}
}

func (m *classic) join(now time.Time) {
	req := &protocol.JoinGroupRequest{
		GroupID: m.Group, MemberID: m.memberID, GroupInstanceID: m.InstanceID, ProtocolType: protocolType,
		SessionTimeoutMs: millis(m.SessionTimeout), RebalanceTimeoutMs: millis(m.RebalanceTimeout),
	}
	self := encodeSubscription(candidate{topics: m.topics, holds: Sorted(m.owned), generation: m.generation}, m.Rack)
	for _, a := range m.Assignors {
		req.Protocols = append(req.Protocols, protocol.JoinGroupRequestProtocol{Name: string(a), Metadata: self})
	}
	if m.generation >= 0 {
		m.link.watch(slices.Collect(maps.Keys(m.led)))
	}
	m.unsettle(now)
	m.mustJoin, m.state.Joining, m.led, m.claimed = false, true, nil, maps.Clone(m.owned)
	m.seen, m.suspect = stamp(m.topics, m.size), false
	m.resumed = m.resumed || m.memberID == "" && m.InstanceID != ""
	m.link.join(req, m.memberID == "" && m.everMember, m.joined)
}

func (m *classic) joined(now time.Time, resp *protocol.JoinGroupResponse, err error) {
	if errors.Is(err, protocol.ErrMemberIDRequired) && m.memberID == "" && resp.MemberID != "" {
		m.restart(resp.MemberID)
		return
	}
	if err == nil && !slices.Contains(m.Assignors, Assignor(resp.ProtocolName)) {
		err = fmt.Errorf("the coordinator chose %q: %w", resp.ProtocolName, protocol.ErrInconsistentGroupProtocol)
	}
	if err != nil {
		if cluster.Code(err) == 0 && !errors.Is(err, cluster.ErrNotSent) {
			m.joinUnanswered()
		}
		m.roundFailed(now, err)
		return
	}
	if m.missedRound(now, resp.GenerationID) {
		m.loseAll(errors.New("a rebalance ended without this member"))
	}
	m.renew(now)
	m.memberID, m.generation, m.everMember = resp.MemberID, resp.GenerationID, true
	m.assignor = Assignor(resp.ProtocolName)
	m.state.Eager = m.assignor.eager()
	if m.exposed = m.state.Eager && len(m.owned) > 0; !m.exposed {
		m.identify(m.memberID, m.generation)
	}
	if resp.Leader != resp.MemberID {
		m.sync(nil)
		return
	}
	m.led = map[string]int{}
	members := make([]candidate, len(resp.Members))
	for i, member := range resp.Members {
		members[i] = decodeCandidate(m.assignor, member)
		for _, topic := range members[i].topics {
			m.led[topic] = m.size(topic)
		}
	}
	m.link.watch(slices.Collect(maps.Keys(m.led)))
	if resp.SkipAssignment {
		m.sync(nil)
		return
	}
	m.members, m.led, m.resumed = members, nil, false
}

func (m *classic) joinUnanswered() {
	if m.memberID != "" {
		m.stray = min(m.stray, m.generation)
	}
}

// missedRound reports whether a generation before the given one may have been made without our
// present claims: from a stray JoinGroup, or by giving up on a static member, which stays in the group.
func (m *classic) missedRound(now time.Time, generation int32) bool {
	return generation > m.generation+1 && (m.stray < m.generation || now.Sub(m.stableAt) >= m.RebalanceTimeout)
}

// lead sends the group's assignment, if every member's topics are known by now.
func (m *classic) lead() {
	counts := map[string]int{}
	for _, member := range m.members {
		if !m.known(member.topics) {
			return
		}
		for _, topic := range member.topics {
			counts[topic] = m.size(topic)
		}
	}
	m.sync(encodeAssignments(m.assignor, m.members, counts))
	m.members, m.led = nil, counts
}

func (m *classic) sync(assignments []protocol.SyncGroupRequestAssignment) {
	m.link.sync(&protocol.SyncGroupRequest{
		GroupID: m.Group, GenerationID: m.generation, MemberID: m.memberID, GroupInstanceID: m.InstanceID,
		ProtocolType: protocolType, ProtocolName: string(m.assignor), Assignments: assignments,
	}, m.synced)
}

var errTurnedEager = errors.New("the group changed to an eager assignor, under a leader that did not wait for this member")

func (m *classic) synced(now time.Time, resp *protocol.SyncGroupResponse, err error) {
	var assigned []semel.TopicPartition
	if err == nil {
		assigned, m.stamp, err = decodeAssignment(resp.Assignment)
	}
	if err != nil {
		m.roundFailed(now, err)
		return
	}
	m.renew(now)
	m.state.Joining, m.failures, m.lastError = false, 0, nil
	m.stableAt, m.changedAt, m.beatAt = now, now, now.Add(m.pace(0))
	m.mustJoin = m.mustJoin || m.outdated(assigned)
	target := setOf(slices.DeleteFunc(assigned, func(tp semel.TopicPartition) bool {
		_, subscribed := slices.BinarySearch(m.topics, tp.Topic)
		return !subscribed || tp.Partition < 0
	}))
	if m.exposed && m.stamp == nil {
		m.lose(m.owned.without(target), errTurnedEager)
		m.claimed = nil
	}
	m.exposed, m.suspect, m.resumed = false, false, false
	m.identify(m.memberID, m.generation)
	// What the leader takes from us goes to nobody until we join again, even if we have lost it since.
	m.mustJoin = m.mustJoin || len(m.claimed.without(target)) > 0
	if surplus := m.owned.without(target); len(surplus) > 0 && m.revoking == nil {
		m.revoke(surplus, func() {})
	}
	m.assign(target.without(m.owned))
}

// outdated reports whether an assignment may have been made for other topics than ours are now.
func (m *classic) outdated(assigned []semel.TopicPartition) bool {
	if m.stamp != nil || m.suspect {
		return (m.suspect || m.resumed) && !bytes.Equal(m.stamp, m.seen)
	}
	topics := map[string]bool{}
	for _, tp := range assigned {
		topics[tp.Topic] = true
	}
	return m.resumed && !slices.Equal(slices.Sorted(maps.Keys(topics)), m.topics)
}

func (m *classic) roundFailed(now time.Time, err error) {
	if m.exposed {
		m.loseAll(errTurnedEager)
	}
	m.state.Joining, m.exposed, m.mustJoin, m.led = false, false, true, nil
	switch cluster.Code(err) {
	case protocol.ErrUnknownMemberID, protocol.ErrIllegalGeneration:
		m.expelled(err)
		fallthrough
	case protocol.ErrRebalanceInProgress, protocol.ErrMemberIDRequired:
		m.joinAt = m.again(now)
	default:
		m.joinAt = m.fail(now, err)
	}
}

func (m *classic) expelled(err error) {
	m.loseAll(err)
	if errors.Is(err, protocol.ErrUnknownMemberID) {
		m.memberID = ""
	}
	m.restart(m.memberID)
}

func (m *classic) heartbeat(sent time.Time) {
	req := &protocol.HeartbeatRequest{GroupID: m.Group, GenerationID: m.generation, MemberID: m.memberID, GroupInstanceID: m.InstanceID}
	duringJoin := m.state.Joining
	m.beating, m.beatAt = true, sent.Add(m.pace(sent.Sub(m.changedAt)))
	m.link.heartbeat(req, func(now time.Time, _ *protocol.HeartbeatResponse, err error) {
		m.beating = false
		// A heartbeat that crossed a join says nothing of the generation that came of it.
		current := req.GenerationID == m.generation && !duringJoin && !m.state.Joining
		switch code := cluster.Code(err); {
		case err == nil, code == protocol.ErrRebalanceInProgress:
			m.renew(sent)
			if current {
				m.confirmed(sent, err != nil)
			}
		case code == protocol.ErrUnknownMemberID, code == protocol.ErrIllegalGeneration && current:
			m.expelled(err)
		case code != protocol.ErrIllegalGeneration:
			m.beatAt = m.fail(now, err)
		}
	})
}

func (m *classic) confirmed(sent time.Time, rebalancing bool) {
	m.mustJoin = m.mustJoin || rebalancing
	if !m.mustJoin {
		m.failures, m.lastError, m.stableAt = 0, nil, sent
		m.state.Settled = sent.Sub(m.changedAt) >= settleAfter*m.HeartbeatInterval
	}
}

func (m *classic) quit(static bool) farewell {
	if m.memberID == "" || m.stopped || m.InstanceID != "" && !static {
		return farewell{}
	}
	return farewell{classic: m.removal(m.memberID)}
}

// removal removes a member. Without a member ID it removes whoever has our instance ID.
func (t *tenure) removal(memberID string) *protocol.LeaveGroupRequest {
	return &protocol.LeaveGroupRequest{GroupID: t.Group, Members: []protocol.LeaveGroupRequestMemberIdentity{
		{MemberID: memberID, GroupInstanceID: t.InstanceID},
	}}
}
