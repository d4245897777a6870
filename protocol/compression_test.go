package protocol

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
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
