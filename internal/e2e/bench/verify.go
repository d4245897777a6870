package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/semel/semel/internal/e2e/bench/job"
	"github.com/semel/semel/internal/e2e/bench/job/franz"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// verify compares what a run read, or left in its output topics after from, with the records that it
// says it read or sent. A Pipe has said so in its group's offsets.
func (r *row) verify(j job.Job, from kadm.ListedOffsets, result *job.Result) (err error) {
	count, sum := job.Total(result.Counts), result.Sum
	if j.Kind == job.Pipe || j.Kind == job.Idle {
		if result.Counts, err = r.committed(j); err != nil {
			return err
		}
		result.Timed = job.Total(result.Counts)
	}
	if j.Out != nil {
		if count, sum, err = r.readBack(j.Out, from); err != nil {
			return err
		}
	}
	switch want := job.Total(result.Counts); {
	case want == 0 || j.Limit == 0 && want < j.Count:
		return fmt.Errorf("it did only %d of %d records", want, j.Count)
	case count != want:
		return fmt.Errorf("wrong count: %d records in place of %d", count, want)
	case sum != r.data.Sum(result.Counts, j.Totals):
		return fmt.Errorf("wrong checksum over %d records", count)
	}
	return nil
}

func (r *row) committed(j job.Job) ([]int, error) {
	offsets, err := r.cluster.admin.FetchOffsetsForTopics(kadm.RequireStable(context.Background()), j.ID, j.In...)
	counts := make([]int, j.Partitions)
	offsets.Each(func(o kadm.OffsetResponse) { counts[o.Partition] = int(max(0, o.At)) })
	return counts, errors.Join(err, offsets.Error())
}

// reader returns a client that also sees markers, and so can tell when it has reached a log's end.
func (r *row) reader(from kadm.ListedOffsets) (*kgo.Client, error) {
	return kgo.NewClient(append(franz.Options(r.cluster.Addrs, ""), kgo.ConsumePartitions(from.KOffsets()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(100*ms), kgo.FetchMaxBytes(8<<20))...)
}

func (r *row) readBack(topics []string, from kadm.ListedOffsets) (count int, sum uint64, err error) {
	ends, unread := r.ends(topics), 0
	ends.Each(func(end kadm.ListedOffset) {
		if end.Offset > from[end.Topic][end.Partition].Offset {
			unread++
		}
	})
	client, err := r.reader(from)
	if err != nil {
		return 0, 0, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), kafka.Patience)
	defer cancel()
	for unread > 0 && err == nil {
		fetches := client.PollFetches(ctx)
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			last := ends[p.Topic][p.Partition].Offset - 1
			for _, record := range p.Records {
				if !record.Attrs.IsControl() {
					count, sum = count+1, sum+job.Digest(record.Key, record.Value)+franz.HeaderSum(record)
				}
				if record.Offset == last {
					unread--
				}
			}
		})
		err = fetches.Err()
	}
	return count, sum, err
}

// feed writes a paced job's input while it runs, and returns how long each record took to be visible
// in the output. The first few are left out: they show that the client is up, and let it settle.
func (r *row) feed(ctx context.Context, j job.Job, from kadm.ListedOffsets) ([]time.Duration, error) {
	const tick = 10 * ms
	const burst = int(pace * tick / time.Second)
	client, err := r.reader(from)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	w := r.newWriter(j.In, kgo.ProducerLinger(ms))
	defer w.Close()

	written, visible := make([]time.Time, j.Count), make([]time.Time, j.Count)
	seen, ofKey := 0, make([]int, j.Keys)
	watch := func(until int) error {
		for seen < until {
			fetches := client.PollFetches(ctx)
			now := time.Now()
			for _, record := range fetches.Records() {
				if !record.Attrs.IsControl() {
					key := int(binary.BigEndian.Uint64(record.Key))
					visible[min(key+ofKey[key]*j.Keys, j.Count-1)] = now // a duplicate is for verify to report
					seen, ofKey[key] = seen+1, ofKey[key]+1
				}
			}
			if err := fetches.Err(); err != nil {
				return fmt.Errorf("after %d records: %w", seen, err)
			}
		}
		return nil
	}
	primer := min(burst, j.Count)
	w.write(0, primer)
	if err := watch(primer); err != nil {
		return nil, err
	}
	watched := make(chan error)
	go func() { watched <- watch(j.Count) }()
	for first, due := primer, time.Now(); first < j.Count; first, due = first+burst, due.Add(tick) {
		time.Sleep(time.Until(due))
		written[first] = time.Now()
		w.write(first, min(first+burst, j.Count))
	}
	err = errors.Join(<-watched, w.flush())
	var latencies []time.Duration
	for i := max(primer, j.Count/5); i < j.Count; i++ {
		latencies = append(latencies, visible[i].Sub(written[i-i%burst]))
	}
	return latencies, err
}
