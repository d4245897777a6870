package protocol

import (
	"cmp"
	"errors"

	"github.com/klauspost/compress/zstd"
)

const (
	zstdConcurrency  = 16 // calls at a time in each direction, as each needs megabytes of state
	zstdWindow       = 1 << 20
	zstdBlockSize    = 128 << 10
	zstdDefaultLevel = 3
)

type zstdWriter struct {
	out appender
	w   *zstd.Encoder
}

// Channels that outlive a call are made here, and the encoder is used as a stream, which needs none:
// one made on first use could belong to a testing/synctest bubble, and would crash the next test.
var (
	zstdWriters [zstd.SpeedBestCompression + 1]pool[zstdWriter]
	zstdTurns   = make(chan struct{}, zstdConcurrency)

	// The reader starts no goroutine, and keeps no window: it looks back into its output.
	zstdReader, errZstdReader = zstd.NewReader(nil, zstd.WithDecoderConcurrency(zstdConcurrency), zstd.WithDecodeAllCapLimit(true))
)

func compressZstd(dst, src []byte, level int) (_ []byte, err error) {
	zstdTurns <- struct{}{}
	defer func() { <-zstdTurns }()
	speed := zstd.EncoderLevelFromZstd(cmp.Or(level, zstdDefaultLevel))
	z := zstdWriters[speed].get()
	if z.w == nil {
		z.w, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(speed), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(zstdWindow), zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true))
		if err != nil {
			return dst, err
		}
	}
	defer zstdWriters[speed].put(z)
	z.w.ResetContentSize(&z.out, int64(len(src)))
	return z.out.run(z.w, dst, src)
}

func decompressZstd(dst, src []byte, limit int) ([]byte, error) {
	if errZstdReader != nil {
		return nil, errZstdReader
	}
	var h zstd.Header
	if err := h.Decode(src); err != nil {
		return nil, err
	}
	if h.HasFCS && h.FrameContentSize > uint64(limit) {
		return nil, ErrTooLarge
	}
	s := scratches.get()
	defer s.release()
	if s.buf == nil {
		s.grow(0, limit)
	}
	// Java's frames do not declare their size, so the only way to learn it is to try.
	for {
		out, err := zstdReader.DecodeAll(src, s.buf[:0])
		// Running out of room inside a block is reported as other errors.
		full := errors.Is(err, zstd.ErrDecoderSizeExceeded) || err != nil && len(out)+zstdBlockSize > len(s.buf)
		switch {
		case len(out) > limit || full && len(s.buf) > limit:
			return nil, ErrTooLarge
		case full:
			s.grow(0, limit)
		case err != nil:
			return nil, err
		default:
			return append(dst, out...), nil
		}
	}
}
