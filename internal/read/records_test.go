package read

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

// A testLog is a partition's log, as a broker would serve it.
type testLog struct {
	data    []byte
	starts  []int // of the batches
	next    int64
	aborted []protocol.FetchResponseAbortedTransaction
}

const plain = -1 // in place of a producer ID

// add appends a batch that spans so many offsets, and has a record at each of the deltas.
func (l *testLog) add(h protocol.BatchHeader, span int32, key []byte, deltas ...int32) (offsets []int64) {
	var records []byte
	for _, delta := range deltas {
		offsets = append(offsets, l.next+int64(delta))
		value := fmt.Append(nil, l.next+int64(delta))
		records = protocol.AppendRecordPrefix(records, protocol.RecordBodySize(key, value, nil), 0, delta)
		records = protocol.AppendRecordBody(records, key, value, nil)
	}
	batch, _ := protocol.Compress(make([]byte, protocol.BatchHeaderSize), records, h.Compression, 0)
	h.BaseOffset, h.LastOffsetDelta, h.Count, h.Transactional = l.next, span-1, int32(len(deltas)), h.ProducerID != plain
	h.Seal(batch)
	l.starts, l.data, l.next = append(l.starts, len(l.data)), append(l.data, batch...), l.next+int64(span)
	return offsets
}

func (l *testLog) write(producer int64) { l.add(protocol.BatchHeader{ProducerID: producer}, 1, nil, 0) }

func (l *testLog) mark(producer int64, commit bool) {
	key := []byte{0, 0, 0, 0}
	if commit {
		key[3] = 1
	}
	l.add(protocol.BatchHeader{ProducerID: producer, Control: true}, 1, key, 0)
}

func (l *testLog) listAborted(producer, first int64) {
	l.aborted = append(l.aborted, protocol.FetchResponseAbortedTransaction{ProducerID: producer, FirstOffset: first})
}

// deliver takes data through the fetcher's and Poll's steps, so many records at a time.
func deliver(data []byte, aborted []protocol.FetchResponseAbortedTransaction, from int64, limit int, reuse bool) (offsets []int64, end int64, err error) {
	var filter AbortFilter
	var k cutter
	filter.Reset(aborted)
	position := semel.Position{Offset: from}
	ch, err := filter.scan(bytes.Clone(data), position, -1)
	for !ch.empty() {
		k.reset(limit, 100, &Config{MaxBatchBytes: 1 << 16, ReuseBuffers: reuse})
		part := Part{Grant: &Grant{}}
		var cutErr error
		part.Len, cutErr = k.cut(&ch, &position, &part.runs)
		before := len(offsets)
		for r := range part.All() {
			offsets = append(offsets, r.Offset)
		}
		switch n := len(offsets) - before; {
		case n != part.Len || n > limit || n > 0 && offsets[len(offsets)-1] >= position.Offset:
			panic(fmt.Sprint("a part of ", part.Len, " that ends at ", position.Offset, " held ", offsets[before:]))
		case cutErr != nil:
			return offsets, position.Offset, cutErr
		}
	}
	return offsets, ch.end.Offset, err
}

func (l *testLog) expect(t *testing.T, from int64, want ...int64) {
	t.Helper()
	offsets, end, err := deliver(l.data, l.aborted, from, math.MaxInt, false)
	require.NoError(t, err)
	require.Equal(t, want, offsets)
	require.Equal(t, l.next, end)
}

// Neither a marker without data nor an entry without data may hide what the producer commits next.
func TestD3_UnmatchedMarkersAndEntries(t *testing.T) {
	var l testLog
	l.mark(7, false)
	l.write(7)
	l.mark(7, true)
	l.expect(t, 0, 1)

	l = testLog{next: 10}
	l.listAborted(7, 4) // it wrote before the fetch offset, which is its marker
	l.listAborted(8, 2) // it has nothing in this response
	l.mark(7, false)
	l.write(7)
	l.write(plain)
	l.expect(t, 10, 11, 12)
}

func TestD5_NextOffsetComesFromTheHeader(t *testing.T) {
	l := testLog{next: 5}
	l.add(protocol.BatchHeader{ProducerID: plain}, 10, nil, 2, 4)
	l.add(protocol.BatchHeader{ProducerID: 7}, 3, nil)
	l.add(protocol.BatchHeader{ProducerID: 7, Control: true}, 1, nil)
	l.expect(t, 0, 7, 9)
	l.expect(t, 8, 9)
	l.expect(t, 12)
}

func TestD6_ResponseCutAtEveryByte(t *testing.T) {
	var l testLog
	l.write(plain)
	l.add(protocol.BatchHeader{ProducerID: plain}, 2, nil, 0, 1)
	for size := l.starts[1]; size < len(l.data); size++ {
		offsets, end, err := deliver(l.data[:size], nil, 0, math.MaxInt, false)
		require.NoError(t, err)
		require.Equal(t, []int64{0}, offsets)
		require.Equal(t, int64(1), end)
	}
}

