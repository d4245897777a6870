package send

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

// A flush ends exactly when everything before it has finished, in whatever order, and no failure goes unreported.
func TestLedgerReleasesEachWatcherOnTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l ledger
		var open []*tracker
		round, awaited, failed := new(Round), map[*watcher][]*tracker{}, 0
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				open = append(open, &tracker{round: round})
				require.NoError(t, l.add(open[len(open)-1]))
			},
			"watch": func(*rapid.T) {
				if len(awaited) == 0 {
					awaited[l.watch()] = slices.Clone(open)
				}
			},
			"finish": func(t *rapid.T) {
				if len(open) == 0 {
					return
				}
				i := rapid.IntRange(0, len(open)-1).Draw(t, "which")
				if rapid.Bool().Draw(t, "fails") {
					open[i].results = []result{{count: 1, err: errors.New("failed")}}
					failed++
				}
				l.remove(open[i])
				open = slices.Delete(open, i, i+1)
			},
			"": func(t *rapid.T) {
				for w, before := range awaited {
					waiting := slices.ContainsFunc(before, func(tr *tracker) bool { return slices.Contains(open, tr) })
					require.Equal(t, !waiting, w.closed)
					if w.closed {
						_, _ = l.unwatch(w)
						failed -= w.failures.records
						delete(awaited, w)
					}
				}
				require.Len(t, l.partitions(), len(open))
			},
		})
		for w := range awaited {
			failed -= w.failures.records
		}
		require.Equal(t, failed, l.watch().failures.records)
	})
}

func TestSealedRoundListsNothing(t *testing.T) {
	var l ledger
	round := new(Round)
	round.Seal(semel.ErrClosed)
	require.ErrorIs(t, l.add(&tracker{round: round}), semel.ErrClosed)
	require.Nil(t, l.oldest())
}

// Whoever sends everything again after a retriable Flush must not thereby duplicate a record or loop for ever.
func TestFailuresAreAsGraveAsTheGravest(t *testing.T) {
	sum := func(errs ...error) error {
		var f failures
		for _, err := range errs {
			f.add(err, 2)
		}
		return f.err()
	}
	passing, lasting := protocol.ErrNotEnoughReplicas, errors.New("lasting")
	assert.NoError(t, sum())
	assert.True(t, semel.Retriable(sum(passing, passing)))
	assert.False(t, semel.Retriable(sum(passing, lasting, passing)))
	assert.False(t, semel.Retriable(sum(lasting, passing)))
	assert.ErrorIs(t, sum(passing, lasting, semel.ErrUnknownOutcome, lasting), semel.ErrUnknownOutcome)
	assert.ErrorContains(t, sum(passing, lasting), "4 records failed")
}
