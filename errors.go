package semel

import "errors"

// Every write has three outcomes: done, not done, or unknown. Test for these with
// errors.Is. The broker's code, if there was one, is in the same chain.
var (
	// ErrAborted means that nothing of the transaction is or will be visible.
	// Retriable says whether running it again can help.
	ErrAborted = errors.New("transaction aborted")

	// ErrUnknownOutcome means that the write may or may not have taken effect, so
	// doing it again could duplicate it. After a Commit, call Commit again for the answer.
	ErrUnknownOutcome = errors.New("outcome unknown")

	// ErrFenced means that another instance has taken over this one's ID: stop.
	// It can come together with ErrUnknownOutcome.
	ErrFenced = errors.New("fenced")

	// ErrClosed is returned by a client that has been closed.
	ErrClosed = errors.New("client is closed")
)

// Retriable reports whether nothing was committed and the same work may succeed if run
// again. The outermost error in the chain with a method Retriable() bool decides.
func Retriable(err error) bool {
	if errors.Is(err, ErrUnknownOutcome) || errors.Is(err, ErrFenced) || errors.Is(err, ErrClosed) {
		return false
	}
	verdict, ok := errors.AsType[interface {
		error
		Retriable() bool
	}](err)
	return ok && verdict.Retriable()
}
