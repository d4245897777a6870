package read

import (
	"iter"
	"sync/atomic"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

// Batch is the result of one Poll.
type Batch struct {
	consumer *Consumer
	parts    []Part
	runs     []run
	records  int
	drained  atomic.Bool // All has run to the end
	claimed  bool        // guarded by the consumer's mutex
}

// Part is what a batch holds of one partition. It never changes, and unless ReuseBuffers
// is set, any goroutine may read it for as long as it likes.
type Part struct {
	Grant      *Grant
	Start, End semel.Position
	Len        int  // records; none if it only moves past markers and aborted data
	Bytes      int  // about the records' size, uncompressed
	AtEnd      bool // nothing more was known to be waiting in the partition

	moves uint64
	runs  []run
}

// A run is checked records that lie together: those of head, and then, up to count in all,
// those of the uncompressed batches in more.
type run struct {
	head  protocol.Batch // Data is uncompressed, and it and Count leave out what was delivered before
	more  []byte
	count int
}

// Parts returns the batch by partition, each at most once. Do not modify it.
func (b *Batch) Parts() []Part { return b.parts }

// Len returns the number of records.
func (b *Batch) Len() int { return b.records }

// All yields the records, each partition's in order.
func (b *Batch) All() iter.Seq[semel.Record] {
	return func(yield func(semel.Record) bool) {
		for i := range b.parts {
			if !b.parts[i].Each(yield) {
				return
			}
		}
		b.drained.Store(true)
	}
}

// StartOffsets returns where the batch begins in each of its partitions.
func (b *Batch) StartOffsets() semel.Offsets {
	return offsetsOf(b.parts, func(p *Part) semel.Position { return p.Start })
}

// Offsets returns where it ends.
func (b *Batch) Offsets() semel.Offsets {
	return offsetsOf(b.parts, func(p *Part) semel.Position { return p.End })
}

func offsetsOf(parts []Part, pick func(*Part) semel.Position) semel.Offsets {
	offsets := make(semel.Offsets, len(parts))
	for i := range parts {
		offsets[parts[i].Grant.TopicPartition] = pick(&parts[i])
	}
	return offsets
}

// Rewind has the batch delivered again, except for grants that have ended. A batch that
// was given to a transaction shares its fate instead.
func (b *Batch) Rewind() {
	c := b.consumer
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.unlock()
	for i := range b.parts {
		// Under InTransaction, a later Poll has seen to a batch that is no longer in hand.
		if c.config.Commits != InTransaction || !b.claimed && c.inHand == b {
			c.rewind(b.parts[i].Grant, b.parts[i].Start)
		}
	}
}

// rewind never moves forward, so batches can be rewound in any order.
func (c *Consumer) rewind(g *Grant, to semel.Position) {
	if !g.Ended() && g.located() && !g.obsolete() && to.Offset < g.position.Offset {
		c.move(g, to)
	}
}

// Stale reports whether the grant has ended, or been sought or rewound, since the part was polled.
func (p *Part) Stale() bool { return p.Grant.Ended() || p.Grant.moves.Load() != p.moves }

// All yields the part's records, in order.
func (p *Part) All() iter.Seq[semel.Record] {
	return func(yield func(semel.Record) bool) { p.Each(yield) }
}

// LogAppendTime reports whether the broker set the times of the part's records.
func (p *Part) LogAppendTime() bool { return len(p.runs) > 0 && p.runs[0].head.LogAppendTime }

// After returns the position that follows one of the part's records.
func (p *Part) After(offset int64) semel.Position {
	after := semel.Position{Offset: offset + 1}
	if epoch := p.End.LeaderEpoch(); epoch == p.runs[0].head.LeaderEpoch {
		return after.WithLeaderEpoch(epoch)
	}
	return after // the part spans a change of leader; no epoch is safer than a wrong one
}

// Each passes the records to yield until that returns false, and reports whether it never did.
func (p *Part) Each(yield func(semel.Record) bool) bool {
	d := decoder{record: semel.Record{Topic: p.Grant.Topic, Partition: p.Grant.Partition}, millis: -1, left: p.Len}
	for i := range p.runs {
		b, more := p.runs[i].head, p.runs[i].more
		for left := p.runs[i].count; ; more = more[b.Reread(more):] {
			if b.Control {
				continue
			}
			n := min(left, int(b.Count))
			if !d.decode(&b, n, yield) {
				return false
			}
			if left -= n; left == 0 {
				break
			}
		}
	}
	return true
}

// headerSlab is how many headers are allocated at a time.
const headerSlab = 256

// A decoder keeps what one record can reuse of the one before.
type decoder struct {
	record  semel.Record
	millis  int64          // of record.Time
	headers []semel.Header // the last ones, with room for more after them
	left    int
}

func (d *decoder) decode(b *protocol.Batch, n int, yield func(semel.Record) bool) bool {
	var raw protocol.RawRecord
	r := &d.record
	for data := b.Data; n > 0; n-- {
		size, _ := raw.Decode(data) // Poll has checked it
		data = data[size:]
		r.Offset, r.Key, r.Value, r.Headers = b.BaseOffset+int64(raw.OffsetDelta), raw.Key, raw.Value, nil
		millis := b.BaseTimestamp + raw.TimestampDelta
		if b.LogAppendTime {
			millis = b.MaxTimestamp
		}
		if millis != d.millis {
			if d.millis, r.Time = millis, time.UnixMilli(millis); millis == -1 {
				r.Time = time.Time{}
			}
		}
		if raw.HeaderCount > 0 {
			r.Headers = d.decodeHeaders(&raw)
		}
		if d.left--; !yield(*r) {
			return false
		}
	}
	return true
}

func (d *decoder) decodeHeaders(raw *protocol.RawRecord) []semel.Header {
	room := d.headers[len(d.headers):]
	if n := raw.HeaderCount; cap(room) < n {
		room = make([]semel.Header, 0, n*min(d.left, max(1, headerSlab/n)))
	}
	d.headers = raw.AppendHeaders(room, d.headers...)
	return d.headers[:len(d.headers):len(d.headers)]
}
