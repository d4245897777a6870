package fake

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type groupState string

const (
	groupEmpty groupState = "Empty"
	joining    groupState = "PreparingRebalance"
	syncing    groupState = "CompletingRebalance"
	stable     groupState = "Stable"
)

// classicGroup is a group on the classic protocol. Cluster.mu guards it.
type classicGroup struct {
	c          *Cluster
	state      groupState
	generation int32
	protocol   string
	leader     *member
	members    []*member       // oldest first
	invited    map[string]bool // given a member ID, and expected back with it
	round      int             // counts changes of state, so that an old timer does nothing
}

type member struct {
	id         string
	request    *kmsg.JoinGroupRequest // its latest
	assignment []byte
	synced     bool
	joined     chan *kmsg.JoinGroupResponse // set while it waits
	assigned   chan *kmsg.SyncGroupResponse // likewise
	expiry     *time.Timer
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }

func (m *member) answerJoin(resp *kmsg.JoinGroupResponse) {
	if m.joined != nil {
		m.joined <- resp
		m.joined = nil
	}
}

func (m *member) answerSync(resp *kmsg.SyncGroupResponse) {
	if m.assigned != nil {
		m.assigned <- resp
		m.assigned = nil
	}
}

func (m *member) turnAway(err *kerr.Error) {
	m.answerJoin(&kmsg.JoinGroupResponse{ErrorCode: err.Code, Generation: -1})
	m.answerSync(&kmsg.SyncGroupResponse{ErrorCode: err.Code})
}

func (m *member) metadata(protocol string) (metadata []byte, supported bool) {
	i := slices.IndexFunc(m.request.Protocols, func(p kmsg.JoinGroupRequestProtocol) bool { return p.Name == protocol })
	if i < 0 {
		return nil, false
	}
	return m.request.Protocols[i].Metadata, true
}

func (m *member) unchanged(req *kmsg.JoinGroupRequest) bool {
	return slices.EqualFunc(m.request.Protocols, req.Protocols, func(a, b kmsg.JoinGroupRequestProtocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

func (g *classicGroup) find(is func(*member) bool) *member {
	if i := slices.IndexFunc(g.members, is); i >= 0 {
		return g.members[i]
	}
	return nil
}

func (g *classicGroup) holderOf(instance *string) *member {
	return g.find(func(m *member) bool {
		return instance != nil && m.request.InstanceID != nil && *m.request.InstanceID == *instance
	})
}

func (g *classicGroup) identify(id string, instance *string) (*member, *kerr.Error) {
	m := g.holderOf(instance)
	if instance == nil {
		m = g.find(func(m *member) bool { return m.id == id })
	}
	switch {
	case m == nil:
		return nil, kerr.UnknownMemberID
	case m.id != id:
		return nil, kerr.FencedInstanceID
	}
	return m, nil
}

// current is identify for a request that also carries a generation.
func (g *classicGroup) current(id string, instance *string, generation int32) (*member, *kerr.Error) {
	m, err := g.identify(id, instance)
	if err == nil && generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}

// heard restarts a member's session. It does not expire while it waits for an answer.
func (g *classicGroup) heard(m *member) {
	session := millis(m.request.SessionTimeoutMillis)
	if m.expiry != nil {
		m.expiry.Reset(session)
		return
	}
	m.expiry = g.c.after(session, func() {
		if m.joined != nil || m.assigned != nil {
			g.heard(m)
		} else if slices.Contains(g.members, m) {
			g.remove(m)
			g.rebalance()
		}
	})
}

func (g *classicGroup) remove(m *member) {
	m.turnAway(kerr.UnknownMemberID)
	g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == m })
}

func (g *classicGroup) supports(protocol string) bool {
	return g.find(func(m *member) bool { _, ok := m.metadata(protocol); return !ok }) == nil
}

// vote returns the protocol that most members prefer, of those that all support.
func (g *classicGroup) vote() (winner string) {
	votes := make(map[string]int)
	for _, m := range g.members {
		if i := slices.IndexFunc(m.request.Protocols, func(p kmsg.JoinGroupRequestProtocol) bool { return g.supports(p.Name) }); i >= 0 {
			name := m.request.Protocols[i].Name
			if votes[name]++; votes[name] > votes[winner] {
				winner = name
			}
		}
	}
	return winner
}

// enter changes the state, and has expired run if it lasts for the rebalance timeout.
func (g *classicGroup) enter(state groupState, expired func()) {
	g.state = state
	g.round++
	round, timeout := g.round, int32(0)
	for _, m := range g.members {
		timeout = max(timeout, m.request.RebalanceTimeoutMillis)
	}
	g.c.after(millis(timeout), func() {
		if g.round == round {
			expired()
		}
	})
}

// rebalance starts a rebalance, or goes on with one.
func (g *classicGroup) rebalance() {
	first := g.state == groupEmpty // which waits for no one, with no initial delay
	if g.state != joining {
		for _, m := range g.members {
			m.answerSync(&kmsg.SyncGroupResponse{ErrorCode: kerr.RebalanceInProgress.Code})
		}
		g.enter(joining, g.closeJoins)
	}
	if first || len(g.invited) == 0 && g.find(func(m *member) bool { return m.joined == nil }) == nil {
		g.closeJoins()
	}
}

// closeJoins begins a generation. Static members stay in it even if they have not come.
func (g *classicGroup) closeJoins() {
	g.members = slices.DeleteFunc(g.members, func(m *member) bool { return m.joined == nil && m.request.InstanceID == nil })
	if g.leader == nil || g.leader.joined == nil {
		g.leader = g.find(func(m *member) bool { return m.joined != nil })
	}
	if g.leader == nil && len(g.members) > 0 {
		g.enter(joining, g.closeJoins)
		return
	}
	g.generation++
	if g.protocol = g.vote(); len(g.members) == 0 {
		g.enter(groupEmpty, func() {})
		return
	}
	g.enter(syncing, g.expelUnsynced)
	for _, m := range g.members {
		m.synced, m.assignment = false, nil
		m.answerJoin(g.welcome(m))
		g.heard(m)
	}
}

func (g *classicGroup) expelUnsynced() {
	if g.find(func(m *member) bool { return !m.synced }) != nil {
		g.members = slices.DeleteFunc(g.members, func(m *member) bool { return !m.synced })
		g.rebalance()
	}
}

func (g *classicGroup) welcome(m *member) *kmsg.JoinGroupResponse {
	resp := &kmsg.JoinGroupResponse{
		Generation: g.generation, ProtocolType: &m.request.ProtocolType, Protocol: new(g.protocol), LeaderID: g.leader.id, MemberID: m.id,
	}
	if m == g.leader {
		for _, other := range g.members {
			metadata, _ := other.metadata(g.protocol)
			resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{MemberID: other.id, InstanceID: other.request.InstanceID, ProtocolMetadata: metadata})
		}
	}
	return resp
}

