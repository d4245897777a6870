package transact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
)

// driver is the part of a transaction that only its goroutine touches.
type driver struct {
	ending
	// wire bounds requests. It outlasts doomed a little, because a reply is worth more than
	// a quick abort: an unanswered request could still open a transaction.
	wire     context.Context
	openedAt time.Time // the coordinator's timeout began no earlier; zero if it cannot have begun
	deadline *time.Timer
	groups   []string // registered
}

// abortGrace is how long an abort waits for the replies to what is in flight.
const abortGrace = time.Second

// drive runs the transaction from beginning to end, and passes the turn on.
func (tx *Tx) drive() {
	s := tx.session
	wire, cutWire := context.WithCancel(s.life)
	tx.wire = wire
	stopGrace := context.AfterFunc(tx.doomed, func() {
		s.client.Sleep(wire, abortGrace)
		cutWire()
	})
	tx.serve()
	tx.commit = tx.decide()
	stopGrace()
	if tx.deadline != nil {
		tx.deadline.Stop()
	}
	if !tx.commit {
		tx.abandonRecords()
	}
	cutWire()
	tx.end()
	tx.doom(ErrEnded)
	select {
	case <-tx.released:
	case <-s.life.Done():
	}
	s.turn <- struct{}{}
}

// serve does the transaction's work until it is flushed for a commit, or doomed.
func (tx *Tx) serve() {
	for tx.doomed.Err() == nil {
		select {
		case <-tx.Round.Due():
			if err := tx.register(""); err != nil {
				tx.Fail(err)
			}
		case work := <-tx.work:
			work()
		case <-tx.doomed.Done():
		case <-tx.released:
			if err := tx.flush(); err != nil {
				tx.Fail(err)
			}
			return
		}
	}
}

// flush takes no more records, and waits for those that it has. One that fails dooms the transaction by itself.
func (tx *Tx) flush() error {
	if tx.doomed.Err() != nil {
		return nil
	}
	tx.Round.Seal(ErrEnded)
	if err := tx.register(""); err != nil {
		return err
	}
	return tx.session.Pipe.Drain(tx.doomed)
}

// decide is the point of no return: it reports whether to commit.
func (tx *Tx) decide() bool {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.committing = tx.doomed.Err() == nil
	return tx.committing
}

// abandonRecords fails the unfinished records. Those in doubt get a moment to be settled,
// as on an old broker a write that arrives after the marker hangs.
func (tx *Tx) abandonRecords() {
	pipe, err := tx.session.Pipe, tx.abortedError()
	tx.Round.Seal(err)
	tx.settleClaims(false)
	pipe.Purge(err, false)
	if pipe.Drain(tx.wire) != nil {
		pipe.Purge(err, true)
	}
}

// opened notes a request, sent at the given time, that may have started the coordinator's clock.
// The transaction then aborts just before that runs out: the broker's own abort would look like a takeover.
func (tx *Tx) opened(sent time.Time) {
	if !tx.openedAt.IsZero() {
		return
	}
	timeout := tx.session.config.Timeout
	tx.openedAt = sent
	tx.deadline = time.AfterFunc(timeout-min(timeout/20, time.Second)-time.Since(sent), func() {
		tx.Fail(tx.timeoutError(cmp.Or(tx.trouble(), ErrSlow)))
	})
}

func (tx *Tx) timeoutError(trouble error) error {
	config := &tx.session.config
	err := fmt.Errorf("%w: %q ran into its timeout; commit sooner or raise %s (%v)", ErrTimedOut, config.ID, config.TimeoutSetting, config.Timeout)
	if trouble != nil {
		err = fmt.Errorf("%w: %w", err, trouble)
	}
	return cluster.Transient(err)
}

// publish makes err the outcome, unless there is one already.
func (tx *Tx) publish(err error) {
	if closed(tx.ended) {
		return
	}
	s := tx.session
	if tx.token.Load() != nil && errors.Is(err, semel.ErrAborted) && !requested(tx.reason()) {
		err = lost(s.config.ID, err)
	}
	if !errors.Is(err, semel.ErrUnknownOutcome) {
		tx.settleClaims(err == nil)
	}
	if err != nil {
		tx.Round.Seal(err)
	}
	if !tx.silent.Load() {
		s.record(Result{
			ID: s.config.ID, Records: s.Pipe.Stats().Records - tx.records, Duration: time.Since(tx.began),
			Cause: causeOf(err), Err: err,
		})
	}
	tx.err = err
	close(tx.ended)
}
