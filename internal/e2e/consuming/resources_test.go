package consuming

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/kafka"
)

// fill writes so many records of a size, with a client that is gone afterwards.
func fill(t *testing.T, c *kafka.Cluster, topic string, partitions, count, size int, options ...kgo.Opt) {
	client, err := kgo.NewClient(append(options, manual, kgo.SeedBrokers(c.Addrs()...))...)
	require.NoError(t, err)
	defer client.Close()
	list, value := make([]*kgo.Record, count), []byte(strings.Repeat("x", size))
	for i := range list {
		list[i] = &kgo.Record{Topic: topic, Partition: int32(i % partitions), Value: value, Headers: []kgo.RecordHeader{{Key: "trace", Value: value[:8]}}}
	}
	produce(t, client, list...)
}

func heap() (stats runtime.MemStats) {
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return stats
}

// The heap is measured, so this runs alone. The data is many times the budget, and compressed
// it fits in a few fetches.
func TestD8_StalledReaderStaysWithinItsBudget(t *testing.T) {
	const budget, count, size = 4 << 20, 4800, 10_000
	c := kafka.Shared(t, kafka.Config{})
	for _, partitions := range []int{12, 1200} {
		topic := c.Topic(t, int32(partitions))
		for _, codec := range []kgo.CompressionCodec{kgo.Lz4Compression(), kgo.NoCompression()} {
			fill(t, c, topic, partitions, count, size, kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(budget/16))
		}
		before := heap().HeapAlloc
		reader := open(t, reach(c), consumer.Config{Topics: []string{topic}, BufferBytes: budget})
		for delivered, stalls := 0, 0; delivered < 2*count; {
			b := poll(t, reader)
			if delivered += b.Len(); delivered > stalls*count/2 {
				stalls++
				time.Sleep(100 * time.Millisecond) // time to overfill, if it would
				used := int64(heap().HeapAlloc) - int64(before)
				t.Logf("%d partitions: %d KiB", partitions, used>>10)
				require.LessOrEqual(t, used, int64(budget+2000*partitions))
			}
			require.LessOrEqual(t, reader.Stats().BufferedBytes, budget)
			runtime.KeepAlive(b)
		}
		require.NoError(t, reader.Close(patient(t)))
		_, err := c.Admin().DeleteTopic(patient(t), topic)
		require.NoError(t, err)
	}
}

// Allocations are counted for the whole process, so this runs alone.
func TestNoAllocationPerRecord(t *testing.T) {
	const count, size = 400_000, 100
	c := kafka.Shared(t, kafka.Config{})
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.SnappyCompression()} {
		topic := c.Topic(t, 12)
		fill(t, c, topic, 12, count, size, kgo.ProducerBatchCompression(codec))
		allocated := map[bool]uint64{}
		for _, reuse := range []bool{false, true} {
			before := heap()
			// On a busy machine the broker seems far, and fetches would grow until few are left to reuse a buffer.
			reader := open(t, reach(c), consumer.Config{Topics: []string{topic}, ReuseBuffers: reuse, FetchMaxBytes: 2 << 20})
			for n := 0; n < count; {
				for r := range poll(t, reader).All() {
					n += len(r.Headers)
				}
			}
			after := heap()
			require.Less(t, after.Mallocs-before.Mallocs, uint64(count/25))
			allocated[reuse] = after.TotalAlloc - before.TotalAlloc
			t.Logf("reuse %v: %d allocations, %d bytes per record", reuse, after.Mallocs-before.Mallocs, allocated[reuse]/count)
			require.NoError(t, reader.Close(patient(t)))
		}
		require.Less(t, allocated[true], allocated[false]-count*size/2, "ReuseBuffers saves most of the records' bytes")
	}
}

func TestBacklogStarvesNobody(t *testing.T) {
	c := shared(t)
	const backlog = 30_000
	topic := c.Topic(t, 3)
	fill(t, c, topic, 1, backlog, 1000, uncompressed)
	c.Write(t, records(topic, 1, "waiting")...)
	reader := open(t, reach(c), consumer.Config{Topics: []string{topic}, MaxPollRecords: 100, FetchMaxBytes: 1 << 20})
	for seen, want := 0, int32(1); want < 3; {
		for r := range poll(t, reader).All() {
			if seen++; r.Partition == want {
				want++
				c.Write(t, records(topic, 2, "late")...)
			}
		}
		require.Less(t, seen, backlog/3)
	}
}

// The cleaner leaves gaps, batches that have lost their last records, and empty ones.
func TestD5_CompactedTopic(t *testing.T) {
	t.Parallel()
	c := kafka.Start(t, kafka.Config{Properties: map[string]string{"log.cleaner.backoff.ms": "100"}})
	topic := c.Topic(t, 1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0", "delete.retention.ms=0")
	writer, written := c.Client(t, manual, kgo.TransactionalID(topic)), 0
	for round := range 6 {
		list := records(topic, 0, numbers(3*round, 3*round+3)...)
		list[0].Key, list[1].Key, list[2].Key = fmt.Append(nil, "own", round), []byte("shared"), []byte("last")
		transact(t, writer, round%3 != 1, list...)
		written += len(list)
	}
	kafka.Await(t, "the log is compacted", func(context.Context) error {
		c.Write(t, &kgo.Record{Topic: topic, Key: []byte("roll")})
		if n := len(c.Read(t, topic, kafka.Uncommitted)); n > 4+2+2 {
			return fmt.Errorf("%d of %d records are left", n, written)
		}
		return nil
	})
	for _, config := range []consumer.Config{{}, {FetchMaxBytes: 1}} {
		config.Topics, config.StopAtEnd = []string{topic}, true
		reader := open(t, reach(c), config)
		require.Equal(t, []string{"0", "6", "9", "15", "16", "17"}, strings.Fields(strings.Join(drain(t, reader), " ")))
		require.Equal(t, c.HighWatermarks(t, topic)[0], reader.Positions()[tp(topic, 0)].Offset)
	}
}
