package txn_test

import (
	"bytes"
	"context"
	"errors"
	"log"
	"os"
	"os/signal"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/txn"
)

var cluster = semel.Cluster{Brokers: []string{"localhost:9092"}}

func ExampleProcessor() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	config := txn.ProcessorConfig{ID: "shouter-0", Group: "shouter", Topics: []string{"words"}}
	proc, err := txn.NewProcessor(cluster, config, func(ctx context.Context, in semel.Record, out *txn.Output) error {
		return out.Send(ctx, semel.Message{Topic: "shouts", Key: in.Key, Value: bytes.ToUpper(in.Value)})
	})
	if err == nil {
		err = proc.Run(ctx)
	}
	if err != nil {
		log.Print(err)
	}
}

func ExampleProducer_Do() {
	ctx := context.Background()
	p, err := txn.NewProducer(ctx, cluster, txn.Config{ID: "billing-0"})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close(ctx)

	err = p.Do(ctx, func(tx *txn.Tx) error {
		_, debit := tx.Send(ctx, semel.Message{Topic: "ledger", Key: []byte("cash"), Value: []byte("-10")})
		_, credit := tx.Send(ctx, semel.Message{Topic: "ledger", Key: []byte("stock"), Value: []byte("+10")})
		return errors.Join(debit, credit)
	})
	switch {
	case err == nil:
		log.Print("both are visible")
	case errors.Is(err, semel.ErrUnknownOutcome):
		log.Print("both or neither: do not send them again")
	default:
		log.Print("neither; worth another try: ", semel.Retriable(err))
	}
}

// The loop that a Processor would run. After an abort, Poll delivers the batch again.
func ExampleTx_SendOffsets() {
	ctx := context.Background()
	p, err := txn.NewProducer(ctx, cluster, txn.Config{ID: "copier-0"})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close(ctx)
	c, err := consumer.New(ctx, cluster, consumer.Config{Group: "copier", Topics: []string{"in"}, Commits: consumer.InTransaction})
	if err != nil {
		log.Print(err)
		return
	}
	defer c.Close(ctx)

	for err == nil || semel.Retriable(err) {
		var batch *consumer.Batch
		if batch, err = c.Poll(ctx); err != nil {
			break
		}
		err = p.Do(ctx, func(tx *txn.Tx) error {
			for in := range batch.All() {
				if _, err := tx.Send(ctx, semel.Message{Topic: "out", Key: in.Key, Value: in.Value}); err != nil {
					return err
				}
			}
			return tx.SendOffsets(ctx, batch)
		})
	}
	log.Print(err)
}
