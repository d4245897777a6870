package kafka

import (
	"bytes"
	"fmt"
	"time"
)

// Message is what is produced, what is consumed, and a delivery report.
type Message struct {
	TopicPartition TopicPartition
	Value          []byte
	Key            []byte
	Timestamp      time.Time // zero in Produce: now
	TimestampType  TimestampType
	// Opaque comes back in the delivery report.
	Opaque  any //nolint:forbidigo // the binding's type
	Headers []Header
	// Deprecated: use TopicPartition.LeaderEpoch.
	LeaderEpoch *int32
}

func (m *Message) String() string {
	tp := &m.TopicPartition
	return fmt.Sprintf("%s[%d]@%s", tp.topicOr(""), tp.Partition, tp.Offset)
}

// Header is a key and a value, which may be nil. Headers keep their order and may repeat.
type Header struct {
	Key   string
	Value []byte
}

// String abridges a long value.
func (h Header) String() string {
	const shown, slack = 50, 15
	switch n := len(h.Value); {
	case h.Value == nil:
		return h.Key + "=nil"
	case n == 0:
		return h.Key + "=<empty>"
	case n > shown+slack:
		return fmt.Sprintf("%s=%q(%d more bytes)", h.Key, h.Value[:shown], n-shown)
	}
	return fmt.Sprintf("%s=%q", h.Key, h.Value)
}

// TimestampType says who set a message's timestamp.
type TimestampType int

// Nobody, the producer, or the broker.
const (
	TimestampNotAvailable TimestampType = iota
	TimestampCreateTime
	TimestampLogAppendTime
)

func (t TimestampType) String() string {
	switch t {
	case TimestampCreateTime:
		return "CreateTime"
	case TimestampLogAppendTime:
		return "LogAppendTime"
	}
	return "NotAvailable"
}

// A parcel is a Message with what its pointers point to.
type parcel struct {
	Message
	topic  string
	offset int64 // beyond the reach of the program
	epoch  int32
}

// An arena makes messages a few at a time. That is much cheaper than one by one, and
// a message that the program keeps holds on to only a few kilobytes of its neighbours'.
type arena struct {
	parcels []parcel
	bytes   []byte
	headers []Header
}

const (
	arenaParcels = 16
	arenaBytes   = 4 << 10
	arenaHeaders = 32
)

func (a *arena) parcel(topic string) *parcel {
	if len(a.parcels) == 0 {
		a.parcels = make([]parcel, arenaParcels)
	}
	p := &a.parcels[0]
	a.parcels = a.parcels[1:]
	p.topic, p.TopicPartition.Topic = topic, &p.topic
	return p
}

// clone keeps nil and empty apart.
func (a *arena) clone(b []byte) []byte {
	n := len(b)
	switch {
	case b == nil:
		return nil
	case n == 0:
		return []byte{}
	case n > arenaBytes/4:
		return bytes.Clone(b)
	case n > len(a.bytes):
		a.bytes = make([]byte, arenaBytes)
	}
	copied := a.bytes[:n:n]
	a.bytes = a.bytes[n:]
	copy(copied, b)
	return copied
}

// cloneHeaders takes semel's headers or this package's, which differ only in name.
func cloneHeaders[H ~struct {
	Key   string
	Value []byte
}](a *arena, headers []H) []Header {
	n := len(headers)
	if n == 0 {
		return nil
	}
	if n > len(a.headers) {
		a.headers = make([]Header, max(n, arenaHeaders))
	}
	copied := a.headers[:n:n]
	a.headers = a.headers[n:]
	for i, h := range headers {
		copied[i] = Header{Header(h).Key, a.clone(Header(h).Value)}
	}
	return copied
}
