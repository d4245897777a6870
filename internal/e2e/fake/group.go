package fake

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/e2e/faultnet"
)

// instance is a static member.
type instance struct{ group, id string }

// forgotten gives Kafka's answer to a member of a group that does not exist.
func forgotten(code *int16) {
	if *code == kerr.GroupIDNotFound.Code {
		*code = kerr.UnknownMemberID.Code
	}
}

func (c *Cluster) heartbeat(call *faultnet.Call) {
	if resp, ok := call.Forward().(*kmsg.HeartbeatResponse); ok {
		forgotten(&resp.ErrorCode)
	}
}

// join lets a static member return to a stable group without a rebalance, whatever its
// metadata. kfake allows that only for the very same bytes.
func (c *Cluster) join(call *faultnet.Call, req *kmsg.JoinGroupRequest) {
	c.step(func() {
		if req.InstanceID == nil {
			return
		}
		who := instance{req.Group, *req.InstanceID}
		sameName := func(a, b kmsg.JoinGroupRequestProtocol) bool { return a.Name == b.Name }
		holder, state := c.holderOf(who)
		if req.MemberID == "" && holder != "" && state == "Stable" && slices.EqualFunc(c.joins[who], req.Protocols, sameName) {
			req.Protocols = c.joins[who]
			call.Rewrite()
		}
		if req.MemberID == "" || req.MemberID == holder {
			c.joins[who] = req.Protocols
		}
	})
	defer c.keepAlive(req.Group, req.MemberID)()
	call.Forward()
}

func (c *Cluster) sync(call *faultnet.Call, req *kmsg.SyncGroupRequest) {
	defer c.keepAlive(req.Group, req.MemberID)()
	if resp, ok := call.Forward().(*kmsg.SyncGroupResponse); ok {
		forgotten(&resp.ErrorCode)
	}
}

// keepAlive heartbeats for a member that waits for the coordinator. Kafka does not let
// such a member expire; kfake would, and then never answer it.
func (c *Cluster) keepAlive(group, member string) (stop func()) {
	const interval = time.Second
	var timer *time.Timer
	beat := func() {
		if info := c.GroupInfo(group); timer != nil && info != nil {
			c.ask(c.CoordinatorFor(group), &kmsg.HeartbeatRequest{Group: group, MemberID: member, Generation: info.Epoch})
			timer.Reset(interval)
		}
	}
	if member == "" || !c.step(func() { timer = c.after(interval/10, beat) }) {
		return func() {}
	}
	return func() {
		c.step(func() {
			timer.Stop()
			timer = nil
		})
	}
}

// holderOf returns the member ID of a static member, if any, and the state of its group.
func (c *Cluster) holderOf(who instance) (member, state string) {
	info := c.GroupInfo(who.group)
	if info == nil {
		return "", ""
	}
	for _, m := range info.Members {
		if m.InstanceID != nil && *m.InstanceID == who.id {
			member = m.MemberID
		}
	}
	return member, info.State
}

// leave keeps a replaced static member from removing its successor.
func (c *Cluster) leave(call *faultnet.Call, req *kmsg.LeaveGroupRequest) {
	for _, m := range req.Members {
		if m.InstanceID == nil || m.MemberID == "" {
			continue
		}
		if holder, _ := c.holderOf(instance{req.Group, *m.InstanceID}); holder != "" && holder != m.MemberID {
			if c.coordinates(call, req.Group) {
				call.Fail(kerr.FencedInstanceID)
			}
			return
		}
	}
	if resp, ok := call.Forward().(*kmsg.LeaveGroupResponse); ok {
		forgotten(&resp.ErrorCode)
	}
}

// consumerHeartbeat expires a KIP-848 static member that left for a while and did not
// come back. kfake would keep its partitions for good.
func (c *Cluster) consumerHeartbeat(call *faultnet.Call, req *kmsg.ConsumerGroupHeartbeatRequest) {
	const leaving, pausing = -1, -2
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
