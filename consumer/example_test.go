package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
)

var cluster = semel.Cluster{Brokers: []string{"localhost:9092"}}

// A member of a group. Each batch is committed some time after the next Poll.
func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	c, err := consumer.New(ctx, cluster, consumer.Config{Group: "report", Topics: []string{"payments-eur"}})
	if err != nil {
		log.Print(err)
		return
	}
	defer c.Close(context.Background()) // not ctx, which has ended by then
	for {
		batch, err := c.Poll(ctx)
		if err != nil {
			log.Print(err)
			return
		}
		for r := range batch.All() {
			fmt.Printf("%s: %s\n", r.Key, r.Value)
		}
	}
}

// Count the last hour's records, and stop.
func Example_stopAtEnd() {
	ctx := context.Background()
	c, err := consumer.New(ctx, cluster, consumer.Config{
		Topics: []string{"payments-eur"}, Start: consumer.AtTime(time.Now().Add(-time.Hour)), StopAtEnd: true,
	})
	if err != nil {
		log.Print(err)
		return
	}
	defer c.Close(ctx)
	for count := 0; ; {
		batch, err := c.Poll(ctx)
		if errors.Is(err, io.EOF) {
			fmt.Println(count)
			return
		} else if err != nil {
			log.Print(err)
			return
		}
		count += batch.Len()
	}
}

// Accept that records are gone, after saying which.
func ExampleLostError() {
	poll := func(ctx context.Context, c *consumer.Consumer) (*consumer.Batch, error) {
		for {
			batch, err := c.Poll(ctx)
			lost, ok := errors.AsType[*consumer.LostError](err)
			if !ok {
				return batch, err
			}
			log.Print(lost)
			if err := c.Seek(semel.Offsets{lost.TopicPartition: {Offset: lost.Resume}}); err != nil {
				return nil, err
			}
		}
	}
	_ = poll
}
