package transact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/send"
	"github.com/semel/semel/protocol"
)

// end has the coordinator end the transaction, publishes the outcome, and readies the
// session's identity for the next. Only Close makes it give up.
func (tx *Tx) end() {
	s := tx.session
	var reason error
	if !tx.commit {
		reason = tx.reason()
		tx.suspicious = staleEpoch(reason) || errors.Is(reason, errReplaced)
	}
	prepared := tx.token.Load() != nil
	tx.inDoubt = prepared && tx.commit // whoever has the token can commit it too
	switch {
	case s.life.Err() != nil && prepared && !requested(reason):
		tx.publish(fmt.Errorf("%w: the transaction of %q stays prepared, for Recover to commit: %w", semel.ErrUnknownOutcome, s.config.ID, semel.ErrClosed))
	case s.life.Err() != nil:
		tx.publish(aborted{cmp.Or(reason, semel.ErrClosed)})
	case !tx.openedAt.IsZero():
		tx.settle(reason)
	case tx.suspicious: // it cannot have timed out before it was open
		tx.fenced(reason)
	case cluster.Code(reason) == protocol.ErrInvalidProducerIDMapping:
		tx.renewThenPublish(tx.identity, reason)
	default:
		tx.publish(abortedIf(reason))
		tx.prepareNext(tx.identity, false)
	}
}

func abortedIf(reason error) error {
	if reason == nil {
		return nil
	}
	return aborted{reason}
}

// settle repeats EndTxn until the answer decides something.
func (tx *Tx) settle(reason error) {
	s := tx.session
	var step step
	var next *send.Identity
	var answer error
	err := s.retry(s.life, s.coordinator, tx.note, func() error {
		next, answer = s.endTxn(s.life, tx.identity, tx.v2, tx.commit)
		tx.timedOut = time.Since(tx.openedAt) >= s.config.Timeout
		committing := tx.commit
		if step = tx.answered(answer); step != again {
			return nil
		}
		if committing && !tx.commit {
			reason = worthAnotherTransaction(answer)
		} else if !tx.commit && !semel.Retriable(answer) {
			tx.publish(aborted{reason}) // the abort is refused, and nobody need wait while it is retried
		}
		return cluster.Transient(answer)
	})
	switch {
	case err != nil && tx.outcomeUnknown():
		tx.publish(fmt.Errorf("%w: the commit of %q had no answer: %w", semel.ErrUnknownOutcome, s.config.ID, semel.ErrClosed))
	case err != nil:
		tx.publish(aborted{cmp.Or(reason, semel.ErrClosed)})
	case (step == replaced || step == investigate) && tx.askWitness():
		s.fail(fencedError(s.config.ID, false, answer))
		tx.publish(nil)
	case step == replaced:
		tx.fenced(cmp.Or(answer, reason))
	case step == investigate:
		tx.investigate(answer)
	case step == idExpired:
		tx.renewThenPublish(tx.identity, cmp.Or(reason, answer))
	default:
		if tx.suspicious && tx.timedOut {
			reason = tx.timeoutError(reason)
		} else if cluster.Code(reason) == protocol.ErrInvalidProducerIDMapping { // yet the coordinator took the abort
			reason = cluster.Transient(reason)
		}
		tx.publish(abortedIf(reason))
		tainted := tx.unanswered || tx.Round.Tainted() || tx.token.Load() != nil
		tx.prepareNext(cmp.Or(next, tx.identity), next == nil && (tainted || tx.v2 || step == neverOpened))
	}
}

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

// investigate tells a classic timeout from a takeover, where the broker can show which.
func (tx *Tx) investigate(evidence error) {
	s := tx.session
	var first, state *protocol.DescribeTransactionsResponseTransactionState
	err := s.retry(s.life, s.coordinator, tx.note, func() error {
		resp, err := cluster.Call(s.life, s.coordinator, &protocol.DescribeTransactionsRequest{TransactionalIDs: []string{s.config.ID}})
		if err != nil {
			return err
		}
		if len(resp.TransactionStates) != 1 {
			return errors.New("malformed DescribeTransactions reply")
		}
		state = &resp.TransactionStates[0]
		if first = cmp.Or(first, state); state.ErrorCode == 0 && stillAborting(first, state, tx.identity.ID, tx.identity.Epoch) {
			return cluster.Transient(errors.New("the coordinator has yet to record the timeout"))
		}
		return state.ErrorCode.Err()
	})
	switch {
	case err != nil || !abortedByTimeout(state, tx.identity.ID, tx.identity.Epoch):
		tx.fenced(evidence)
	case tx.outcomeUnknown(): // it may instead have committed, and a successor aborted one of its own
		tx.fenced(fmt.Errorf("%w: %w", ErrProbablyTimedOut, evidence))
	default:
		tx.renewThenPublish(&send.Identity{ID: state.ProducerID, Epoch: state.ProducerEpoch}, tx.timeoutError(nil))
	}
}

