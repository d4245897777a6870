package consuming

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/internal/read"
)

func TestMain(m *testing.M) { kafka.Main(m, nil) }

var protocols = map[string]consumer.Protocol{"classic": consumer.Classic, "KIP-848": consumer.KIP848}

func reach(c *kafka.Cluster) semel.Cluster {
	return semel.Cluster{Brokers: c.Addrs(), Logger: slog.New(slog.DiscardHandler)}
}

func tp(topic string, partition int32) semel.TopicPartition {
	return semel.TopicPartition{Topic: topic, Partition: partition}
}

func at(topic string, partition int32, offset int64) semel.Offsets {
	return semel.Offsets{tp(topic, partition): {Offset: offset}}
}

// patience bounds every wait for something that must happen.
const patience = time.Minute

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}

func open(t *testing.T, cluster semel.Cluster, config consumer.Config) *consumer.Consumer {
	t.Helper()
	return (*consumer.Consumer)(openEngine(t, cluster, config, read.Options{}))
}

func openEngine(t *testing.T, cluster semel.Cluster, config consumer.Config, options read.Options) *read.Consumer {
	t.Helper()
	c, err := read.New(patient(t), cluster, read.Config(config), options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close(context.Background()) })
	return c
}

// numbers returns the values from, from+1, … up to but without to.
func numbers(from, to int) (values []string) {
	for n := from; n < to; n++ {
		values = append(values, strconv.Itoa(n))
	}
	return values
}

func records(topic string, partition int32, values ...string) (list []*kgo.Record) {
	for _, v := range values {
		list = append(list, &kgo.Record{Topic: topic, Partition: partition, Value: []byte(v)})
	}
	return list
}

// spread deals the values out over the partitions.
func spread(topic string, partitions int, values []string) []*kgo.Record {
	list := records(topic, 0, values...)
	for i, r := range list {
		r.Partition = int32(i % partitions)
	}
	return list
}

var manual = kgo.RecordPartitioner(kgo.ManualPartitioner())

func produce(t *testing.T, client *kgo.Client, list ...*kgo.Record) {
	t.Helper()
	require.NoError(t, client.ProduceSync(patient(t), list...).FirstErr())
}

func begin(t *testing.T, client *kgo.Client, list ...*kgo.Record) {
	t.Helper()
	require.NoError(t, client.BeginTransaction())
	produce(t, client, list...)
}

func end(t *testing.T, client *kgo.Client, commit bool) {
	t.Helper()
	require.NoError(t, client.EndTransaction(patient(t), kgo.TransactionEndTry(commit)))
}

func transact(t *testing.T, client *kgo.Client, commit bool, list ...*kgo.Record) {
	t.Helper()
	begin(t, client, list...)
	end(t, client, commit)
}

func valuesOf(b *consumer.Batch) (values []string) {
	for r := range b.All() {
		values = append(values, string(r.Value))
	}
	return values
}

func poll(t *testing.T, c *consumer.Consumer) *consumer.Batch {
	t.Helper()
	b, err := c.Poll(patient(t))
	require.NoError(t, err)
	return b
}

// take polls until it has at least n values.
func take(t *testing.T, c *consumer.Consumer, n int) (values []string) {
	t.Helper()
	for len(values) < n {
		values = append(values, valuesOf(poll(t, c))...)
	}
	return values
}

// untilError returns the values that come before Poll's first error, and that error.
func untilError(t *testing.T, c *consumer.Consumer) (values []string, err error) {
	for ctx := patient(t); ; {
		b, err := c.Poll(ctx)
		if err != nil {
			return values, err
		}
		values = append(values, valuesOf(b)...)
	}
}

func drain(t *testing.T, c *consumer.Consumer) []string {
	t.Helper()
	values, err := untilError(t, c)
	require.ErrorIs(t, err, io.EOF)
	return values
}

// pollFor returns the values that come within d.
func pollFor(t *testing.T, c *consumer.Consumer, d time.Duration) (values []string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	for {
		b, err := c.Poll(ctx)
		if err != nil {
			require.ErrorIs(t, err, context.DeadlineExceeded)
			return values
		}
		values = append(values, valuesOf(b)...)
	}
}

func lostError(t *testing.T, err error) consumer.LostError {
	t.Helper()
	lost, ok := errors.AsType[*consumer.LostError](err)
	require.True(t, ok, "not a LostError: %v", err)
	return *lost
}

// eventually works in real and in fake time.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		require.False(t, time.Now().After(deadline), "gave up waiting until %s", what)
	}
}

// A diary is a list that several goroutines write.
type diary struct {
	mu      sync.Mutex
	entries []string
}

func (d *diary) add(entries ...string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.entries = append(d.entries, entries...)
}

func (d *diary) Write(line []byte) (int, error) {
	d.add(string(line))
	return len(line), nil
}

func (d *diary) list() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.entries)
}

// watch notes each partition that a callback is given, as in "revoked 2".
func (d *diary) watch(config consumer.Config) consumer.Config {
	note := func(verb string) func(context.Context, []semel.TopicPartition) {
		return func(_ context.Context, partitions []semel.TopicPartition) {
			for _, p := range partitions {
				d.add(fmt.Sprint(verb, " ", p.Partition))
			}
		}
	}
	config.OnAssigned, config.OnRevoked, config.OnLost = note("assigned"), note("revoked"), note("lost")
	return config
}

// A member polls in the background, and adds what it reads to a diary.
type member struct {
	*consumer.Consumer
	events diary
	leave  func()
}

func join(t *testing.T, cluster semel.Cluster, config consumer.Config, seen *diary) *member {
	t.Helper()
	m := &member{}
	m.Consumer = open(t, cluster, m.events.watch(config))
	m.leave = keepPolling(t, m.Consumer, seen)
	return m
}

// keepPolling returns a function that stops and closes the consumer in good order.
func keepPolling(t *testing.T, c *consumer.Consumer, seen *diary) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			b, err := c.Poll(ctx)
			if err != nil {
				assert.ErrorIs(t, err, context.Canceled)
				return
			}
			seen.add(valuesOf(b)...)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
		assert.NoError(t, c.Close(context.Background()))
	}
	t.Cleanup(stop)
	return stop
}

func (m *member) awaitShare(t *testing.T, partitions int) {
	t.Helper()
	eventually(t, fmt.Sprint("the member has ", partitions, " partitions"), func() bool { return len(m.Assignment()) == partitions })
}

func (d *diary) await(t *testing.T, entries int) []string {
	t.Helper()
	eventually(t, fmt.Sprint("there are ", entries, " entries"), func() bool { return len(d.list()) >= entries })
	return d.list()
}
