package read

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

// A chunk is what is left to deliver of one partition's part of a response.
type chunk struct {
	open   protocol.Batch // delivered in part: Data is uncompressed, and it and Count are the rest
	raw    []byte         // whole batches after it, checked as far as they can be while compressed; the last is not hidden
	end    semel.Position
	buffer *buffer // that raw points into, or nil
}

// chunkOverhead makes a flood of tiny chunks count for what it takes.
const chunkOverhead = 256

func (ch *chunk) size() int   { return len(ch.open.Data) + len(ch.raw) + chunkOverhead }
func (ch *chunk) empty() bool { return ch.open.Count == 0 && len(ch.raw) == 0 }

// slabBytes is the size of the allocations that small decompressed batches share.
const slabBytes = 64 << 10

// A cutter decompresses and checks as many records as one Poll may deliver.
type cutter struct {
	records, inflate int // what this Poll may still deliver, and decompress
	taken            int // bytes, by the last cut
	maxBatch         int
	reuse            bool
	arena            []byte // decompressed records go after its length
	arenaBytes       int
}

func (k *cutter) reset(records, inflate int, config *Config) {
	k.records, k.inflate, k.maxBatch, k.reuse = records, inflate, config.MaxBatchBytes, config.ReuseBuffers
	if k.arenaBytes = slabBytes; k.reuse {
		k.arena, k.arenaBytes = k.arena[:0], 2*inflate
	}
}

func (k *cutter) full() bool { return k.records <= 0 || k.inflate <= 0 }

// cut appends runs from the front of ch, which begins at position, and advances both.
// It returns the number of records, which are good even if what follows them is not.
func (k *cutter) cut(ch *chunk, position *semel.Position, runs *[]run) (records int, err error) {
	k.taken = 0
	extends := false // the last run reaches up to the next batch of ch.raw
	for k.records > 0 {
		b, fresh := &ch.open, ch.open.Count == 0
		if fresh {
			if len(ch.raw) == 0 || k.inflate <= 0 {
				break
			}
			if err := k.openNext(ch, position.Offset); err != nil {
				return records, err
			}
		}
		next := b.NextOffset()
		if n := min(int(b.Count), k.records); n > 0 {
			if extends && b.Compression == protocol.NoCompression {
				(*runs)[len(*runs)-1].count += n
			} else {
				*runs = append(*runs, run{head: *b, more: ch.raw, count: n})
			}
			extends, records, k.records = true, records+n, k.records-n
			k.taken += len(b.Data)
			if n < int(b.Count) {
				next = skip(b, n, next)
			} else {
				b.Data, b.Count = nil, 0
			}
			k.taken -= len(b.Data)
		}
		if fresh && k.reuse && b.Count > 0 && b.Compression != protocol.NoCompression {
			b.Data = bytes.Clone(b.Data) // the next Poll overwrites the arena
		}
		*position = semel.Position{Offset: next}.WithLeaderEpoch(b.LeaderEpoch)
	}
	return records, nil
}

// openNext makes the next batch the open one, without its records before from. A hidden one has none.
func (k *cutter) openNext(ch *chunk, from int64) (err error) {
	b := &ch.open
	ch.raw = ch.raw[b.Reread(ch.raw):]
	if b.Control {
		b.Data, b.Count = nil, 0
		return nil
	}
	if b.Compression != protocol.NoCompression {
		if b.Data, err = k.decompress(b); err == nil {
			err = protocol.CheckRecords(b.Data, &b.BatchHeader)
		}
	}
	if errors.Is(err, protocol.ErrTooLarge) {
		err = fmt.Errorf("%w; raise MaxBatchBytes", err)
	}
	if err != nil {
		return fmt.Errorf("batch at offset %d: %w", b.BaseOffset, err)
	}
	if b.BaseOffset < from {
		skip(b, int(b.Count), from)
	}
	return nil
}

func (k *cutter) decompress(b *protocol.Batch) ([]byte, error) {
	room := k.arena[len(k.arena):]
	data, err := protocol.Decompress(room, b.Data, b.Compression, k.maxBatch)
	switch k.inflate -= len(data); {
	case len(data) <= cap(room):
		k.arena = k.arena[:len(k.arena)+len(data)]
	case k.reuse && k.arena == nil, !k.reuse && len(data) < slabBytes/8:
		k.arena = make([]byte, 0, k.arenaBytes)
	}
	return data, err
}

// skip drops up to n checked records from the front of b, as long as they lie before the
// offset until. It returns the offset after the last.
func skip(b *protocol.Batch, n int, until int64) (next int64) {
	var r protocol.RawRecord
	for ; n > 0; n-- {
		size, _ := r.Decode(b.Data)
		offset := b.BaseOffset + int64(r.OffsetDelta)
		if offset >= until {
			break
		}
		b.Data, b.Count, next = b.Data[size:], b.Count-1, offset+1
	}
	return next
}
