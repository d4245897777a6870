package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/txn"
)

// RelayConfig sets up a relay. Only ID is required.
type RelayConfig struct {
	// ID is the same for all relays of one outbox, and differs between outboxes. It is the
	// transactional ID, and names the topic "<ID>-marker", which is created if missing.
	ID string
	// BatchRows limits one Kafka transaction, which also ends at about 16 MiB. Default 1000.
	BatchRows int
	// PollInterval is the pause after finding the outbox empty. Default 50 ms.
	PollInterval time.Duration
	// Lease is how long after a relay's crash another takes over. Default 10 s.
	Lease time.Duration
	// Producer tunes how messages are sent.
	Producer producer.Config
	// OnEnd is told of each Kafka transaction, as in txn.Config.
	OnEnd func(txn.Result)
}

var relayID = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,242}$`)

// RunRelay publishes each row of the outbox exactly once, and deletes it. Any number of relays
// may run: one works, and the others stand by.
//
// It waits out outages, and returns nil when ctx ends. A row that Kafka refuses stops it, with
// the rows before published and the row's ID in the error. So does [ErrInDoubt].
func (s *Schema) RunRelay(ctx context.Context, cluster semel.Cluster, config RelayConfig) error {
	switch {
	case !relayID.MatchString(config.ID):
		return fmt.Errorf(`postgres: RelayConfig.ID is %.260q: use 1 to 242 letters, digits, '.', '_' and '-', such as "orders-outbox"`, config.ID)
	case config.BatchRows < 0 || config.PollInterval < 0:
		return errors.New("postgres: RelayConfig.BatchRows and PollInterval must not be negative")
	case config.Lease != 0 && config.Lease < 100*time.Millisecond:
		return fmt.Errorf("postgres: RelayConfig.Lease is %v: set at least 100ms", config.Lease)
	}
	config.BatchRows = cmp.Or(config.BatchRows, 1000)
	config.PollInterval = cmp.Or(config.PollInterval, 50*time.Millisecond)
	config.Lease = cmp.Or(config.Lease, 10*time.Second)
	r := &relay{config: config, cluster: cluster, markers: config.ID + "-marker", backoff: newBackoff(cluster)}
	if err := r.run(ctx, s); err != nil && ctx.Err() == nil {
		return fmt.Errorf("postgres: relay %q: %w", config.ID, err)
	}
	return nil
}

type relay struct {
	config  RelayConfig
	cluster semel.Cluster
	markers string // the topic
	backoff *backoff
}

// run treats every failure as a crash: the next term finds out what happened.
func (r *relay) run(ctx context.Context, s *Schema) error {
	if err := ensureTopic(ctx, r.cluster, r.markers); err != nil {
		return err
	}
	for ctx.Err() == nil {
		l, err := s.acquire(ctx, r.config.ID, r.config.Lease)
		if err == nil {
			err = r.serve(ctx, l)
		}
		switch {
		case errors.Is(err, errTaken):
			sleep(ctx, r.config.Lease/10)
		case errors.Is(err, errDeposed), errors.Is(err, errNoOffset), !errors.As(err, new(refused)) && (passing(err) || worthRetrying(err)):
			r.backoff.failed(ctx, "postgres: the relay was interrupted; starting over", err)
		default:
			return err
		}
	}
	return nil
}

// worthRetrying includes being fenced: a relay that has lost its term can still do that to its successor.
func worthRetrying(err error) bool {
	return semel.Retriable(err) || errors.Is(err, semel.ErrFenced) || errors.Is(err, semel.ErrUnknownOutcome)
}

// serve holds the lease for as long as there is no error.
func (r *relay) serve(ctx context.Context, l *lease) error {
	defer tidy(ctx, func(ctx context.Context) error { return l.extend(ctx, 0) })
	var keeper sync.WaitGroup
	defer keeper.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	keeper.Go(func() { end(l.keep(ctx)) })

	output, err := txn.NewProducer(ctx, r.cluster, txn.Config{ID: r.config.ID, Producer: r.config.Producer, OnEnd: r.config.OnEnd})
	if err == nil {
		defer tidy(ctx, output.Close)
		err = r.recover(ctx, l, output)
	}
	if err == nil {
		err = r.publishAll(ctx, l, output)
	}
	return cmp.Or(context.Cause(ctx), err)
}

// recover settles what the last term left. Its relay is fenced by now: in the database, where it
// can claim no more, and in Kafka, where it can commit no more.
func (r *relay) recover(ctx context.Context, l *lease, output *txn.Producer) error {
	reading, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	last, err := lastMarker(reading, r.cluster, output, r.markers)
	if err != nil {
		return fmt.Errorf("reading the marker: %w", err)
	}
	if err := l.extend(ctx, l.length); err != nil { // or else the marker may be a successor's
		return err
	}
	published, err := l.judge(r.markers, last)
	if err == nil {
		err = l.settle(ctx, published)
	}
	if err == nil && last == nil { // from here on, no marker means a lost marker
		err = r.commit(ctx, output, nil, marker(r.markers, l.outbox, l.published, nil))
	}
	return err
}

// refused is the error of a row that Kafka will not take.
type refused struct{ error }

func (e refused) Unwrap() error { return e.error }

func (r *relay) publishAll(ctx context.Context, l *lease, output *txn.Producer) error {
	suspects := 0 // rows of a refused batch, which go one at a time to find the cause
	for ctx.Err() == nil {
		limit := r.config.BatchRows
		if suspects > 0 {
			limit, suspects = 1, suspects-1
		}
		batch, err := l.claim(ctx, limit)
		if err != nil {
			return fmt.Errorf("reading the outbox: %w", err)
		}
		if len(batch) == 0 {
			sleep(ctx, r.config.PollInterval)
			continue
		}
		failure := r.commit(ctx, output, batch, marker(r.markers, l.outbox, l.published+1, batch))
		if failure != nil && (!errors.Is(failure, semel.ErrAborted) || worthRetrying(failure)) {
			return failure
		}
		if err := l.settle(ctx, failure == nil); err != nil {
			return fmt.Errorf("updating the outbox: %w", err)
		}
		switch {
		case failure == nil:
			r.backoff.succeeded()
		case len(batch) > 1:
			suspects = len(batch)
		default:
			return refused{fmt.Errorf("row %d of semel_outbox cannot be published; remove the cause, or the row: %w", batch[0].id, failure)}
		}
	}
	return ctx.Err()
}

func (r *relay) commit(ctx context.Context, output *txn.Producer, batch []entry, marker semel.Message) error {
	return output.Do(ctx, func(tx *txn.Tx) error {
		for _, e := range batch {
			if e.Topic == r.markers {
				return fmt.Errorf("topic %q is the relay's own", e.Topic)
			}
			if _, err := tx.Send(ctx, e.Message); err != nil {
				return err
			}
		}
		_, err := tx.Send(ctx, marker)
		return err
	})
}
