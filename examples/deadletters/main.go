// Deadletters converts payments to payments-eur, and moves those that it cannot convert to payments-dlq
// in the same transaction. Every record ends up in exactly one of the two.
package main

import (
	"context"
	"flag"

	"github.com/semel/semel"
	"github.com/semel/semel/examples/internal/example"
	"github.com/semel/semel/examples/internal/payment"
	"github.com/semel/semel/txn"
)

var id = flag.String("id", "fx-tolerant-0", "this instance's name")

func main() {
	example.Main(func(ctx context.Context, cluster semel.Cluster) error {
		processor, err := txn.NewProcessor(cluster, txn.ProcessorConfig{
			ID: *id, Group: "fx-tolerant", Topics: []string{payment.Topic}, DeadLetterTopic: "payments-dlq",
		}, convert)
		if err != nil {
			return err
		}
		return processor.Run(ctx)
	})
}

func convert(ctx context.Context, in semel.Record, out *txn.Output) error {
	euros, err := payment.Convert(in)
	if err != nil {
		return txn.Reject(err) // a plain error would stop the Processor at this record
	}
	return out.Send(ctx, euros)
}
