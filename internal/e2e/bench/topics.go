package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"syscall"

	"github.com/semel/semel/internal/e2e/bench/job"
	"github.com/semel/semel/internal/e2e/bench/job/franz"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func (r *row) topicNames(prefix string) (names []string) {
	for i := range r.topics {
		names = append(names, fmt.Sprintf("%s-%d", prefix, i))
	}
	return names
}

func (r *row) createTopics(names []string, configs map[string]*string) {
	created, err := r.cluster.admin.CreateTopics(context.Background(), int32(r.job.Partitions), -1, configs, names...)
	require.NoError(r.t, errors.Join(err, created.Error()))
	r.ends(names)
}

// deleteTopics is only tidiness, so it ignores failures.
func (b *bench) deleteTopics(names ...string) {
	if len(names) > 0 {
		_, _ = b.cluster.admin.DeleteTopics(context.Background(), names...)
	}
}

// ends waits until all partitions of the topics are served, and returns their high watermarks.
func (r *row) ends(topics []string) (ends kadm.ListedOffsets) {
	kafka.Await(r.t, "the end of "+topics[0], func(ctx context.Context) (err error) {
		if ends, err = r.cluster.admin.ListEndOffsets(ctx, topics...); err != nil {
			return err
		}
		if slices.ContainsFunc(topics, func(topic string) bool { return len(ends[topic]) != r.job.Partitions }) {
			return errors.New("partitions are missing")
		}
		return ends.Error()
	})
	return ends
}

// sharedInput returns topics that hold the job's records. They are named after their content, and
// last until a row needs others or, on served brokers, for good.
func (r *row) sharedInput() []string {
	j := r.job
	content := fmt.Sprint(j.Shape, j.Count, j.Partitions, j.Codec, r.topics, r.aborts, r.tinyBatches)
	name := fmt.Sprintf("input-%08x", crc32.ChecksumIEEE([]byte(content)))
	topics, configs := r.topicNames(name), map[string]*string{}
	if j.Kind == job.Restore {
		configs["cleanup.policy"] = new("compact")
		r.job.ID, topics = name, []string{name + "-" + job.Store + "-changelog"}
	}
	if r.served == nil && !slices.Equal(topics, r.input) {
		r.deleteTopics(r.input...)
	}
	r.input = topics
	existing, err := r.cluster.admin.ListTopics(context.Background())
	require.NoError(r.t, err)
	if !existing.Has(topics[0]) {
		r.createTopics(topics, configs)
		r.fill(topics, j.Count)
		if r.served != nil {
			syscall.Sync() // or the kernel writes it out during some later run
		}
	}
	return topics
}

// writer writes the input, each record to the partition that is its lane.
type writer struct {
	*kgo.Client
	job.Failure
	row     *row
	topics  []string
	headers []kgo.RecordHeader
}

func (r *row) newWriter(topics []string, options ...kgo.Opt) *writer {
	options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(10*ms))
	client, err := kgo.NewClient(append(franz.Options(r.cluster.Addrs, r.job.Codec), options...)...)
	require.NoError(r.t, err)
	return &writer{Client: client, row: r, topics: topics, headers: franz.Headers(r.job.Shape)}
}

// write starts to send the records from first up to last.
func (w *writer) write(first, last int) {
	records, partitions := make([]kgo.Record, last-first), w.row.job.Partitions
	promise := func(_ *kgo.Record, err error) { w.Note(err) }
	for i := first; i < last; i++ {
		record, lane := &records[i-first], i%(partitions*len(w.topics))
		record.Topic, record.Partition, record.Headers = w.topics[lane/partitions], int32(lane%partitions), w.headers
		record.Key, record.Value = w.row.data.Record(i)
		w.Produce(context.Background(), record, promise)
	}
}

func (w *writer) flush() error { return errors.Join(w.Flush(context.Background()), w.Err()) }

// fill writes in steps, each of which makes one batch for every partition, unless that would be too large.
func (r *row) fill(topics []string, count int) {
	const steps = 9 * 20
	lanes := r.job.Partitions * len(topics)
	step, options := max(min(count/steps, 30_000), 60*lanes), []kgo.Opt{kgo.ManualFlushing(), kgo.MaxBufferedRecords(million)}
	switch {
	case r.tinyBatches:
		step = lanes
	case r.aborts:
		options = append(options, kgo.TransactionalID(topics[0]))
	default:
		step = max(step, 30_000)
	}
	w := r.newWriter(topics, options...)
	defer w.Close()
	send := func(first int, end kgo.TransactionEndTry) {
		if r.aborts {
			require.NoError(r.t, w.BeginTransaction())
		}
		w.write(first, min(first+step, count))
		require.NoError(r.t, w.flush())
		if r.aborts {
			require.NoError(r.t, w.EndTransaction(context.Background(), end))
		}
	}
	for first := 0; first < count; first += step {
		if r.aborts && first/step%9 == 0 {
			send(first, kgo.TryAbort)
		}
		send(first, kgo.TryCommit)
	}
}
