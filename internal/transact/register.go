package transact

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/internal/send"
	"github.com/semel/semel/protocol"
)

// leaderBackoff is how long a v2 leader sleeps when it finds the coordinator busy.
const leaderBackoff = 20 * time.Millisecond

// RegisterEarly starts to register the round's newcomers and the group, and does not wait for that.
func (tx *Tx) RegisterEarly(groupID string) {
	select {
	case tx.work <- func() {
		if err := tx.register(groupID); err != nil {
			tx.Fail(err)
		}
	}:
	case <-tx.doomed.Done():
	}
}

// register adds the new partitions and the group, if any, to the transaction, and lets their records go.
//
// On v2 a leader would do this by itself, but it sleeps whenever the coordinator is busy
// with the last transaction's markers or another leader's registration. So one request at a
// time is made here, and none while a leader may be asking.
func (tx *Tx) register(groupID string) error {
	parts := tx.Round.Newcomers()
	newGroup := groupID != "" && !slices.Contains(tx.groups, groupID)
	if len(parts) == 0 && !newGroup {
		return nil
	}
	offsets := newGroup || len(tx.session.groups) > 0 // a session that has sent some will again
	if tx.v2 && !offsets && tx.openedAt.IsZero() && tx.session.quickestEnd > leaderBackoff && send.OneLeader(parts) {
		tx.opened(time.Now()) // so far away, even that sleep costs less than a round trip
		tx.Round.Admit(parts)
		return nil
	}
	if tx.v2 && !tx.openedAt.IsZero() {
		ctx, cancel := context.WithTimeout(tx.doomed, leaderBackoff)
		tx.Round.AwaitAdmitted(ctx)
		cancel()
		parts = append(parts, tx.Round.Newcomers()...)
	}
	if len(parts) > 0 {
		if err := tx.addPartitions(parts); err != nil {
			return err
		}
	}
	if newGroup {
		if err := tx.addGroup(groupID); err != nil {
			return err
		}
		tx.groups = append(tx.groups, groupID)
	}
	tx.Round.Admit(parts)
	return nil
}

// registration repeats a request that opens the transaction if it is not yet open.
func (tx *Tx) registration(request func() error) error {
	s := tx.session
	ctx, cancel := context.WithTimeoutCause(tx.doomed, s.config.Timeout, tx.timeoutError(nil))
	defer cancel()
	err := s.retry(ctx, s.coordinator, tx.note, func() error {
		sent := time.Now()
		err := request()
		doubt := mayHaveApplied(err)
		if err == nil || doubt {
			tx.opened(sent)
		}
		tx.registered, tx.unanswered = tx.registered || err == nil, tx.unanswered || doubt
		return err
	})
	return worthAnotherTransaction(err)
}

// worthAnotherTransaction marks the failures that end this transaction but say nothing of the next.
func worthAnotherTransaction(err error) error {
	switch cluster.Code(err) {
	case protocol.ErrTransactionAbortable, protocol.ErrUnknownServerError, protocol.ErrUnknownProducerID:
		return cluster.Transient(err)
	}
	return err
}

func (tx *Tx) addPartitions(parts []*send.Partition) error {
	s := tx.session
	asked := make([]semel.TopicPartition, len(parts))
	for i, part := range parts {
		asked[i] = part.TopicPartition
	}
	slices.SortFunc(asked, semel.TopicPartition.Compare)
	req := &protocol.AddPartitionsToTxnRequest{
		V3AndBelowTransactionalID: s.config.ID, V3AndBelowProducerID: tx.identity.ID, V3AndBelowProducerEpoch: tx.identity.Epoch,
		V3AndBelowTopics: group.ByTopic(asked, group.Number, func(topic string, numbers []int32) protocol.AddPartitionsToTxnRequestAddPartitionsToTxnTopic {
			return protocol.AddPartitionsToTxnRequestAddPartitionsToTxnTopic{Name: topic, Partitions: numbers}
		}),
	}
	return tx.registration(func() error {
		resp, err := cluster.Call(tx.wire, s.coordinator, req)
		if err != nil {
			return err
		}
		codes := make(partitionCodes, len(asked))
		for _, t := range resp.ResultsByTopicV3AndBelow {
			for _, p := range t.ResultsByPartition {
				codes[semel.TopicPartition{Topic: t.Name, Partition: p.PartitionIndex}] = p.PartitionErrorCode
			}
		}
		return s.check(codes, asked, "Write", "")
	})
}

func (tx *Tx) addGroup(groupID string) error {
	s := tx.session
	return tx.registration(func() error {
		resp, err := cluster.Call(tx.wire, s.coordinator, &protocol.AddOffsetsToTxnRequest{
			TransactionalID: s.config.ID, ProducerID: tx.identity.ID, ProducerEpoch: tx.identity.Epoch, GroupID: groupID,
		})
		if err != nil {
			return err
		}
		return s.explain(resp.ErrorCode, groupID)
	})
}

type partitionCodes map[semel.TopicPartition]protocol.Error

// check returns the error of a reply with a code for each asked partition: one that no
// retry can mend, if there is one. A partition left out has failed.
func (s *Session) check(codes partitionCodes, asked []semel.TopicPartition, operation, groupID string) error {
	var worst, skipped error
	for _, tp := range asked {
		code, answered := codes[tp]
		err := s.explain(code, groupID)
		switch {
		case !answered:
			err = fmt.Errorf("%v: %w", tp, group.ErrUnanswered)
		case code == protocol.ErrOperationNotAttempted: // because of another partition
			skipped, err = cluster.Transient(code), nil
		case code == protocol.ErrTopicAuthorizationFailed, code == protocol.ErrUnknownTopicOrPartition:
			err = cluster.TopicError(tp.Topic, operation, code)
			s.client.Refresh()
		case code == protocol.ErrOffsetMetadataTooLarge:
			err = fmt.Errorf("the metadata for %v is above the broker's offset.metadata.max.bytes: %w", tp, code)
		}
		worst = group.Graver(worst, err)
	}
	return cmp.Or(worst, skipped)
}

// note keeps the failure being retried, for whoever gives up waiting.
func (tx *Tx) note(err error) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.lastErr = err
}
