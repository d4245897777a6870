package protocol

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/bubble"
)

var compressions = []Compression{NoCompression, Gzip, Snappy, LZ4, Zstd}

// payload returns n bytes that compress about as well as records do.
func payload(n int) []byte {
	var b []byte
	for i := 0; len(b) < n; i++ {
		b = fmt.Appendf(b, `{"payment":%d,"cents":%d}`, i, i*7919%100003)
	}
	return b[:n]
}

func compressed(t testing.TB, src []byte, c Compression) []byte {
	t.Helper()
	out, err := Compress(nil, src, c, 0)
	require.NoError(t, err)
	return out
}

func TestCodecsAppendAndStopExactlyAtTheLimit(t *testing.T) {
	for _, c := range compressions {
		for _, size := range []int{0, 1, 1000, 64 << 10, minScratch, minScratch + 1, 1<<20 + 5} {
			t.Run(fmt.Sprint(c, "/", size), func(t *testing.T) {
				want := payload(size)
				packed, err := Compress([]byte("head"), want, c, 0)
				require.NoError(t, err)
				require.Equal(t, "head", string(packed[:4]))

				got, err := Decompress([]byte("kept"), packed[4:], c, size)
				require.NoError(t, err)
				require.True(t, bytes.Equal(append([]byte("kept"), want...), got))
				if size > 0 {
					got, err = Decompress([]byte("kept"), packed[4:], c, size-1)
					require.ErrorIs(t, err, ErrTooLarge)
					require.Equal(t, "kept", string(got))
				}
			})
		}
	}
}

func requireDecompresses(t testing.TB, want, packed []byte, c Compression) {
	t.Helper()
	got, err := Decompress(nil, packed, c, len(want))
	require.NoError(t, err, c)
	require.True(t, bytes.Equal(want, got), c)
}

// streamed compresses as Java does, without declaring a size.
func streamed(t testing.TB, src []byte, open func(io.Writer) (io.WriteCloser, error)) []byte {
	t.Helper()
	var out appender
	w, err := open(&out)
	require.NoError(t, err)
	packed, err := out.run(w, nil, src)
	require.NoError(t, err)
	return packed
}

func openZstd(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) }

func TestEveryLevelWorksAndNoOtherIsAccepted(t *testing.T) {
	src := payload(5000)
	for _, c := range compressions {
		for level := max(codecs[c].minLevel, -1); level <= codecs[c].maxLevel; level++ {
			packed, err := Compress(nil, src, c, level)
			require.NoError(t, err)
			requireDecompresses(t, src, packed, c)
		}
		_, err := Compress(nil, src, c, codecs[c].maxLevel+1)
		require.ErrorContains(t, err, c.String())
	}
	assert.Error(t, Compression(5).CheckLevel(0))
}

// Java allocates the declared block size for each reader and refuses linked blocks; other writers choose any size.
func TestH2_LZ4WritesIndependent64KBBlocksAndReadsEverySize(t *testing.T) {
	src := payload(5 << 20)
	for range 2 { // the second writer comes from the pool
		assert.Equal(t, []byte{0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82}, compressed(t, src[:200<<10], LZ4)[:7])
	}
	for _, size := range []lz4.BlockSize{lz4.Block4Mb, lz4.Block64Kb, lz4.Block1Mb, lz4.Block256Kb} {
		requireDecompresses(t, src, streamed(t, src, func(out io.Writer) (io.WriteCloser, error) {
			w := lz4.NewWriter(out)
			return w, w.Apply(lz4.BlockSizeOption(size), lz4.BlockChecksumOption(true))
		}), LZ4)
	}
}

