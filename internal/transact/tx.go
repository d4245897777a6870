package transact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/internal/send"
)

// Tx is one transaction. Its methods are safe for concurrent use.
type Tx struct {
	// Round takes the transaction's records. Whoever uses it directly passes its errors to Fail.
	Round *send.Round

	session  *Session
	identity *send.Identity
	began    time.Time
	records  int64 // the pipeline's count at the start

	// doomed ends, with the reason, once the transaction can only abort.
	doomed context.Context
	doom   context.CancelCauseFunc
	work   chan func()           // for the transaction's goroutine
	token  atomic.Pointer[token] // set once it is prepared
	silent atomic.Bool           // left out of the statistics

	mu         sync.Mutex
	committing bool // past the point of no return
	lastErr    error
	claims     []*read.Claim

	release  sync.Once
	released chan struct{} // the user has called Commit or Abort
	ended    chan struct{} // err is final
	err      error

	driver // belongs to the transaction's goroutine
}

func newTx(s *Session) *Tx {
	tx := &Tx{
		session: s, identity: s.identity, began: time.Now(), records: s.Pipe.Stats().Records,
		work: make(chan func()), released: make(chan struct{}), ended: make(chan struct{}),
	}
	tx.v2 = s.v2
	tx.doomed, tx.doom = context.WithCancelCause(s.life)
	tx.Round = s.Pipe.Begin(s.identity, s.v2, tx.Fail)
	return tx
}

func closed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

func (tx *Tx) held() bool { return !closed(tx.released) }

// Fail makes the transaction abort, unless its commit has been sent. The first reason stands.
// A prepared transaction's token may have been stored, so only Abort can make that one fail.
func (tx *Tx) Fail(reason error) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.abortsFor(reason) {
		tx.doom(reason)
	}
}

// abortsFor reports whether reason can still make the transaction abort. The caller holds mu.
func (tx *Tx) abortsFor(reason error) bool {
	return !tx.committing && (tx.token.Load() == nil || requested(reason))
}

// Err returns the error that Commit will return, if the transaction has already failed.
func (tx *Tx) Err() error {
	tx.mu.Lock()
	failed := tx.doomed.Err() != nil && tx.abortsFor(tx.reason()) // Close ends doomed even after a commit is sent
	tx.mu.Unlock()
	switch {
	case closed(tx.ended):
		return tx.err
	case failed:
		return tx.abortedError()
	}
	return nil
}

func (tx *Tx) reason() error {
	reason := context.Cause(tx.doomed)
	if reason == context.Canceled && tx.session.life.Err() != nil { //nolint:errorlint // only the bare one is the session's
		return semel.ErrClosed
	}
	return reason
}

func (tx *Tx) abortedError() error { return aborted{tx.reason()} }

// trouble returns the failure that the transaction is retrying, if any. tx may be nil.
func (tx *Tx) trouble() error {
	if tx == nil {
		return nil
	}
	tx.mu.Lock()
	err := tx.lastErr
	tx.mu.Unlock()
	if err == nil {
		return tx.session.Pipe.Trouble()
	}
	return err
}

// Send adds a record. If it cannot, the transaction fails.
func (tx *Tx) Send(ctx context.Context, msg *semel.Message) (send.Delivery, error) {
	var d send.Delivery
	var err error
	switch {
	case tx.doomed.Err() != nil:
		return d, tx.errOr(ErrEnded)
	case ctx.Err() != nil:
		err = cluster.Ended(ctx, nil)
	default:
		if d, err = tx.Round.Send(ctx, msg); err == nil {
			return d, nil
		}
	}
	if errors.Is(err, ErrEnded) {
		return d, err
	}
	return d, tx.Refuse(err)
}

// Refuse fails the transaction, and returns the error for the call that caused it.
func (tx *Tx) Refuse(reason error) error {
	tx.Fail(reason)
	return tx.errOr(reason)
}

