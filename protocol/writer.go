package protocol

import (
	"encoding/binary"
	"fmt"
	"math"
	"net"
)

// spliceSize is the size from which records are referred to rather than copied into a frame.
const spliceSize = 4 << 10

// A Writer frames requests. Its zero value is ready, and once it has grown it does not allocate.
type Writer struct {
	buf      []byte
	splices  []splice
	parts    net.Buffers
	flexible bool
	err      error
}

// A splice is records that belong before buf[at].
type splice struct {
	at      int
	records []byte
}

// Frame returns a request's size, header and body. The result is valid until the next call, and refers
// to the request's larger record batches. It is nil if the request cannot be encoded; see [Writer.Err].
func (w *Writer) Frame(req Request, version int16, correlationID int32, clientID string) net.Buffers {
	key := req.Key()
	clear(w.parts)
	*w = Writer{buf: w.buf[:0], splices: w.splices[:0], parts: w.parts[:0], err: key.check(version)}
	w.int32(0) // the size
	w.int16(int16(key))
	w.int16(version)
	w.int32(correlationID)
	w.string(clientID) // not compact in any version
	w.flexible = key.Flexible(version)
	w.noTags()
	req.Encode(w, version)

	from, size := 0, int64(len(w.buf)-4)
	for _, s := range w.splices {
		w.parts = append(w.parts, w.buf[from:s.at], s.records)
		from = s.at
		size += int64(len(s.records))
	}
	clear(w.splices)
	if from < len(w.buf) {
		w.parts = append(w.parts, w.buf[from:])
	}
	if size > math.MaxInt32 {
		w.err = fmt.Errorf("a request of %d bytes is larger than Kafka allows", size)
	}
	if w.err != nil {
		return nil
	}
	binary.BigEndian.PutUint32(w.buf, uint32(size))
	return w.parts
}

// Err returns why the last [Writer.Frame] was nil. Sending the same request again cannot help.
func (w *Writer) Err() error { return w.err }

func (w *Writer) int8(x int8)   { w.buf = append(w.buf, byte(x)) }
func (w *Writer) int16(x int16) { w.buf = binary.BigEndian.AppendUint16(w.buf, uint16(x)) }
func (w *Writer) int32(x int32) { w.buf = binary.BigEndian.AppendUint32(w.buf, uint32(x)) }
func (w *Writer) int64(x int64) { w.buf = binary.BigEndian.AppendUint64(w.buf, uint64(x)) }
func (w *Writer) uuid(x UUID)   { w.buf = append(w.buf, x[:]...) }

func (w *Writer) bool(x bool) {
	if x {
		w.int8(1)
	} else {
		w.int8(0)
	}
}

// length writes the length of bytes or an array; -1 is null.
func (w *Writer) length(n int) {
	if w.flexible {
		w.buf = binary.AppendUvarint(w.buf, uint64(n+1))
	} else {
		w.int32(int32(n))
	}
}

func (w *Writer) stringLength(n int) {
	if w.flexible {
		w.length(n)
	} else {
		w.int16(int16(n))
	}
}

func (w *Writer) string(s string) {
	if len(s) > math.MaxInt16 {
		w.err = fmt.Errorf("the name %.20q… has %d bytes, and Kafka allows %d", s, len(s), math.MaxInt16)
	}
	w.stringLength(len(s))
	w.buf = append(w.buf, s...)
}

func (w *Writer) nullableString(s string) {
	if s == "" {
		w.stringLength(-1)
	} else {
		w.string(s)
	}
}

func (w *Writer) bytes(b []byte) {
	w.length(len(b))
	w.buf = append(w.buf, b...)
}

func (w *Writer) records(b []byte) {
	if len(b) < spliceSize {
		w.bytes(b)
		return
	}
	w.length(len(b))
	w.splices = append(w.splices, splice{len(w.buf), b})
}

func (w *Writer) noTags() {
	if w.flexible {
		w.int8(0)
	}
}
