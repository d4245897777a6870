package producer_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/semel/semel"
	"github.com/semel/semel/producer"
)

func Example() {
	ctx := context.Background()
	p, err := producer.New(ctx, semel.Cluster{Brokers: []string{"localhost:9092"}}, producer.Config{Compression: producer.LZ4})
	if err != nil {
		log.Fatal(err)
	}
	for _, account := range []string{"alice", "bob"} {
		if _, err := p.Send(ctx, semel.Message{Topic: "payments", Key: []byte(account), Value: []byte("12.50")}); err != nil {
			log.Fatal(err)
		}
	}
	// Close waits for the records, and reports those that failed.
	if err := p.Close(ctx); err != nil {
		log.Fatal(err)
	}
}

var p *producer.Producer // from producer.New

func ExampleProducer_SendSync() {
	receipt, err := p.SendSync(context.Background(), semel.Message{Topic: "payments", Value: []byte("12.50")})
	switch {
	case err == nil:
		fmt.Println("stored in partition", receipt.Partition, "at", receipt.Offset)
	case errors.Is(err, semel.ErrUnknownOutcome):
		fmt.Println("perhaps stored; sending it again could duplicate it:", err)
	default:
		fmt.Println("not stored:", err)
	}
}

func ExampleDelivery_OnDone() {
	d, err := p.Send(context.Background(), semel.Message{Topic: "payments", Value: []byte("12.50")})
	if err != nil {
		log.Fatal(err)
	}
	d.OnDone(func(receipt producer.Receipt, err error) { fmt.Println(receipt.Offset, err) })
}

// The Java client and librdkafka disagree, so choose by who else writes to the topic.
func ExampleCRC32() {
	java, _ := producer.Murmur2("payments", []byte("foobar"), 12)
	librdkafka, _ := producer.CRC32("payments", []byte("foobar"), 12)
	fmt.Println(java, librdkafka)
	// Output: 6 5
}
