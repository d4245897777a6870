package producing

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/fake"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/producer"
)

func TestMain(m *testing.M) { kafka.Main(m, nil) }

// world is a cluster, real or fake, and one client's way to it. Its topic is "out" on the fake.
type world struct {
	*testing.T
	ctx     context.Context
	cluster semel.Cluster
	net     *faultnet.Network
	out     string

	fake *fake.Cluster // one of these two
	real *kafka.Cluster
}

func fakeWorld(t *testing.T, c *fake.Cluster) *world {
	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	t.Cleanup(cancel)
	return (&world{T: t, ctx: ctx, fake: c, out: "out"}).another()
}

func realWorld(t *testing.T, c *kafka.Cluster, partitions int32) *world {
	ctx, cancel := context.WithTimeout(context.Background(), kafka.Patience)
	t.Cleanup(cancel)
	return (&world{T: t, ctx: ctx, real: c, out: c.Topic(t, partitions)}).another()
}

// another returns the same world as a second client sees it, through a network of its own.
func (w world) another() *world {
	if w.fake != nil {
		w.cluster, w.net = w.fake.Connect()
		return &w
	}
	w.net = faultnet.New(nil)
	w.Cleanup(w.net.Close)
	w.cluster = semel.Cluster{Brokers: w.real.Addrs(), Dial: w.net.Dial, Logger: slog.New(slog.DiscardHandler)}
	return &w
}

func outTopic(partitions int32) fake.Config {
	return fake.Config{Topics: map[string]int32{"out": partitions}}
}

func onFake(t *testing.T, partitions int32, test func(*world)) {
	fake.Run(t, outTopic(partitions), func(t *testing.T, c *fake.Cluster) { test(fakeWorld(t, c)) })
}

func onKafka(t *testing.T, partitions int32, test func(*world)) {
	test(realWorld(t, kafka.Shared(t, kafka.Config{}), partitions))
}

func onBoth(t *testing.T, partitions int32, test func(*world)) {
	t.Run("fake", func(t *testing.T) { onFake(t, partitions, test) })
	t.Run("kafka", func(t *testing.T) { onKafka(t, partitions, test) })
}

// topic creates another topic. Each setting has the form "cleanup.policy=compact".
func (w *world) topic(partitions int32, settings ...string) string {
	if w.real != nil {
		return w.real.Topic(w.T, partitions, settings...)
	}
	name, configs := kafka.Name(w.T), map[string]string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = value
	}
	require.NoError(w, w.fake.CreateTopic(name, partitions, configs))
	return name
}

// values returns what read_committed sees of a topic, partition by partition.
func (w *world) values(topic string) []string {
	if w.real != nil {
		return kafka.Values(w.real.Read(w.T, topic, kafka.Committed))
	}
	return w.fake.Values(topic)
}

func (w *world) wantValues(want ...string) {
	w.Helper()
	if got := w.values(w.out); len(want)+len(got) > 0 {
		require.Equal(w, want, got)
	}
}

func (w *world) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(w.ctx, d)
	w.Cleanup(cancel)
	return ctx
}

func (w *world) await(event <-chan struct{}) {
	w.Helper()
	select {
	case <-event:
	case <-w.ctx.Done():
		require.FailNow(w, "it never happened")
	}
}

func (w *world) producer(config producer.Config) *producer.Producer {
	w.Helper()
	p, err := producer.New(w.ctx, w.cluster, config)
	require.NoError(w, err)
	w.Cleanup(func() {
		_ = p.Close(w.within(time.Second))
		require.Zero(w, p.Stats().BufferedBytes, "every exit returns its budget")
	})
	return p
}

// message goes to partition 0 of the world's topic.
func (w *world) message(value string) semel.Message { return w.messageAt(0, value) }

func (w *world) messageAt(partition int32, value string) semel.Message {
	return semel.Message{Topic: w.out, Value: []byte(value), Partition: semel.At(partition)}
}

type sender interface {
	Send(context.Context, semel.Message) (producer.Delivery, error)
}

func (w *world) send(p sender, msg semel.Message) producer.Delivery {
	w.Helper()
	d, err := p.Send(w.ctx, msg)
	require.NoError(w, err)
	return d
}

func (w *world) stored(d producer.Delivery) producer.Receipt {
	w.Helper()
	receipt, err := d.Wait(w.ctx)
	require.NoError(w, err)
	return receipt
}

func (w *world) failed(d producer.Delivery) error {
	w.Helper()
	_, err := d.Wait(w.ctx)
	require.Error(w, err)
	require.NoError(w, w.ctx.Err())
	return err
}

// write stores each value in partition 0, in a batch of its own.
func (w *world) write(p sender, values ...string) {
	w.Helper()
	for _, value := range values {
		w.stored(w.send(p, w.message(value)))
	}
}

func numbered(prefix string, count int) []string {
	values := make([]string, count)
	for i := range values {
		values[i] = fmt.Sprintf("%s%d", prefix, i)
	}
	return values
}

// awaitValues returns the topic's values once there are as many as expected.
func (w *world) awaitValues(count int) []string {
	w.Helper()
	values := w.values(w.out)
	for len(values) < count && w.ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
		values = w.values(w.out)
	}
	require.Len(w, values, count)
	return values
}
