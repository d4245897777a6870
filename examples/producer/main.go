// Producer writes made-up payments to the topic payments. No retry duplicates or reorders them.
package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/semel/semel"
	"github.com/semel/semel/examples/internal/example"
	"github.com/semel/semel/examples/internal/payment"
	"github.com/semel/semel/producer"
)

var (
	first = flag.Uint("first", 0, "the first payment's ID")
	count = flag.Uint("count", 1000, "how many payments to write")
)

func main() { example.Main(run) }

func run(ctx context.Context, cluster semel.Cluster) error {
	p, err := producer.New(ctx, cluster, producer.Config{Compression: producer.LZ4})
	if err != nil {
		return err
	}
	defer example.Close(p)

	for i := range *count {
		// Send only queues. Its Delivery can be ignored, because Flush reports every failure.
		if _, err := p.Send(ctx, payment.Sample(int(*first+i)).Message(payment.Topic)); err != nil {
			return err
		}
	}
	if err := p.Flush(ctx); err != nil {
		return err
	}
	fmt.Printf("wrote %d payments\n", *count)
	return nil
}
