package group

import (
	"errors"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// The member epochs that are not epochs.
const (
	joinEpoch       = 0
	leaveEpoch      = -1
	staticAwayEpoch = -2 // keeps the assignment for the instance's return
)

// modern is membership by KIP-848. Every heartbeat holds the member's whole state, and so
// every reply the whole assignment: a lost one needs no repair.
type modern struct {
	tenure
	memberID string
	epoch    int32
	present  bool // the coordinator may know memberID

	target   []protocol.ConsumerGroupHeartbeatResponseTopicPartitions
	ids      map[string]protocol.UUID // of the topics of owned partitions
	due      bool                     // target and owned may differ
	announce bool                     // the owner has not heard of this epoch's assignment
}

func newModern(t tenure, memberID string) *modern {
	return &modern{tenure: t, memberID: memberID, ids: map[string]protocol.UUID{}}
}

func (m *modern) advance(now time.Time) time.Time {
	defer m.tell()
	if m.expire(now) {
		m.abandon()
		m.target = nil // the next reply says whether we are still a member
	}
	if !m.wanted() {
		if m.release() && m.present {
			m.link.leave(m.quit(true))
			m.restart()
			m.present = false
		}
	} else if m.due && m.revoking == nil && !m.beating && m.failures == 0 {
		// Not on an old target: a heartbeat that lacked a partition may have given it up.
		m.reconcile(now)
	}
	beats := m.wanted() || m.present
	if beats && !m.beating && !now.Before(m.beatAt) {
		m.heartbeat(now)
	}
	return m.deadline(beats, time.Time{})
}

// restart goes back to before the join. Nothing is owned.
func (m *modern) restart() {
	m.abandon()
	m.epoch, m.target, m.due, m.announce, m.state.Settled = joinEpoch, nil, false, false, false
	m.beatAt = time.Time{}
	m.identify("", -1)
}

func (m *modern) expelled(err error) {
	m.loseAll(err)
	m.restart()
}

func (m *modern) subscribe(topics []string) {
	m.topics, m.beatAt, m.state.Settled = topics, time.Time{}, false
}

func (m *modern) refreshed() { m.due = true }

// reconcile first gives up what the target lacks, then takes what it adds. A topic whose
// ID is not known yet stays in the target until it is.
func (m *modern) reconcile(now time.Time) {
	names := map[protocol.UUID]string{}
	for _, name := range m.topics {
		if t := m.link.topic(name); t != nil {
			names[t.ID] = name
		}
	}
	for tp := range m.owned {
		names[m.ids[tp.Topic]] = tp.Topic
	}
	var kept, wanted []semel.TopicPartition
	ids, unresolved := map[string]protocol.UUID{}, false
	for _, t := range m.target {
		name, known := names[t.TopicID]
		if !known {
			unresolved = true
			continue
		}
		ids[name], wanted = t.TopicID, appendPartitions(wanted, name, t.Partitions)
		if m.ids[name] == t.TopicID { // otherwise the topic was made again
			kept = appendPartitions(kept, name, t.Partitions)
		}
	}
	if surplus := m.owned.without(setOf(kept)); len(surplus) > 0 {
		m.unsettle(now)
		m.revoke(surplus, func() { m.beatAt = time.Time{} })
		return
	}
	m.ids, m.due = ids, false
	if unresolved {
		m.unsettle(now)
		m.link.watch(nil)
	}
	if added := setOf(wanted).without(m.owned); len(added) > 0 || m.announce {
		m.unsettle(now)
		m.announce, m.beatAt = false, time.Time{}
		m.assign(added)
	}
}

func (m *modern) request(epoch int32) *protocol.ConsumerGroupHeartbeatRequest {
	return &protocol.ConsumerGroupHeartbeatRequest{
		GroupID: m.Group, MemberID: m.memberID, MemberEpoch: epoch, InstanceID: m.InstanceID, RackID: m.Rack,
		RebalanceTimeoutMs: millis(m.RebalanceTimeout), ServerAssignor: m.ServerAssignor,
		SubscribedTopicNames: append([]string{}, m.topics...),
		TopicPartitions: ByTopic(Sorted(m.owned), Number, func(topic string, numbers []int32) protocol.ConsumerGroupHeartbeatRequestTopicPartitions {
			return protocol.ConsumerGroupHeartbeatRequestTopicPartitions{TopicID: m.ids[topic], Partitions: numbers}
		}),
	}
}

func (m *modern) heartbeat(sent time.Time) {
	m.beating, m.present, m.beatAt = true, true, sent.Add(m.pace(sent.Sub(m.changedAt)))
	newMember := m.epoch == joinEpoch && m.everMember
	m.link.modernHeartbeat(m.request(m.epoch), newMember, func(now time.Time, resp *protocol.ConsumerGroupHeartbeatResponse, err error) {
		m.beating = false
		switch code := cluster.Code(err); {
		case err == nil && resp.MemberEpoch == joinEpoch: // not a member yet: nothing can be owned under that epoch
			m.beatAt = m.again(now)
		case err == nil:
			m.confirmed(sent, resp)
		case code == protocol.ErrUnknownMemberID, code == protocol.ErrFencedMemberEpoch, code == protocol.ErrGroupIDNotFound && m.epoch != joinEpoch:
			m.expelled(err)
			m.beatAt = m.again(now)
		case code == protocol.ErrUnreleasedInstanceID:
			m.takeOver()
		default:
			m.beatAt = m.fail(now, err)
		}
	})
}

func (m *modern) confirmed(sent time.Time, resp *protocol.ConsumerGroupHeartbeatResponse) {
	m.renew(sent)
	if resp.HeartbeatIntervalMs > 0 { // our own session may be shorter than the broker's
		m.HeartbeatInterval = min(time.Duration(resp.HeartbeatIntervalMs)*time.Millisecond, m.SessionTimeout/3)
	}
	if resp.MemberID != "" {
		m.memberID = resp.MemberID
	}
	m.announce = m.announce || resp.MemberEpoch != m.epoch
	m.epoch, m.everMember, m.failures, m.lastError = resp.MemberEpoch, true, 0, nil
	m.identify(m.memberID, m.epoch)
	if resp.Assignment != nil {
		m.target = resp.Assignment.TopicPartitions
	}
	m.due = true
	m.state.Settled = !m.announce && sent.Sub(m.changedAt) >= settleAfter*m.HeartbeatInterval
}

// takeOver removes the member that has our instance ID. As in a classic group, a newcomer
// replaces it, instead of waiting out the session of a predecessor that crashed. One that
// has been a member may only remove itself, and is told that it is fenced if it has a successor.
func (m *modern) takeOver() {
	memberID := ""
	if m.everMember {
		memberID = m.memberID
	}
	m.beating = true
	m.link.remove(m.removal(memberID), func(now time.Time, _ *protocol.LeaveGroupResponse, err error) {
		m.beating = false
		if err != nil && !errors.Is(err, protocol.ErrUnknownMemberID) {
			m.beatAt = m.fail(now, err)
			return
		}
		m.beatAt = m.again(now)
	})
}

func (m *modern) quit(static bool) farewell {
	switch {
	case !m.present || m.stopped:
		return farewell{}
	case m.InstanceID != "" && !static:
		return farewell{modern: m.request(staticAwayEpoch)}
	}
	return farewell{modern: m.request(leaveEpoch)}
}
