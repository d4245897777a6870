package protocol

import (
	"bytes"
	"errors"
	"slices"

	"github.com/klauspost/compress/s2"
)

// Java frames snappy as the xerial library does: a header, then blocks that each follow their length.
const (
	xerialMagic     = "\x82SNAPPY\x00"
	xerialHeader    = xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01" // its version, and the oldest that can read it
	xerialBlockSize = 32 << 10
)

// maxSnappyRatio is above what snappy can reach: 64 bytes from 3.
const maxSnappyRatio = 22

func compressSnappy(dst, src []byte, _ int) ([]byte, error) {
	dst = append(dst, xerialHeader...)
	for block := range slices.Chunk(src, xerialBlockSize) {
		dst = slices.Grow(dst, 4+s2.MaxEncodedLen(len(block)))
		size := len(s2.EncodeSnappy(dst[len(dst)+4:cap(dst)], block))
		dst = be.AppendUint32(dst, uint32(size))
		dst = dst[:len(dst)+size]
	}
	return dst, nil
}

func decompressSnappy(dst, src []byte, limit int) ([]byte, error) {
	total := 0
	err := snappyBlocks(src, func(block []byte) error {
		size, err := s2.DecodedLen(block)
		switch {
		case size > limit-total:
			return ErrTooLarge
		case size/maxSnappyRatio > len(block):
			return errors.New("a block declares more than it can hold")
		}
		total += size
		return err
	})
	if err != nil {
		return nil, err
	}
	dst = slices.Grow(dst, total)
	err = snappyBlocks(src, func(block []byte) error {
		out, err := s2.Decode(dst[len(dst):], block)
		dst = dst[:len(dst)+len(out)]
		return err
	})
	return dst, err
}

// snappyBlocks visits the blocks of xerial streams, or src itself if it is one bare block.
func snappyBlocks(src []byte, visit func(block []byte) error) error {
	if !bytes.HasPrefix(src, []byte(xerialMagic)) {
		return visit(src)
	}
	for len(src) > 0 {
		if len(src) >= len(xerialHeader) && bytes.HasPrefix(src, []byte(xerialMagic)) {
			src = src[len(xerialHeader):]
			continue
		}
		if len(src) < 4 || int64(be.Uint32(src)) > int64(len(src)-4) {
			return errors.New("a block is cut short")
		}
		end := 4 + int(be.Uint32(src))
		if err := visit(src[4:end]); err != nil {
			return err
		}
		src = src[end:]
	}
	return nil
}
