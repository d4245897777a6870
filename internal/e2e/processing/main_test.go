// Package processing tests the Processor, its stores, the Pool and two-phase commit: on real
// Kafka, and on a fake clock where the point is how long something takes.
package processing

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/txn"
)

func TestMain(m *testing.M) { kafka.Main(m, nil) }

// job is a pipeline's topics and names on the shared broker.
type job struct {
	*kafka.Cluster
	t       *testing.T
	in, out string
	config  txn.ProcessorConfig
}

func newJob(t *testing.T, partitions int32, outSettings ...string) *job {
	return newJobOn(t, kafka.Config{}, partitions, outSettings...)
}

func newJobOn(t *testing.T, config kafka.Config, partitions int32, outSettings ...string) *job {
	t.Parallel()
	c := kafka.Shared(t, config)
	j := &job{Cluster: c, t: t, in: c.Topic(t, partitions), out: c.Topic(t, partitions, outSettings...)}
	j.config = txn.ProcessorConfig{ID: kafka.Name(t), Group: kafka.Name(t), Topics: []string{j.in}}
	j.config.Consumer.StopAtEnd = true
	return j
}

func (j *job) cluster() semel.Cluster {
	return semel.Cluster{Brokers: j.Addrs(), Logger: slog.New(slog.DiscardHandler)}
}

// feed writes values to one partition of the input, each as its own key.
func (j *job) feed(partition int32, values ...string) {
	records := make([]*kgo.Record, len(values))
	for i, v := range values {
		records[i] = &kgo.Record{Topic: j.in, Partition: partition, Key: []byte(v), Value: []byte(v)}
	}
	j.Write(j.t, records...)
}

func (j *job) context() context.Context {
	ctx, cancel := context.WithTimeout(j.t.Context(), kafka.Patience)
	j.t.Cleanup(cancel)
	return ctx
}

// run processes the input to its end.
func (j *job) run(handler txn.Handler) error {
	p, err := txn.NewProcessor(j.cluster(), j.config, handler)
	require.NoError(j.t, err)
	return j.finish(p)
}

func (j *job) finish(p *txn.Processor) error {
	ctx := j.context()
	err := p.Run(ctx)
	require.NoError(j.t, ctx.Err(), "Run should have ended by itself")
	return err
}

func (j *job) copy(ctx context.Context, in semel.Record, out *txn.Output) error {
	return copyTo(j.out)(ctx, in, out)
}

func (j *job) outputs() []string        { return kafka.Values(j.Read(j.t, j.out, kafka.Committed)) }
func (j *job) offsets() map[int32]int64 { return j.CommittedOffsets(j.t, j.config.Group, j.in) }

func copyTo(topic string) txn.Handler {
	return func(ctx context.Context, in semel.Record, out *txn.Output) error {
		return out.Send(ctx, semel.Message{Topic: topic, Key: in.Key, Value: in.Value, Partition: semel.At(in.Partition)})
	}
}

// count adds one to the key's number in the store "counts", and sends "key=number".
func count(topic string) txn.Handler {
	return func(ctx context.Context, in semel.Record, out *txn.Output) error {
		counts := out.Store("counts")
		old, err := counts.Get(in.Key)
		if err != nil {
			return err
		}
		n, _ := strconv.Atoi(string(old))
		if err := counts.Put(in.Key, []byte(strconv.Itoa(n+1))); err != nil {
			return err
		}
		return out.Send(ctx, semel.Message{Topic: topic, Value: fmt.Appendf(nil, "%s=%d", in.Key, n+1), Partition: semel.At(in.Partition)})
	}
}

func numbered(prefix string, n int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = prefix + strconv.Itoa(i)
	}
	return values
}

// running is a Processor in the background.
type running struct {
	*txn.Processor
	cancel context.CancelFunc
	result chan error
}

func start(t *testing.T, cluster semel.Cluster, config txn.ProcessorConfig, handler txn.Handler) *running {
	p, err := txn.NewProcessor(cluster, config, handler)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	r := &running{Processor: p, cancel: cancel, result: make(chan error, 1)}
	go func() {
		r.result <- p.Run(ctx)
		close(r.result)
	}()
	t.Cleanup(func() { _ = r.stop() })
	return r
}

func (r *running) stop() error {
	r.cancel()
	return <-r.result
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for began := time.Now(); !condition(); time.Sleep(10 * time.Millisecond) {
		require.Less(t, time.Since(began), kafka.Patience, "waiting until %s", what)
	}
}
