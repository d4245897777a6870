package fake

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/faultnet"
)

const (
	remembered = 5 // batches that a leader can recognise as duplicates

	// On v2 a leader whose registration meets CONCURRENT_TRANSACTIONS sleeps and asks again.
	leaderBackoff, leaderRetries = 20 * time.Millisecond, 5

	transactionalBit = 0x10

	lengthAt, lengthEnd, crcAt, attributesAt, epochAt, sequenceAt = 8, 12, 17, 21, 51, 53 // in a batch
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type producerKey struct {
	id int64
	at participant
}

type appended struct {
	first, last int32
	offset      int64
}

// producerState is what a partition's leader knows of a producer ID.
type producerState struct {
	epoch   int16 // -1 if nothing
	batches []appended
	open    bool
	began   int64 // the first offset of the open transaction
	opening *opening
	offsets map[semel.TopicPartition]kmsg.TxnOffsetCommitRequestTopicPartition // pending
}

// opening is the lowest sequence offered while no transaction was open in the partition,
// even in vain. The transaction's first batch may not have a higher one.
type opening struct {
	epoch    int16
	sequence int32
	v2       bool
}

func (s *producerState) offered(batch *kmsg.RecordBatch, v2 bool) {
	switch o := s.opening; {
	case s.open && s.epoch == batch.ProducerEpoch:
	case o == nil:
		s.opening = &opening{batch.ProducerEpoch, batch.FirstSequence, v2}
	case batch.ProducerEpoch > o.epoch, batch.ProducerEpoch == o.epoch && batch.FirstSequence < o.sequence:
		o.epoch, o.sequence = batch.ProducerEpoch, batch.FirstSequence
	}
}

func (s *producerState) setEpoch(epoch int16) {
	if epoch != s.epoch {
		s.epoch, s.batches = epoch, nil
	}
}

// storedProducer is what kfake knows of a producer ID. It keeps one epoch for all
// partitions, so a batch that Kafka would take may need renumbering before kfake does.
type storedProducer struct {
	epoch int16
	next  map[participant]int32
}

func (c *Cluster) producer(id int64, at participant) *producerState {
	key := producerKey{id, at}
	if c.producers[key] == nil {
		c.producers[key] = &producerState{epoch: -1}
	}
	return c.producers[key]
}

// ForgetProducers makes the leaders forget the producers that have nothing open, as they
// do with idle ones.
func (c *Cluster) ForgetProducers() {
	c.step(func() {
		for key, s := range c.producers {
			if !s.open {
				delete(c.producers, key)
			}
		}
	})
}

// verify checks a transactional write with the coordinator; on v2 it registers it too.
func (c *Cluster) verify(name string, who identity, at participant, v2, abortable bool) *kerr.Error {
	switch s := c.producer(who.id, at); {
	case who.epoch < s.epoch:
		return kerr.InvalidProducerEpoch
	case s.open && who.epoch == s.epoch:
		return nil
	}
	switch t, err := c.holder(name, who); {
	case err == kerr.ProducerFenced:
		return kerr.InvalidProducerEpoch
	case err != nil:
		return err
	case v2:
		return c.register(name, who, at)
	case t.participants[at]:
		return nil
	case abortable:
		return kerr.TransactionAbortable
	}
	return kerr.InvalidTxnState
}

func (c *Cluster) produce(call *faultnet.Call, req *kmsg.ProduceRequest) {
	for range leaderRetries {
		blocked := false
		c.step(func() {
			if req.Version >= 12 && req.TransactionID != nil {
				t := c.transactions[*req.TransactionID]
				blocked = t != nil && t.preparing()
			}
		})
		if !blocked || !call.Sleep(leaderBackoff) {
			break
		}
	}
	if !c.step(func() { c.append(call, req) }) {
		call.Drop()
	}
}

// append passes the batches of req that a leader would take on to kfake, and answers for all.
func (c *Cluster) append(call *faultnet.Call, req *kmsg.ProduceRequest) {
	resp := kmsg.NewPtrProduceResponse()
	for _, t := range req.Topics {
		answers := kmsg.ProduceResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		name := c.topicName(t.Topic, t.TopicID)
		for _, p := range t.Partitions {
			store := func(records []byte) kmsg.ProduceResponseTopicPartition {
				one := *req
				one.Acks = -1
				one.Topics = []kmsg.ProduceRequestTopic{{Topic: t.Topic, TopicID: t.TopicID}}
				one.Topics[0].Partitions = []kmsg.ProduceRequestTopicPartition{{Partition: p.Partition, Records: records}}
				got := c.ask(nodeOf(call), &one).(*kmsg.ProduceResponse)
				if got.Brokers != nil {
					resp.Brokers = got.Brokers
				}
				return got.Topics[0].Partitions[0]
			}
			answers.Partitions = append(answers.Partitions, c.appendBatch(call, req, participant{topic: name, partition: p.Partition}, p.Records, store))
		}
		resp.Topics = append(resp.Topics, answers)
	}
	call.Reply(resp)
}

func (c *Cluster) appendBatch(call *faultnet.Call, req *kmsg.ProduceRequest, at participant, records []byte,
	store func([]byte) kmsg.ProduceResponseTopicPartition,
) kmsg.ProduceResponseTopicPartition {
	var batch kmsg.RecordBatch
	if batch.ReadFrom(records) != nil || batch.ProducerID < 0 || uint32(batch.CRC) != checksum(records) || c.LeaderFor(at.topic, at.partition) != nodeOf(call) {
		return store(records)
	}
	answer := kmsg.NewProduceResponseTopicPartition()
	answer.Partition, answer.BaseOffset = at.partition, -1
	s := c.producer(batch.ProducerID, at)
	span := appended{first: batch.FirstSequence, last: (batch.FirstSequence + batch.LastOffsetDelta) & math.MaxInt32}
	if err := c.admit(req, &batch, at); err != nil {
		answer.ErrorCode = err.Code
		return answer
	}
	if i := slices.IndexFunc(s.batches, func(b appended) bool { return b.first == span.first && b.last == span.last }); i >= 0 && s.epoch == batch.ProducerEpoch {
		answer.BaseOffset, answer.LogStartOffset = s.batches[i].offset, 0
		return answer
	}
	if !s.follows(&batch) {
		answer.ErrorCode = kerr.OutOfOrderSequenceNumber.Code
		return answer
	}
	if answer = c.renumbered(&batch, at, records, store); answer.ErrorCode == 0 {
		if span.offset = answer.BaseOffset; !s.open {
			s.began = span.offset
		}
		s.setEpoch(batch.ProducerEpoch)
		s.batches, s.open = append(s.batches[max(0, len(s.batches)-remembered+1):], span), batch.Attributes&transactionalBit != 0
		s.opening = nil
	}
	return answer
}

func (c *Cluster) admit(req *kmsg.ProduceRequest, batch *kmsg.RecordBatch, at participant) *kerr.Error {
	s, transactional := c.producer(batch.ProducerID, at), batch.Attributes&transactionalBit != 0
	switch {
	case transactional && req.TransactionID == nil:
		return kerr.TransactionalIDAuthorizationFailed
	case batch.ProducerEpoch < s.epoch:
		return kerr.InvalidProducerEpoch
	case transactional:
		s.offered(batch, req.Version >= 12)
		err := c.verify(*req.TransactionID, identity{batch.ProducerID, batch.ProducerEpoch}, at, req.Version >= 12, req.Version >= 11)
		if err == kerr.ConcurrentTransactions && req.Version < 12 {
			return kerr.NotEnoughReplicas
		}
		return err
	case s.open:
		return kerr.InvalidTxnState
	}
	return nil
}

// follows reports whether the batch has the next sequence. A stranger may start anywhere, except on v2.
func (s *producerState) follows(batch *kmsg.RecordBatch) bool {
	switch {
	case s.opening != nil && batch.FirstSequence > s.opening.sequence:
		return false
	case s.opening != nil && s.opening.v2 && len(s.batches) == 0:
		return batch.FirstSequence == 0
	case s.epoch < 0:
		return true
	case s.epoch != batch.ProducerEpoch || len(s.batches) == 0:
		return batch.FirstSequence == 0
	}
	return batch.FirstSequence == (s.batches[len(s.batches)-1].last+1)&math.MaxInt32
}

func (c *Cluster) renumbered(batch *kmsg.RecordBatch, at participant, records []byte,
	store func([]byte) kmsg.ProduceResponseTopicPartition,
) kmsg.ProduceResponseTopicPartition {
	known := c.stored[batch.ProducerID]
	if known == nil || batch.ProducerEpoch > known.epoch {
		known = &storedProducer{batch.ProducerEpoch, make(map[participant]int32)}
		c.stored[batch.ProducerID] = known
	}
	records = slices.Clone(records)
	binary.BigEndian.PutUint16(records[epochAt:], uint16(known.epoch))
	binary.BigEndian.PutUint32(records[sequenceAt:], uint32(known.next[at]))
	binary.BigEndian.PutUint32(records[crcAt:], checksum(records))
	answer := store(records)
	if answer.ErrorCode == 0 {
		known.next[at] += batch.NumRecords
	}
	return answer
}

func checksum(batch []byte) uint32 { return crc32.Checksum(batch[attributesAt:], castagnoli) }

func (c *Cluster) writeMarker(at participant, who identity, commit bool) {
	s := c.producer(who.id, at)
	s.setEpoch(who.epoch)
	if o := s.opening; o != nil && (!o.v2 || o.epoch != who.epoch) {
		s.opening = nil
	}
	pending, wrote := s.offsets, s.open
	s.open, s.offsets = false, nil
	if at.group != "" {
		if commit && len(pending) > 0 {
			c.commitOffsets(at.group, pending)
		}
		return
	}
	if leader := c.LeaderFor(at.topic, at.partition); leader >= 0 {
		c.ask(leader, &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: who.id, ProducerEpoch: who.epoch, Committed: commit,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: at.topic, Partitions: []int32{at.partition}}},
		}}})
		if wrote && !commit {
			c.aborted[at] = append(c.aborted[at], abortedRange{who.id, s.began, c.PartitionInfo(at.topic, at.partition).HighWatermark - 1})
		}
	}
}
