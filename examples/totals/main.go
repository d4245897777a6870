// Totals keeps each account's running total of payments-eur in a store, and writes every new total,
// in cents, to account-totals. The store commits with the output, so a crash miscounts nothing.
package main

import (
	"context"
	"flag"
	"strconv"

	"github.com/semel/semel"
	"github.com/semel/semel/examples/internal/example"
	"github.com/semel/semel/examples/internal/payment"
	"github.com/semel/semel/txn"
)

const store = "totals"

var id = flag.String("id", "accounts-0", "this instance's name")

func main() {
	example.Main(func(ctx context.Context, cluster semel.Cluster) error {
		processor, err := txn.NewProcessor(cluster, txn.ProcessorConfig{
			ID: *id, Group: "accounts", Topics: []string{payment.EuroTopic}, Stores: []string{store},
		}, add)
		if err != nil {
			return err
		}
		return processor.Run(ctx)
	})
}

func add(ctx context.Context, in semel.Record, out *txn.Output) error {
	p, err := payment.Parse(in)
	if err != nil {
		return err
	}
	totals := out.Store(store)
	stored, err := totals.Get(in.Key)
	if err != nil {
		return err
	}
	var cents int64
	if stored != nil {
		if cents, err = strconv.ParseInt(string(stored), 10, 64); err != nil {
			return err
		}
	}
	total := strconv.AppendInt(nil, cents+p.Cents, 10)
	if err := totals.Put(in.Key, total); err != nil {
		return err
	}
	return out.Send(ctx, semel.Message{Topic: "account-totals", Key: in.Key, Value: total})
}
