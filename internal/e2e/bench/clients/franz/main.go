// Command franz runs one benchmark job with franz-go. Its settings are listed in ../../clients.go.
package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/semel/semel/internal/e2e/bench/job"
	"github.com/semel/semel/internal/e2e/bench/job/franz"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

func main() { job.Main(open) }

var ctx = context.Background()

type client struct {
	job.Failure
	client  *kgo.Client
	session *kgo.GroupTransactSession
	headers []kgo.RecordHeader
	records sync.Pool
	promise func(*kgo.Record, error)
}

func options(j *job.Job) []kgo.Opt {
	opts := append(franz.Options(j.Brokers, j.Codec), kgo.MaxBufferedBytes(32<<20), kgo.ConsumeTopics(j.In...),
		kgo.MetadataMinAge(10*time.Millisecond), kgo.RetryBackoffFn(func(tries int) time.Duration { return time.Duration(tries) * time.Millisecond }))
	if j.RoundTrip > 0 || len(j.Out)*j.Partitions > 100 {
		opts = append(opts, kgo.MaxBufferedRecords(1<<20))
	}
	if j.RoundTrip > 0 {
		opts = append(opts, kgo.FetchMaxPartitionBytes(4<<20))
	}
	if j.Call == job.SendSync {
		opts = append(opts, kgo.ProducerLinger(0))
	}
	if j.Transactional() {
		opts = append(opts, kgo.TransactionalID(j.ID), kgo.ConcurrentTransactionsBackoff(time.Millisecond))
	}
	if j.CA != "" {
		opts = append(opts, kgo.DialTLSConfig(j.TLS()), kgo.SASL(scram.Auth{User: job.User, Pass: job.Password}.AsSha256Mechanism()))
	}
	return opts
}

func open(j *job.Job) (_ job.Client, err error) {
	c := &client{headers: franz.Headers(j.Shape)}
	c.promise = func(r *kgo.Record, err error) {
		c.Note(err)
		c.records.Put(r)
	}
	if !j.Grouped() {
		c.client, err = kgo.NewClient(options(j)...)
	} else if c.session, err = kgo.NewGroupTransactSession(append(options(j), kgo.ConsumerGroup(j.ID))...); err == nil {
		c.client = c.session.Client()
	}
	return c, err
}

func (c *client) record(topic string, key, value []byte) *kgo.Record {
	r, ok := c.records.Get().(*kgo.Record)
	if !ok {
		r = new(kgo.Record)
	}
	*r = kgo.Record{Topic: topic, Key: key, Value: value, Headers: c.headers}
	return r
}

func (c *client) Send(topic string, key, value []byte) error {
	c.client.Produce(ctx, c.record(topic, key, value), c.promise)
	return nil
}

func (c *client) SendSync(topic string, key, value []byte) error {
	c.promise(c.client.ProduceSync(ctx, c.record(topic, key, value)).First())
	return c.Err()
}

func (c *client) Flush() error { return errors.Join(c.client.Flush(ctx), c.Err()) }

func (c *client) Transact(body func(job.Sender) error) error {
	if c.session == nil {
		return errors.Join(c.client.BeginTransaction(), body(c), c.Flush(), c.client.EndTransaction(ctx, kgo.TryCommit))
	}
	if err := errors.Join(c.session.Begin(), body(c)); err != nil {
		return err
	}
	committed, err := c.session.End(ctx, kgo.TryCommit)
	if err == nil && !committed {
		err = errors.New("the session aborted a transaction")
	}
	return errors.Join(err, c.Err())
}

func (c *client) Poll(ctx context.Context, limit int, visit job.Visit) error {
	var fetches kgo.Fetches
	if c.session != nil {
		fetches = c.session.PollRecords(ctx, limit)
	} else {
		fetches = c.client.PollRecords(ctx, limit)
	}
	fetches.EachRecord(func(r *kgo.Record) { visit(r.Topic, r.Partition, r.Key, r.Value, franz.HeaderSum(r)) })
	if err := fetches.Err(); !errors.Is(err, ctx.Err()) {
		return err
	}
	return nil
}

func (c *client) Close() error {
	c.client.Close()
	return nil
}
