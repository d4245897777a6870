package transact

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

func (tx *Tx) fenced(evidence error) {
	s := tx.session
	err := evidence
	if !errors.Is(err, semel.ErrFenced) {
		err = fencedError(s.config.ID, tx.timedOut && !tx.v2, evidence)
	}
	s.fail(err)
	if tx.outcomeUnknown() {
		tx.publish(fmt.Errorf("%w: an earlier attempt to commit may have succeeded: %w", semel.ErrUnknownOutcome, err))
	} else {
		tx.publish(aborted{err})
	}
}

// unlessStillOurs checks a v2 coordinator's "fenced" to the abort of a transaction that may never have
// opened. It also says that under the current epoch, until the last transaction's markers are written.
func (tx *Tx) unlessStillOurs(fenced error) error {
	s := tx.session
	state, err := s.describe()
	if semel.Retriable(s.coordinator.Observe(err)) || err == nil && state.ProducerID == tx.identity.ID && state.ProducerEpoch == tx.identity.Epoch {
		return s.explain(protocol.ErrConcurrentTransactions, "")
	}
	return fenced
}

func (s *Session) describe() (*protocol.DescribeTransactionsResponseTransactionState, error) {
	resp, err := cluster.Call(s.life, s.coordinator, &protocol.DescribeTransactionsRequest{TransactionalIDs: []string{s.config.ID}})
	if err != nil {
		return nil, err
	}
	if len(resp.TransactionStates) != 1 {
		return nil, errors.New("malformed DescribeTransactions reply")
	}
	return &resp.TransactionStates[0], resp.TransactionStates[0].ErrorCode.Err()
}

// investigate tells a classic timeout from a takeover, where the broker can show which.
func (tx *Tx) investigate(evidence error) {
	s := tx.session
	var first, state *protocol.DescribeTransactionsResponseTransactionState
	err := s.retry(s.life, s.coordinator, tx.note, func() (err error) {
		if state, err = s.describe(); err != nil {
			return err
		}
		if first = cmp.Or(first, state); stillAborting(first, state, tx.identity.ID, tx.identity.Epoch) {
			return cluster.Transient(errors.New("the coordinator has yet to record the timeout"))
		}
		return nil
	})
	switch {
	case err != nil || !abortedByTimeout(state, tx.identity.ID, tx.identity.Epoch):
		tx.fenced(evidence)
	case tx.outcomeUnknown(): // it may instead have committed, and a successor aborted one of its own
		tx.fenced(fmt.Errorf("%w: %w", ErrProbablyTimedOut, evidence))
	default:
		tx.renewThenPublish(afresh, tx.timeoutError(nil))
	}
}
