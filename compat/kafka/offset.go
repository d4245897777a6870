package kafka

import (
	"fmt"
	"strconv"

	"github.com/semel/semel"
)

// Offset is a place in a partition, or one of the constants.
type Offset int64

// The offsets that are looked up. OffsetStored and OffsetInvalid both mean the committed
// offset, or else auto.offset.reset.
const (
	OffsetEnd       Offset = -1
	OffsetBeginning Offset = -2
	OffsetStored    Offset = -1000
	OffsetInvalid   Offset = -1001

	offsetTailBase Offset = -2000
)

// PartitionAny has the partitioner choose. A zero Partition is partition 0.
const PartitionAny int32 = -1

// OffsetTail is so many offsets before the end.
func OffsetTail(relativeOffset Offset) Offset { return offsetTailBase - relativeOffset }

var (
	offsetNames   = map[Offset]string{OffsetBeginning: "beginning", OffsetEnd: "end", OffsetInvalid: "unset", OffsetStored: "stored"}
	offsetsByName = map[string]Offset{
		"beginning": OffsetBeginning, "earliest": OffsetBeginning, "end": OffsetEnd, "latest": OffsetEnd,
		"unset": OffsetInvalid, "invalid": OffsetInvalid, "stored": OffsetStored,
	}
)

func (o Offset) String() string {
	if name, named := offsetNames[o]; named {
		return name
	}
	return strconv.FormatInt(int64(o), 10)
}

// NewOffset takes an int, an int64, an Offset, or a string with a number or a name such as "earliest".
func NewOffset(offset any) (Offset, error) { //nolint:forbidigo // the binding's signature
	switch offset.(type) {
	case int, int64, Offset, string:
		text := fmt.Sprint(offset)
		if o, named := offsetsByName[text]; named {
			return o, nil
		}
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return Offset(n), nil
		}
	}
	return OffsetInvalid, invalid(fmt.Sprintf("%#v is not an offset", offset))
}

// Set is NewOffset, and leaves o alone after an error.
func (o *Offset) Set(offset any) error { //nolint:forbidigo // the binding's signature
	parsed, err := NewOffset(offset)
	if err == nil {
		*o = parsed
	}
	return err
}

// TopicPartition is a partition, an offset in it, and what became of it.
type TopicPartition struct {
	Topic       *string
	Partition   int32
	Offset      Offset
	Metadata    *string
	Error       error
	LeaderEpoch *int32 // nil if it is unknown
}

func (p TopicPartition) String() string {
	text := fmt.Sprintf("%s[%d]@%s", p.topicOr("<null>"), p.Partition, p.Offset)
	if p.Error != nil {
		return text + "(" + p.Error.Error() + ")"
	}
	return text
}

func (p *TopicPartition) topicOr(absent string) string {
	if p.Topic == nil {
		return absent
	}
	return *p.Topic
}

func (p *TopicPartition) key() semel.TopicPartition {
	return semel.TopicPartition{Topic: p.topicOr(""), Partition: p.Partition}
}

func (p *TopicPartition) position() semel.Position {
	position := semel.Position{Offset: int64(p.Offset)}
	if p.Metadata != nil {
		position.Metadata = *p.Metadata
	}
	if p.LeaderEpoch != nil {
		return position.WithLeaderEpoch(*p.LeaderEpoch)
	}
	return position
}

var nowhere = semel.Position{Offset: int64(OffsetInvalid)}

func at(tp semel.TopicPartition, position semel.Position) TopicPartition {
	p := TopicPartition{Topic: &tp.Topic, Partition: tp.Partition, Offset: Offset(position.Offset)}
	if position.Metadata != "" {
		p.Metadata = &position.Metadata
	}
	if epoch := position.LeaderEpoch(); epoch >= 0 {
		p.LeaderEpoch = &epoch
	}
	return p
}

func keysOf(partitions []TopicPartition) []semel.TopicPartition {
	keys := make([]semel.TopicPartition, len(partitions))
	for i := range partitions {
		keys[i] = partitions[i].key()
	}
	return keys
}

// locate returns each partition at its offset, or at OffsetInvalid if it has none.
func locate(partitions []semel.TopicPartition, offsets semel.Offsets) []TopicPartition {
	located := make([]TopicPartition, len(partitions))
	for i, tp := range partitions {
		position, found := offsets[tp]
		if !found {
			position = nowhere
		}
		located[i] = at(tp, position)
	}
	return located
}

// offsetsOf leaves out the offsets that are not numbers.
func offsetsOf(partitions []TopicPartition) semel.Offsets {
	offsets := make(semel.Offsets, len(partitions))
	for i := range partitions {
		if p := &partitions[i]; p.Offset >= 0 {
			offsets[p.key()] = p.position()
		}
	}
	return offsets
}

// TopicPartitions sorts by topic, then partition.
type TopicPartitions []TopicPartition

func (tps TopicPartitions) Len() int           { return len(tps) }
func (tps TopicPartitions) Less(i, j int) bool { return tps[i].key().Compare(tps[j].key()) < 0 }
func (tps TopicPartitions) Swap(i, j int)      { tps[i], tps[j] = tps[j], tps[i] }
