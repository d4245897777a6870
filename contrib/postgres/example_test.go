package postgres_test

import (
	"context"
	"log"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/contrib/postgres"
)

// One service that stores each order once, and announces it once.
func Example() {
	ctx := context.Background()
	cluster := semel.Cluster{Brokers: []string{"localhost:9092"}}
	pool, err := pgxpool.New(ctx, "postgres:///shop")
	if err != nil {
		log.Fatal(err)
	}
	schema, err := postgres.Open(ctx, pool, "semel")
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(schema.RunRelay(ctx, cluster, postgres.RelayConfig{ID: "shop-outbox"})) }()

	config := postgres.SinkConfig{Consumer: consumer.Config{Group: "shop", Topics: []string{"orders"}}}
	log.Fatal(schema.RunSink(ctx, cluster, config, func(ctx context.Context, tx pgx.Tx, records []semel.Record) error {
		var accepted []semel.Message
		for _, r := range records {
			if _, err := tx.Exec(ctx, `INSERT INTO orders VALUES ($1, $2)`, r.Key, r.Value); err != nil {
				return err
			}
			accepted = append(accepted, semel.Message{Topic: "orders-accepted", Key: r.Key, Value: r.Value})
		}
		return schema.Enqueue(ctx, tx, accepted...)
	}))
}
