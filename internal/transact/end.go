package transact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
		if tx.v2 && !tx.registered && staleEpoch(answer) {
			answer = tx.unlessStillOurs(answer)
		}
		tx.timedOut = time.Since(tx.openedAt) >= s.config.brokerTimeout()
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
	began := time.Now()
	resp, err := cluster.CallWith(ctx, s.coordinator, &protocol.EndTxnRequest{
		TransactionalID: s.config.ID, ProducerID: identity.ID, ProducerEpoch: identity.Epoch, Committed: commit,
	}, opts)
	if err != nil {
		return nil, err
	}
	if took := max(time.Since(began), 1); s.quickestEnd == 0 || took < s.quickestEnd {
		s.quickestEnd = took
	}
	if resp.ErrorCode != 0 || resp.ProducerID < 0 || resp.ProducerEpoch < 0 {
		return nil, s.explain(resp.ErrorCode, "")
	}
	return &send.Identity{ID: resp.ProducerID, Epoch: resp.ProducerEpoch}, nil
}
