package transact

import (
	"errors"
	"fmt"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

var (
	// ErrTimedOut is in the error of a transaction that was open for longer than its timeout.
	ErrTimedOut = errors.New("the transaction timed out")
	// ErrSlow comes with ErrTimedOut if nothing was being retried.
	ErrSlow = errors.New("no request had failed")
	// ErrProbablyTimedOut comes with an unknown commit that looks like a timeout, though a rival could look the same.
	ErrProbablyTimedOut = errors.New("it has probably timed out")
	// ErrEnded refuses work for a transaction that is being committed or has been.
	ErrEnded = errors.New("the transaction has ended, or is prepared: begin another")
)

// requestedAbort marks the reason for an abort that the user chose.
type requestedAbort struct{ error }

func (e requestedAbort) Unwrap() error { return e.error }

func requested(err error) bool {
	_, ok := errors.AsType[requestedAbort](err)
	return ok
}

var errAbortCalled = cluster.Transient(errors.New("Abort was called"))

// aborted is the error of a transaction that has not committed and never will. That
// settles whatever was in doubt inside it, so it hides its cause's outcome.
type aborted struct{ cause error }

func (e aborted) Error() string { return semel.ErrAborted.Error() + ": " + e.cause.Error() }

func (e aborted) Is(target error) bool {
	return target == semel.ErrAborted || target != semel.ErrUnknownOutcome && errors.Is(e.cause, target)
}

func (e aborted) As(target any) bool { return errors.As(e.cause, target) } //nolint:forbidigo // package errors wants this signature

// fencedError says that the session is over. It may be a timeout that cannot be told from a takeover.
func fencedError(id string, timedOut bool, code error) error {
	if timedOut {
		return fmt.Errorf("%w: another producer has taken the transactional ID %q, or its transaction timed out "+
			"and the broker cannot show which; restart if this is the ID's only holder: %w", semel.ErrFenced, id, code)
	}
	return fmt.Errorf("%w: another producer has taken the transactional ID %q; stop this one, and give each instance its own ID: %w",
		semel.ErrFenced, id, code)
}

// explain names what a coordinator's code is about, and marks those that are worth a retry.
func (s *Session) explain(code protocol.Error, group string) error {
	switch code {
	case 0:
		return nil
	case protocol.ErrConcurrentTransactions:
		return cluster.Transient(code)
	case protocol.ErrTransactionalIDAuthorizationFailed:
		return cluster.Denied("transactional ID", s.config.ID, "Write", code)
	case protocol.ErrGroupAuthorizationFailed:
		return cluster.Denied("group", group, "Read", code)
	case protocol.ErrInvalidTransactionTimeout:
		return fmt.Errorf("%w: %w", s.config.timeoutTooLong(), code)
	}
	return code
}
