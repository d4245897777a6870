package read

import (
	"errors"
	"fmt"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

var (
	// ErrStale means that records or offsets are no longer this consumer's to commit.
	// Whoever has their partition now reads them again.
	ErrStale = errors.New("the input is stale")
	// ErrNotAssigned means that a call named a partition that the consumer does not have.
	ErrNotAssigned = errors.New("the partition is not assigned to this consumer")
	// ErrNoOffset means that a partition has no committed offset, and Start is Nowhere.
	ErrNoOffset = errors.New("there is no committed offset to start from")
	// ErrPollInterval is the cause of a loss for want of a Poll.
	ErrPollInterval = errors.New("the time between polls exceeded MaxPollInterval")

	errNoGroup    = errors.New("this consumer has no Group to keep offsets in")
	errConcurrent = errors.New("another Poll is running: call it from one goroutine at a time, and not from a callback")
)

func errEnded(g *Grant) error {
	return fmt.Errorf("%w: %v has been revoked or lost since it was read", ErrStale, g.TopicPartition)
}

// Loss is the way in which records went missing.
type Loss int

// The kinds of loss.
const (
	Deleted Loss = iota
	Truncated
	Recreated
)

// LostError says that a partition cannot be read on from where the consumer is.
type LostError struct {
	semel.TopicPartition
	Loss Loss
	// Position is where the consumer is, and Resume the nearest offset that can be read.
	// The offsets between them are gone.
	Position, Resume int64
}

func (e *LostError) Error() string {
	var what string
	switch e.Loss {
	case Deleted:
		what = fmt.Sprintf("offsets %d to %d were deleted before they were read", e.Position, e.Resume-1)
	case Truncated:
		what = fmt.Sprintf("offsets %d to %d are not in the log: it was truncated, or never reached the consumer's position, %d",
			e.Resume, e.Position-1, e.Position)
	default:
		what = fmt.Sprintf("the topic was deleted and made again, with whatever was unread from offset %d on", e.Position)
	}
	return fmt.Sprintf("%v: %s; to go on, Seek to %d or set SkipLost", e.TopicPartition, what, e.Resume)
}

// Unwrap returns the broker's code for a position that is not in the log.
func (e *LostError) Unwrap() error { return protocol.ErrOffsetOutOfRange }
