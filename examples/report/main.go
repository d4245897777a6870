// Report adds up what has been committed to payments-eur, and exits.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/examples/internal/example"
	"github.com/semel/semel/examples/internal/payment"
)

func main() { example.Main(run) }

func run(ctx context.Context, cluster semel.Cluster) error {
	// With no Group it reads every partition from its oldest record. read_committed is the default.
	c, err := consumer.New(ctx, cluster, consumer.Config{Topics: []string{payment.EuroTopic}, StopAtEnd: true})
	if err != nil {
		return err
	}
	defer example.Close(c)

	var tally payment.Tally
	for {
		batch, err := c.Poll(ctx)
		if errors.Is(err, io.EOF) {
			fmt.Println(tally)
			return nil
		}
		if err != nil {
			return err
		}
		for r := range batch.All() {
			if err := tally.Add(r); err != nil {
				return fmt.Errorf("offset %d of partition %d: %w", r.Offset, r.Partition, err)
			}
		}
	}
}
