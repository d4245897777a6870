package send

import (
	"context"
	"time"

	"github.com/semel/semel/protocol"
)

// Routed is one of a run of records whose partitions have been chosen, and whose bodies,
// from protocol.AppendRecordBody, lie one after another.
type Routed struct {
	To        *Partition
	Timestamp int64
	End       int // of its body
}

// maxHeldRecords bounds how long SendAll keeps the sinks from their partitions.
const maxHeldRecords = 1024

// SendAll is Send for many records, and appends their Deliveries to sent. It reads the clock once
// and keeps partitions locked from one record to the next, so only one goroutine may ever call it.
// It ignores Options.BatchRecords.
func (r *Round) SendAll(ctx context.Context, records []Routed, bodies []byte, sent []Delivery) ([]Delivery, error) {
	var held heldPartitions
	defer held.unlock()
	now, start := time.Now().UnixMilli(), 0
	for i := range records {
		record := &records[i]
		body, timestamp := bodies[start:record.End], record.Timestamp
		if start = record.End; timestamp == Now {
			timestamp = now
		}
		if i%maxHeldRecords == 0 {
			held.unlock()
		}
		if !record.To.held {
			record.To.mu.Lock()
			held.add(record.To)
		}
		b := record.To.open
		if !r.fits(b, len(body)+protocol.MaxRecordPrefixSize) {
			held.unlock() // as this may wait for the others to be sent
			var err error
			if b, err = r.lockRoom(ctx, record.To, len(body)); err != nil {
				return sent, err
			}
			held.add(b.tracker.part)
		}
		sent = append(sent, b.addRecord(len(body), timestamp))
		b.bytes = append(b.bytes, body...)
	}
	return sent, nil
}

type heldPartitions []*Partition

func (h *heldPartitions) add(locked *Partition) {
	locked.held, *h = true, append(*h, locked)
}

func (h *heldPartitions) unlock() {
	for _, part := range *h {
		part.held = false
		part.mu.Unlock()
	}
	*h = (*h)[:0]
}
