// Example passes on only the first record of each key, and remembers the keys on disk.
// However often it is killed, no key is passed on twice. Both topics must exist.
//
//	go run ./example -dir /tmp/dedupe -from clicks -to first-clicks
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/semel/semel"
	"github.com/semel/semel/contrib/pebble"
	"github.com/semel/semel/txn"
)

var (
	brokers = flag.String("brokers", "localhost:9092", "Kafka's addresses, with commas between")
	id      = flag.String("id", "dedupe-0", "differs between instances, and stays the same over restarts")
	dir     = flag.String("dir", "dedupe-state", "this instance's directory")
	from    = flag.String("from", "clicks", "the topic to read, whose records have keys")
	to      = flag.String("to", "first-clicks", "the topic to write")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	disk, err := pebble.Open(*dir, pebble.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, disk.Close()) }()
	processor, err := txn.NewProcessor(semel.Cluster{Brokers: strings.Split(*brokers, ",")}, txn.ProcessorConfig{
		ID: *id, Group: "dedupe", Topics: []string{*from}, Stores: []string{"seen"}, Backend: disk,
	}, passFirst)
	if err != nil {
		return err
	}
	return processor.Run(ctx)
}

func passFirst(ctx context.Context, in semel.Record, out *txn.Output) error {
	seen := out.Store("seen")
	if before, err := seen.Get(in.Key); err != nil || before != nil {
		return err
	}
	if err := seen.Put(in.Key, []byte{}); err != nil {
		return err
	}
	return out.Send(ctx, semel.Message{Topic: *to, Key: in.Key, Value: in.Value})
}
