package protocol

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func appendRecord(dst []byte, timestampDelta int64, offsetDelta int32, key, value []byte, headers ...Header) []byte {
	dst = AppendRecordPrefix(dst, RecordBodySize(key, value, headers), timestampDelta, offsetDelta)
	return AppendRecordBody(dst, key, value, headers)
}

func sealed(h BatchHeader, records []byte) []byte {
	batch := append(make([]byte, BatchHeaderSize), records...)
	h.Seal(batch)
	return batch
}

func twoRecords() (BatchHeader, []byte) {
	first := appendRecord(nil, 0, 0, nil, payload(100), Header{"trace", []byte("1")})
	return BatchHeader{BaseOffset: 40, LastOffsetDelta: 1, Count: 2}, appendRecord(first, -5, 1, []byte("k"), nil)
}

func TestVarintsAgreeWithTheStandardLibrary(t *testing.T) {
	for shift := range 64 {
		for _, x := range []int64{1<<shift - 1, 1 << shift, -1 << shift, -1<<shift - 1} {
			want := binary.AppendVarint(nil, x)
			require.Equal(t, want, appendVarint(nil, x))
			require.Len(t, want, varintSize(x))
			got, next := varint(want, 0)
			require.Equal(t, x, got)
			require.Len(t, want, next)
		}
	}
	assert.Len(t, AppendRecordPrefix(nil, 1<<30, math.MinInt64, math.MaxInt32), MaxRecordPrefixSize)
}

func TestRecordsSurviveTheWire(t *testing.T) {
	nullable := rapid.Custom(func(t *rapid.T) []byte {
		if n := rapid.OneOf(rapid.IntRange(-1, 70), rapid.IntRange(8180, 8200)).Draw(t, "size"); n >= 0 {
			return append([]byte{}, payload(n)...)
		}
		return nil
	})
	header := rapid.Custom(func(t *rapid.T) Header { return Header{rapid.String().Draw(t, "key"), nullable.Draw(t, "value")} })
	rapid.Check(t, func(t *rapid.T) {
		key, value := nullable.Draw(t, "key"), nullable.Draw(t, "value")
		headers := rapid.SliceOfN(header, 0, 3).Draw(t, "headers")
		timestampDelta, offsetDelta := rapid.Int64().Draw(t, "time"), rapid.Int32Min(0).Draw(t, "offset")
		wire := appendRecord(nil, timestampDelta, offsetDelta, key, value, headers...)

		var r RawRecord
		size, err := r.Decode(append(slices.Clip(wire), "the next record"...))
		require.NoError(t, err)
		require.Len(t, wire, size)
		require.Equal(t, RawRecord{offsetDelta, timestampDelta, key, value, len(headers), r.HeaderBytes}, r)
		require.Equal(t, headers, r.AppendHeaders([]Header{}))
		require.Equal(t, len(key)+len(value), cap(r.Key)+cap(r.Value))

		_, err = r.Decode(wire[:rapid.IntRange(0, size-1).Draw(t, "cut")])
		require.ErrorIs(t, err, ErrMalformed)
	})
}

func requirePathsAgree(t require.TestingT, data []byte) {
	var fast, general RawRecord
	size, err := fast.Decode(data)
	wantSize, wantErr := general.decodeAny(data)
	require.Equal(t, wantErr, err)
	require.Equal(t, wantSize, size)
	require.Equal(t, general, fast)
	if size, delta := skipPlain(data); size != 0 {
		require.Equal(t, wantSize, size)
		require.Equal(t, general.OffsetDelta, delta)
	}
}

func TestThePlainPathAgreesWithTheGeneralOne(t *testing.T) {
	for _, record := range [][]byte{appendRecord(nil, -70, 70, []byte{0}, make([]byte, 64)), appendRecord(nil, 0, 0, nil, nil)} {
		size, _ := skipPlain(record)
		require.Len(t, record, size)
		for at := range record {
			for b := range 256 {
				changed := append(slices.Clone(record), 0, 0)
				changed[at] = byte(b)
				requirePathsAgree(t, changed)
			}
		}
	}
}

func TestHeaderKeysAreShared(t *testing.T) {
	var r RawRecord
	_, err := r.Decode(appendRecord(nil, 0, 0, nil, nil, Header{"trace", nil}, Header{"span", nil}))
	require.NoError(t, err)
	like := r.AppendHeaders(nil, Header{Key: "other"})
	assert.Equal(t, []Header{{"trace", nil}, {"span", nil}}, like)
	dst := make([]Header, 0, 2)
	assert.Zero(t, testing.AllocsPerRun(10, func() { r.AppendHeaders(dst, like...) }))
}

func TestAHiddenBatchRereadsAsControl(t *testing.T) {
	h, records := twoRecords()
	wire := sealed(h, records)
	Hide(wire)
	var b Batch
	assert.Len(t, wire, b.Reread(wire))
	h.Control = true
	assert.Equal(t, Batch{h, records}, b)
}

func TestBatchHeadersSurviveTheWire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := rapid.Make[BatchHeader]().Draw(t, "header")
		h.BaseOffset &= 1<<62 - 1
		h.LastOffsetDelta &= math.MaxInt32
		h.Count &= h.LastOffsetDelta
		h.Compression = rapid.SampledFrom(compressions).Draw(t, "codec")
		wire := sealed(h, []byte("records"))
		b, size, err := NextBatch(slices.Concat(wire, wire))
		require.NoError(t, err)
		require.Equal(t, Batch{h, []byte("records")}, b)
		require.Len(t, wire, size)
		require.Equal(t, h.BaseOffset+int64(h.LastOffsetDelta)+1, b.NextOffset())
	})
}

