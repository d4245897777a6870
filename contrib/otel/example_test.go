package otel_test

import (
	"context"
	"fmt"
	"log"

	"github.com/semel/semel"
	semelotel "github.com/semel/semel/contrib/otel"
	"github.com/semel/semel/txn"
	"github.com/semel/semel/txn/txntest"
)

func Example() {
	telemetry, err := semelotel.New(semelotel.Config{})
	if err != nil {
		log.Fatal(err)
	}
	// Give this to txn.NewProcessor, with telemetry.OnEnd as the config's OnEnd.
	handler := telemetry.Handler("copy", func(ctx context.Context, in semel.Record, out *txn.Output) error {
		return telemetry.Emit(ctx, out, semel.Message{Topic: "out", Key: in.Key, Value: in.Value})
	})

	sent, err := txntest.New(handler).Process(context.Background(), semel.Record{Topic: "in", Headers: []semel.Header{
		{Key: "traceparent", Value: []byte("00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")},
	}})
	fmt.Printf("%.35s %v\n", sent[0].Headers[0].Value, err)
	// Output: 00-4bf92f3577b34da6a3ce929d0e0e4736 <nil>
}