func (tx *Tx) errOr(fallback error) error {
	if err := tx.Err(); err != nil {
		return err
	}
	return fallback
}

// submit runs work on the transaction's goroutine. If that fails, or ctx ends first, so does the transaction.
func (tx *Tx) submit(ctx context.Context, work func() error) error {
	if tx.token.Load() != nil || !tx.held() {
		return tx.errOr(ErrEnded)
	}
	done := make(chan struct{})
	task := func() {
		if err := work(); err != nil {
			tx.Fail(err)
			return
		}
		close(done)
	}
	for queue := tx.work; ctx.Err() == nil; queue = nil {
		select {
		case queue <- task:
		case <-done:
			return nil
		case <-tx.doomed.Done():
			return tx.await(ctx, ErrEnded)
		case <-ctx.Done():
		}
	}
	tx.Fail(cluster.Ended(ctx, tx.trouble()))
	return tx.errOr(ErrEnded)
}

// await returns the outcome, or committed if it is a commit. It waits for the coordinator
// even when the transaction can only abort, as that is how fencing shows.
func (tx *Tx) await(ctx context.Context, committed error) error {
	s := tx.session
	timer := time.NewTimer(s.patience())
	defer timer.Stop()
	var impatience error
	for doomed := tx.doomed.Done(); impatience == nil && !closed(tx.ended); {
		select {
		case <-tx.ended:
		case <-doomed:
			doomed = nil
			timer.Reset(s.client.Config.RequestTimeout)
		case <-timer.C:
			impatience = errors.Join(errNoAnswer, tx.trouble())
		case <-ctx.Done():
			impatience = cluster.Ended(ctx, tx.trouble())
		}
	}
	if impatience != nil {
		tx.Fail(cluster.Transient(impatience))
	}
	switch err := tx.Err(); {
	case err != nil:
		return err
	case closed(tx.ended):
		return committed
	}
	return fmt.Errorf("%w: the commit of %q has no answer yet; do not redo the work, but call Commit again: %w",
		semel.ErrUnknownOutcome, s.config.ID, impatience)
}

// Commit waits for the records and commits. It may be called again, for the same answer
// or for one that was not yet known.
func (tx *Tx) Commit(ctx context.Context) error {
	if ctx.Err() != nil {
		tx.Fail(cluster.Ended(ctx, nil))
	}
	tx.release.Do(func() { close(tx.released) })
	return tx.await(ctx, nil)
}

// Abort aborts for the given reason, which may be nil, and returns the transaction's error,
// with the reason in its chain. Once Commit has been called it only reports: nil if that succeeded.
func (tx *Tx) Abort(ctx context.Context, reason error) error {
	tx.release.Do(func() {
		tx.Fail(requestedAbort{cmp.Or(reason, errAbortCalled)})
		close(tx.released)
	})
	err := tx.await(ctx, nil)
	outcome, isAbort := err.(aborted) //nolint:errorlint // to add to it
	_, echo := reason.(aborted)       //nolint:errorlint // what a call in the transaction had said of it
	switch {
	case err == nil || reason == nil || echo || errors.Is(err, reason):
		return err
	case isAbort:
		return aborted{errors.Join(outcome.cause, reason)}
	}
	return errors.Join(err, reason)
}

// Settled reports whether the coordinator has had its say.
func (tx *Tx) Settled() bool { return closed(tx.ended) }

// close ends the transaction for Session.Close.
func (tx *Tx) close(ctx context.Context) error {
	if closed(tx.ended) || tx.token.Load() != nil && tx.held() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, tx.session.client.Config.RequestTimeout)
	defer cancel()
	err := tx.Abort(ctx, semel.ErrClosed)
	switch {
	case errors.Is(err, semel.ErrUnknownOutcome):
		return err
	case !closed(tx.ended):
		return fmt.Errorf("the abort of %q was not confirmed, so it stays open until its timeout or the next start: %w",
			tx.session.config.ID, cluster.Ended(ctx, tx.trouble()))
	}
	return nil
}