// No checksum covers a batch's offset.
func TestD7_BatchesOutOfOrder(t *testing.T) {
	var l testLog
	l.write(plain)
	l.write(plain)
	binary.BigEndian.PutUint64(l.data[l.starts[1]:], 0)
	offsets, _, err := deliver(l.data, nil, 0, math.MaxInt, false)
	require.Equal(t, []int64{0}, offsets)
	require.ErrorIs(t, err, protocol.ErrMalformed)
}

func TestStopAtEndsBeforeAGap(t *testing.T) {
	var l testLog
	l.write(plain)
	l.next = 9
	l.write(plain)
	ch, err := new(AbortFilter).scan(l.data, semel.Position{}, 5)
	require.NoError(t, err)
	require.Equal(t, int64(5), ch.end.Offset)
	require.Len(t, ch.raw, l.starts[1])
}

// randomLog interleaves plain and transactional producers in every codec, with compaction's gaps.
func randomLog(random *rand.Rand) (l testLog, committed []int64) {
	open, first := map[int64][]int64{}, map[int64]int64{}
	end := func(producer int64) {
		commit := random.IntN(2) == 0
		if began, wrote := first[producer]; wrote && !commit {
			l.listAborted(producer, began)
		} else if commit {
			committed = append(committed, open[producer]...)
		}
		l.mark(producer, commit)
		delete(open, producer)
		delete(first, producer)
	}
	for range 30 {
		producer := random.Int64N(4) - 1
		if producer != plain && random.IntN(3) == 0 {
			end(producer)
			continue
		}
		if _, wrote := first[producer]; !wrote {
			first[producer] = l.next
		}
		deltas := slices.DeleteFunc([]int32{0, 1, 2, 3, 4}, func(int32) bool { return random.IntN(3) == 0 })
		h := protocol.BatchHeader{ProducerID: producer, Compression: protocol.Compression(max(0, random.IntN(9)-4))}
		open[producer] = append(open[producer], l.add(h, 5, nil, deltas...)...)
		l.next += random.Int64N(2)
	}
	for producer := range int64(3) {
		end(producer)
	}
	random.Shuffle(len(l.aborted), func(i, j int) { l.aborted[i], l.aborted[j] = l.aborted[j], l.aborted[i] })
	return l, slices.Sorted(slices.Values(append(committed, open[plain]...)))
}

func TestD1_D2_ExactlyTheCommittedRecordsComeOut(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		l, committed := randomLog(random)
		from := random.Int64N(12)
		offsets, end, err := deliver(l.data, l.aborted, from, 1+random.IntN(20), seed%2 == 0)
		require.NoError(t, err, "seed %d", seed)
		require.Equal(t, slices.DeleteFunc(committed, func(offset int64) bool { return offset < from }), offsets, "seed %d", seed)
		require.Equal(t, l.next, end, "seed %d", seed)
	}
}

func TestRecordsCostNoAllocation(t *testing.T) {
	var l testLog
	for range 5000 {
		l.write(plain)
	}
	var filter AbortFilter
	var k cutter
	part, records := Part{Grant: &Grant{}}, 0
	require.Zero(t, testing.AllocsPerRun(5, func() {
		ch, _ := filter.scan(l.data, semel.Position{}, -1)
		k.reset(math.MaxInt, 1, &Config{})
		part.runs, records = part.runs[:0], 0
		_, _ = k.cut(&ch, new(semel.Position), &part.runs)
		for range part.All() {
			records++
		}
	}))
	require.Equal(t, 5000, records)
}

// The checksums are made right, or the fuzzer would never get past them.
func FuzzResponse(f *testing.F) {
	l, _ := randomLog(rand.New(rand.NewPCG(1, 0)))
	f.Add(l.data[:l.starts[6]], int64(3), uint8(2))
	f.Fuzz(func(t *testing.T, data []byte, from int64, limit uint8) {
		data = bytes.Clone(data)
		for rest := data; len(rest) >= protocol.BatchHeaderSize; {
			size := 12 + int64(binary.BigEndian.Uint32(rest[8:]))
			if size < protocol.BatchHeaderSize || size > int64(len(rest)) {
				break
			}
			var b protocol.Batch
			b.Reread(rest)
			b.Seal(rest[:size])
			rest = rest[size:]
		}
		from = max(from, 0)
		offsets, end, _ := deliver(data, slices.Clone(l.aborted), from, int(limit)+1, limit%2 == 0)
		for _, offset := range offsets {
			require.GreaterOrEqual(t, offset, from)
			from = offset + 1
		}
		require.GreaterOrEqual(t, end, from)
	})
}
