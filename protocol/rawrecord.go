package protocol

import (
	"fmt"
	"math"
	"slices"
)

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
	length, i := short(src, 0)
	end := i + length>>1
	timestamp, i := short(src, i+1) // after the attributes, which are unused
	delta, i := short(src, i)
	key, keyAt := short(src, i)
	value, valueAt := short(src, keyAt+key>>1)
	i = valueAt + value>>1
	if !plain(src, i, end, length|delta, key, value) {
		return r.decodeAny(src)
	}
	r.OffsetDelta, r.TimestampDelta = int32(delta>>1), int64(timestamp>>1)^-int64(timestamp&1)
	r.Key, r.Value = shortField(src, keyAt, key), shortField(src, valueAt, value)
	r.HeaderCount, r.HeaderBytes = 0, nil
	return int(end), nil
}

// decodeAny is Decode for the records that are not plain.
func (r *RawRecord) decodeAny(src []byte) (size int, err error) {
	length, i := varint(src, 0)
	if i < 0 || length < 1 || length > int64(len(src)-i) {
		return 0, errRecordLength
	}
	size = i + int(length)
	src = src[:size:size]
	r.TimestampDelta, i = varint(src, i+1)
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
	if r.HeaderCount, r.HeaderBytes = int(n), nil; n > 0 {
		r.HeaderBytes = src[i:]
	}
	for ; n > 0 && i >= 0; n-- {
		_, _, i = header(src, i)
	}
	if i != size {
		return 0, errRecordFields
	}
	return size, nil
}

// AppendHeaders appends the headers of a decoded record. Their values point into the batch.
// A key that equals the one at the same place in like, such as the previous record's headers, is not allocated again.
func (r *RawRecord) AppendHeaders(dst []Header, like ...Header) []Header {
	dst = slices.Grow(dst, r.HeaderCount)
	for n, i := 0, 0; n < r.HeaderCount; n++ {
		var key, value []byte
		key, value, i = header(r.HeaderBytes, i)
		if n < len(like) && like[n].Key == string(key) {
			dst = append(dst, Header{like[n].Key, value})
		} else {
			dst = append(dst, Header{string(key), value})
		}
	}
	return dst
}

// CheckRecords returns an error unless data, a batch's uncompressed records, holds just the h.Count
// valid records that h promises, in the order of their offsets.
func CheckRecords(data []byte, h *BatchHeader) error {
	var r RawRecord
	previous := int32(-1)
	for n := range h.Count {
		size, delta := skipPlain(data)
		if size == 0 {
			var err error
			if size, err = r.decodeAny(data); err != nil {
				return fmt.Errorf("record %d of %d: %w", n+1, h.Count, err)
			}
			delta = r.OffsetDelta
		}
		if delta <= previous || delta > h.LastOffsetDelta {
			return malformed(fmt.Sprintf("record %d of %d has an offset out of order or outside its batch", n+1, h.Count))
		}
		previous, data = delta, data[size:]
	}
	if len(data) > 0 {
		return malformed(fmt.Sprintf("%d bytes follow the batch's %d records", len(data), h.Count))
	}
	return nil
}

// skipPlain returns the size and offset delta of a plain record, or zeros. It is Decode without the stores.
func skipPlain(src []byte) (size int, offsetDelta int32) {
	length, at := short(src, 0)
	_, i := short(src, at+1)
	delta, i := short(src, i)
	key, i := short(src, i)
	value, i := short(src, i+key>>1)
	if end := at + length>>1; plain(src, i+value>>1, end, length|delta, key, value) {
		return int(end), int32(delta >> 1)
	}
	return 0, 0
}

// Most records are plain: valid, without headers, and with varints of one or two bytes. Their path works
// on varints still in zigzag form, where odd is negative and null is 1, and every helper is inlined.
const (
	zigzagNull = 1
	beyond     = 1 << 31 // an index past any batch, even after a record's lengths are added to it
)

// short reads a varint of one or two bytes that is not the last byte of src. Otherwise next is beyond.
func short(src []byte, i uint) (zigzagged, next uint) {
	if i < uint(len(src)) && i+1 < uint(len(src)) {
		first := uint(src[i])
		if first < 0x80 {
			return first, i + 1
		}
		if second := uint(src[i+1]); second < 0x80 {
			return first&0x7f | second<<7, i + 2
		}
	}
	return 0, beyond
}

// plain reports whether the record's last byte is a header count of 0, and nothing is negative but a null.
func plain(src []byte, last, end, unsigned, key, value uint) bool {
	return last < uint(len(src)) && src[last] == 0 && last+1 == end && unsigned&1 == 0 &&
		(key&1 == 0 || key == zigzagNull) && (value&1 == 0 || value == zigzagNull)
}

func shortField(src []byte, at, length uint) []byte {
	if length == zigzagNull {
		return nil
	}
	end := at + length>>1
	return src[at:end:end]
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