func TestABatchCutAtAnyByteIsPartial(t *testing.T) {
	wire := sealed(twoRecords())
	for cut := range wire {
		_, _, err := NextBatch(wire[:cut])
		require.ErrorIs(t, err, ErrPartialBatch)
	}
}

// Damage must stop the reader with an error that says where; it must never pass for data.
func TestD7_DamagedBatchesAreRefused(t *testing.T) {
	h, records := twoRecords()
	for bit := magicAt * 8; bit < (BatchHeaderSize+len(records))*8; bit++ {
		wire := sealed(h, records)
		wire[bit/8] ^= 1 << (bit % 8)
		_, _, err := NextBatch(wire)
		require.ErrorContains(t, err, "batch at offset 40")
	}
	for _, length := range []int32{math.MinInt32, -1, 0, 48} {
		wire := sealed(h, records)
		be.PutUint32(wire[lengthAt:], uint32(length))
		_, _, err := NextBatch(wire)
		require.ErrorIs(t, err, ErrMalformed)
	}
	for _, h := range []BatchHeader{{Count: -1}, {Count: 2}, {LastOffsetDelta: -1}, {BaseOffset: -1}, {BaseOffset: math.MaxInt64}, {Compression: 5}} {
		_, _, err := NextBatch(sealed(h, nil))
		require.Error(t, err, "%+v", h)
	}
}

// A checksum shows only that the producer meant these bytes.
func TestD7_RecordsThatContradictTheirBatchAreRefused(t *testing.T) {
	h, good := twoRecords()
	require.NoError(t, CheckRecords(good, &h))
	record := func(delta int32) []byte { return appendRecord(nil, 0, delta, nil, nil) }
	withBody := func(fields ...int64) (body []byte) {
		for _, x := range fields {
			body = appendVarint(body, x)
		}
		return slices.Concat(record(0), AppendRecordPrefix(nil, len(body), 0, 1), body)
	}
	require.NoError(t, CheckRecords(withBody(-1, -1, 1, 0, -1), &h))
	for name, data := range map[string][]byte{
		"too few":                record(0),
		"bytes to spare":         append(slices.Clip(good), 0),
		"a repeated offset":      slices.Concat(record(0), record(0)),
		"an offset past the end": slices.Concat(record(0), record(2)),
		"a negative offset":      slices.Concat(record(-1), record(1)),
		"a negative length":      withBody(-2, -1, 0),
		"a huge length":          withBody(-1, math.MaxInt64, 0),
		"a negative count":       withBody(-1, -1, -1),
		"a huge count":           withBody(-1, -1, math.MaxInt32),
		"a null header key":      withBody(-1, -1, 1, -1, -1),
		"a field to spare":       withBody(-1, -1, 0, 0),
	} {
		assert.ErrorIs(t, CheckRecords(data, &h), ErrMalformed, name)
	}
}

func TestOldMessageFormatsAreNamed(t *testing.T) {
	message := make([]byte, 34)
	message[lengthAt+3], message[magicAt] = 22, 1
	_, _, err := NextBatch(message)
	require.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "message format 1")
}

func TestMarkers(t *testing.T) {
	control := func(key ...byte) *Batch {
		return &Batch{BatchHeader{Control: true, Count: 1}, appendRecord(nil, 0, 0, key, make([]byte, 6))}
	}
	for b, want := range map[*Batch]Marker{
		control(0, 0, 0, 0):                       AbortMarker,
		control(0, 0, 0, 1):                       CommitMarker,
		control(0, 1, 0, 1, 9):                    CommitMarker,
		control(0, 0, 0, 2):                       OtherMarker,
		{BatchHeader: BatchHeader{Control: true}}: OtherMarker,
	} {
		got, err := b.Marker()
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := control(0, 0, 0).Marker()
	assert.ErrorIs(t, err, ErrMalformed)
}

func TestWritingAndReadingRecordsDoesNotAllocate(t *testing.T) {
	buf, value, headers := make([]byte, BatchHeaderSize, 1024), payload(100), []Header{{"trace", []byte("1")}}
	var err error
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		wire := appendRecord(buf, 3, 0, nil, value, headers...)
		(&BatchHeader{Count: 1}).Seal(wire)
		var b Batch
		if b, _, err = NextBatch(wire); err == nil {
			err = CheckRecords(b.Data, &b.BatchHeader)
		}
	}))
	assert.NoError(t, err)
}

func BenchmarkRecordAppend(b *testing.B) {
	buf, key, value := make([]byte, 0, 256), payload(8), payload(100)
	for b.Loop() {
		AppendRecordBody(AppendRecordPrefix(buf, RecordBodySize(key, value, nil), 3, 1000), key, value, nil)
	}
}

func BenchmarkRecordDecode(b *testing.B) {
	wire := appendRecord(nil, 3, 1000, payload(8), payload(100))
	var r RawRecord
	for b.Loop() {
		if _, err := r.Decode(wire); err != nil {
			b.Fatal(err)
		}
	}
}
