package fake

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/e2e/faultnet"
)

func (c *Cluster) group(name string) *classicGroup {
	if c.groups[name] == nil {
		c.groups[name] = &classicGroup{c: c, state: groupEmpty, invited: make(map[string]bool)}
	}
	return c.groups[name]
}

// classic returns the group if it has classic members.
func (c *Cluster) classic(name string) *classicGroup {
	if g := c.groups[name]; g != nil && len(g.members) > 0 {
		return g
	}
	return nil
}

// GroupInfo is kfake's, with a classic group's state, generation and the IDs of its members.
func (c *Cluster) GroupInfo(name string) *kfake.GroupInfo {
	info := c.Cluster.GroupInfo(name)
	c.step(func() {
		g := c.classic(name)
		if g == nil {
			return
		}
		if info == nil {
			info = &kfake.GroupInfo{Group: name}
		}
		info.State, info.Epoch = string(g.state), g.generation
		for _, m := range g.members {
			info.Members = append(info.Members, kfake.GroupMember{MemberID: m.id, InstanceID: m.request.InstanceID})
		}
	})
	return info
}

// await has the coordinator of a group take a request whose answer may have to wait for other members.
func await[R kmsg.Response](c *Cluster, call *faultnet.Call, group string, take func(*classicGroup, chan R)) {
	answer, taken := make(chan R, 1), true
	c.step(func() {
		if taken = c.coordinates(call, group); taken {
			take(c.group(group), answer)
		}
	})
	if !taken {
		return
	}
	select {
	case resp := <-answer:
		call.Reply(resp)
	case <-call.Closed():
		call.Drop()
	}
}

func (c *Cluster) join(call *faultnet.Call, req *kmsg.JoinGroupRequest) {
	await(c, call, req.Group, func(g *classicGroup, joined chan *kmsg.JoinGroupResponse) {
		c.memberIDs++
		g.join(req, fmt.Sprintf("%s-%d", call.ClientID, c.memberIDs), joined)
	})
}

func (c *Cluster) sync(call *faultnet.Call, req *kmsg.SyncGroupRequest) {
	await(c, call, req.Group, func(g *classicGroup, assigned chan *kmsg.SyncGroupResponse) { g.sync(req, assigned) })
}

func (c *Cluster) heartbeat(call *faultnet.Call, req *kmsg.HeartbeatRequest) {
	if !c.coordinates(call, req.Group) {
		return
	}
	g := c.group(req.Group)
	m, err := g.current(req.MemberID, req.InstanceID, req.Generation)
	if err == nil {
		if g.heard(m); g.state == joining {
			err = kerr.RebalanceInProgress
		}
	}
	answer(call, err, 0)
}

func (c *Cluster) leave(call *faultnet.Call, req *kmsg.LeaveGroupRequest) {
	if !c.coordinates(call, req.Group) {
		return
	}
	g, resp := c.group(req.Group), kmsg.NewPtrLeaveGroupResponse()
	if req.Version < 3 {
		answer(call, g.leave(req.MemberID, nil), 0)
		return
	}
	for _, m := range req.Members {
		left := kmsg.LeaveGroupResponseMember{MemberID: m.MemberID, InstanceID: m.InstanceID}
		if err := g.leave(m.MemberID, m.InstanceID); err != nil {
			left.ErrorCode = err.Code
		}
		resp.Members = append(resp.Members, left)
	}
	call.Reply(resp)
}

func (g *classicGroup) leave(id string, instance *string) *kerr.Error {
	if holder := g.holderOf(instance); id == "" && holder != nil {
		id = holder.id
	}
	if g.invited[id] {
		if delete(g.invited, id); g.state != groupEmpty {
			g.rebalance()
		}
		return nil
	}
	m, err := g.identify(id, instance)
	if err == nil {
		g.remove(m)
		g.rebalance()
	}
	return err
}

// offsetCommit checks a classic member. To kfake the group is empty, so it takes the offsets from anyone.
func (c *Cluster) offsetCommit(call *faultnet.Call, req *kmsg.OffsetCommitRequest) {
	g := c.classic(req.Group)
	if g == nil && c.groups[req.Group] != nil && req.Generation >= 0 {
		g = c.groups[req.Group]
	}
	if g == nil || !c.coordinates(call, req.Group) {
		call.Forward()
		return
	}
	m, err := g.current(req.MemberID, req.InstanceID, req.Generation)
	if err == nil && g.state == syncing {
		err = kerr.RebalanceInProgress
	}
	if err != nil {
		call.Fail(err)
		return
	}
	g.heard(m)
	anonymous := *req
	anonymous.MemberID, anonymous.InstanceID, anonymous.Generation = "", nil, -1
	call.Reply(c.ask(nodeOf(call), &anonymous))
}

// instance is a static member.
type instance struct{ group, id string }

// consumerHeartbeat expires a KIP-848 static member that left for a while and did not
// come back. kfake would keep its partitions for good.
func (c *Cluster) consumerHeartbeat(call *faultnet.Call, req *kmsg.ConsumerGroupHeartbeatRequest) {
	const leaving, pausing = -1, -2
	if c.classic(req.Group) != nil {
		call.Fail(kerr.GroupIDNotFound) // as Kafka does when it may not migrate groups
		return
	}
	delete(c.groups, req.Group)
	resp, ok := call.Forward().(*kmsg.ConsumerGroupHeartbeatResponse)
	if !ok || resp.ErrorCode != 0 || req.InstanceID == nil {
		return
	}
	who := instance{req.Group, *req.InstanceID}
	c.returns[who]++
	if seen := c.returns[who]; req.MemberEpoch == pausing {
		c.after(c.config.GroupSession, func() {
			if c.returns[who] == seen {
				c.ask(c.CoordinatorFor(req.Group), &kmsg.ConsumerGroupHeartbeatRequest{Group: req.Group, MemberID: req.MemberID, MemberEpoch: leaving})
			}
		})
	}
}
