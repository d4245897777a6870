package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/semel/semel/protocol"
)

// ErrNotSent is in the chain of a failed call whose request never touched the wire.
// After any other failure, the broker may have acted on it or may yet do so.
var ErrNotSent = errors.New("request not sent")

type notSent struct{ error }

func (e notSent) Unwrap() error      { return e.error }
func (notSent) Is(target error) bool { return target == ErrNotSent }

// verdict overrides what its cause says about trying again.
type verdict struct {
	error
	retriable bool
}

func (e verdict) Unwrap() error   { return e.error }
func (e verdict) Retriable() bool { return e.retriable }

// Transient marks err as one that semel.Retriable and Retry accept, whatever it wraps.
// Network failures and Kafka's retriable codes are so already.
func Transient(err error) error { return verdict{err, true} }

// Permanent marks err as one that trying again cannot help, whatever it wraps.
func Permanent(err error) error { return verdict{err, false} }

// Ended is the error of a wait that ctx cut short. It keeps last, the failure that was
// being retried, which may be nil.
func Ended(ctx context.Context, last error) error {
	err := context.Cause(ctx)
	if !errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("%w (%w)", err, ctx.Err())
	}
	switch {
	case last == nil:
	case errors.Is(last, err) || errors.Is(last, context.Cause(ctx)):
		err = last
	default:
		err = fmt.Errorf("%w; last error: %w", err, last)
	}
	return Transient(err)
}

// TopicError names the topic of a broker's code and what to do about it. operation is
// the ACL that was needed: Describe, Read or Write.
func TopicError(topic, operation string, code protocol.Error) error {
	switch code {
	case protocol.ErrTopicAuthorizationFailed:
		if operation == "Describe" { // granting only that would lead to a second denial
			return fmt.Errorf("this principal needs an ACL that allows Describe on topic %q (Read and Write each include it): %w", topic, code)
		}
		return Denied("topic", topic, operation, code)
	case protocol.ErrUnknownTopicOrPartition:
		return fmt.Errorf("topic %q does not exist; create it or correct the name: %w", topic, code)
	}
	return fmt.Errorf("topic %q: %w", topic, code)
}

// Denied explains an authorization failure.
func Denied(resource, name, operation string, code protocol.Error) error {
	return fmt.Errorf("this principal needs an ACL that allows %s on %s %q: %w", operation, resource, name, code)
}

// Code returns the broker's error code in err's chain, or 0.
func Code(err error) protocol.Error {
	code, _ := errors.AsType[protocol.Error](err)
	return code
}
