// Package producer writes records to Kafka, by default each exactly once and in order
// per partition, whatever has to be retried. For writes that succeed or fail together,
// see package txn.
package producer

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/send"
)

// Producer sends records. It is safe for concurrent use, and one is enough for a process.
type Producer struct {
	client *cluster.Client
	pipe   *send.Producer
	round  *send.Round
}

// New connects to the cluster and gets a producer ID. ctx bounds only that.
func New(ctx context.Context, to semel.Cluster, config Config) (*Producer, error) {
	settings, err := send.Config(config).WithDefaults()
	if err != nil {
		return nil, err
	}
	client, err := cluster.Connect(ctx, to)
	if err != nil {
		return nil, err
	}
	pipe := send.New(client, settings, send.Options{})
	p := &Producer{client: client, pipe: pipe, round: pipe.Round()}
	initCtx, cancel := context.WithTimeout(ctx, settings.DeliveryTimeout)
	defer cancel()
	if err := pipe.Init(initCtx); err != nil {
		_ = p.Close(ctx) // nothing has been sent
		return nil, err
	}
	client.Log.LogAttrs(ctx, slog.LevelInfo, "kafka: producer started", settings.LogAttrs()...)
	return p, nil
}

// Send copies msg into the buffer and returns. It waits only for buffer space and for a
// topic's first metadata; ctx has no effect after that. An error means that nothing was
// queued. A later failure is in the Delivery, and the next Flush or Close returns it too.
func (p *Producer) Send(ctx context.Context, msg semel.Message) (Delivery, error) {
	if ctx.Err() != nil {
		return Delivery{}, fmt.Errorf("sending to topic %q: %w", msg.Topic, cluster.Ended(ctx, nil))
	}
	d, err := p.round.Send(ctx, &msg)
	return Delivery(d), err
}

// SendSync is Send and then Wait.
func (p *Producer) SendSync(ctx context.Context, msg semel.Message) (Receipt, error) {
	d, err := p.Send(ctx, msg)
	if err != nil {
		return Receipt{Topic: msg.Topic, Offset: -1}, err
	}
	return d.Wait(ctx)
}

// Flush waits for every record sent before it, and for their OnDone functions. It
// returns the failures that no Flush has reported yet.
func (p *Producer) Flush(ctx context.Context) error { return p.pipe.Flush(ctx) }

// Close refuses further records, flushes, and closes the connections. Records that are
// unfinished when ctx ends fail with semel.ErrClosed. Calling it again is harmless.
func (p *Producer) Close(ctx context.Context) error {
	defer p.client.Close()
	return p.pipe.Close(ctx)
}

// Ping reports whether a broker answers.
func (p *Producer) Ping(ctx context.Context) error { return p.client.Ping(ctx) }

// Stats counts what a producer has done since it was made.
type Stats struct {
	Records       int64 // acknowledged
	Bytes         int64 // of the acknowledged batches, as sent
	Batches       int64 // acknowledged
	Failed        int64 // records that got an error after Send had taken them
	Retries       int64 // batches sent again
	BufferedBytes int64 // the part of BufferBytes in use now
}

// Stats returns the current counts.
func (p *Producer) Stats() Stats { return Stats(p.pipe.Stats()) }
