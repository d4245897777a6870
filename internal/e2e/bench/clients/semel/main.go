// Command semel runs one benchmark job with semel. It sets only what the job's row names.
package main

import (
	"context"
	"errors"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/bench/job"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/txn"
)

func main() { job.Main(open) }

var (
	ctx    = context.Background()
	codecs = map[string]producer.Compression{"gzip": producer.Gzip, "snappy": producer.Snappy, "lz4": producer.LZ4, "zstd": producer.Zstd}
)

// transactor is a txn.Producer or a txn.Pool.
type transactor interface {
	Do(context.Context, func(*txn.Tx) error) error
	Close(context.Context) error
}

type client struct {
	job.Failure
	job      *job.Job
	cluster  semel.Cluster
	headers  []semel.Header
	producer *producer.Producer
	txns     transactor
	consumer *consumer.Consumer
	onDone   func(producer.Receipt, error)
	pending  []producer.Delivery
	polled   *consumer.Batch
}

func open(j *job.Job) (_ job.Client, err error) {
	c := &client{job: j, cluster: semel.Cluster{Brokers: j.Brokers, TLS: j.TLS()}}
	c.headers = job.HeaderList(j.Shape, func(h job.Header) semel.Header { return semel.Header(h) })
	c.onDone = func(_ producer.Receipt, err error) { c.Note(err) }
	if j.CA != "" {
		c.cluster.SASL = semel.ScramSHA256(job.User, job.Password)
	}
	switch {
	case j.Kind == job.Consume:
		c.consumer, err = consumer.New(ctx, c.cluster, consumer.Config{Topics: j.In, ReuseBuffers: j.Reuse})
	case j.Members > 0:
		c.txns, err = txn.NewPool(ctx, c.cluster, txn.Config{ID: j.ID}, j.Members)
	case j.PerTxn > 0:
		if c.txns, err = txn.NewProducer(ctx, c.cluster, txn.Config{ID: j.ID}); err == nil && j.Grouped() {
			c.consumer, err = consumer.New(ctx, c.cluster,
				consumer.Config{Group: j.ID, Topics: j.In, Commits: consumer.InTransaction, MaxPollRecords: j.PerTxn})
		}
	case j.Kind == job.Produce:
		c.producer, err = producer.New(ctx, c.cluster, producer.Config{Compression: codecs[j.Codec]})
	}
	return c, err
}

func (c *client) Send(topic string, key, value []byte) error {
	delivery, err := c.producer.Send(ctx, semel.Message{Topic: topic, Key: key, Value: value, Headers: c.headers})
	switch {
	case err != nil:
	case c.job.Call == job.OnDone:
		delivery.OnDone(c.onDone)
	case c.job.Call == job.Wait:
		c.pending = append(c.pending, delivery)
	}
	return err
}

func (c *client) SendSync(topic string, key, value []byte) error {
	_, err := c.producer.SendSync(ctx, semel.Message{Topic: topic, Key: key, Value: value, Headers: c.headers})
	return err
}

func (c *client) Flush() error {
	for _, delivery := range c.pending {
		c.onDone(delivery.Wait(ctx))
	}
	c.pending = c.pending[:0]
	return errors.Join(c.producer.Flush(ctx), c.Err())
}

type transaction struct{ *txn.Tx }

func (tx transaction) Send(topic string, key, value []byte) error {
	_, err := tx.Tx.Send(ctx, semel.Message{Topic: topic, Key: key, Value: value})
	return err
}

func (c *client) Transact(body func(job.Sender) error) error {
	return c.txns.Do(ctx, func(tx *txn.Tx) error {
		if err := body(transaction{tx}); err != nil || c.polled == nil {
			return err
		}
		return tx.SendOffsets(ctx, c.polled)
	})
}

// Poll has its limit from open, where it matters.
func (c *client) Poll(ctx context.Context, _ int, visit job.Visit) (err error) {
	if c.polled, err = c.consumer.Poll(ctx); err != nil {
		if errors.Is(err, ctx.Err()) {
			return nil
		}
		return err
	}
	for r := range c.polled.All() {
		var headers uint64
		for _, h := range r.Headers {
			headers += job.Digest(nil, h.Value)
		}
		visit(r.Topic, r.Partition, r.Key, r.Value, headers)
	}
	return nil
}

type output struct{ *txn.Output }

func (o output) Send(topic string, key, value []byte) error {
	return o.Output.Send(ctx, semel.Message{Topic: topic, Key: key, Value: value})
}
func (o output) Get(key []byte) ([]byte, error) { return o.Store(job.Store).Get(key) }
func (o output) Put(key, value []byte) error    { return o.Store(job.Store).Put(key, value) }

func (c *client) Process(ctx context.Context, handle func(int32, []byte, []byte, job.Output) error) error {
	j := c.job
	config := txn.ProcessorConfig{ID: j.ID, Group: j.ID, Topics: j.In, CommitInterval: j.Interval, Workers: j.Workers}
	if j.Totals || j.Kind == job.Restore {
		config.Stores = []string{job.Store}
	}
	processor, err := txn.NewProcessor(c.cluster, config, func(_ context.Context, in semel.Record, out *txn.Output) error {
		return handle(in.Partition, in.Key, in.Value, output{out})
	})
	if err != nil {
		return err
	}
	return processor.Run(ctx)
}

func (c *client) Close() error {
	if c.consumer != nil {
		c.Note(c.consumer.Close(ctx))
	}
	if c.producer != nil {
		c.Note(c.producer.Close(ctx))
	}
	if c.txns != nil {
		c.Note(c.txns.Close(ctx))
	}
	return c.Err()
}
