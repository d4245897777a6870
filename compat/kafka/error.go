package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/internal/send"
	"github.com/semel/semel/internal/settings"
	"github.com/semel/semel/internal/transact"
	"github.com/semel/semel/protocol"
)

// Error is both an error and an Event. It is always passed by value, and never wrapped.
type Error struct {
	code                        ErrorCode
	text                        string
	fatal, retriable, mustAbort bool
}

// NewError returns an Error. An empty str stands for the code's own text.
func NewError(code ErrorCode, str string, fatal bool) Error {
	return Error{code: code, text: str, fatal: fatal}
}

func (e Error) Error() string { return e.String() }

func (e Error) String() string {
	if e.fatal {
		return "Fatal error: " + cmp.Or(e.text, e.code.String())
	}
	return cmp.Or(e.text, e.code.String())
}

// Code returns the error's code, which is ErrNoError in the zero value.
func (e Error) Code() ErrorCode { return e.code }

// IsFatal reports whether the client is of no more use, and must be closed.
func (e Error) IsFatal() bool { return e.fatal }

// IsRetriable reports whether a transaction call should be made again.
func (e Error) IsRetriable() bool { return e.retriable }

// IsTimeout reports whether a call ran out of time. ErrMsgTimedOut is not that.
func (e Error) IsTimeout() bool { return e.code == ErrTimedOut || e.code == ErrTimedOutQueue }

// TxnRequiresAbort reports whether the transaction has failed: call AbortTransaction, and rewind the input.
func (e Error) TxnRequiresAbort() bool { return e.mustAbort }

var errClosed error = Error{code: ErrState, text: "Operation not allowed on closed client"}

func invalid(text string) error { return Error{code: ErrInvalidArg, text: text} }

// translate turns an engine's error into one that begins with librdkafka's text and goes on to the cause.
func translate(err error) Error {
	if e, ours := err.(Error); ours { //nolint:errorlint // a wrapped one has more to say
		return e
	}
	code := codeOf(err)
	return Error{code: code, text: code.String() + ": " + settings.Reword(err.Error())}
}

// translated is translate for a result that may be nil.
func translated(err error) error {
	if err == nil {
		return nil
	}
	return translate(err)
}

// causes are tried in order, before the broker's code.
var causes = []struct {
	err  error
	code ErrorCode
}{
	{protocol.ErrFencedInstanceID, ErrFencedInstanceID},
	{semel.ErrFenced, ErrFenced},
	{semel.ErrClosed, ErrDestroy},
	{send.ErrExpired, ErrMsgTimedOut},
	{transact.ErrTimedOut, ErrTimedOut},
	{transact.ErrEnded, ErrState},
	{read.ErrPollInterval, ErrMaxPollExceeded},
	{read.ErrNoOffset, ErrAutoOffsetReset},
	{protocol.ErrSASLAuthenticationFailed, ErrAuthentication},
	{protocol.ErrUnsupportedSASLMechanism, ErrAuthentication},
}

func codeOf(err error) ErrorCode {
	if errors.Is(err, errPurged) {
		if errors.Is(err, semel.ErrUnknownOutcome) {
			return ErrPurgeInflight
		}
		return ErrPurgeQueue
	}
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			return cause.code
		}
	}
	e, ours := errors.AsType[Error](err)
	switch {
	case ours:
		return e.code
	case has[*read.LostError](err):
		return ErrAutoOffsetReset
	case cluster.Code(err) != 0 && !errors.Is(err, context.DeadlineExceeded):
		return ErrorCode(cluster.Code(err))
	case errors.Is(err, read.ErrStale):
		return ErrAssignmentLost
	case has[*tls.CertificateVerificationError](err) || has[tls.RecordHeaderError](err) || cluster.RefusedByTLS(err):
		return ErrSsl
	case has[*net.DNSError](err):
		return ErrResolve
	case has[*net.OpError](err):
		return ErrTransport
	case errors.Is(err, context.DeadlineExceeded):
		return ErrTimedOut
	case semel.Retriable(err):
		return ErrTransport
	}
	return ErrFail
}

func has[E error](err error) bool {
	_, found := errors.AsType[E](err)
	return found
}
