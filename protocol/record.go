package protocol

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// A Header is a record's key-value annotation. A nil Value is null.
type Header struct {
	Key   string
	Value []byte
}

// MaxRecordPrefixSize is the most that [AppendRecordPrefix] appends.
const MaxRecordPrefixSize = binary.MaxVarintLen32 + 1 + binary.MaxVarintLen64 + binary.MaxVarintLen32

// AppendRecordPrefix appends the part of a record that depends on its batch: its length, attributes and deltas.
// A body of bodySize bytes must follow.
func AppendRecordPrefix(dst []byte, bodySize int, timestampDelta int64, offsetDelta int32) []byte {
	dst = appendVarint(dst, int64(1+varintSize(timestampDelta)+varintSize(int64(offsetDelta))+bodySize))
	dst = append(dst, 0)
	dst = appendVarint(dst, timestampDelta)
	return appendVarint(dst, int64(offsetDelta))
}

// RecordBodySize returns how many bytes [AppendRecordBody] appends.
func RecordBodySize(key, value []byte, headers []Header) int {
	size := fieldSize(len(key)) + fieldSize(len(value)) + varintSize(int64(len(headers)))
	for i := range headers {
		size += fieldSize(len(headers[i].Key)) + fieldSize(len(headers[i].Value))
	}
	return size
}

// AppendRecordBody appends a record's key, value and headers. A nil key or value is null.
func AppendRecordBody(dst, key, value []byte, headers []Header) []byte {
	dst = append(appendVarint(dst, lengthOrNull(key)), key...)
	dst = append(appendVarint(dst, lengthOrNull(value)), value...)
	dst = appendVarint(dst, int64(len(headers)))
	for _, h := range headers {
		dst = append(appendVarint(dst, int64(len(h.Key))), h.Key...)
		dst = append(appendVarint(dst, lengthOrNull(h.Value)), h.Value...)
	}
	return dst
}

func lengthOrNull(b []byte) int64 {
	if b == nil {
		return -1
	}
	return int64(len(b))
}

func fieldSize(n int) int { return varintSize(int64(n)) + n }

func zigzag(x int64) uint64 { return uint64(x<<1 ^ x>>63) }

// varintSize divides by 7, rounding up, with a multiplication that is exact for up to 64 bits.
func varintSize(x int64) int { return (bits.Len64(zigzag(x))*9 + 64) >> 6 }

// appendVarint is binary.AppendVarint with a single append for two bytes; it must stay small enough to inline.
func appendVarint(dst []byte, x int64) []byte {
	u := zigzag(x)
	for u >= 1<<14 {
		dst = append(dst, byte(u)|0x80)
		u >>= 7
	}
	if u < 1<<7 {
		return append(dst, byte(u))
	}
	return append(dst, byte(u)|0x80, byte(u>>7))
}

// A RawRecord is a record as its batch holds it. Its slices point into the batch; nil is null.
type RawRecord struct {
	OffsetDelta    int32
	TimestampDelta int64
	Key, Value     []byte
	HeaderCount    int
	HeaderBytes    []byte // for AppendHeaders
}

var (
	errRecordLength = malformed("a record's length does not fit its batch")
	errRecordFields = malformed("a record's fields do not add up to its length")
)

// Decode replaces r with the record at the start of src, and returns its size. It does not allocate.
func (r *RawRecord) Decode(src []byte) (size int, err error) {
	length, i := varint(src, 0)
	if i < 0 || length < 1 || length > int64(len(src)-i) {
		return 0, errRecordLength
	}
	size = i + int(length)
	src = src[:size:size]
	r.TimestampDelta, i = varint(src, i+1) // after the attributes, which are unused
	delta, i := varint(src, i)
	r.OffsetDelta = int32(delta)
	n, i := varint(src, i)
	r.Key, i = field(src, i, n)
	n, i = varint(src, i)
	r.Value, i = field(src, i, n)
	n, i = varint(src, i)
	if i < 0 || uint64(delta) > math.MaxInt32 || uint64(n) > uint64(size) {
		return 0, errRecordFields
	}
	r.HeaderCount, r.HeaderBytes = int(n), src[i:]
	for ; n > 0 && i >= 0; n-- {
		_, _, i = header(src, i)
	}
	if i != size {
		return 0, errRecordFields
	}
	return size, nil
}

// AppendHeaders appends the headers of a decoded record. Their values point into the batch.
func (r *RawRecord) AppendHeaders(dst []Header) []Header {
	dst = slices.Grow(dst, r.HeaderCount)
	for i := 0; i >= 0 && i < len(r.HeaderBytes); {
		var key, value []byte
		key, value, i = header(r.HeaderBytes, i)
		dst = append(dst, Header{string(key), value})
	}
	return dst
}

// CheckRecords returns an error unless data, a batch's uncompressed records, holds just the h.Count
// valid records that h promises, in the order of their offsets.
func CheckRecords(data []byte, h *BatchHeader) error {
	var r RawRecord
	previous := int32(-1)
	for n := range h.Count {
		size, err := r.Decode(data)
		if err != nil {
			return fmt.Errorf("record %d of %d: %w", n+1, h.Count, err)
		}
		if r.OffsetDelta <= previous || r.OffsetDelta > h.LastOffsetDelta {
			return malformed(fmt.Sprintf("record %d of %d has an offset out of order or outside its batch", n+1, h.Count))
		}
		previous, data = r.OffsetDelta, data[size:]
	}
	if len(data) > 0 {
		return malformed(fmt.Sprintf("%d bytes follow the batch's %d records", len(data), h.Count))
	}
	return nil
}

// The functions below read at src[i] and return the next index. A failure returns -1, which makes the
// next call fail too, so that a caller checks only once. The first two must stay small enough to inline.

func varint(src []byte, i int) (x int64, next int) {
	var u uint64
	for shift := uint(0); uint(i) < uint(len(src)) && shift < 64; shift += 7 {
		b := src[i]
		i++
		u |= uint64(b&0x7f) << shift
		if b < 0x80 {
			return int64(u>>1) ^ -int64(u&1), i
		}
	}
	return 0, -1
}

// field takes n bytes, or null for -1.
func field(src []byte, i int, n int64) (b []byte, next int) {
	if n == -1 {
		return nil, i
	}
	if i < 0 || uint64(n) > uint64(len(src)-i) {
		return nil, -1
	}
	next = i + int(n)
	return src[i:next:next], next
}

func header(src []byte, i int) (key, value []byte, next int) {
	n, i := varint(src, i)
	if key, i = field(src, i, n); key == nil {
		return nil, nil, -1
	}
	n, i = varint(src, i)
	value, i = field(src, i, n)
	return key, value, i
}
