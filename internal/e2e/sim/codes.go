package sim

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/e2e/faultnet"
)

// codes lists errors by the request that may get them. Those that state a fact about a
// producer or a log, such as PRODUCER_FENCED or OFFSET_OUT_OF_RANGE, are not here: the
// cluster gives them when they are true.
type codes struct {
	byKey   map[kmsg.Key][]*kerr.Error
	applied bool
}

func and(list []*kerr.Error, more ...*kerr.Error) []*kerr.Error { return slices.Concat(list, more) }

var (
	coordinatorLost  = []*kerr.Error{kerr.CoordinatorNotAvailable, kerr.NotCoordinator}
	coordinatorAway  = and(coordinatorLost, kerr.CoordinatorLoadInProgress)
	coordinatorBusy  = and(coordinatorAway, kerr.ConcurrentTransactions)
	leaderAway       = []*kerr.Error{kerr.NotLeaderForPartition, kerr.UnknownTopicOrPartition, kerr.KafkaStorageError}
	leaderEpochWrong = and(leaderAway, kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch)
	topicDenied      = []*kerr.Error{kerr.TopicAuthorizationFailed, kerr.UnknownServerError}
	txnDenied        = []*kerr.Error{kerr.TransactionalIDAuthorizationFailed, kerr.UnknownServerError}
	groupDenied      = []*kerr.Error{kerr.GroupAuthorizationFailed, kerr.UnknownServerError}
	memberLost       = and(groupDenied, kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress)
)

// passing errors go away if the request is sent again.
var passing = codes{byKey: map[kmsg.Key][]*kerr.Error{
	kmsg.Produce:                and(leaderAway, kerr.NotEnoughReplicas, kerr.RequestTimedOut, kerr.UnknownTopicID, kerr.NetworkException),
	kmsg.Fetch:                  and(leaderEpochWrong, kerr.ReplicaNotAvailable, kerr.OffsetNotAvailable, kerr.UnknownTopicID, kerr.InconsistentTopicID, kerr.FetchSessionIDNotFound, kerr.InvalidFetchSessionEpoch, kerr.FetchSessionTopicIDError),
	kmsg.ListOffsets:            and(leaderEpochWrong, kerr.OffsetNotAvailable, kerr.LeaderNotAvailable, kerr.RequestTimedOut),
	kmsg.OffsetForLeaderEpoch:   leaderEpochWrong,
	kmsg.Metadata:               {kerr.LeaderNotAvailable, kerr.UnknownTopicOrPartition},
	kmsg.FindCoordinator:        {kerr.CoordinatorNotAvailable},
	kmsg.InitProducerID:         coordinatorBusy,
	kmsg.AddPartitionsToTxn:     and(coordinatorBusy, kerr.UnknownTopicOrPartition),
	kmsg.AddOffsetsToTxn:        coordinatorBusy,
	kmsg.EndTxn:                 coordinatorBusy,
	kmsg.DescribeTransactions:   coordinatorAway,
	kmsg.TxnOffsetCommit:        and(coordinatorBusy, kerr.UnknownTopicOrPartition),
	kmsg.OffsetCommit:           coordinatorAway,
	kmsg.OffsetFetch:            and(coordinatorAway, kerr.UnstableOffsetCommit),
	kmsg.JoinGroup:              and(coordinatorAway, kerr.RebalanceInProgress),
	kmsg.SyncGroup:              and(coordinatorAway, kerr.RebalanceInProgress),
	kmsg.Heartbeat:              and(coordinatorLost, kerr.RebalanceInProgress),
	kmsg.LeaveGroup:             coordinatorAway,
	kmsg.ConsumerGroupHeartbeat: coordinatorAway,
	kmsg.CreateTopics:           {kerr.NotController, kerr.RequestTimedOut, kerr.ThrottlingQuotaExceeded},
}}

// applied errors come after the write, when a leader cannot confirm that it was replicated.
var applied = codes{applied: true, byKey: map[kmsg.Key][]*kerr.Error{
	kmsg.Produce:                {kerr.RequestTimedOut, kerr.NotEnoughReplicasAfterAppend, kerr.NotLeaderForPartition, kerr.KafkaStorageError},
	kmsg.InitProducerID:         coordinatorLost,
	kmsg.AddPartitionsToTxn:     coordinatorLost,
	kmsg.AddOffsetsToTxn:        coordinatorLost,
	kmsg.EndTxn:                 coordinatorLost,
	kmsg.TxnOffsetCommit:        coordinatorLost,
	kmsg.OffsetCommit:           coordinatorLost,
	kmsg.JoinGroup:              coordinatorLost,
	kmsg.SyncGroup:              coordinatorLost,
	kmsg.LeaveGroup:             coordinatorLost,
	kmsg.ConsumerGroupHeartbeat: coordinatorLost,
	kmsg.CreateTopics:           {kerr.RequestTimedOut},
}}