// join answers on joined, now or later. freshID is for a member that has none.
func (g *classicGroup) join(req *kmsg.JoinGroupRequest, freshID string, joined chan *kmsg.JoinGroupResponse) {
	m := &member{id: req.MemberID, request: req, joined: joined}
	switch holder := g.holderOf(req.InstanceID); {
	case !slices.ContainsFunc(req.Protocols, func(p kmsg.JoinGroupRequestProtocol) bool { return g.supports(p.Name) }):
		m.turnAway(kerr.InconsistentGroupProtocol)
	case m.id == "" && holder != nil:
		g.replace(holder, req, freshID, joined)
	case m.id == "" && req.InstanceID == nil && req.Version >= 4:
		g.invited[freshID] = true
		g.c.after(millis(req.SessionTimeoutMillis), func() { g.uninvite(freshID) })
		m.answerJoin(&kmsg.JoinGroupResponse{ErrorCode: kerr.MemberIDRequired.Code, Generation: -1, MemberID: freshID})
	case m.id == "" || g.invited[m.id]:
		if delete(g.invited, m.id); m.id == "" {
			m.id = freshID
		}
		g.members = append(g.members, m)
		g.rebalance()
	default:
		if known, err := g.identify(m.id, req.InstanceID); err != nil {
			m.turnAway(err)
		} else {
			g.rejoin(known, req, joined)
		}
	}
}

func (g *classicGroup) uninvite(id string) {
	if delete(g.invited, id); g.state == joining {
		g.rebalance()
	}
}

func (g *classicGroup) rejoin(m *member, req *kmsg.JoinGroupRequest, joined chan *kmsg.JoinGroupResponse) {
	if m.unchanged(req) && (g.state == syncing || g.state == stable && m != g.leader) {
		joined <- g.welcome(m)
		return
	}
	m.request, m.joined = req, joined
	g.rebalance()
}

// replace gives a static member's place to a newcomer, without a rebalance if the group is stable.
func (g *classicGroup) replace(m *member, req *kmsg.JoinGroupRequest, id string, joined chan *kmsg.JoinGroupResponse) {
	m.turnAway(kerr.FencedInstanceID)
	oldID := m.id
	m.id, m.request, m.joined = id, req, joined
	if g.heard(m); g.state != stable || g.vote() != g.protocol {
		g.rebalance()
		return
	}
	resp := g.welcome(m)
	if resp.SkipAssignment = m == g.leader; resp.SkipAssignment && req.Version < 9 {
		resp.LeaderID, resp.Members = oldID, nil // so that it does not assign
	}
	m.synced = true
	m.answerJoin(resp)
}

// sync answers on assigned, now or later.
func (g *classicGroup) sync(req *kmsg.SyncGroupRequest, assigned chan *kmsg.SyncGroupResponse) {
	m, err := g.current(req.MemberID, req.InstanceID, req.Generation)
	if err == nil && g.state == joining {
		err = kerr.RebalanceInProgress
	}
	if err != nil {
		assigned <- &kmsg.SyncGroupResponse{ErrorCode: err.Code}
		return
	}
	m.synced, m.assigned = true, assigned
	if g.state == syncing && m == g.leader {
		g.state = stable
		for _, a := range req.GroupAssignment {
			if to := g.find(func(m *member) bool { return m.id == a.MemberID }); to != nil {
				to.assignment = a.MemberAssignment
			}
		}
	}
	for _, m := range g.members {
		if g.state == stable && m.assigned != nil {
			m.answerSync(&kmsg.SyncGroupResponse{ProtocolType: &m.request.ProtocolType, Protocol: new(g.protocol), MemberAssignment: m.assignment})
			g.heard(m)
		}
	}
}