// Java writes xerial blocks and librdkafka one bare block. A reader that stops after the first block loses records.
func TestH3_SnappyWritesXerialAndReadsBothForms(t *testing.T) {
	src := payload(10*xerialBlockSize + 1)
	framed := compressed(t, src, Snappy)
	require.Equal(t, "\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01", string(framed[:16]))
	blocks := 0
	require.NoError(t, snappyBlocks(framed, func([]byte) error { blocks++; return nil }))
	assert.Equal(t, 11, blocks)

	requireDecompresses(t, src, framed, Snappy)
	requireDecompresses(t, src, s2.EncodeSnappy(nil, src), Snappy)
	requireDecompresses(t, slices.Concat(src, src), slices.Concat(framed, framed), Snappy)
}

func TestZstdFramesNeedNotDeclareTheirSize(t *testing.T) {
	src := payload(3 << 20)
	requireDecompresses(t, src, streamed(t, src, openZstd), Zstd)
}

// A few kilobytes can claim, or really hold, gigabytes.
func TestD7_BombsAreRefusedInLittleMemory(t *testing.T) {
	const limit = 1 << 20
	zeros := make([]byte, 8<<20)
	bombs := map[Compression][][]byte{
		Gzip:   {bytes.Repeat(compressed(t, zeros, Gzip), 128)},
		Snappy: {compressed(t, zeros, Snappy), binary.AppendUvarint(nil, 1<<30)},
		LZ4:    {bytes.Repeat(compressed(t, zeros, LZ4), 128)},
		Zstd:   {compressed(t, zeros, Zstd), bytes.Repeat(streamed(t, zeros, openZstd), 128)},
	}
	for c, all := range bombs {
		for _, bomb := range all {
			var err error
			used := allocated(func() { _, err = Decompress(nil, bomb, c, limit) })
			require.ErrorIs(t, err, ErrTooLarge, c)
			assert.Less(t, used, uint64(6*limit), c)
		}
	}
}

// Data that will not decompress is an error, and leaves the pooled state fit for the next batch.
func TestD7_CutCompressedDataIsMalformed(t *testing.T) {
	src := payload(2000)
	for _, c := range compressions[1:] {
		packed := compressed(t, src, c)
		for cut := len(xerialHeader) + 1; cut < len(packed); cut++ {
			_, err := Decompress(nil, packed[:cut], c, 1<<20)
			require.ErrorIs(t, err, ErrMalformed, "%s cut at %d of %d", c, cut, len(packed))
			require.NotErrorIs(t, err, io.EOF)
		}
		requireDecompresses(t, src, packed, c)
	}
}

func TestCodecsReuseTheirStateAndBuffers(t *testing.T) {
	src, packed, out := payload(100<<10), make([]byte, 0, 200<<10), make([]byte, 0, 100<<10)
	for _, c := range compressions {
		// The least of many runs, since a pool may drop its state at any time.
		least := uint64(1 << 30)
		for range 30 {
			var err error
			least = min(least, allocated(func() {
				if packed, err = Compress(packed[:0], src, c, 0); err == nil {
					_, err = Decompress(out, packed, c, len(src))
				}
			}))
			require.NoError(t, err)
		}
		assert.Less(t, least, uint64(16<<10), c)
	}
}

// Codecs that size their state by the number of cores, or run workers, cost gigabytes on a large machine.
// A bubble fails if a goroutine is left, and crashes if it meets a channel made in another.
func TestG4_CodecStateIsBoundedAndRunsNoGoroutine(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(128))
	src := payload(300 << 10)
	roundTrips := func() {
		for _, c := range compressions {
			requireDecompresses(t, src, compressed(t, src, c), c)
		}
	}
	for range 2 {
		bubble.Test(t, func(*testing.T) { assert.Less(t, allocated(roundTrips), uint64(24<<20)) })
	}

	before := liveHeap()
	var callers sync.WaitGroup
	for range 64 {
		callers.Go(roundTrips)
	}
	callers.Wait()
	assert.Less(t, liveHeap(), before+8<<20)
}

func liveHeap() uint64 {
	runtime.GC()
	runtime.GC() // a pool lets go after two collections
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.HeapAlloc
}
