package send

import (
	"fmt"
	"math"
	"time"

	"github.com/semel/semel/protocol"
)

// batch is one record batch in wire format. Its partition's lock guards it, except that
// the sink owns the bytes while it is flying.
type batch struct {
	buffer
	tracker *tracker
	first   int32 // the tracker's index of the first record; not 0 only after a split
	count   int32
	room    int // the size up to which records may be added; 0 once closed
	size    int // before compression

	baseTimestamp, maxTimestamp int64
	compression                 protocol.Compression // of the bytes as they are now

	// Invariant: numbers that have touched the wire never go to other records, and a
	// batch that is in doubt is never given new ones.
	identity *Identity // nil until numbered
	sequence int32

	ripe     bool // has lingered enough
	packed   bool // compression has had its chance
	flying   bool
	inDoubt  bool // a broker may have stored it
	tooLarge bool // a broker has said so
	finished bool
	attempts int
}

// addRecord writes the prefix of a record whose body the caller appends next. A negative timestamp is now.
func (b *batch) addRecord(bodySize int, timestamp int64) Delivery {
	t := b.tracker
	if timestamp < 0 {
		// This reads one clock where time.Now reads two.
		timestamp = (t.createdNanos + int64(time.Since(t.created))) / int64(time.Millisecond)
	}
	return Delivery{tracker: t, index: b.appendPrefix(bodySize, timestamp), timestamp: timestamp}
}

func (b *batch) appendPrefix(bodySize int, timestamp int64) (index int32) {
	if b.count == 0 {
		b.baseTimestamp = timestamp
	}
	b.maxTimestamp = max(b.maxTimestamp, timestamp)
	b.bytes = protocol.AppendRecordPrefix(b.bytes, bodySize, timestamp-b.baseTimestamp, b.count)
	b.count++
	return b.count - 1
}

func (b *batch) close() {
	if b.room > 0 {
		b.room, b.ripe, b.size = 0, true, len(b.bytes)
	}
}

// seal makes the bytes ready to send under the batch's present numbers.
func (b *batch) seal(config *Config, transactional bool) {
	if !b.packed && config.Compression != protocol.NoCompression {
		b.compress(config.Compression, config.CompressionLevel)
	}
	b.packed = true
	header := protocol.BatchHeader{
		LeaderEpoch: -1, Compression: b.compression, Transactional: transactional,
		LastOffsetDelta: b.count - 1, Count: b.count, BaseTimestamp: b.baseTimestamp, MaxTimestamp: b.maxTimestamp,
		ProducerID: b.identity.ID, ProducerEpoch: b.identity.Epoch, BaseSequence: b.sequence,
	}
	if b.identity == &anonymous {
		header.BaseSequence = -1
	}
	header.Seal(b.bytes)
}

// compress leaves the batch as it is unless that makes it smaller.
func (b *batch) compress(codec protocol.Compression, level int) {
	scratch := newBuffer(len(b.bytes) + len(b.bytes)/4)
	defer scratch.free()
	packed, err := protocol.Compress(scratch.bytes, b.bytes[protocol.BatchHeaderSize:], codec, level)
	if err == nil && protocol.BatchHeaderSize+len(packed) < len(b.bytes) {
		b.bytes, b.compression = append(b.bytes[:protocol.BatchHeaderSize], packed...), codec
	}
}

// split returns the records of a closed batch as pieces of at most limit bytes, or of
// one record. Each record keeps its sequence number, so a broker that has stored the
// whole refuses the pieces.
func (b *batch) split(limit int) []*batch {
	records := b.bytes[protocol.BatchHeaderSize:]
	var err error
	if b.compression != protocol.NoCompression {
		records, err = protocol.Decompress(nil, records, b.compression, b.size)
	}
	var pieces []*batch
	var piece *batch
	var record protocol.RawRecord
	var headers []protocol.Header
	for i := range b.count {
		var size int
		if err == nil {
			size, err = record.Decode(records)
		}
		if err != nil {
			panic(fmt.Sprintf("semel: cannot read back its own batch: %v", err))
		}
		records = records[size:]
		if piece == nil || len(piece.bytes)+size > limit {
			piece = &batch{
				buffer: buffer{bytes: make([]byte, protocol.BatchHeaderSize)}, tracker: b.tracker, first: b.first + i,
				identity: b.identity, sequence: addSequence(b.sequence, i), ripe: true, inDoubt: b.inDoubt,
			}
			pieces = append(pieces, piece)
		}
		headers = record.AppendHeaders(headers[:0])
		piece.appendPrefix(protocol.RecordBodySize(record.Key, record.Value, headers), b.baseTimestamp+record.TimestampDelta)
		piece.bytes = protocol.AppendRecordBody(piece.bytes, record.Key, record.Value, headers)
		piece.size = len(piece.bytes)
	}
	b.tracker.pieces += len(pieces) - 1
	b.free()
	return pieces
}

// addSequence wraps to 0 after the largest int32, as brokers do.
func addSequence(sequence, n int32) int32 { return (sequence + n) & math.MaxInt32 }
