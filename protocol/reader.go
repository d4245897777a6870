package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
)

// ErrMalformed is wrapped by every error about bytes that break the wire format.
var ErrMalformed = errors.New("malformed data")

func malformed(cause string) error { return fmt.Errorf("%w: %s", ErrMalformed, cause) }

// A message's arrays may take arrayFactor times its size, plus arraySlack, in memory.
// The densest real responses need about half of that.
const (
	arrayFactor = 8
	arraySlack  = 256 << 10
)

// A reader takes a message's fields off the front of src. After an error it reads zeros.
type reader struct {
	src      []byte
	flexible bool
	budget   int64 // bytes that arrays may still take
	err      error
}

func newReader(src []byte, flexible bool) *reader {
	return &reader{src: src, flexible: flexible, budget: arrayFactor*int64(len(src)) + arraySlack}
}

func (r *reader) fail(cause string) {
	if r.err == nil {
		r.err = malformed(cause)
	}
	r.src = nil
}

var zeros UUID

// fixed takes n bytes, at most those of a UUID.
func (r *reader) fixed(n int) []byte {
	if len(r.src) < n {
		r.fail("it ends early")
		return zeros[:n]
	}
	return r.take(n)
}

// take returns the next n bytes, where n has been checked; nil if n is negative.
func (r *reader) take(n int) []byte {
	if n < 0 {
		return nil
	}
	b := r.src[:n:n]
	r.src = r.src[n:]
	return b
}

func (r *reader) bool() bool   { return r.int8() != 0 }
func (r *reader) int8() int8   { return int8(r.fixed(1)[0]) }
func (r *reader) int16() int16 { return int16(binary.BigEndian.Uint16(r.fixed(2))) }
func (r *reader) int32() int32 { return int32(binary.BigEndian.Uint32(r.fixed(4))) }
func (r *reader) int64() int64 { return int64(binary.BigEndian.Uint64(r.fixed(8))) }
func (r *reader) uuid() UUID   { return UUID(r.fixed(16)) }

func (r *reader) uvarint() uint32 {
	x, n := binary.Uvarint(r.src)
	if n <= 0 || x > math.MaxUint32 {
		r.fail("a varint is cut or too large")
		return 0
	}
	r.src = r.src[n:]
	return uint32(x)
}

// checked returns a length that the bytes left can hold, or -1 for null or an error.
func (r *reader) checked(n int64) int {
	if n < -1 || n > int64(len(r.src)) {
		r.fail(fmt.Sprintf("a length of %d with %d bytes left", n, len(r.src)))
		return -1
	}
	return int(n)
}

func (r *reader) length() int {
	if r.flexible {
		return r.checked(int64(r.uvarint()) - 1)
	}
	return r.checked(int64(r.int32()))
}

func (r *reader) bytes() []byte { return r.take(r.length()) }

func (r *reader) string() string {
	if r.flexible {
		return string(r.bytes())
	}
	return string(r.take(r.checked(int64(r.int16()))))
}

// tags calls read for each tagged field, with r confined to it. What read leaves is skipped.
func (r *reader) tags(read func(tag uint32)) {
	if !r.flexible {
		return
	}
	for n := r.uvarint(); n > 0 && r.err == nil; n-- {
		tag := r.uvarint()
		value := r.take(r.checked(int64(r.uvarint())))
		rest := r.src
		r.src = value
		read(tag)
		if r.err == nil {
			r.src = rest
		}
	}
}

func (r *reader) skipTags() { r.tags(func(uint32) {}) }

// makeArray reads a count and returns that many zero elements, if the budget allows them.
func makeArray[T any](r *reader) []T {
	n := r.length()
	if n < 0 {
		return nil
	}
	if r.budget -= int64(n) * int64(reflect.TypeFor[T]().Size()); r.budget < 0 {
		r.fail(fmt.Sprintf("an array of %d elements is too large for the message", n))
		return nil
	}
	return make([]T, n)
}

func readArray[T any](r *reader, version int16, decode func(*T, *reader, int16)) []T {
	array := makeArray[T](r)
	for i := 0; i < len(array) && r.err == nil; i++ {
		decode(&array[i], r, version)
	}
	return array
}

func readValues[T any](r *reader, read func() T) []T {
	array := makeArray[T](r)
	for i := 0; i < len(array) && r.err == nil; i++ {
		array[i] = read()
	}
	return array
}

func readNullable[T any](r *reader, version int16, decode func(*T, *reader, int16)) *T {
	if r.int8() < 0 {
		return nil
	}
	value := new(T)
	decode(value, r, version)
	return value
}
