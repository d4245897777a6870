package transact

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/send"
	"github.com/semel/semel/protocol"
)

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

// afresh asks for an epoch that nobody has had.
var afresh = &send.Identity{ID: -1, Epoch: -1}

// initProducerID gets a new epoch in place of from, and with it chooses the protocol.
//
// from is afresh or a pair that was given to this session, never one that was guessed or
// looked up. The coordinator takes a second request with the same pair for a retry, so two
// producers would get one epoch, and one's records would pass for duplicates of the other's.
func (s *Session) initProducerID(ctx context.Context, from *send.Identity) error {
	lost := false // an attempt with from may have been applied
	err := s.retry(ctx, s.coordinator, func(error) {}, func() error {
		resp, err := cluster.Call(ctx, s.coordinator, &protocol.InitProducerIDRequest{
			TransactionalID: s.config.ID, TransactionTimeoutMs: int32(s.config.brokerTimeout().Milliseconds()),
			ProducerID: from.ID, ProducerEpoch: from.Epoch,
		})
		switch {
		case err != nil:
			lost = lost || mayHaveApplied(err)
			return err
		case resp.ErrorCode == protocol.ErrUnknownServerError && from.Epoch == lastEpoch-1:
			// The coordinator has given out the last epoch, and cannot say whether to us.
			if !lost {
				return protocol.ErrProducerFenced
			}
			from = afresh
			return cluster.Transient(resp.ErrorCode)
		case lost && from != afresh && staleEpoch(resp.ErrorCode) && s.justRaised(from):
			from = afresh
			return cluster.Transient(resp.ErrorCode)
		case resp.ErrorCode != 0:
			lost = lost || mayHaveApplied(resp.ErrorCode)
			return s.explain(resp.ErrorCode, "")
		}
		from, lost = &send.Identity{ID: resp.ProducerID, Epoch: resp.ProducerEpoch}, false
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

// justRaised reports whether the coordinator's state is what an unanswered InitProducerId with from leaves.
// One that has reloaded it takes the retry for a zombie's. A rival looks the same only until its first transaction.
func (s *Session) justRaised(from *send.Identity) bool {
	var state *protocol.DescribeTransactionsResponseTransactionState
	err := s.retry(s.life, s.coordinator, func(error) {}, func() (err error) {
		state, err = s.describe()
		return err
	})
	return err == nil && state.ProducerID == from.ID && int(state.ProducerEpoch) == int(from.Epoch)+1 && state.TransactionState == "Empty"
}
