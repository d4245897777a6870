package postgres

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/semel/semel"
)

// Enqueue stores messages for a relay to publish if tx commits.
//
// Messages with the same topic and key are published in the order in which their transactions
// commit. For that, tx locks each key until it ends, as an UPDATE locks a row. The keys of one
// call are locked in a fixed order, so one call per transaction cannot deadlock on them.
func (s *Schema) Enqueue(ctx context.Context, tx pgx.Tx, messages ...semel.Message) error {
	insert := s.sql(`INSERT INTO {schema}.semel_outbox (topic, key, value, header_keys, header_values, partition, time)
		VALUES ($1, $2, $3, $4, $5, $6, coalesce($7, clock_timestamp()))`)
	var statements pgx.Batch
	for _, m := range slices.SortedStableFunc(slices.Values(messages), byKey) {
		keys, values := make([]string, len(m.Headers)), make([][]byte, len(m.Headers))
		for i, h := range m.Headers {
			keys[i], values[i] = h.Key, h.Value
		}
		var partition pgtype.Int4
		partition.Int32, partition.Valid = m.Partition.Pinned()
		statements.Queue(insert, m.Topic, m.Key, m.Value, keys, values, partition, pgtype.Timestamptz{Time: m.Time, Valid: !m.Time.IsZero()})
	}
	if err := tx.SendBatch(ctx, &statements).Close(); err != nil {
		return fmt.Errorf("postgres: adding to the outbox: %w", err)
	}
	return nil
}

func byKey(a, b semel.Message) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), bytes.Compare(a.Key, b.Key))
}

// entry is a row of the outbox.
type entry struct {
	id int64
	semel.Message
}

const entryColumns = "id, topic, key, value, header_keys, header_values, partition, time"

func scanEntry(row pgx.CollectableRow) (e entry, err error) {
	var keys []string
	var values [][]byte
	var partition pgtype.Int4
	if err := row.Scan(&e.id, &e.Topic, &e.Key, &e.Value, &keys, &values, &partition, &e.Time); err != nil {
		return e, err
	}
	for i, key := range keys {
		e.Headers = append(e.Headers, semel.Header{Key: key, Value: values[i]})
	}
	if partition.Valid {
		e.Partition = semel.At(partition.Int32)
	}
	return e, nil
}
