// Sink adds up the amounts in a topic by key, in a PostgreSQL table. However often it is
// killed, and however many copies run, each record is counted once.
//
//	go run ./examples/sink -database postgres:///shop -topic payments
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/contrib/postgres"
)

var (
	brokers  = flag.String("brokers", "localhost:9092", "Kafka's addresses, with commas between")
	database = flag.String("database", "", "a PostgreSQL URL; by default the PG* variables are used")
	topic    = flag.String("topic", "payments", "has accounts as keys and whole amounts as values")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	pool, err := pgxpool.New(ctx, *database)
	if err != nil {
		return err
	}
	defer pool.Close()
	if _, err := pool.Exec(ctx, `CREATE TABLE IF NOT EXISTS balances (account text PRIMARY KEY, total bigint NOT NULL)`); err != nil {
		return err
	}
	schema, err := postgres.Open(ctx, pool, "semel")
	if err != nil {
		return err
	}
	return schema.RunSink(ctx, semel.Cluster{Brokers: strings.Split(*brokers, ",")},
		postgres.SinkConfig{Consumer: consumer.Config{Group: "balances", Topics: []string{*topic}}}, add)
}

func add(ctx context.Context, tx pgx.Tx, records []semel.Record) error {
	var statements pgx.Batch
	for _, r := range records {
		statements.Queue(`INSERT INTO balances VALUES ($1, $2::text::bigint)
			ON CONFLICT (account) DO UPDATE SET total = balances.total + excluded.total`, string(r.Key), string(r.Value))
	}
	return tx.SendBatch(ctx, &statements).Close()
}
