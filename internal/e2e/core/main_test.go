package core

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/txn"
)

var release = flag.String("kafka", "", "run the whole suite on this Kafka `release` alone, such as 2.5.1")

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // these tests mostly wait; the command line still overrides it
	kafka.Main(m, kafka.Workers{"invoicer": invoicer, "converter": converter})
}

type suite int

const (
	full  suite = iota // the test runs on the main releases
	short              // and on the others too
)

func clusters(s suite) []kafka.Config {
	switch {
	case *release >= "4":
		return []kafka.Config{{Version: *release}, {Version: *release, TransactionVersion: 1}}
	case *release != "":
		return []kafka.Config{{Version: *release}}
	}
	main := []kafka.Config{{Version: kafka.V4_4}, {Version: kafka.V4_4, TransactionVersion: 1}, {Version: kafka.V3_9}}
	if s == short {
		return append(main, kafka.Config{Version: kafka.V4_0}, kafka.Config{Version: kafka.V2_5})
	}
	return main
}

// onEach runs a test on each cluster of its suite.
func onEach(t *testing.T, s suite, test func(*testing.T, scene)) {
	t.Parallel()
	for _, config := range clusters(s) {
		name := config.Version
		if config.TransactionVersion == 1 {
			name += "-classic"
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newScene(t, kafka.Shared(t, config)))
		})
	}
}

// scene is a cluster as one test sees it.
type scene struct {
	*kafka.Cluster
	ctx context.Context // ends if the test hangs
}

func newScene(t *testing.T, c *kafka.Cluster) scene {
	ctx, cancel := context.WithTimeout(context.Background(), 2*kafka.Patience)
	t.Cleanup(cancel)
	return scene{c, ctx}
}

func (s scene) direct() semel.Cluster { return semel.Cluster{Brokers: s.Addrs()} }

// faulty returns a way to the cluster, and the network that it leads through.
func (s scene) faulty(t *testing.T) (semel.Cluster, *faultnet.Network) {
	network := faultnet.New(nil)
	t.Cleanup(network.Close)
	// A request that the test holds back must not time out, however slow the machine.
	return semel.Cluster{Brokers: s.Addrs(), Dial: network.Dial, RequestTimeout: kafka.Patience}, network
}

// closeLater ignores Close's error, which repeats the failures that tests provoke.
func (s scene) closeLater(t *testing.T, client interface{ Close(context.Context) error }) {
	t.Cleanup(func() { _ = client.Close(s.ctx) })
}

func (s scene) txnProducer(t *testing.T, cluster semel.Cluster, config txn.Config) *txn.Producer {
	t.Helper()
	p, err := txn.NewProducer(s.ctx, cluster, config)
	require.NoError(t, err)
	s.closeLater(t, p)
	return p
}

func (s scene) consumer(t *testing.T, cluster semel.Cluster, config consumer.Config) *consumer.Consumer {
	t.Helper()
	c, err := consumer.New(s.ctx, cluster, config)
	require.NoError(t, err)
	s.closeLater(t, c)
	return c
}

// begin opens a transaction and returns once the broker has its one record.
func (s scene) begin(t *testing.T, p *txn.Producer, topic, value string) *txn.Tx {
	t.Helper()
	tx, err := p.Begin(s.ctx)
	require.NoError(t, err)
	require.NoError(t, deliver(s.ctx, tx, semel.Message{Topic: topic, Value: []byte(value)}))
	return tx
}

// transact writes one record in a transaction of its own.
func (s scene) transact(p *txn.Producer, topic, value string) error {
	return p.Do(s.ctx, func(tx *txn.Tx) error {
		_, err := tx.Send(s.ctx, semel.Message{Topic: topic, Value: []byte(value)})
		return err
	})
}

// deliver sends messages and waits until the broker has them all.
func deliver(ctx context.Context, tx *txn.Tx, messages ...semel.Message) error {
	var waits []func() error
	for _, m := range messages {
		d, err := tx.Send(ctx, m)
		if err != nil {
			return err
		}
		waits = append(waits, func() error { _, err := d.Wait(ctx); return err })
	}
	for _, wait := range waits {
		if err := wait(); err != nil {
			return err
		}
	}
	return nil
}

// running is a Processor in this process.
type running struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func (s scene) run(t *testing.T, cluster semel.Cluster, config txn.ProcessorConfig, handler txn.Handler) *running {
	t.Helper()
	processor, err := txn.NewProcessor(cluster, config, handler)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(s.ctx)
	r := &running{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		r.err = processor.Run(ctx)
	}()
	t.Cleanup(func() {
		if err := r.stop(); t.Failed() {
			t.Log("Run returned: ", err)
		}
	})
	return r
}

func (r *running) wait() error {
	<-r.done
	return r.err
}

func (r *running) stop() error {
	r.cancel()
	return r.wait()
}

func copyTo(topic string) txn.Handler {
	return func(ctx context.Context, in semel.Record, out *txn.Output) error {
		return out.Send(ctx, semel.Message{Topic: topic, Key: in.Key, Value: in.Value})
	}
}

// feed writes the numbers from first up to end, dealt out over a topic's first partitions, and returns them.
func (s scene) feed(t *testing.T, topic string, partitions, first, end int) []string {
	t.Helper()
	var records []*kgo.Record
	for n := first; n < end; n++ {
		records = append(records, &kgo.Record{
			Topic: topic, Partition: int32(n % partitions), Key: fmt.Append(nil, "account-", n%(50*partitions)), Value: fmt.Append(nil, n),
		})
	}
	s.Write(t, records...)
	return kafka.Values(records)
}

func (s scene) committed(t *testing.T, topic string) []string {
	t.Helper()
	return kafka.Values(s.Read(t, topic, kafka.Committed))
}

// awaitProcessed waits until a group has committed exactly the ends of a topic.
func (s scene) awaitProcessed(t *testing.T, group, topic string) {
	t.Helper()
	s.awaitOffsets(t, group, topic, s.HighWatermarks(t, topic))
}

func (s scene) awaitOffsets(t *testing.T, group, topic string, want map[int32]int64) {
	t.Helper()
	kafka.Await(t, "the group's offsets", func(context.Context) error {
		if got := s.CommittedOffsets(t, group, topic); !assert.ObjectsAreEqual(want, got) {
			return fmt.Errorf("committed %v, want %v", got, want)
		}
		return nil
	})
}

// readAll reads a topic to its end with semel.
func (s scene) readAll(t *testing.T, topic string, readUncommitted bool) (records []semel.Record) {
	t.Helper()
	s.AwaitStable(t, topic)
	c := s.consumer(t, s.direct(), consumer.Config{Topics: []string{topic}, StopAtEnd: true, ReadUncommitted: readUncommitted})
	for {
		batch, err := c.Poll(s.ctx)
		if errors.Is(err, io.EOF) {
			return records
		}
		require.NoError(t, err)
		for r := range batch.All() {
			records = append(records, r)
		}
	}
}

func values(records []semel.Record) (all []string) {
	for _, r := range records {
		all = append(all, string(r.Value))
	}
	return all
}

func (s scene) await(t *testing.T, event <-chan struct{}, what string) {
	t.Helper()
	select {
	case <-event:
	case <-s.ctx.Done():
		require.FailNow(t, "waited in vain for "+what)
	}
}
