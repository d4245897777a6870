package semel_test

import (
	"errors"
	"fmt"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

// An error says what to do next.
func ExampleRetriable() {
	advise := func(err error) string {
		switch {
		case errors.Is(err, semel.ErrFenced):
			return "stop: another instance has taken over"
		case errors.Is(err, semel.ErrUnknownOutcome):
			return "do not repeat it: it may have been written"
		case semel.Retriable(err):
			return "run it again"
		}
		return "fix the cause"
	}
	fmt.Println(advise(protocol.ErrNotEnoughReplicas))
	fmt.Println(advise(protocol.ErrMessageTooLarge))
	fmt.Println(advise(errors.Join(semel.ErrUnknownOutcome, protocol.ErrRequestTimedOut)))
	// Output:
	// run it again
	// fix the cause
	// do not repeat it: it may have been written
}

func ExampleAt() {
	msg := semel.Message{Topic: "payments", Value: []byte("12.50"), Partition: semel.At(3)}
	fmt.Println(msg.Partition.Pinned())
	// Output: 3 true
}

func ExamplePosition() {
	offsets := semel.Offsets{{Topic: "payments", Partition: 3}: {Offset: 42}}
	for partition, position := range offsets {
		fmt.Println(partition, "goes on at", position.Offset, "with leader epoch", position.LeaderEpoch())
	}
	// Output: payments-3 goes on at 42 with leader epoch -1
}
