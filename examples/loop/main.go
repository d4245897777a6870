// Loop does what fxconverter does, with the consume-transform-produce loop written by hand.
package main

import (
	"context"
	"flag"
	"log"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/examples/internal/example"
	"github.com/semel/semel/examples/internal/payment"
	"github.com/semel/semel/txn"
)

var id = flag.String("id", "fx-loop-0", "this instance's name: the same after a restart, different from every other instance's")

func main() { example.Main(run) }

func run(ctx context.Context, cluster semel.Cluster) error {
	// The producer comes first: it settles what a crashed predecessor left open, offsets included.
	p, err := txn.NewProducer(ctx, cluster, txn.Config{ID: *id})
	if err != nil {
		return err
	}
	defer example.Close(p)
	c, err := consumer.New(ctx, cluster, consumer.Config{
		Group: "fx-loop", InstanceID: *id, Topics: []string{payment.Topic}, Commits: consumer.InTransaction,
	})
	if err != nil {
		return err
	}
	defer example.Close(c)

	for {
		err := convertBatch(ctx, c, p)
		switch {
		case ctx.Err() != nil:
			return nil
		case semel.Retriable(err):
			log.Print("trying again: ", err) // the next Poll delivers the aborted batch again
		case err != nil:
			return err // after ErrUnknownOutcome too: the next start resumes from whatever was committed
		}
	}
}

func convertBatch(ctx context.Context, c *consumer.Consumer, p *txn.Producer) error {
	batch, err := c.Poll(ctx)
	if err != nil {
		return err
	}
	return p.Do(ctx, func(tx *txn.Tx) error {
		for r := range batch.All() {
			euros, err := payment.Convert(r)
			if err != nil {
				return err
			}
			if _, err := tx.Send(ctx, euros); err != nil {
				return err
			}
		}
		return tx.SendOffsets(ctx, batch)
	})
}
