package transact

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

var (
	replyLost   = cluster.Transient(errors.New("the broker closed the connection"))
	neverSent   = cluster.Transient(fmt.Errorf("dialing: %w", cluster.ErrNotSent))
	stillBusy   = protocol.ErrConcurrentTransactions
	wrongState  = protocol.ErrInvalidTxnState
	olderEpoch  = protocol.ErrProducerFenced
	forgottenID = protocol.ErrInvalidProducerIDMapping
	deniedID    = protocol.ErrTransactionalIDAuthorizationFailed
)

func TestEndingStories(t *testing.T) {
	for name, story := range map[string]struct {
		start   ending
		answers []error
		want    step
		commit  bool // what the last EndTxn asked for, or the next would
		unknown bool
	}{
		"a commit waits out a busy coordinator": {ending{commit: true}, []error{stillBusy, neverSent, nil}, ended, true, false},
		"a lost reply is asked for again":       {ending{commit: true}, []error{replyLost}, again, true, true},
		"a refusal turns it into an abort":      {ending{commit: true}, []error{deniedID}, again, false, false},
		"but not once it is in doubt":           {ending{commit: true}, []error{replyLost, deniedID}, again, true, true},
		"fenced at the first attempt":           {ending{commit: true}, []error{neverSent, olderEpoch}, replaced, true, false},
		"fenced after a lost reply":             {ending{commit: true}, []error{replyLost, olderEpoch}, replaced, true, true},
		"v2 timeout":                            {ending{commit: true, v2: true, timedOut: true}, []error{wrongState, nil}, ended, false, false},
		"v2 timeout after a lost request":       {ending{commit: true, v2: true, timedOut: true}, []error{replyLost, wrongState, nil}, ended, false, false},
		"a rival half way through":              {ending{commit: true, v2: true}, []error{wrongState, nil}, replaced, false, false},
		"a rival after a v2 timeout":            {ending{v2: true, timedOut: true}, []error{olderEpoch}, replaced, false, false},
		"a classic timeout looks like a rival":  {ending{timedOut: true}, []error{olderEpoch}, investigate, false, false},
		"nothing to abort":                      {ending{}, []error{wrongState}, neverOpened, false, false},
		"the ID has expired":                    {ending{commit: true, timedOut: true}, []error{forgottenID}, idExpired, true, false},
		"perhaps after it committed":            {ending{commit: true, timedOut: true}, []error{replyLost, forgottenID}, replaced, true, true},
	} {
		e, got := story.start, again
		for _, answer := range story.answers {
			require.Equal(t, again, got, name)
			got = e.answered(answer)
		}
		assert.Equal(t, story.want, got, name)
		assert.Equal(t, story.commit, e.commit, name)
		assert.Equal(t, story.unknown, e.outcomeUnknown(), name)
	}
}

// everyAnswer has each failure that EndTxn could meet, with room for codes to come.
func everyAnswer() []error {
	answers := []error{replyLost, neverSent, protocol.ErrUnknownServerError}
	for code := protocol.Error(1); code < 150; code++ {
		answers = append(answers, code)
	}
	return answers
}

// This explores every state that any sequence of answers can reach.
func TestB2_NoSequenceOfAnswersAbortsACommitInDoubt(t *testing.T) {
	queue := []ending{{}, {v2: true}, {commit: true}, {commit: true, v2: true}}
	seen := map[ending]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		before := queue[0]
		if seen[before] {
			continue
		}
		seen[before] = true
		late := before
		late.timedOut = true
		queue = append(queue, late)
		for _, answer := range everyAnswer() {
			after := before
			next := after.answered(answer)
			story := fmt.Sprintf("%+v, then %v", before, answer)
			require.NotEqual(t, ended, next, story)
			require.False(t, after.commit && !before.commit, "an abort became a commit: %s", story)
			require.False(t, before.unanswered && !after.unanswered, "a stray request was forgotten: %s", story)
			if before.outcomeUnknown() && !errors.Is(answer, wrongState) { // which proves that it has not committed
				require.True(t, after.outcomeUnknown(), story)
			}
			if next == again {
				queue = append(queue, after)
			}
		}
	}
	require.Greater(t, len(seen), 16)
}

func TestOnlyAClearRefusalRulesOutAnEffect(t *testing.T) {
	for _, err := range []error{replyLost, protocol.ErrUnknownServerError, protocol.ErrRequestTimedOut,
		protocol.ErrNotCoordinator, protocol.ErrCoordinatorNotAvailable, protocol.Error(999)} {
		assert.True(t, mayHaveApplied(err), err)
	}
	for _, err := range []error{neverSent, stillBusy, olderEpoch, deniedID} {
		assert.False(t, mayHaveApplied(err), err)
	}
}

func TestAbortedByTimeout(t *testing.T) {
	timedOut := func(id int64, epoch int16, state string) bool {
		return abortedByTimeout(&protocol.DescribeTransactionsResponseTransactionState{ProducerID: id, ProducerEpoch: epoch, TransactionState: state}, 7, 3)
	}
	assert.True(t, timedOut(7, 4, "CompleteAbort"))
	assert.False(t, timedOut(7, 5, "CompleteAbort"), "a rival has aborted it")
	assert.False(t, timedOut(7, 4, "Ongoing"), "a rival is at work")
	assert.False(t, timedOut(8, 4, "CompleteAbort"), "another producer ID")
}
