package protocol

import (
	"encoding/binary"
	"math/bits"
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
