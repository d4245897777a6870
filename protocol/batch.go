package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

// BatchHeaderSize is the number of bytes before a batch's first record.
const BatchHeaderSize = 61

// Where a batch's fields start.
const (
	lengthAt          = 8
	leaderEpochAt     = 12 // the length counts from here
	magicAt           = 16
	crcAt             = 17
	attributesAt      = 21 // the checksum covers all from here
	lastOffsetDeltaAt = 23
	baseTimestampAt   = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	countAt           = 57
)

// The bits of a batch's attributes.
const (
	compressionBits  = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

const magic = 2

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	be         = binary.BigEndian
)

// ErrPartialBatch means that the bytes end inside a batch. A fetch response may end so; it is no fault.
var ErrPartialBatch = errors.New("the record batch is cut short")

// A BatchHeader describes a record batch. Without idempotence, the producer's ID, epoch and sequence are -1.
type BatchHeader struct {
	BaseOffset      int64
	LeaderEpoch     int32
	Compression     Compression
	LogAppendTime   bool // every record's time is MaxTimestamp
	Transactional   bool
	Control         bool
	LastOffsetDelta int32
	BaseTimestamp   int64
	MaxTimestamp    int64
	ProducerID      int64
	ProducerEpoch   int16
	BaseSequence    int32
	Count           int32
}

// Seal writes h, the length and the checksum into the first [BatchHeaderSize] bytes of batch.
// The rest of batch is its records, compressed already if h says so.
func (h *BatchHeader) Seal(batch []byte) {
	attributes := uint16(h.Compression)
	if h.LogAppendTime {
		attributes |= logAppendTimeBit
	}
	if h.Transactional {
		attributes |= transactionalBit
	}
	if h.Control {
		attributes |= controlBit
	}
	be.PutUint64(batch, uint64(h.BaseOffset))
	be.PutUint32(batch[lengthAt:], uint32(len(batch)-leaderEpochAt))
	be.PutUint32(batch[leaderEpochAt:], uint32(h.LeaderEpoch))
	batch[magicAt] = magic
	be.PutUint16(batch[attributesAt:], attributes)
	be.PutUint32(batch[lastOffsetDeltaAt:], uint32(h.LastOffsetDelta))
	be.PutUint64(batch[baseTimestampAt:], uint64(h.BaseTimestamp))
	be.PutUint64(batch[maxTimestampAt:], uint64(h.MaxTimestamp))
	be.PutUint64(batch[producerIDAt:], uint64(h.ProducerID))
	be.PutUint16(batch[producerEpochAt:], uint16(h.ProducerEpoch))
	be.PutUint32(batch[baseSequenceAt:], uint32(h.BaseSequence))
	be.PutUint32(batch[countAt:], uint32(h.Count))
	be.PutUint32(batch[crcAt:], checksum(batch))
}

func checksum(batch []byte) uint32 { return crc32.Checksum(batch[attributesAt:], castagnoli) }

// NextOffset returns the offset after the batch, even if compaction has removed its last records.
func (h *BatchHeader) NextOffset() int64 { return h.BaseOffset + int64(h.LastOffsetDelta) + 1 }

// A Batch is a record batch whose checksum is right.
type Batch struct {
	BatchHeader
	Data []byte // the records, compressed if the header says so
}

// NextBatch returns the batch at the start of src, and its size. If src ends inside the batch, the error
// is [ErrPartialBatch]. Any other error names the batch's offset.
func NextBatch(src []byte) (b Batch, size int, err error) {
	if len(src) <= magicAt {
		return Batch{}, 0, ErrPartialBatch
	}
	length := int32(be.Uint32(src[lengthAt:]))
	switch {
	case src[magicAt] < magic:
		err = fmt.Errorf("%w: it is in message format %d, from before Kafka 0.11; copy the topic with a client that reads it", errors.ErrUnsupported, src[magicAt])
	case src[magicAt] > magic:
		err = malformed(fmt.Sprintf("its message format, %d, is unknown", src[magicAt]))
	case length < BatchHeaderSize-leaderEpochAt:
		err = malformed(fmt.Sprintf("its length, %d, is less than a header's", length))
	case int(length) > len(src)-leaderEpochAt:
		return Batch{}, 0, ErrPartialBatch
	default:
		size = b.Reread(src)
		err = b.check(src[:size])
	}
	if err != nil {
		return Batch{}, 0, fmt.Errorf("batch at offset %d: %w", int64(be.Uint64(src)), err)
	}
	return b, size, nil
}

// Hide makes [Batch.Reread] report the batch at the start of src as a control batch, so that later passes
// skip it. Its checksum is then wrong.
func Hide(src []byte) { src[attributesAt+1] |= controlBit }

// Reread replaces b with the batch at the start of src, and returns its size. It checks nothing, and may
// panic unless [NextBatch] has accepted that batch.
func (b *Batch) Reread(src []byte) (size int) {
	size = leaderEpochAt + int(be.Uint32(src[lengthAt:]))
	attributes := be.Uint16(src[attributesAt:])
	b.Data = src[BatchHeaderSize:size:size]
	b.BatchHeader = BatchHeader{
		BaseOffset:      int64(be.Uint64(src)),
		LeaderEpoch:     int32(be.Uint32(src[leaderEpochAt:])),
		Compression:     Compression(attributes & compressionBits),
		LogAppendTime:   attributes&logAppendTimeBit != 0,
		Transactional:   attributes&transactionalBit != 0,
		Control:         attributes&controlBit != 0,
		LastOffsetDelta: int32(be.Uint32(src[lastOffsetDeltaAt:])),
		BaseTimestamp:   int64(be.Uint64(src[baseTimestampAt:])),
		MaxTimestamp:    int64(be.Uint64(src[maxTimestampAt:])),
		ProducerID:      int64(be.Uint64(src[producerIDAt:])),
		ProducerEpoch:   int16(be.Uint16(src[producerEpochAt:])),
		BaseSequence:    int32(be.Uint32(src[baseSequenceAt:])),
		Count:           int32(be.Uint32(src[countAt:])),
	}
	return size
}

func (b *Batch) check(src []byte) error {
	switch {
	case checksum(src) != be.Uint32(src[crcAt:]):
		return malformed("its checksum is wrong")
	case b.Compression > Zstd:
		return b.Compression.unknown()
	case b.BaseOffset < 0 || b.LastOffsetDelta < 0 || b.BaseOffset >= math.MaxInt64-int64(b.LastOffsetDelta):
		return malformed("its offsets are out of range")
	case b.Count < 0 || b.Count-1 > b.LastOffsetDelta:
		return malformed(fmt.Sprintf("its offsets cannot hold %d records", b.Count))
	}
	return nil
}

// A Marker says how a control batch ends its producer's transaction.
type Marker int8

// The markers.
const (
	OtherMarker Marker = iota // ends none: a data batch, another kind of control batch, or one emptied by compaction
	AbortMarker
	CommitMarker
)

// Marker returns the transaction marker that b holds.
func (b *Batch) Marker() (Marker, error) {
	if !b.Control || b.Count == 0 {
		return OtherMarker, nil
	}
	// Brokers never compress control batches. The key is a version and a type.
	var r RawRecord
	if _, err := r.Decode(b.Data); err != nil || b.Compression != NoCompression || len(r.Key) < 4 {
		return OtherMarker, fmt.Errorf("batch at offset %d: %w", b.BaseOffset, malformed("its control record is unreadable"))
	}
	switch be.Uint16(r.Key[2:]) {
	case 0:
		return AbortMarker, nil
	case 1:
		return CommitMarker, nil
	}
	return OtherMarker, nil
}
