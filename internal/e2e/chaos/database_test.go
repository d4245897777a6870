package chaos

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/contrib/postgres"
	"github.com/semel/semel/internal/e2e/contrib/pgserver"
	"github.com/semel/semel/internal/e2e/kafka"
)

// The sink stores each input as a row and, in the same transaction, in the outbox, which the relay publishes.
const sink, relay, schemaName = "sink", "relay", "semel"

var relayed = job{name: relay}.output()

func (r *run) startDatabase() {
	var err error
	r.database, err = pgxpool.New(r.Context(), pgserver.Start(r.T).URL("postgres"))
	require.NoError(r, err)
	r.Cleanup(r.database.Close)
	_, err = postgres.Open(r.Context(), r.database, schemaName)
	require.NoError(r, err)
	// No constraint, as one could hide a duplicate.
	_, err = r.database.Exec(r.Context(), `CREATE TABLE received (arrival serial, part integer, place bigint, key bytea, value bytea)`)
	require.NoError(r, err)
}

func (w *worker) withSchema(ctx context.Context, use func(*postgres.Schema) error) error {
	pool, err := pgxpool.New(ctx, w.Database)
	if err != nil {
		return err
	}
	defer pool.Close()
	schema, err := postgres.Open(ctx, pool, schemaName)
	if err != nil {
		return err
	}
	defer w.history.Call(ctx, w.Life+" Run", 2*grace)()
	return mustNotBeFenced(use(schema))
}

func (w *worker) sink(ctx context.Context) error {
	config := postgres.SinkConfig{Timeout: timeout, Consumer: consumer.Config{
		Group: sink, Topics: []string{input}, SessionTimeout: timeout, MaxPollRecords: 200,
	}}
	return w.withSchema(ctx, func(schema *postgres.Schema) error {
		return schema.RunSink(ctx, w.cluster, config, func(ctx context.Context, tx pgx.Tx, records []semel.Record) error {
			var rows pgx.Batch
			var messages []semel.Message
			for _, in := range records {
				rows.Queue(`INSERT INTO received VALUES (DEFAULT, $1, $2, $3, $4)`, in.Partition, in.Offset, in.Key, in.Value)
				messages = append(messages, semel.Message{Topic: relayed, Key: in.Key, Value: in.Value})
			}
			if err := tx.SendBatch(ctx, &rows).Close(); err != nil {
				return err
			}
			if spring := w.onInsert.Swap(nil); spring != nil {
				(*spring)()
			}
			return schema.Enqueue(ctx, tx, messages...)
		})
	})
}

func (w *worker) relay(ctx context.Context) error {
	return w.withSchema(ctx, func(schema *postgres.Schema) error {
		return schema.RunRelay(ctx, w.cluster, postgres.RelayConfig{ID: relay, Lease: timeout, PollInterval: w.Pace})
	})
}

// passedThroughDatabase reports whether the input below ends is stored, and has left the outbox.
func (r *run) passedThroughDatabase(ends map[int32]int64) bool {
	limits, want, got := make([]int64, partitions), int64(0), int64(0)
	for partition, end := range ends {
		limits[partition] = end
		want += end
	}
	require.NoError(r, r.database.QueryRow(r.Context(), `SELECT count(*) FROM (
		SELECT value FROM received WHERE place < ($1::bigint[])[part + 1]
		EXCEPT SELECT value FROM `+schemaName+`.semel_outbox) passed`, limits).Scan(&got))
	return got == want
}

// judgeDatabase demands the same values, in the same order for each key, of the input, the rows and the relay's output.
func (r *run) judgeDatabase() {
	stored := map[string][]string{}
	var key, value []byte
	rows, _ := r.database.Query(r.Context(), `SELECT key, value FROM received ORDER BY arrival`)
	tag, err := pgx.ForEachRow(rows, []any{&key, &value}, func() error { //nolint:forbidigo // pgx asks for it
		stored[string(key)] = append(stored[string(key)], string(value))
		return nil
	})
	require.NoError(r, err)
	r.Logf("%6d rows in the database", tag.RowsAffected())
	r.sameByKey("the sink's rows", r.byKey(input), stored)
	r.sameByKey("the relay's records", stored, r.byKey(relayed))
}

func (r *run) byKey(topic string) map[string][]string {
	values := map[string][]string{}
	for _, record := range r.cluster.Read(r, topic, kafka.CommittedSoFar) {
		values[string(record.Key)] = append(values[string(record.Key)], string(record.Value))
	}
	return values
}

// sameByKey reports only the first key that differs.
func (r *run) sameByKey(what string, want, got map[string][]string) {
	assert.Equal(r, len(want), len(got), "the number of keys in %s", what)
	for key := range want {
		if !assert.Equal(r, want[key], got[key], fmt.Sprint(what, " for ", key)) {
			return
		}
	}
}
