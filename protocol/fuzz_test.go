package protocol

import (
	"bytes"
	"io"
	"maps"
	"runtime/metrics"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"
)

// requireFrugal fails if f allocates more than most bytes. It is coarser than allocated, but does not stop the world.
func requireFrugal(t *testing.T, most int, f func()) {
	t.Helper()
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	before := sample[0].Value.Uint64()
	f()
	metrics.Read(sample)
	require.Less(t, sample[0].Value.Uint64()-before, uint64(most))
}

func FuzzResponses(f *testing.F) {
	keys := slices.Sorted(maps.Keys(responses))
	for i, key := range keys {
		lowest, highest := key.Versions()
		for v := range highest - lowest + 1 {
			for _, pattern := range [][]byte{{0}, {0, 2}, {0, 0, 0, 1}} {
				f.Add(uint8(i), uint8(v), bytes.Repeat(pattern, 64))
			}
		}
	}
	f.Add(uint8(0), uint8(0), (&ConsumerProtocolSubscription{Version: 3, Topics: []string{"a"}}).Encode())
	f.Fuzz(func(t *testing.T, k, v uint8, data []byte) {
		key := keys[int(k)%len(keys)]
		lowest, highest := key.Versions()
		version := lowest + int16(v)%(highest-lowest+1)
		var subscription, again ConsumerProtocolSubscription
		var errs [4]error
		requireFrugal(t, 32*len(data)+4<<20, func() {
			errs[0] = subscription.Decode(data)
			errs[1] = new(ConsumerProtocolAssignment).Decode(data)
			errs[2] = responses[key].Decode(data, version)
			_, errs[3] = ResponseBody(data, key, version)
		})
		for _, err := range errs {
			if err != nil {
				require.ErrorIs(t, err, ErrMalformed)
			}
		}
		if errs[0] == nil {
			require.NoError(t, again.Decode(subscription.Encode()))
			require.Equal(t, subscription.Encode(), again.Encode())
		}
	})
}

func FuzzBatch(f *testing.F) {
	f.Add(sealed(twoRecords()), true)
	f.Add(appendRecord(nil, -70, 70, nil, payload(70)), false)
	f.Add(sealed(BatchHeader{Control: true, Count: 1}, appendRecord(nil, 0, 0, []byte{0, 0, 0, 1}, nil)), false)
	f.Fuzz(func(t *testing.T, data []byte, reseal bool) {
		if reseal && len(data) >= BatchHeaderSize { // or the checksum would hide all behind it
			data = slices.Clone(data)
			be.PutUint32(data[lengthAt:], uint32(len(data)-leaderEpochAt))
			be.PutUint32(data[crcAt:], checksum(data))
		}
		requirePathsAgree(t, data)
		b, size, err := NextBatch(data)
		if err != nil {
			return
		}
		require.Len(t, b.Data, size-BatchHeaderSize)
		require.Greater(t, b.NextOffset(), b.BaseOffset)
		if _, err := b.Marker(); err != nil || CheckRecords(b.Data, &b.BatchHeader) != nil {
			return
		}
		for rest := b.Data; len(rest) > 0; rest = rest[size:] {
			var r, again RawRecord
			size, err = r.Decode(rest)
			require.NoError(t, err)
			headers := r.AppendHeaders(nil)
			require.Len(t, headers, r.HeaderCount)
			_, err = again.Decode(appendRecord(nil, r.TimestampDelta, r.OffsetDelta, r.Key, r.Value, headers...))
			require.NoError(t, err)
			require.Equal(t, headers, again.AppendHeaders(nil))
			r.HeaderBytes, again.HeaderBytes = nil, nil
			require.Equal(t, r, again)
		}
	})
}

func fuzzCodec(f *testing.F, c Compression, seeds ...[]byte) {
	for _, seed := range append(seeds, compressed(f, payload(300), c), compressed(f, make([]byte, 300<<10), c)) {
		f.Add(seed, uint16(1000))
	}
	f.Fuzz(func(t *testing.T, data []byte, limit uint16) {
		var out []byte
		var err error
		// An lz4 frame may declare blocks of up to 8 MB, and its reader holds two.
		requireFrugal(t, 40<<20, func() { out, err = Decompress([]byte("kept"), data, c, 8*int(limit)) })
		require.Equal(t, "kept", string(out[:4]))
		require.LessOrEqual(t, len(out)-4, 8*int(limit))
		if err != nil {
			require.Len(t, out, 4)
		}
		requireDecompresses(t, data, compressed(t, data, c), c)
	})
}

func FuzzGzip(f *testing.F)   { fuzzCodec(f, Gzip) }
func FuzzSnappy(f *testing.F) { fuzzCodec(f, Snappy, s2.EncodeSnappy(nil, payload(300))) }
func FuzzZstd(f *testing.F)   { fuzzCodec(f, Zstd, streamed(f, make([]byte, 200<<10), openZstd)) }

func FuzzLZ4(f *testing.F) {
	fuzzCodec(f, LZ4, streamed(f, payload(300), func(w io.Writer) (io.WriteCloser, error) { return lz4.NewWriter(w), nil }))
}
