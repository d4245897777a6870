package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// lease is one relay's turn at the outbox, as the database sees it.
//
// Every change is one statement, so a frozen relay holds no lock, and has effect only if
// the term is still its own. Time decides only who may begin a term, never what is published.
type lease struct {
	*Schema
	length time.Duration

	term      int64
	outbox    string
	published int64
	pending   []int64
}

var (
	errTaken   = errors.New("another relay has the outbox")
	errDeposed = errors.New("another relay has taken over")
)

func (s *Schema) acquire(ctx context.Context, id string, length time.Duration) (*lease, error) {
	ctx, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	l := &lease{Schema: s, length: length}
	err := s.pool.QueryRow(ctx, s.sql(`UPDATE {schema}.semel_relay SET term = term + 1, relay_id = $1, lease_until = now() + $2::interval
		WHERE lease_until <= now() AND coalesce(relay_id, $1) = $1 RETURNING term, outbox::text, published, pending`),
		id, length).Scan(&l.term, &l.outbox, &l.published, &l.pending)
	if !errors.Is(err, pgx.ErrNoRows) {
		return l, err
	}
	var holder string
	if err := s.pool.QueryRow(ctx, s.sql(`SELECT coalesce(relay_id, $1) FROM {schema}.semel_relay`), id).Scan(&holder); err != nil {
		return nil, err
	}
	if holder != id { // the two could not fence each other
		return nil, fmt.Errorf("the relays of this outbox have the ID %q: set RelayConfig.ID to that", holder)
	}
	return nil, errTaken
}

// extend makes the lease last for so long from now.
func (l *lease) extend(ctx context.Context, by time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, l.length)
	defer cancel()
	result, err := l.pool.Exec(ctx, l.sql(`UPDATE {schema}.semel_relay SET lease_until = now() + $2::interval WHERE term = $1`), l.term, by)
	if err == nil && result.RowsAffected() == 0 {
		return errDeposed
	}
	return err
}

// keep renews the lease until it cannot.
func (l *lease) keep(ctx context.Context) (err error) {
	for err == nil && sleep(ctx, l.length/3) {
		err = l.extend(ctx, l.length)
	}
	return err
}

const (
	maxBatchBytes    = 16 << 20
	statementTimeout = time.Minute
)

// claim takes the oldest rows and records them as pending. That must be on disk before Kafka
// has them, whatever the server's default. It remembers no highest ID, so a row whose
// transaction commits late is simply found later.
func (l *lease) claim(ctx context.Context, limit int) ([]entry, error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	rows, _ := l.pool.Query(ctx, l.sql(`WITH oldest AS (
			SELECT *, sum(coalesce(length(key), 0) + coalesce(length(value), 0) + pg_column_size(header_values))
				OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
			FROM {schema}.semel_outbox ORDER BY id LIMIT $2),
		batch AS (SELECT * FROM oldest WHERE coalesce(bytes_before, 0) < $3),
		claimed AS (
			UPDATE {schema}.semel_relay SET pending = ARRAY(SELECT id FROM batch ORDER BY id)
			WHERE term = $1 AND EXISTS (SELECT FROM batch) RETURNING set_config('synchronous_commit', 'on', true))
		SELECT `+entryColumns+` FROM batch, claimed ORDER BY id`), l.term, limit, maxBatchBytes)
	return pgx.CollectRows(rows, scanEntry)
}

// settle ends the doubt about the pending rows, and deletes them if they were published.
func (l *lease) settle(ctx context.Context, published bool) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	err := l.pool.QueryRow(ctx, l.sql(`WITH mine AS (SELECT pending FROM {schema}.semel_relay WHERE term = $1 FOR UPDATE),
		sent AS (DELETE FROM {schema}.semel_outbox WHERE $2 AND id = ANY ((SELECT pending FROM mine)::bigint[])),
		unused AS (DELETE FROM {schema}.semel_outbox_keys
			WHERE hash = ANY (ARRAY(SELECT hash FROM {schema}.semel_outbox_keys LIMIT 10000 FOR UPDATE SKIP LOCKED)))
		UPDATE {schema}.semel_relay SET pending = NULL, published = published + ($2 AND mine.pending IS NOT NULL)::integer
		FROM mine RETURNING published`), l.term, published).Scan(&l.published)
	if errors.Is(err, pgx.ErrNoRows) {
		return errDeposed
	}
	return err
}

// Resolve answers [ErrInDoubt] by hand, with the relays stopped: it says whether the rows in
// semel_relay.pending are in Kafka. If not, the next relay publishes them.
func (s *Schema) Resolve(ctx context.Context, published bool) error {
	l := &lease{Schema: s}
	err := s.pool.QueryRow(ctx, s.sql(`UPDATE {schema}.semel_relay SET term = term + 1 RETURNING term`)).Scan(&l.term)
	if err == nil {
		err = l.settle(ctx, published)
	}
	if err != nil {
		return fmt.Errorf("postgres: resolving the pending batch: %w", err)
	}
	return nil
}
