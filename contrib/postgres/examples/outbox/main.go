// Outbox records payments in PostgreSQL and announces each in Kafka, both or neither. It reads
// lines of "account amount" from standard input, and relays until it is interrupted.
//
//	echo alice 12 | go run ./examples/outbox -database postgres:///shop -topic payments
package main

import (
	"bufio"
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
	"github.com/semel/semel/contrib/postgres"
)

var (
	brokers  = flag.String("brokers", "localhost:9092", "Kafka's addresses, with commas between")
	database = flag.String("database", "", "a PostgreSQL URL; by default the PG* variables are used")
	topic    = flag.String("topic", "payments", "where payments are announced")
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
	if _, err := pool.Exec(ctx, `CREATE TABLE IF NOT EXISTS payments (account text NOT NULL, amount bigint NOT NULL)`); err != nil {
		return err
	}
	schema, err := postgres.Open(ctx, pool, "semel")
	if err != nil {
		return err
	}
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			account, amount, _ := strings.Cut(lines.Text(), " ")
			if err := pay(ctx, pool, schema, account, amount); err != nil {
				log.Printf("%q: %v", lines.Text(), err)
			}
		}
	}()
	return schema.RunRelay(ctx, semel.Cluster{Brokers: strings.Split(*brokers, ",")}, postgres.RelayConfig{ID: "payments-outbox"})
}

func pay(ctx context.Context, pool *pgxpool.Pool, schema *postgres.Schema, account, amount string) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `INSERT INTO payments VALUES ($1, $2::text::bigint)`, account, amount); err != nil {
			return err
		}
		return schema.Enqueue(ctx, tx, semel.Message{Topic: *topic, Key: []byte(account), Value: []byte(amount)})
	})
}
