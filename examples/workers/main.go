// Workers converts payments to payments-eur when each conversion needs a slow call to another service.
// Partitions run side by side, each in order, and one call serves a whole batch.
package main

import (
	"context"
	"flag"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/examples/internal/example"
	"github.com/semel/semel/examples/internal/payment"
	"github.com/semel/semel/txn"
)

var (
	id      = flag.String("id", "fx-workers-0", "this instance's name")
	workers = flag.Int("workers", 16, "how many partitions to process at once")
	latency = flag.Duration("latency", 50*time.Millisecond, "how long the pretended call takes")
)

func main() {
	example.Main(func(ctx context.Context, cluster semel.Cluster) error {
		config := txn.ProcessorConfig{ID: *id, Group: "fx-workers", Topics: []string{payment.Topic}, Workers: *workers}
		processor, err := txn.NewBatchProcessor(cluster, config, convert)
		if err != nil {
			return err
		}
		return processor.Run(ctx)
	})
}

// convert gets records of one partition. No transaction is held open while it waits.
func convert(ctx context.Context, in []semel.Record, out *txn.Output) error {
	select {
	case <-time.After(*latency):
	case <-ctx.Done():
		return ctx.Err()
	}
	for _, r := range in {
		euros, err := payment.Convert(r)
		if err != nil {
			return err
		}
		if err := out.Send(ctx, euros); err != nil {
			return err
		}
	}
	return nil
}
