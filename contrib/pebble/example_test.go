package pebble_test

import (
	"context"
	"log"

	"github.com/semel/semel"
	"github.com/semel/semel/contrib/pebble"
	"github.com/semel/semel/txn"
)

// Passes on only the first record of each key, however many keys there are.
func Example() {
	disk, err := pebble.Open("/var/lib/dedupe", pebble.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer disk.Close()

	proc, err := txn.NewProcessor(semel.Cluster{Brokers: []string{"localhost:9092"}}, txn.ProcessorConfig{
		ID: "dedupe-0", Group: "dedupe", Topics: []string{"clicks"}, Stores: []string{"seen"}, Backend: disk,
	}, func(ctx context.Context, in semel.Record, out *txn.Output) error {
		seen := out.Store("seen")
		if before, err := seen.Get(in.Key); err != nil || before != nil {
			return err
		}
		if err := seen.Put(in.Key, []byte{}); err != nil {
			return err
		}
		return out.Send(ctx, semel.Message{Topic: "first-clicks", Key: in.Key, Value: in.Value})
	})
	if err == nil {
		err = proc.Run(context.Background())
	}
	log.Print(err)
}
