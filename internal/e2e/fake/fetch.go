package fake

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/e2e/faultnet"
)

// abortedRange is an aborted transaction's place in a partition.
type abortedRange struct{ id, first, marker int64 }

// fetch adds the aborted transactions that kfake forgets for the partition at which a
// reply reaches its MaxBytes.
func (c *Cluster) fetch(call *faultnet.Call, req *kmsg.FetchRequest) {
	if req.IsolationLevel == 0 {
		return
	}
	resp, ok := call.Forward().(*kmsg.FetchResponse)
	if !ok || len(resp.Topics) == 0 {
		return
	}
	c.step(func() {
		for _, t := range resp.Topics {
			for i, p := range t.Partitions {
				if len(c.aborted) > 0 && len(p.RecordBatches) > 0 && p.AbortedTransactions == nil {
					at := participant{topic: c.topicName(t.Topic, t.TopicID), partition: p.Partition}
					t.Partitions[i].AbortedTransactions = c.abortedIn(at, p.RecordBatches)
				}
			}
		}
	})
}

func (c *Cluster) abortedIn(at participant, batches []byte) (list []kmsg.FetchResponseTopicPartitionAbortedTransaction) {
	first := int64(binary.BigEndian.Uint64(batches))
	last := first
	for ; len(batches) > 0; batches = batches[lengthEnd+binary.BigEndian.Uint32(batches[lengthAt:]):] {
		last = int64(binary.BigEndian.Uint64(batches))
	}
	for _, a := range c.aborted[at] {
		if a.marker >= first && a.first <= last {
			list = append(list, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: a.id, FirstOffset: a.first})
		}
	}
	return list
}
