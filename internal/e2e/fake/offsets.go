package fake

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/faultnet"
)

// The clerk is the one transactional producer that kfake knows. It has kfake check
// members, and stores offsets there once their transaction has committed.
const (
	clerkName    = "fake-clerk"
	clerkTimeout = 500 * time.Hour
)

// askAsClerk sends a TxnOffsetCommit with the clerk's identity. It returns the first error code.
func (c *Cluster) askAsClerk(req kmsg.TxnOffsetCommitRequest) int16 {
	if c.clerk.id == 0 {
		init := kmsg.NewPtrInitProducerIDRequest()
		init.TransactionalID, init.TransactionTimeoutMillis = new(clerkName), int32(clerkTimeout.Milliseconds())
		c.clerk.id = c.ask(c.CoordinatorFor(clerkName), init).(*kmsg.InitProducerIDResponse).ProducerID
	}
	req.Version, req.TransactionalID, req.ProducerID, req.ProducerEpoch = max(req.Version, 5), clerkName, c.clerk.id, c.clerk.epoch
	return c.ask(c.CoordinatorFor(req.Group), &req).(*kmsg.TxnOffsetCommitResponse).Topics[0].Partitions[0].ErrorCode
}

func (c *Cluster) commitOffsets(group string, offsets map[semel.TopicPartition]kmsg.TxnOffsetCommitRequestTopicPartition) {
	req := kmsg.TxnOffsetCommitRequest{Group: group, Generation: -1}
	for tp, offset := range offsets {
		req.Topics = append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: tp.Topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{offset}})
	}
	c.askAsClerk(req)
	c.ask(c.CoordinatorFor(clerkName), &kmsg.EndTxnRequest{TransactionalID: clerkName, ProducerID: c.clerk.id, Commit: true})
}

// checkMember checks a classic member itself. For another it offers kfake an offset for a
// partition that cannot exist: only a member in good standing gets as far as being told so.
func (c *Cluster) checkMember(req kmsg.TxnOffsetCommitRequest) *kerr.Error {
	if req.Generation < 0 && req.MemberID == "" && req.InstanceID == nil {
		return nil
	}
	if g := c.groups[req.Group]; g != nil {
		_, err := g.current(req.MemberID, req.InstanceID, req.Generation)
		return err
	}
	first := req.Topics[0]
	first.Partitions = []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: -1}}
	req.Topics = []kmsg.TxnOffsetCommitRequestTopic{first}
	if code := c.askAsClerk(req); code != kerr.UnknownTopicOrPartition.Code {
		return kerr.TypedErrorForCode(code)
	}
	return nil
}

func (c *Cluster) txnOffsetCommit(call *faultnet.Call, req *kmsg.TxnOffsetCommitRequest) {
	if len(req.Topics) == 0 {
		call.Reply(req.ResponseKind())
		return
	}
	if !c.coordinates(call, req.Group) {
		return
	}
	at := participant{group: req.Group}
	err := c.verify(req.TransactionalID, identity{req.ProducerID, req.ProducerEpoch}, at, req.Version >= 5, req.Version >= 4)
	if err == nil {
		err = c.checkMember(*req)
	}
	if err != nil {
		call.Fail(err)
		return
	}
	s := c.producer(req.ProducerID, at)
	if s.epoch, s.open = req.ProducerEpoch, true; s.offsets == nil {
		s.offsets = make(map[semel.TopicPartition]kmsg.TxnOffsetCommitRequestTopicPartition)
	}
	resp := faultnet.ErrorReply(req, kerr.UnknownTopicOrPartition).(*kmsg.TxnOffsetCommitResponse)
	for i, t := range req.Topics {
		name := c.topicName(t.Topic, t.TopicID)
		for j, p := range t.Partitions {
			if c.LeaderFor(name, p.Partition) >= 0 {
				s.offsets[semel.TopicPartition{Topic: name, Partition: p.Partition}] = p
				resp.Topics[i].Partitions[j].ErrorCode = 0
			}
		}
	}
	call.Reply(resp)
}

func (c *Cluster) offsetFetch(call *faultnet.Call, req *kmsg.OffsetFetchRequest) {
	stable := req.RequireStable
	req.RequireStable = false // or the clerk would count
	call.Rewrite()
	resp, ok := call.Forward().(*kmsg.OffsetFetchResponse)
	req.RequireStable = stable
	if ok {
		c.correctOffsets(req, resp, stable)
	}
}

// correctOffsets marks the partitions with pending offsets, and makes an unknown group an empty one.
func (c *Cluster) correctOffsets(req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse, stable bool) {
	if resp.ErrorCode == kerr.GroupIDNotFound.Code {
		*resp = *noOffsets(req)
	}
	for _, t := range resp.Topics {
		for i, p := range t.Partitions {
			if stable && c.pending(req.Group, t.Topic, p.Partition) {
				t.Partitions[i].ErrorCode, t.Partitions[i].Offset = kerr.UnstableOffsetCommit.Code, -1
			}
		}
	}
	for g, group := range resp.Groups {
		if group.ErrorCode == kerr.GroupIDNotFound.Code {
			resp.Groups[g] = noOffsets(req).Groups[g]
		}
		for _, t := range resp.Groups[g].Topics {
			for i, p := range t.Partitions {
				if stable && c.pending(group.Group, c.topicName(t.Topic, t.TopicID), p.Partition) {
					t.Partitions[i].ErrorCode, t.Partitions[i].Offset = kerr.UnstableOffsetCommit.Code, -1
				}
			}
		}
	}
}

func noOffsets(req *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	return faultnet.EmptyReply(req).(*kmsg.OffsetFetchResponse)
}

func (c *Cluster) pending(group, topic string, partition int32) bool {
	for key, s := range c.producers {
		if _, ok := s.offsets[semel.TopicPartition{Topic: topic, Partition: partition}]; ok && key.at.group == group {
			return true
		}
	}
	return false
}
