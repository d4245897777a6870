// Converter turns a topic of US cents into euro cents, exactly once, and stops at its end.
package main

import (
	"context"
	"log"
	"os"
	"strconv"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/txn"
)

func main() {
	broker, input, output := os.Args[1], os.Args[2], os.Args[3]
	proc, err := txn.NewProcessor(semel.Cluster{Brokers: []string{broker}}, txn.ProcessorConfig{
		ID: output, Group: output, Topics: []string{input}, Consumer: consumer.Config{StopAtEnd: true},
	}, func(ctx context.Context, in semel.Record, out *txn.Output) error {
		cents, err := strconv.Atoi(string(in.Value))
		if err != nil {
			return err
		}
		return out.Send(ctx, semel.Message{Topic: output, Key: in.Key, Value: []byte(strconv.Itoa(cents * 92 / 100))})
	})
	if err == nil {
		err = proc.Run(context.Background())
	}
	if err != nil {
		log.Fatal(err)
	}
}
