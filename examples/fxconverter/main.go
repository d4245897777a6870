// Fxconverter converts the topic payments to payments-eur, each record exactly once.
//
// With no arguments it shows that on an embedded broker, killing its worker in mid-transaction.
// With -brokers it is that worker, and runs until it is interrupted.
package main

import (
	"context"
	"flag"

	"github.com/semel/semel"
	"github.com/semel/semel/examples/internal/example"
	"github.com/semel/semel/examples/internal/payment"
	"github.com/semel/semel/txn"
)

const group = "fx-converter"

func main() {
	id := flag.String("id", group+"-0", "this instance's name: the same after a restart, different from every other instance's")
	example.Main(func(ctx context.Context, cluster semel.Cluster) error {
		if len(cluster.Brokers) == 0 {
			return demonstrate(ctx)
		}
		config := txn.ProcessorConfig{ID: *id, Group: group, Topics: []string{payment.Topic}}
		processor, err := txn.NewProcessor(cluster, config, convert)
		if err != nil {
			return err
		}
		return processor.Run(ctx)
	})
}

func convert(ctx context.Context, in semel.Record, out *txn.Output) error {
	euros, err := payment.Convert(in)
	if err != nil {
		return err
	}
	return out.Send(ctx, euros)
}
