package fake

import (
	"encoding/binary"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Fate is what becomes of a batch given to Append.
type Fate int

// A batch is written outside a transaction, or in one of its own.
const (
	Plain Fate = iota
	Committed
	Aborted
)

// Append writes one batch at once, with no client. Each record's key is its value.
func (c *Cluster) Append(topic string, partition int32, fate Fate, values ...string) {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	at, who, attributes := participant{topic: topic, partition: partition}, identity{-1, -1}, int16(0)
	if fate != Plain {
		who, attributes = identity{c.newProducerID(), 0}, transactionalBit
	}
	req := &kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: topic}}}
	req.Topics[0].Partitions = []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: encodeBatch(who, 0, attributes, values...)}}
	stored := c.ask(max(0, c.LeaderFor(topic, partition)), req).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	require.Zero(c.t, stored.ErrorCode)
	if fate != Plain {
		s := c.producer(who.id, at)
		s.open, s.began = true, stored.BaseOffset
		c.writeMarker(at, who, fate == Committed)
	}
}

func encodeBatch(who identity, sequence int32, attributes int16, values ...string) []byte {
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		Magic: 2, Attributes: attributes, NumRecords: int32(len(values)), LastOffsetDelta: int32(len(values) - 1),
		ProducerID: who.id, ProducerEpoch: who.epoch, FirstSequence: sequence, FirstTimestamp: now, MaxTimestamp: now,
	}
	for i, value := range values {
		record := kmsg.Record{OffsetDelta: int32(i), Key: []byte(value), Value: []byte(value)}
		record.Length = int32(len(record.AppendTo(nil)) - 1) // a length of 0 takes one byte
		batch.Records = record.AppendTo(batch.Records)
	}
	raw := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[lengthAt:], uint32(len(raw)-lengthEnd))
	binary.BigEndian.PutUint32(raw[crcAt:], checksum(raw))
	return raw
}
