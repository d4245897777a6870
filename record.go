package semel

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/semel/semel/protocol"
)

// Message is what is sent. A nil Key or Value is null; an empty one is empty.
type Message struct {
	Topic      string
	Key, Value []byte
	Headers    []Header
	Time       time.Time // zero: now
	Partition  Placement // zero: the partitioner chooses
}

// Record is what is read.
type Record struct {
	Topic      string
	Partition  int32
	Offset     int64
	Key, Value []byte
	Headers    []Header
	Time       time.Time
}

// Clone returns a copy that shares no memory with r. A record points into the fetch
// response it came in, so clone one that is kept for long.
func (r Record) Clone() Record {
	r.Key, r.Value = bytes.Clone(r.Key), bytes.Clone(r.Value)
	r.Headers = slices.Clone(r.Headers)
	for i := range r.Headers {
		r.Headers[i].Value = bytes.Clone(r.Headers[i].Value)
	}
	return r
}

// Header is a struct of Key string and Value []byte. Headers keep their order and may repeat.
type Header = protocol.Header

// Placement says which partition a Message goes to. The zero value leaves it to the partitioner.
type Placement struct {
	partition int32
	pinned    bool
}

// At pins a Message to one partition.
func At(partition int32) Placement { return Placement{partition: partition, pinned: true} }

// Pinned returns the partition given to At, if any.
func (p Placement) Pinned() (partition int32, ok bool) { return p.partition, p.pinned }

// TopicPartition names one partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// String returns Kafka's notation, such as "payments-3".
func (tp TopicPartition) String() string { return tp.Topic + "-" + strconv.Itoa(int(tp.Partition)) }

// Compare orders by topic, then partition, as slices.SortFunc expects.
func (tp TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(tp.Topic, other.Topic), cmp.Compare(tp.Partition, other.Partition))
}
