package protocol

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/pierrec/lz4/v4"
)

// A pool holds idle state until the garbage collector takes it.
type pool[T any] struct{ idle sync.Pool }

func (p *pool[T]) get() *T {
	if x, ok := p.idle.Get().(*T); ok {
		return x
	}
	return new(T)
}

func (p *pool[T]) put(x *T) { p.idle.Put(x) }

// An appender is where a streaming compressor writes.
type appender struct{ buf []byte }

func (a *appender) Write(p []byte) (int, error) {
	a.buf = append(a.buf, p...)
	return len(p), nil
}

// run passes src through w, which writes to a, and returns dst with the output appended.
func (a *appender) run(w io.WriteCloser, dst, src []byte) ([]byte, error) {
	a.buf = dst
	_, err := w.Write(src)
	err = errors.Join(err, w.Close())
	dst, a.buf = a.buf, nil
	return dst, err
}

// A scratch buffer takes output of unknown size, so that the caller's grows once and by just enough.
type scratch struct{ buf []byte }

const (
	minScratch = 256 << 10
	maxScratch = 8 << 20 // a larger one is not kept
)

var scratches pool[scratch]

func (s *scratch) release() {
	if len(s.buf) <= maxScratch {
		scratches.put(s)
	}
}

// grow enlarges the buffer, keeping its first n bytes. It needs to be only one byte longer than limit.
func (s *scratch) grow(n, limit int) {
	size := limit
	if len(s.buf) < limit/4 {
		size = 4 * len(s.buf)
	}
	buf := make([]byte, max(minScratch, size+1))
	copy(buf, s.buf[:n])
	s.buf = buf
}

// readAll appends all of r to dst.
func readAll(dst []byte, r io.Reader, limit int) ([]byte, error) {
	s := scratches.get()
	defer s.release()
	for n := 0; ; {
		if n == len(s.buf) {
			s.grow(n, limit)
		}
		read, err := r.Read(s.buf[n:])
		switch n += read; {
		case n > limit:
			return nil, ErrTooLarge
		case errors.Is(err, io.EOF):
			return append(dst, s.buf[:n]...), nil
		case err != nil:
			return nil, err
		}
	}
}

const maxGzipLevel = gzip.BestCompression

type gzipWriter struct {
	out appender
	w   *gzip.Writer
}

type gzipReader struct {
	in bytes.Reader
	r  gzip.Reader
}

var (
	gzipWriters [maxGzipLevel + 1]pool[gzipWriter]
	gzipReaders pool[gzipReader]
)

func compressGzip(dst, src []byte, level int) (_ []byte, err error) {
	z := gzipWriters[level].get()
	if z.w == nil {
		if z.w, err = gzip.NewWriterLevel(nil, cmp.Or(level, gzip.DefaultCompression)); err != nil {
			return dst, err
		}
	}
	defer gzipWriters[level].put(z)
	z.w.Reset(&z.out)
	return z.out.run(z.w, dst, src)
}

func decompressGzip(dst, src []byte, limit int) ([]byte, error) {
	z := gzipReaders.get()
	defer gzipReaders.put(z)
	defer z.in.Reset(nil)
	z.in.Reset(src)
	if err := z.r.Reset(&z.in); err != nil {
		return nil, err
	}
	return readAll(dst, &z.r, limit)
}

type lz4Writer struct {
	out appender
	w   *lz4.Writer
}

type lz4Reader struct {
	in bytes.Reader
	r  *lz4.Reader
}

var (
	lz4Levels  = [...]lz4.CompressionLevel{lz4.Fast, lz4.Level1, lz4.Level2, lz4.Level3, lz4.Level4, lz4.Level5, lz4.Level6, lz4.Level7, lz4.Level8, lz4.Level9}
	lz4Writers [len(lz4Levels)]pool[lz4Writer]
	lz4Readers pool[lz4Reader]
)

func compressLZ4(dst, src []byte, level int) ([]byte, error) {
	level = min(level, len(lz4Levels)-1)
	z := lz4Writers[level].get()
	if z.w == nil {
		// Java allocates a block of the declared size for each reader. The batch has a checksum of its own.
		z.w = lz4.NewWriter(nil)
		if err := z.w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false), lz4.CompressionLevelOption(lz4Levels[level])); err != nil {
			return dst, err
		}
	}
	defer lz4Writers[level].put(z)
	z.w.Reset(&z.out)
	return z.out.run(z.w, dst, src)
}

func decompressLZ4(dst, src []byte, limit int) ([]byte, error) {
	z := lz4Readers.get()
	if z.r == nil {
		z.r = lz4.NewReader(nil)
	}
	defer lz4Readers.put(z)
	defer z.in.Reset(nil)
	z.in.Reset(src)
	z.r.Reset(&z.in)
	return readAll(dst, z.r, limit)
}