// renewThenPublish reports an abort once a new epoch has shown that the ID is still ours.
func (tx *Tx) renewThenPublish(from *send.Identity, reason error) {
	tx.mu.Lock()
	tx.committing = false
	tx.mu.Unlock()
	tx.Fail(cluster.Transient(reason)) // so that a caller who cannot wait learns that it is aborted
	tx.prepareNext(from, true)
	if err := tx.session.Err(); errors.Is(err, semel.ErrFenced) {
		tx.publish(aborted{err})
	} else {
		tx.publish(aborted{cluster.Transient(reason)})
	}
}

// lastEpoch is never used to begin: a timeout under it wedges the ID on Kafka 4.0.
const lastEpoch = math.MaxInt16 - 1

// prepareNext sets the next transaction's identity and protocol. A new epoch is asked for
// now and not at the next Begin, when a successor might hold the ID and be aborted by it.
func (tx *Tx) prepareNext(next *send.Identity, renew bool) {
	s := tx.session
	s.identity = next
	if !renew && next.Epoch < lastEpoch && s.v2 == s.wantV2() || s.Err() != nil {
		return
	}
	wasV2 := s.v2
	for failures := 1; ; failures++ {
		err := s.initProducerID(s.life, s.identity)
		if err == nil {
			break
		}
		tx.note(err)
		if errors.Is(err, semel.ErrFenced) || !s.client.Sleep(s.life, s.client.Backoff(failures)) {
			s.fail(err)
			return
		}
	}
	if s.v2 != wasV2 {
		s.client.Log.LogAttrs(s.life, slog.LevelInfo, "kafka: changed transaction protocol",
			slog.String("id", s.config.ID), slog.String("protocol", protocolName(s.v2)))
	}
}

func (s *Session) wantV2() bool { return s.client.TransactionVersion() >= 2 }

// initProducerID gets a new epoch in place of from, and with it chooses the protocol.
func (s *Session) initProducerID(ctx context.Context, from *send.Identity) error {
	err := s.retry(ctx, s.coordinator, func(error) {}, func() error {
		resp, err := cluster.Call(ctx, s.coordinator, &protocol.InitProducerIDRequest{
			TransactionalID: s.config.ID, TransactionTimeoutMs: int32(s.config.Timeout.Milliseconds()),
			ProducerID: from.ID, ProducerEpoch: from.Epoch,
		})
		switch {
		case err != nil:
			return err
		case resp.ErrorCode == protocol.ErrUnknownServerError && from.Epoch == lastEpoch-1:
			// The coordinator cannot repeat a lost reply that gave out the last epoch.
			from = &send.Identity{ID: from.ID, Epoch: lastEpoch}
			return cluster.Transient(resp.ErrorCode)
		case resp.ErrorCode != 0:
			return s.explain(resp.ErrorCode, "")
		}
		from = &send.Identity{ID: resp.ProducerID, Epoch: resp.ProducerEpoch}
		if from.Epoch >= lastEpoch {
			return cluster.Transient(errors.New("the producer ID has no epochs left"))
		}
		return nil
	})
	switch {
	case staleEpoch(err):
		return fencedError(s.config.ID, false, err)
	case err != nil:
		return fmt.Errorf("taking the transactional ID %q: %w", s.config.ID, err)
	}
	s.identity, s.v2 = from, s.wantV2()
	return nil
}

// Each request's first version that belongs to v2.
const (
	endTxnV2          = 5
	txnOffsetCommitV2 = 5
)

// endTxn sends one EndTxn. On v2 it returns the next transaction's identity.
func (s *Session) endTxn(ctx context.Context, identity *send.Identity, v2, commit bool) (*send.Identity, error) {
	opts := cluster.Options{MaxVersion: endTxnV2 - 1}
	if v2 {
		opts = cluster.Options{MinVersion: endTxnV2}
	}
	resp, err := cluster.CallWith(ctx, s.coordinator, &protocol.EndTxnRequest{
		TransactionalID: s.config.ID, ProducerID: identity.ID, ProducerEpoch: identity.Epoch, Committed: commit,
	}, opts)
	if err != nil {
		return nil, err
	}
	if resp.ErrorCode != 0 || resp.ProducerID < 0 || resp.ProducerEpoch < 0 {
		return nil, s.explain(resp.ErrorCode, "")
	}
	return &send.Identity{ID: resp.ProducerID, Epoch: resp.ProducerEpoch}, nil
}
