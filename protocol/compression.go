package protocol

import (
	"errors"
	"fmt"
)

// Compression is the codec of a batch's records.
type Compression int8

// The codecs.
const (
	NoCompression Compression = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// ErrTooLarge means that a batch would decompress to more than the limit.
var ErrTooLarge = errors.New("the decompressed batch is too large")

type codec struct {
	name               string
	minLevel, maxLevel int // as in Kafka
	compress           func(dst, src []byte, level int) ([]byte, error)
	decompress         func(dst, src []byte, limit int) ([]byte, error)
}

var codecs = [...]codec{
	NoCompression: {"none", 0, 0, compressNone, decompressNone},
	Gzip:          {"gzip", 0, maxGzipLevel, compressGzip, decompressGzip},
	Snappy:        {"snappy", 0, 0, compressSnappy, decompressSnappy},
	LZ4:           {"lz4", 0, 17, compressLZ4, decompressLZ4},
	Zstd:          {"zstd", -131072, 22, compressZstd, decompressZstd},
}

func (c Compression) known() bool { return c >= 0 && int(c) < len(codecs) }

func (c Compression) unknown() error {
	return fmt.Errorf("%w: compression %d is none of gzip, snappy, lz4 and zstd", errors.ErrUnsupported, int8(c))
}

// String returns the codec's name in Kafka's settings.
func (c Compression) String() string {
	if !c.known() {
		return fmt.Sprintf("Compression(%d)", int8(c))
	}
	return codecs[c].name
}

// CheckLevel returns an error unless c is a codec and has the level. Level 0 is every codec's default.
func (c Compression) CheckLevel(level int) error {
	if !c.known() {
		return c.unknown()
	}
	switch k := &codecs[c]; {
	case level >= k.minLevel && level <= k.maxLevel:
		return nil
	case k.maxLevel == 0:
		return fmt.Errorf("compression %s has no levels, but level %d is set", c, level)
	default:
		return fmt.Errorf("compression %s has levels %d to %d, not %d", c, k.minLevel, k.maxLevel, level)
	}
}

// Compress appends the compressed form of src to dst. The two must not overlap.
func Compress(dst, src []byte, c Compression, level int) ([]byte, error) {
	if err := c.CheckLevel(level); err != nil {
		return dst, err
	}
	return codecs[c].compress(dst, src, level)
}

// Decompress appends what src decompresses to, and grows dst by little more than that. If that is more than
// limit bytes, the error is [ErrTooLarge], and memory in proportion to limit was used at most.
// On any error it returns dst as it was.
func Decompress(dst, src []byte, c Compression, limit int) ([]byte, error) {
	if !c.known() {
		return dst, c.unknown()
	}
	out, err := codecs[c].decompress(dst, src, max(limit, 0))
	switch {
	case errors.Is(err, ErrTooLarge):
		return dst, fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, limit)
	case err != nil:
		// The cause is text only: a codec's io.EOF must not pass for the end of a stream.
		return dst, malformed(c.String() + ": " + err.Error())
	}
	return out, nil
}

func compressNone(dst, src []byte, _ int) ([]byte, error) { return append(dst, src...), nil }

func decompressNone(dst, src []byte, limit int) ([]byte, error) {
	if len(src) > limit {
		return nil, ErrTooLarge
	}
	return append(dst, src...), nil
}
