package chaos

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/check"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/producer"
)

// The feeder and the reader live in the test process, so only the cluster's faults hit them. They need no
// fault layer, which reads plain frames, and so can use TLS.

func (r *run) secured() semel.Cluster {
	own := kafka.Certificate(saslUser, time.Until(r.authority.Leaf.NotAfter), r.authority)
	return semel.Cluster{
		Brokers: r.cluster.ListenerAddrs(tlsListener), TLS: kafka.ClientTLS(r.authority, own),
		SASL: semel.ScramSHA256(saslUser, saslPassword), Logger: slog.New(slog.DiscardHandler),
	}
}

// feed writes the input with the idempotent producer. Two of three brokers are always up, so no send may fail.
func (r *run) feed(stop context.Context) {
	const burst = 25
	ctx := r.Context()
	p, err := producer.New(ctx, r.secured(), producer.Config{})
	require.NoError(r, err)
	defer func() { assert.NoError(r, p.Close(ctx)) }()
	for n := 0; stop.Err() == nil; n++ {
		if n%burst == 0 {
			time.Sleep(*pace)
		}
		id := fmt.Sprint("in-", n)
		r.history.Send(check.Write{Writer: "feeder", Topic: input, ID: id})
		d, err := p.Send(ctx, semel.Message{Topic: input, Key: fmt.Append(nil, "key-", n%101), Value: []byte(id)})
		require.NoError(r, err)
		d.OnDone(func(receipt producer.Receipt, err error) {
			r.history.Stored(id, receipt.Partition, receipt.Offset, err)
		})
	}
}

const recordsRead = "records given to the read_committed reader"

// read follows every output with a read_committed consumer.
func (r *run) read(ctx context.Context) {
	c, err := consumer.New(ctx, r.secured(), consumer.Config{Topics: allOutputs()})
	require.NoError(r, err)
	defer func() { assert.NoError(r, c.Close(context.WithoutCancel(ctx))) }()
	for {
		batch, err := c.Poll(ctx)
		if ctx.Err() != nil {
			return
		}
		require.NoError(r, err)
		for record := range batch.All() {
			r.history.Read("reader", record)
		}
		r.mu.Lock()
		r.tally[recordsRead] += batch.Len()
		r.mu.Unlock()
	}
}

func (r *run) awaitReader() {
	committed := 0
	for _, topic := range allOutputs() {
		committed += len(r.cluster.Read(r, topic, kafka.CommittedSoFar))
	}
	r.reach("the reader sees everything", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.tally[recordsRead] >= committed
	})
}

func allOutputs() (topics []string) {
	for _, job := range jobs {
		topics = append(topics, job.outputs()...)
	}
	return topics
}
