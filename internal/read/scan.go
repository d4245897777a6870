package read

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

// AbortFilter knows which producers are inside an aborted transaction at a point of a response.
type AbortFilter struct {
	coming   []protocol.FetchResponseAbortedTransaction // by first offset
	aborting map[int64]bool
}

// Reset starts on one partition's part of a response, with its list of aborted transactions, which it sorts.
func (f *AbortFilter) Reset(aborted []protocol.FetchResponseAbortedTransaction) {
	slices.SortFunc(aborted, func(a, b protocol.FetchResponseAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	f.coming = aborted
	clear(f.aborting)
}

// Aborted takes the batches in order, and reports whether b belongs to an aborted transaction.
func (f *AbortFilter) Aborted(b *protocol.Batch) (bool, error) {
	for ; len(f.coming) > 0 && f.coming[0].FirstOffset < b.NextOffset(); f.coming = f.coming[1:] {
		if f.aborting == nil {
			f.aborting = map[int64]bool{}
		}
		f.aborting[f.coming[0].ProducerID] = true
	}
	if len(f.aborting) == 0 || !b.Transactional || !f.aborting[b.ProducerID] {
		return false, nil
	}
	marker, err := b.Marker()
	if marker == protocol.AbortMarker {
		delete(f.aborting, b.ProducerID)
	}
	return true, err
}

// scan checks one partition's part of a response, which was fetched at from, and hides its
// aborted batches. The chunk ends before a batch that is cut short, is bad, or begins at or
// after stopAt, if that is not negative. It is valid even with an error.
func (f *AbortFilter) scan(data []byte, from semel.Position, stopAt int64) (ch chunk, err error) {
	ch.end = from
	next, epoch, first, last := from.Offset, from.LeaderEpoch(), 0, 0
	for at := 0; at < len(data); {
		b, size, problem := protocol.NextBatch(data[at:])
		hide := false
		if problem == nil {
			hide, problem = f.Aborted(&b)
		}
		if problem == nil && next > from.Offset && b.BaseOffset < next {
			problem = fmt.Errorf("batch at offset %d: %w: it follows offset %d", b.BaseOffset, protocol.ErrMalformed, next-1)
		}
		hide = hide || b.Control || b.Count == 0 || b.NextOffset() <= from.Offset
		if problem == nil && !hide && b.Compression == protocol.NoCompression { // while the checksum has it in the cache
			if problem = protocol.CheckRecords(b.Data, &b.BatchHeader); problem != nil {
				problem = fmt.Errorf("batch at offset %d: %w", b.BaseOffset, problem)
			}
		}
		if problem != nil {
			if !errors.Is(problem, protocol.ErrPartialBatch) {
				err = problem
			}
			break
		}
		if stopAt >= 0 && b.BaseOffset >= stopAt {
			next = max(next, stopAt) // compaction has left a gap before it
			break
		}
		if hide {
			protocol.Hide(data[at:])
		} else if last == 0 {
			first, last = at, at+size
		} else {
			last = at + size
		}
		if at += size; b.NextOffset() > next {
			next, epoch = b.NextOffset(), b.LeaderEpoch
		}
	}
	if last > 0 {
		ch.raw = data[first:last]
	}
	if next > from.Offset {
		ch.end = semel.Position{Offset: next}.WithLeaderEpoch(epoch)
	}
	return ch, err
}
