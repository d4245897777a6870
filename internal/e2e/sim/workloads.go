package sim

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// workload starts services, and returns when it has nothing more to ask of them.
type workload struct {
	name     string
	run      func(*world)
	requests []kmsg.Key // at which faults are aimed
}

var (
	writing     = []kmsg.Key{kmsg.Produce, kmsg.Produce, kmsg.Produce, kmsg.Metadata, kmsg.InitProducerID, kmsg.ApiVersions, kmsg.Fetch}
	transacting = slices.Concat(writing, []kmsg.Key{kmsg.EndTxn, kmsg.EndTxn, kmsg.EndTxn, kmsg.AddPartitionsToTxn, kmsg.AddPartitionsToTxn, kmsg.InitProducerID, kmsg.FindCoordinator})
	reading     = []kmsg.Key{
		kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetFetch, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat,
		kmsg.ConsumerGroupHeartbeat, kmsg.LeaveGroup, kmsg.OffsetForLeaderEpoch,
	}
	committing = slices.Concat(reading, []kmsg.Key{kmsg.OffsetCommit, kmsg.OffsetCommit, kmsg.Metadata, kmsg.FindCoordinator})
	processing = slices.Concat(transacting, reading, []kmsg.Key{kmsg.TxnOffsetCommit, kmsg.TxnOffsetCommit, kmsg.TxnOffsetCommit, kmsg.AddOffsetsToTxn})
)

// workloads take turns by seed.
var workloads = []workload{
	{"idempotent", idempotent, writing},
	{"transactions", transactions, transacting},
	{"transactions", transactions, transacting},
	{"pool", pool, transacting},
	{"two-phase", twoPhase, transacting},
	{"auto-commit", autoCommit, committing},
	{"loops", loops, processing},
	{"processors", processors, processing},
	{"processors", processors, processing},
	{"processors", processors, processing},
}

func workloadOf(seed uint64) workload { return workloads[seed%uint64(len(workloads))] }
