package prometheus_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/semel/semel"
	semelprom "github.com/semel/semel/contrib/prometheus"
	"github.com/semel/semel/txn"
)

func Example() {
	proc, err := txn.NewProcessor(semel.Cluster{Brokers: []string{"localhost:9092"}},
		txn.ProcessorConfig{ID: "copy-0", Group: "copy", Topics: []string{"in"}},
		func(ctx context.Context, in semel.Record, out *txn.Output) error {
			return out.Send(ctx, semel.Message{Topic: "out", Key: in.Key, Value: in.Value})
		})
	if err != nil {
		log.Fatal(err)
	}
	registry := prometheus.NewRegistry() // serve it with promhttp.HandlerFor
	registry.MustRegister(semelprom.Processor("copy", proc))

	families, err := registry.Gather()
	fmt.Println(families[0].GetName(), err)
	// Output: semel_consumer_buffered_bytes <nil>
}
