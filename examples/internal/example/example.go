// Package example is the start-up code that the examples share.
package example

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/semel/semel"
)

// Main parses the flags, -brokers among them, and calls run with a context that Ctrl-C or SIGTERM ends.
// An error is printed and makes the exit status 1.
func Main(run func(context.Context, semel.Cluster) error) {
	log.SetFlags(0)
	brokers := flag.String("brokers", "", "the cluster's `host:port` addresses, separated by commas")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q; -help lists the flags", flag.Arg(0))
	}
	cluster := semel.Cluster{Brokers: strings.FieldsFunc(*brokers, func(r rune) bool { return r == ',' })}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, cluster)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// Close gives a client ten seconds to close, even if the program's context has ended, and logs a failure.
func Close(client interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := client.Close(ctx); err != nil {
		log.Print(err)
	}
}
