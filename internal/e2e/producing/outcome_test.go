package producing

import (
	"errors"

	"github.com/semel/semel"
)

// outcome is what an error tells its receiver to do.
type outcome string

const (
	succeeded     outcome = "succeeded"
	worthRetrying outcome = "not done; run it again"
	notStored     outcome = "not done; running it again is no use"
	unknown       outcome = "unknown"
	fenced        outcome = "fenced"
)

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return succeeded
	case errors.Is(err, semel.ErrUnknownOutcome):
		return unknown
	case errors.Is(err, semel.ErrFenced):
		return fenced
	case semel.Retriable(err):
		return worthRetrying
	}
	return notStored
}
