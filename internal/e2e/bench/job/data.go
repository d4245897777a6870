package job

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"math/rand/v2"
)

// Shape describes a job's records.
type Shape struct {
	Size    int  // of a value
	Keys    int  // how many different 8-byte keys; a multiple of the number of partitions
	NoKeys  bool // send null keys
	Headers int
	Text    bool // values compress, as JSON does; otherwise they are random bytes
	Span    int  // a power of two: values repeat after so many bytes
}

// Pool makes the bytes that values are cut from.
func (s Shape) Pool() []byte {
	pool := make([]byte, s.Span+s.Size)
	source := rand.NewChaCha8([32]byte{})
	if !s.Text {
		_, _ = source.Read(pool)
		return pool
	}
	random, currencies := rand.New(source), []string{"EUR", "USD", "GBP", "JPY"}
	for text := pool; len(text) > 0; {
		text = text[copy(text, fmt.Sprintf(`{"account":"acct-%05d","amount":%d,"currency":%q,"status":"settled"}`,
			random.IntN(100000), random.IntN(10000), currencies[random.IntN(len(currencies))])):]
	}
	return pool
}

// Header is the name and value of a record header.
type Header struct {
	Key   string
	Value []byte
}

// HeaderList returns the headers of every record, each converted to a client's own type.
func HeaderList[H any](s Shape, convert func(Header) H) (headers []H) {
	for i := range s.Headers {
		headers = append(headers, convert(Header{fmt.Sprint("header-", i), fmt.Appendf(nil, "value-%010d", i)}))
	}
	return headers
}

// Data is an endless numbered series of records. Making one takes two slicings and no allocation.
//
// Work is dealt out in lanes, which are goroutines when sending and partitions when reading: of n
// lanes, lane l has records l, l+n, l+2n and so on. A count for each lane thus names a set of records.
type Data struct {
	Shape
	pool, keys []byte
}

// NewData returns the records of a shape, given its Pool.
func NewData(s Shape, pool []byte) *Data {
	d := &Data{Shape: s, pool: pool, keys: make([]byte, 0, 8*s.Keys)}
	for k := range s.Keys {
		d.keys = binary.BigEndian.AppendUint64(d.keys, uint64(k))
	}
	return d
}

// Record returns record i.
func (d *Data) Record(i int) (key, value []byte) {
	if !d.NoKeys {
		k := 8 * (uint32(i) % uint32(d.Keys))
		key = d.keys[k : k+8 : k+8]
	}
	v := i * (d.Size | 1) & (d.Span - 1)
	return key, d.pool[v : v+d.Size : v+d.Size]
}

// Sum returns the sum of the digests of the records that counts names; with totals, of what a
// Totals job makes of them.
func (d *Data) Sum(counts []int, totals bool) (sum uint64) {
	var headers uint64
	for _, digest := range HeaderList(d.Shape, func(h Header) uint64 { return Digest(nil, h.Value) }) {
		headers += digest
	}
	state := map[string][]byte{}
	for lane, count := range counts {
		for n := range count {
			key, value := d.Record(lane + n*len(counts))
			if totals {
				value = addToTotal(state[string(key)], value)
				state[string(key)] = value
			}
			sum += Digest(key, value) + headers
		}
	}
	return sum
}

// addToTotal adds a value's first byte to an 8-byte total, in place unless that is nil.
func addToTotal(total, value []byte) []byte {
	if total == nil {
		total = make([]byte, 8)
	}
	binary.BigEndian.PutUint64(total, binary.BigEndian.Uint64(total)+uint64(value[0]))
	return total
}

// Digest depends on every byte of a record, and is cheap enough to take on the clock.
func Digest(key, value []byte) uint64 {
	h := fold(fold(uint64(len(value)), key), value) * 0x9e3779b97f4a7c15
	return h ^ h>>32
}

func fold(h uint64, b []byte) uint64 {
	for ; len(b) >= 8; b = b[8:] {
		h = bits.RotateLeft64(h, 5) + binary.LittleEndian.Uint64(b)
	}
	for _, c := range b {
		h = bits.RotateLeft64(h, 5) + uint64(c)
	}
	return h
}
