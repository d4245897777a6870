package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/protocol"
)

// A Status says what an [Entry] is, and so whether read_committed shows it.
type Status string

// The statuses. Only the first two are shown by read_committed.
const (
	Plain        Status = "plain" // written outside any transaction
	Committed    Status = "committed"
	Aborted      Status = "aborted"
	Unstable     Status = "unstable" // at or past the last stable offset: its own transaction or an older one is open
	CommitMarker Status = "commit-marker"
	AbortMarker  Status = "abort-marker"
)

// An Entry is a record or a transaction marker. A marker has no key or value.
type Entry struct {
	semel.Record
	Status        Status
	ProducerID    int64 // -1 without idempotence
	ProducerEpoch int16
}

const (
	readUncommitted, readCommitted = 0, 1

	logFetchBytes = 1 << 20
	maxBatchBytes = 256 << 20 // decompressed
)

// ReadLog yields all that a partition holds, from an offset to where the partition ends now: the records that a
// consumer would hide, and the markers, too. It stops after an error. It is for diagnosis; to process records,
// use package consumer.
func (c *Client) ReadLog(ctx context.Context, tp semel.TopicPartition, from int64) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		r := logReader{Client: c, tp: tp, next: from, yield: yield}
		if err := r.run(ctx); err != nil && !errors.Is(err, errEnough) {
			yield(Entry{}, fmt.Errorf("reading %v at offset %d: %w", tp, r.next, err))
		}
	}
}

var errEnough = errors.New("the caller has stopped")

type logReader struct {
	*Client
	tp        semel.TopicPartition
	next, end int64
	filter    read.AbortFilter
	yield     func(Entry, error) bool
}

func (r *logReader) run(ctx context.Context) error {
	ends, err := r.ListOffsets(ctx, HighWatermark, r.tp)
	if r.end = ends[r.tp]; err == nil && r.next > r.end {
		return fmt.Errorf("the log ends at %d: %w", r.end, protocol.ErrOffsetOutOfRange)
	}
	for err == nil && r.next < r.end {
		err = r.step(ctx)
	}
	return err
}

// step yields the entries of one fetch. Only read_committed lists the aborted transactions, and only
// read_uncommitted passes the last stable offset.
func (r *logReader) step(ctx context.Context) error {
	reply, err := r.fetch(ctx, readCommitted)
	stable := len(reply.Records) > 0
	if err == nil && !stable {
		reply, err = r.fetch(ctx, readUncommitted)
	}
	if err != nil {
		return err
	}
	r.filter.Reset(reply.AbortedTransactions)
	start := r.next
	for src := reply.Records; r.next < r.end; {
		b, size, err := protocol.NextBatch(src)
		if errors.Is(err, protocol.ErrPartialBatch) {
			break
		}
		if err == nil {
			err = r.batch(&b, stable)
		}
		if err != nil {
			return err
		}
		src, r.next = src[size:], max(r.next, b.NextOffset())
	}
	if r.next == start {
		return fmt.Errorf("the broker has no batch here, though the log ended at %d", r.end)
	}
	return nil
}

func (r *logReader) batch(b *protocol.Batch, stable bool) error {
	status, err := statusOf(b, &r.filter)
	if err != nil || status == "" {
		return err
	}
	if !stable && !b.Control {
		status = Unstable
	}
	data, err := protocol.Decompress(nil, b.Data, b.Compression, maxBatchBytes)
	if err == nil {
		err = protocol.CheckRecords(data, &b.BatchHeader)
	}
	if err != nil {
		return err
	}
	for len(data) > 0 {
		var raw protocol.RawRecord
		size, err := raw.Decode(data)
		if err != nil {
			return err
		}
		data = data[size:]
		record := semel.Record{Topic: r.tp.Topic, Partition: r.tp.Partition, Offset: b.BaseOffset + int64(raw.OffsetDelta), Time: time.UnixMilli(b.BaseTimestamp + raw.TimestampDelta)}
		if b.LogAppendTime {
			record.Time = time.UnixMilli(b.MaxTimestamp)
		}
		if !b.Control {
			record.Key, record.Value, record.Headers = raw.Key, raw.Value, raw.AppendHeaders(nil)
		}
		if record.Offset >= r.next && !r.yield(Entry{record, status, b.ProducerID, b.ProducerEpoch}, nil) {
			return errEnough
		}
	}
	return nil
}

type fetched = protocol.FetchResponsePartitionData

func (r *logReader) fetch(ctx context.Context, isolation int8) (fetched, error) {
	partition := protocol.FetchRequestFetchPartition{Partition: r.tp.Partition, CurrentLeaderEpoch: -1, FetchOffset: r.next, PartitionMaxBytes: logFetchBytes}
	req := &protocol.FetchRequest{
		MaxBytes: logFetchBytes, IsolationLevel: isolation, SessionEpoch: -1,
		Topics: []protocol.FetchRequestFetchTopic{{Topic: r.tp.Topic, Partitions: []protocol.FetchRequestFetchPartition{partition}}},
	}
	replies, err := askLeaders(ctx, r.Client, []semel.TopicPartition{r.tp}, nil, "Read", func(to cluster.Target, _ []semel.TopicPartition, answer func(string, int32, fetched, protocol.Error)) error {
		resp, err := cluster.CallWith(ctx, to, req, cluster.Options{MaxVersion: 12}) // the last to name topics
		if err != nil {
			return err
		}
		for _, t := range resp.Responses {
			for _, p := range t.Partitions {
				answer(t.Topic, p.PartitionIndex, p, p.ErrorCode)
			}
		}
		if len(resp.Responses) == 0 && resp.Throttle() > 0 {
			return protocol.ErrThrottlingQuotaExceeded
		}
		return resp.ErrorCode.Err()
	})
	return replies[r.tp], err
}

// statusOf returns the status of the next batch; none for a control batch that is no marker.
func statusOf(b *protocol.Batch, filter *read.AbortFilter) (Status, error) {
	aborted, filterErr := filter.Aborted(b)
	switch marker, err := b.Marker(); {
	case marker == protocol.AbortMarker:
		return AbortMarker, nil
	case marker == protocol.CommitMarker:
		return CommitMarker, nil
	case b.Control:
		return "", cmp.Or(filterErr, err)
	case !b.Transactional:
		return Plain, nil
	case aborted:
		return Aborted, nil
	}
	return Committed, nil
}
