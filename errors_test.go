package semel_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

func TestRetriable(t *testing.T) {
	passing, lasting := protocol.ErrNotEnoughReplicas, protocol.ErrMessageTooLarge
	for name, test := range map[string]struct {
		err  error
		want bool
	}{
		"nil":                       {nil, false},
		"somebody else's error":     {errors.New("no"), false},
		"a bare context error":      {context.Canceled, false},
		"a passing code":            {fmt.Errorf("sending: %w", passing), true},
		"a lasting code":            {lasting, false},
		"a code newer than semel":   {protocol.Error(30000), false},
		"aborted by a passing code": {fmt.Errorf("%w: %w", semel.ErrAborted, passing), true},
		"aborted by a lasting code": {fmt.Errorf("%w: %w", semel.ErrAborted, lasting), false},
		"the outermost says yes":    {cluster.Transient(lasting), true},
		"the outermost says no":     {cluster.Permanent(cluster.Transient(passing)), false},
		"unknown outcome":           {cluster.Transient(errors.Join(passing, semel.ErrUnknownOutcome)), false},
		"fenced":                    {cluster.Transient(semel.ErrFenced), false},
		"closed":                    {errors.Join(passing, semel.ErrClosed), false},
	} {
		assert.Equal(t, test.want, semel.Retriable(test.err), name)
	}
}
