package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
)

// SinkConfig says what a sink reads.
type SinkConfig struct {
	// Consumer needs a Group, which also names the stored offsets, and something to read.
	// Commits and LoadOffsets must be left unset.
	Consumer consumer.Config
	// Timeout bounds one database transaction, and so how long the locks of an instance that
	// has frozen can hold up its successor. Default 30 s.
	Timeout time.Duration
}

// Writer stores records, using only tx. It may be given the same records again after tx has
// been rolled back. Each partition's records are together and in order.
type Writer func(ctx context.Context, tx pgx.Tx, records []semel.Record) error

// RunSink gives each record to write in exactly one transaction that commits. Instances
// with the same group share the partitions.
//
// It waits out outages and retries conflicts. It returns nil when ctx ends, or at the end of
// the input with StopAtEnd. After any other error, the batch that failed has not been stored.
func (s *Schema) RunSink(ctx context.Context, cluster semel.Cluster, config SinkConfig, write Writer) error {
	switch c := config.Consumer; {
	case write == nil:
		return errors.New("postgres: the sink's Writer is nil")
	case c.Group == "":
		return errors.New("postgres: SinkConfig.Consumer.Group is empty, and the offsets are stored under it")
	case c.Commits != consumer.Auto || c.LoadOffsets != nil:
		return errors.New("postgres: the sink keeps its own offsets: leave Commits and LoadOffsets unset in SinkConfig.Consumer")
	case config.Timeout != 0 && config.Timeout < time.Millisecond:
		return fmt.Errorf("postgres: SinkConfig.Timeout is %v: set at least 1ms", config.Timeout)
	}
	k := &sink{
		Schema: s, group: config.Consumer.Group, timeout: cmp.Or(config.Timeout, 30*time.Second),
		write: write, stored: semel.Offsets{}, backoff: newBackoff(cluster),
	}
	config.Consumer.LoadOffsets = k.load
	var err error
	if k.input, err = consumer.New(ctx, cluster, config.Consumer); err == nil {
		defer tidy(ctx, k.input.Close)
		err = k.run(ctx)
	}
	if err == nil || ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("postgres: sink %q: %w", k.group, err)
}

type sink struct {
	*Schema
	group   string
	timeout time.Duration
	write   Writer
	input   *consumer.Consumer
	backoff *backoff
	stored  semel.Offsets // what the database held when this instance last read or wrote it
}

// load waits out an outage, as Poll would otherwise report it.
func (k *sink) load(ctx context.Context, partitions []semel.TopicPartition) (semel.Offsets, error) {
	for {
		offsets, err := k.readOffsets(ctx, partitions)
		if err == nil {
			for _, tp := range partitions {
				delete(k.stored, tp)
			}
			maps.Copy(k.stored, offsets)
			return offsets, nil
		}
		if ctx.Err() != nil || !passing(err) {
			return nil, fmt.Errorf("reading the stored offsets: %w", err)
		}
		k.backoff.failed(ctx, "postgres: the sink cannot read its offsets; retrying", err)
	}
}

func (k *sink) run(ctx context.Context) error {
	for {
		batch, err := k.input.Poll(ctx)
		if err == io.EOF { //nolint:errorlint // a wrapped one is a broken connection
			return nil
		}
		if err == nil {
			err = k.deliver(ctx, batch)
		}
		if err != nil {
			return err
		}
	}
}

func (k *sink) deliver(ctx context.Context, batch *consumer.Batch) error {
	err := k.store(ctx, batch)
	switch {
	case err == nil:
		k.backoff.succeeded()
		maps.Copy(k.stored, batch.Offsets())
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = k.input.CommitOffsets(ctx, batch.Offsets()) // only for tools that show lag
		return nil
	case errors.Is(err, errOvertaken):
		batch.Rewind()
		offsets, err := k.load(ctx, slices.Collect(maps.Keys(batch.Offsets())))
		for tp, position := range offsets {
			if err := k.input.Seek(semel.Offsets{tp: position}); err != nil && !errors.Is(err, consumer.ErrNotAssigned) {
				return err
			}
		}
		return err
	case errors.As(err, new(interrupted)):
		batch.Rewind() // if the commit did take effect, the next attempt is overtaken by it
		k.backoff.failed(ctx, "postgres: the sink's transaction failed; retrying", err)
		return nil
	}
	return fmt.Errorf("storing the records from %s: %w", describe(batch.StartOffsets()), err)
}

// interrupted marks a transaction that failed through no fault of its records.
type interrupted struct{ error }

// store moves the offsets first. That locks them, so a zombie's Writer is never called.
func (k *sink) store(ctx context.Context, batch *consumer.Batch) error {
	ctx, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	tx, err := k.pool.Begin(ctx)
	if err == nil {
		defer tidy(ctx, tx.Rollback)
		err = k.moveOffsets(ctx, tx, batch.Offsets())
	}
	if err == nil && batch.Len() > 0 {
		err = k.write(ctx, lent{tx}, slices.AppendSeq(make([]semel.Record, 0, batch.Len()), batch.All()))
		// A Writer's own network error or EOF says nothing about the database.
		if err != nil && !errors.As(err, new(*pgconn.PgError)) && !tx.Conn().IsClosed() && ctx.Err() == nil {
			return err
		}
	}
	if err == nil {
		err = tx.Commit(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return interrupted{fmt.Errorf("SinkConfig.Timeout (%v) has passed: %w", k.timeout, err)}
	}
	if passing(err) {
		return interrupted{err}
	}
	return err
}

// lent keeps a Writer from committing the offsets with only some of its rows.
type lent struct{ pgx.Tx }

var errLent = errors.New("a sink ends its transactions itself: return nil or an error from the Writer")

func (lent) Commit(context.Context) error   { return errLent }
func (lent) Rollback(context.Context) error { return errLent }

func describe(offsets semel.Offsets) string {
	var places []string
	for _, tp := range slices.SortedFunc(maps.Keys(offsets), semel.TopicPartition.Compare) {
		places = append(places, tp.String()+"@"+strconv.FormatInt(offsets[tp].Offset, 10))
	}
	return fmt.Sprintf("%.500s", strings.Join(places, ", "))
}
