package txn

import (
	"context"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/process"
)

// Output takes a handler's messages and state changes. It is safe for concurrent use, and
// valid until the handler returns. After an error from it or its stores, the handler fails
// even if it returns nil.
type Output process.Output

// Send adds a copy of msg to the record's outputs. It waits only for a topic's first metadata.
func (o *Output) Send(ctx context.Context, msg semel.Message) error {
	return (*process.Output)(o).Send(ctx, &msg)
}

// Store returns the state, named in [ProcessorConfig.Stores], of the input's partition number.
func (o *Output) Store(name string) Store { return Store((*process.Output)(o).Store(name)) }

// Reject returns the error with which a handler gives up on a record. Its outputs and state
// changes are dropped, and it goes as it is to [ProcessorConfig.DeadLetterTopic], in the same
// transaction as its offset. Without that topic, or once Run's context has ended, Run stops.
func Reject(reason error) error { return process.Reject(reason) }

// Rejected reports whether err is, or wraps, an error from [Reject].
func Rejected(err error) bool { return process.Rejected(err) }

// The headers that follow a dead letter's own. Their values are text.
const (
	HeaderTopic     = process.HeaderTopic
	HeaderPartition = process.HeaderPartition
	HeaderOffset    = process.HeaderOffset
	HeaderGroup     = process.HeaderGroup
	HeaderReason    = process.HeaderReason // its first 1,024 bytes
)
