package transact

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/send"
	"github.com/semel/semel/protocol"
)

// Prepare writes everything, and returns a token with which any process can commit.
//
// A token names an epoch, so no later transaction may share it. On classic, end sees to
// that. Earlier ones can: the coordinator remembers only the last.
func (tx *Tx) Prepare(ctx context.Context) (string, error) {
	if t := tx.token.Load(); t != nil {
		return t.String(), tx.Err()
	}
	if tx.session.config.Pooled {
		return "", tx.Refuse(errors.New("two-phase commit needs a Producer, not a Pool"))
	}
	err := tx.submit(ctx, func() error {
		if err := tx.flush(); err != nil {
			return err
		}
		t := token{ID: tx.session.config.ID, Protocol: emptyProtocol}
		if !tx.openedAt.IsZero() {
			if !tx.deadline.Stop() { // from here on, only the broker may give up on it
				return tx.timeoutError(nil)
			}
			t.Protocol, t.ProducerID, t.Epoch = protocolName(tx.v2), tx.identity.ID, tx.identity.Epoch
		}
		if place := tx.Round.Witness(); place != nil {
			t.Topic, t.Partition, t.Offset = place.Topic, place.Partition, place.Offset
		}
		tx.mu.Lock()
		defer tx.mu.Unlock()
		if tx.doomed.Err() != nil {
			return tx.reason()
		}
		tx.token.Store(&t)
		return nil
	})
	if t := tx.token.Load(); t != nil { // even if ctx has just ended
		return t.String(), nil
	}
	return "", err
}

// ErrLost is in the error of a prepared transaction that was aborted, other than by its own Abort.
var ErrLost = errors.New("prepared transaction lost")

func lost(id string, cause error) error {
	return cluster.Permanent(fmt.Errorf("%w: the data that %q prepared will never be visible, and must be written again: %w", ErrLost, id, cause))
}

// CheckToken refuses text that Recover would.
func CheckToken(text, id string) error {
	t, err := parseToken(text)
	if err == nil && t.ID != id {
		err = fmt.Errorf("it belongs to the ID %q, not %q", t.ID, id)
	}
	if err != nil {
		return fmt.Errorf("txn.Config.Recover is unusable: %w", err)
	}
	return nil
}

// Recover commits a prepared transaction, or finds that it has been. It comes before Init, which would abort it.
func (s *Session) Recover(ctx context.Context, text string) error {
	t, err := parseToken(text)
	if err != nil || t.Protocol == emptyProtocol {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.patience(), fmt.Errorf("gave up after %v", s.patience()))
	defer cancel()
	err = s.retry(ctx, s.coordinator, func(error) {}, func() error {
		_, err := s.endTxn(ctx, &send.Identity{ID: t.ProducerID, Epoch: t.Epoch}, t.Protocol == protocolName(true), true)
		return worthAnotherTransaction(err)
	})
	committed := err == nil
	switch code := cluster.Code(err); {
	case ctx.Err() != nil:
	case code == protocol.ErrInvalidTxnState && t.Topic == "":
		err = nil
	case (staleEpoch(err) || code == protocol.ErrInvalidProducerIDMapping) && t.Topic != "":
		committed, err = s.readOutcome(ctx, t) // the coordinator has moved on
	}
	switch {
	case committed:
		return nil
	case err != nil:
		return fmt.Errorf("%w: cannot tell whether the transaction that %q prepared has committed: %w", semel.ErrUnknownOutcome, t.ID, err)
	}
	return lost(t.ID, aborted{fmt.Errorf("it timed out (%s must cover a restart), was aborted, or its ID was taken without Recover", s.config.TimeoutSetting)})
}

// askWitness reports whether a prepared transaction that the coordinator no longer answers
// for has committed. If the log shows that it has not, that is no longer in doubt.
func (tx *Tx) askWitness() (committed bool) {
	s, t := tx.session, tx.token.Load()
	if t == nil || !tx.commit || t.Topic == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(s.life, s.patience())
	defer cancel()
	committed, err := s.readOutcome(ctx, *t)
	tx.inDoubt = err != nil
	return committed
}

// readOutcome learns from the log whether the token's record was committed.
func (s *Session) readOutcome(ctx context.Context, t token) (committed bool, err error) {
	if _, err := s.client.AwaitTopics(ctx, t.Topic); err != nil {
		return false, err
	}
	defer s.client.Untrack(t.Topic)
	err = s.client.Retry(ctx, func() error {
		p, err := s.fetchWitness(ctx, t)
		if err != nil {
			s.client.Refresh()
			return err
		}
		committed, err = witnessCommitted(t, p)
		return err
	})
	return committed, err
}

func (s *Session) fetchWitness(ctx context.Context, t token) (*protocol.FetchResponsePartitionData, error) {
	const readCommitted, lastFetchByName, wait = 1, 12, 100 * time.Millisecond
	partitions := s.client.Topic(t.Topic).Partitions
	if t.Partition < 0 || int(t.Partition) >= len(partitions) {
		return nil, fmt.Errorf("topic %q has no partition %d", t.Topic, t.Partition)
	}
	resp, err := cluster.CallWith(ctx, s.client.Broker(partitions[t.Partition].Leader), &protocol.FetchRequest{
		MaxWaitMs: int32(wait.Milliseconds()), MinBytes: 1, MaxBytes: 1, IsolationLevel: readCommitted, SessionEpoch: -1,
		Topics: []protocol.FetchRequestFetchTopic{{Topic: t.Topic, Partitions: []protocol.FetchRequestFetchPartition{
			{Partition: t.Partition, CurrentLeaderEpoch: -1, FetchOffset: t.Offset, PartitionMaxBytes: 1},
		}}},
	}, cluster.Options{MaxVersion: lastFetchByName, Wait: wait})
	switch {
	case err != nil:
		return nil, err
	case resp.ErrorCode != 0:
		return nil, resp.ErrorCode
	case len(resp.Responses) != 1 || len(resp.Responses[0].Partitions) != 1:
		return nil, cluster.Transient(errors.New("the Fetch reply lacks the partition"))
	}
	p := &resp.Responses[0].Partitions[0]
	if p.ErrorCode != 0 {
		return nil, cluster.TopicError(t.Topic, "Read", p.ErrorCode)
	}
	return p, nil
}

// witnessCommitted judges a read_committed fetch from the token's offset.
func witnessCommitted(t token, p *protocol.FetchResponsePartitionData) (bool, error) {
	if len(p.Records) == 0 && p.LastStableOffset <= t.Offset {
		return false, cluster.Transient(fmt.Errorf("an open transaction holds topic %q back", t.Topic))
	}
	// The list has the aborted transactions that end at or after the offset.
	for _, a := range p.AbortedTransactions {
		if a.ProducerID == t.ProducerID && a.FirstOffset <= t.Offset {
			return false, nil
		}
	}
	b, _, err := protocol.NextBatch(p.Records)
	if err != nil || b.BaseOffset > t.Offset || b.ProducerID != t.ProducerID || b.ProducerEpoch != t.Epoch || b.Control || b.Count == 0 {
		return false, fmt.Errorf("its record at offset %d of %s-%d is no longer in the log", t.Offset, t.Topic, t.Partition)
	}
	return true, nil
}
