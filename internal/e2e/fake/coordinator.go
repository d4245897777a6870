package fake

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/e2e/faultnet"
)

// answer replies with err, or with success if it is nil. Versions before fencedSince
// do not know PRODUCER_FENCED.
func answer(call *faultnet.Call, err *kerr.Error, fencedSince int16) {
	switch {
	case err == nil:
		call.Reply(faultnet.EmptyReply(call.Request))
	case err == kerr.ProducerFenced && call.Version < fencedSince:
		call.Fail(kerr.InvalidProducerEpoch)
	default:
		call.Fail(err)
	}
}

// coordinates reports whether the call came to the coordinator of key, and refuses it if not.
func (c *Cluster) coordinates(call *faultnet.Call, key string) bool {
	if c.CoordinatorFor(key) != nodeOf(call) {
		call.Fail(kerr.NotCoordinator)
		return false
	}
	return true
}

func (c *Cluster) initProducerID(call *faultnet.Call, req *kmsg.InitProducerIDRequest) {
	timeout := millis(req.TransactionTimeoutMillis)
	switch name := req.TransactionalID; {
	case name == nil:
		call.Reply(&kmsg.InitProducerIDResponse{ProducerID: c.newProducerID(), ProducerEpoch: c.config.FirstEpoch})
	case *name == "" || (req.ProducerID < 0) != (req.ProducerEpoch < 0):
		call.Fail(kerr.InvalidRequest)
	case timeout <= 0 || timeout > maxTimeout:
		call.Fail(kerr.InvalidTransactionTimeout)
	case c.coordinates(call, *name):
		if got, err := c.initialize(*name, identity{req.ProducerID, req.ProducerEpoch}, timeout); err != nil {
			answer(call, err, 4)
		} else {
			call.Reply(&kmsg.InitProducerIDResponse{ProducerID: got.id, ProducerEpoch: got.epoch})
		}
	}
}

func (c *Cluster) addPartitions(call *faultnet.Call, req *kmsg.AddPartitionsToTxnRequest) {
	var all, missing []participant
	for _, t := range req.Topics {
		for _, partition := range t.Partitions {
			p := participant{topic: t.Topic, partition: partition}
			if all = append(all, p); c.LeaderFor(t.Topic, partition) < 0 {
				missing = append(missing, p)
			}
		}
	}
	if missing == nil {
		if c.coordinates(call, req.TransactionalID) {
			answer(call, c.register(req.TransactionalID, identity{req.ProducerID, req.ProducerEpoch}, all...), 2)
		}
		return
	}
	resp := faultnet.ErrorReply(req, kerr.OperationNotAttempted).(*kmsg.AddPartitionsToTxnResponse)
	for _, t := range resp.Topics {
		for i, p := range t.Partitions {
			if slices.Contains(missing, participant{topic: t.Topic, partition: p.Partition}) {
				t.Partitions[i].ErrorCode = kerr.UnknownTopicOrPartition.Code
			}
		}
	}
	call.Reply(resp)
}

func (c *Cluster) addOffsets(call *faultnet.Call, req *kmsg.AddOffsetsToTxnRequest) {
	if c.coordinates(call, req.TransactionalID) {
		answer(call, c.register(req.TransactionalID, identity{req.ProducerID, req.ProducerEpoch}, participant{group: req.Group}), 2)
	}
}

func (c *Cluster) endTxn(call *faultnet.Call, req *kmsg.EndTxnRequest) {
	who := identity{req.ProducerID, req.ProducerEpoch}
	switch {
	case !c.coordinates(call, req.TransactionalID):
	case req.Version < 5:
		answer(call, c.endClassic(req.TransactionalID, who, req.Commit), 2)
	default:
		if next, err := c.endV2(req.TransactionalID, who, req.Commit); err != nil {
			call.Fail(err)
		} else {
			call.Reply(&kmsg.EndTxnResponse{ProducerID: next.id, ProducerEpoch: next.epoch})
		}
	}
}

func (c *Cluster) describeTransactions(call *faultnet.Call, req *kmsg.DescribeTransactionsRequest) {
	resp := kmsg.NewPtrDescribeTransactionsResponse()
	for _, name := range req.TransactionalIDs {
		state := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: name}
		switch t := c.transactions[name]; {
		case c.CoordinatorFor(name) != nodeOf(call):
			state.ErrorCode = kerr.NotCoordinator.Code
		case t == nil:
			state.ErrorCode = kerr.TransactionalIDNotFound.Code
		default:
			t.describe(&state)
		}
		resp.TransactionStates = append(resp.TransactionStates, state)
	}
	call.Reply(resp)
}

func (t *transaction) describe(s *kmsg.DescribeTransactionsResponseTransactionState) {
	s.State, s.ProducerID, s.ProducerEpoch = string(t.state), t.id, t.epoch
	s.TimeoutMillis, s.StartTimestamp = int32(t.timeout.Milliseconds()), max(t.started.UnixMilli(), -1)
	partitions := make(map[string][]int32)
	for p := range t.participants {
		if p.group != "" {
			p.topic = "__consumer_offsets"
		}
		partitions[p.topic] = append(partitions[p.topic], p.partition)
	}
	for topic, numbers := range partitions {
		s.Topics = append(s.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: numbers})
	}
}
