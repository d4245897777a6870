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
	"github.com/semel/semel/admin"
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
		Schema: s, reading: config.Consumer, timeout: cmp.Or(config.Timeout, 30*time.Second),
		write: write, stored: semel.Offsets{}, topicIDs: map[string]string{}, backoff: newBackoff(cluster),
	}
	k.reading.LoadOffsets = k.load
	err := k.run(ctx, cluster)
	if err == nil || ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("postgres: sink %q: %w", k.reading.Group, err)
}

type sink struct {
	*Schema
	reading  consumer.Config
	timeout  time.Duration
	write    Writer
	input    *consumer.Consumer
	kafka    *admin.Client
	backoff  *backoff
	topicIDs map[string]string // by name; empty before Kafka 2.8
	stored   semel.Offsets     // what the database held when this instance last read or wrote it
}

func (k *sink) run(ctx context.Context, cluster semel.Cluster) (err error) {
	if k.kafka, err = admin.Open(cluster); err != nil {
		return err
	}
	defer k.kafka.Close()
	if k.input, err = consumer.New(ctx, cluster, k.reading); err != nil {
		return err
	}
	defer tidy(ctx, k.input.Close)
	for {
		batch, err := k.input.Poll(ctx)
		if errors.Is(err, io.EOF) {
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
		return k.follow(ctx, batch)
	case errors.As(err, new(interrupted)):
		batch.Rewind() // if the commit did take effect, the next attempt is overtaken by it
		k.backoff.failed(ctx, "postgres: the sink's transaction failed; retrying", err)
		return nil
	}
	return fmt.Errorf("storing the records from %s: %w", describe(batch.StartOffsets()), err)
}

// follow goes on from wherever the database has the partitions of a batch that it refused.
func (k *sink) follow(ctx context.Context, batch *consumer.Batch) error {
	batch.Rewind()
	before, partitions := maps.Clone(k.stored), slices.Collect(maps.Keys(batch.Offsets()))
	if _, err := k.load(ctx, partitions); err != nil {
		return err
	}
	for _, tp := range partitions {
		var err error
		_, had := before[tp]
		if position, has := k.stored[tp]; has {
			err = k.input.Seek(semel.Offsets{tp: position})
		} else if had && k.reading.Start != consumer.Newest { // which would only skip more
			err = k.input.SeekTo(k.reading.Start, tp)
		}
		if err != nil && !errors.Is(err, consumer.ErrNotAssigned) {
			return err
		}
	}
	return nil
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