// grave errors may fail a call or stop a client, but must not break the promise.
var grave = codes{byKey: map[kmsg.Key][]*kerr.Error{
	kmsg.Produce: and(topicDenied, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.CorruptMessage, kerr.InvalidRecord, kerr.InvalidTimestamp,
		kerr.InvalidTopicException, kerr.UnsupportedForMessageFormat, kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed,
		kerr.UnknownProducerID, kerr.OutOfOrderSequenceNumber, kerr.InvalidTxnState, kerr.TransactionAbortable, kerr.ConcurrentTransactions),
	kmsg.Fetch:                  and(topicDenied, kerr.CorruptMessage, kerr.UnsupportedCompressionType),
	kmsg.ListOffsets:            topicDenied,
	kmsg.OffsetForLeaderEpoch:   topicDenied,
	kmsg.Metadata:               and(topicDenied, kerr.InvalidTopicException, kerr.RebootstrapRequired),
	kmsg.FindCoordinator:        and(txnDenied, kerr.GroupAuthorizationFailed),
	kmsg.InitProducerID:         and(txnDenied, kerr.ClusterAuthorizationFailed, kerr.RequestTimedOut),
	kmsg.AddPartitionsToTxn:     and(txnDenied, kerr.TopicAuthorizationFailed, kerr.OperationNotAttempted),
	kmsg.AddOffsetsToTxn:        and(txnDenied, kerr.GroupAuthorizationFailed),
	kmsg.EndTxn:                 txnDenied,
	kmsg.DescribeTransactions:   txnDenied,
	kmsg.TxnOffsetCommit:        and(memberLost, kerr.TopicAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed, kerr.OffsetMetadataTooLarge, kerr.InvalidCommitOffsetSize, kerr.TransactionAbortable, kerr.InvalidTxnState),
	kmsg.OffsetCommit:           and(memberLost, kerr.TopicAuthorizationFailed, kerr.OffsetMetadataTooLarge, kerr.InvalidCommitOffsetSize),
	kmsg.OffsetFetch:            and(groupDenied, kerr.TopicAuthorizationFailed),
	kmsg.JoinGroup:              and(groupDenied, kerr.UnknownMemberID, kerr.GroupMaxSizeReached, kerr.InconsistentGroupProtocol),
	kmsg.SyncGroup:              memberLost,
	kmsg.Heartbeat:              memberLost,
	kmsg.LeaveGroup:             and(groupDenied, kerr.UnknownMemberID),
	kmsg.ConsumerGroupHeartbeat: and(groupDenied, kerr.UnknownMemberID, kerr.FencedMemberEpoch, kerr.GroupMaxSizeReached, kerr.TopicAuthorizationFailed),
	kmsg.CreateTopics:           and(topicDenied, kerr.PolicyViolation),
	kmsg.DescribeConfigs:        topicDenied,
}}

func (list codes) fault(name string, harsh bool) fault {
	return fault{name, harsh, slices.Collect(maps.Keys(list.byKey)), func(e *event) { e.refuse(list) }}
}

// refuse answers with one of the errors, for the whole request or for one partition of it.
func (e *event) refuse(list codes) {
	err := pick(e.dice, list.byKey[e.Key]...)
	e.fault += " " + err.Message
	switch {
	case list.applied, err == kerr.UnknownServerError && e.dice.oneIn(2): // which says nothing of how far the broker got
		e.forward()
		e.fault += ", after it was applied"
	case !e.dice.oneIn(3) && e.refuseOne(err):
		return
	}
	e.Fail(err)
}

// refuseOne keeps the last partition of a write from the broker, and reports whether there were others.
func (e *event) refuseOne(err *kerr.Error) bool {
	switch req := e.Request.(type) {
	case *kmsg.ProduceRequest:
		if len(req.Topics[0].Partitions) < 2 {
			return false
		}
		refusal := last(&faultnet.ErrorReply(req, err).(*kmsg.ProduceResponse).Topics[0].Partitions)
		last(&req.Topics[0].Partitions)
		if resp, ok := e.forward().(*kmsg.ProduceResponse); ok {
			resp.Topics[0].Partitions = append(resp.Topics[0].Partitions, refusal)
		}
	case *kmsg.TxnOffsetCommitRequest:
		if len(req.Topics[0].Partitions) < 2 {
			return false
		}
		refusal := last(&faultnet.ErrorReply(req, err).(*kmsg.TxnOffsetCommitResponse).Topics[0].Partitions)
		last(&req.Topics[0].Partitions)
		if resp, ok := e.forward().(*kmsg.TxnOffsetCommitResponse); ok {
			resp.Topics[0].Partitions = append(resp.Topics[0].Partitions, refusal)
		}
	default:
		return false
	}
	return true
}

// last removes and returns the last item.
func last[T any](list *[]T) T { //nolint:forbidigo // a constraint
	item := (*list)[len(*list)-1]
	*list = (*list)[:len(*list)-1]
	return item
}
