package transact

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/protocol"
)

// Member returns the group metadata to commit under, or an error once the input has changed hands. If
// refused is not nil, the broker has just turned that down, and Member returns newer metadata or an error.
type Member func(ctx context.Context, refused *semel.GroupMetadata) (semel.GroupMetadata, error)

// Fixed is the Member whose metadata cannot be renewed.
func Fixed(group semel.GroupMetadata) Member {
	if group.MemberID == "" {
		group.Generation = -1
	}
	return func(_ context.Context, refused *semel.GroupMetadata) (semel.GroupMetadata, error) {
		if refused != nil {
			return group, fmt.Errorf("group %q has rebalanced; read again from its committed offsets: %w", group.Group, read.ErrStale)
		}
		return group, nil
	}
}

// errReplaced marks a static member whose instance ID has been taken.
var errReplaced = fmt.Errorf("%w: another member has taken this one's instance ID", semel.ErrFenced)

// SendOffsets adds offsets to the transaction (KIP-447), while its records are being
// flushed. If it cannot, the transaction fails.
func (tx *Tx) SendOffsets(ctx context.Context, offsets semel.Offsets, member Member) error {
	offsets = maps.Clone(offsets) // the work may outlast this call
	return tx.submit(ctx, func() error {
		if len(offsets) == 0 {
			return nil
		}
		return staleIsTransient(worthAnotherTransaction(tx.sendOffsets(offsets, member)))
	})
}

func (tx *Tx) sendOffsets(offsets semel.Offsets, member Member) error {
	as, err := member(tx.doomed, nil)
	if err != nil {
		return err
	}
	if as.Group == "" {
		return errors.New("offsets need a group, but GroupMetadata.Group is empty")
	}
	asked := group.Sorted(offsets)
	req, err := tx.offsetsRequest(asked, offsets)
	if err == nil {
		err = tx.register(as.Group)
	}
	for err == nil {
		refusal := tx.commitOffsets(req, asked, as)
		if tx.doomed.Err() != nil { // whose cause may itself hold one of the codes below
			return refusal
		}
		if refusal == nil {
			// The broker cannot tell if the member has meanwhile dropped a partition and got it back, to
			// read it again. From now on it holds back any such reader until this transaction ends.
			_, err = member(tx.doomed, nil)
			return err
		}
		switch cluster.Code(refusal) {
		case protocol.ErrIllegalGeneration, protocol.ErrUnknownMemberID, protocol.ErrStaleMemberEpoch,
			protocol.ErrRebalanceInProgress, protocol.ErrGroupIDNotFound, protocol.ErrFencedMemberEpoch:
			if as, err = member(tx.doomed, &as); err != nil {
				return fmt.Errorf("%w: %w", err, refusal)
			}
		case protocol.ErrFencedInstanceID:
			return fmt.Errorf("%w %q in group %q: %w", errReplaced, as.InstanceID, as.Group, refusal)
		default:
			return refusal
		}
	}
	return err
}

func (tx *Tx) offsetsRequest(asked []semel.TopicPartition, offsets semel.Offsets) (*protocol.TxnOffsetCommitRequest, error) {
	for tp, position := range offsets {
		if position.Offset < 0 || tp.Partition < 0 {
			return nil, fmt.Errorf("cannot commit offset %d of %v: neither may be negative", position.Offset, tp)
		}
	}
	return &protocol.TxnOffsetCommitRequest{
		TransactionalID: tx.session.config.ID, ProducerID: tx.identity.ID, ProducerEpoch: tx.identity.Epoch,
		Topics: group.ByTopic(asked, func(tp semel.TopicPartition) protocol.TxnOffsetCommitRequestPartition {
			position := offsets[tp]
			return protocol.TxnOffsetCommitRequestPartition{
				PartitionIndex: tp.Partition, CommittedOffset: position.Offset,
				CommittedLeaderEpoch: position.LeaderEpoch(), CommittedMetadata: position.Metadata,
			}
		}, func(topic string, partitions []protocol.TxnOffsetCommitRequestPartition) protocol.TxnOffsetCommitRequestTopic {
			return protocol.TxnOffsetCommitRequestTopic{Name: topic, Partitions: partitions}
		}),
	}, nil
}

func (tx *Tx) commitOffsets(req *protocol.TxnOffsetCommitRequest, asked []semel.TopicPartition, as semel.GroupMetadata) error {
	s := tx.session
	req.GroupID, req.MemberID, req.GroupInstanceID, req.GenerationIDOrMemberEpoch = as.Group, as.MemberID, as.InstanceID, as.Generation
	opts := cluster.Options{MaxVersion: txnOffsetCommitV2 - 1}
	if tx.v2 {
		opts.MaxVersion = txnOffsetCommitV2 // later ones want topic IDs, which callers' offsets lack
	}
	coordinator, began := s.groupCoordinator(as.Group), time.Now()
	return s.retry(tx.doomed, coordinator, tx.note, func() error {
		resp, err := cluster.CallWith(tx.wire, coordinator, req, opts)
		tx.unanswered = tx.unanswered || mayHaveApplied(err)
		if err == nil {
			codes := make(partitionCodes, len(asked))
			for _, t := range resp.Topics {
				for _, p := range t.Partitions {
					codes[semel.TopicPartition{Topic: t.Name, Partition: p.PartitionIndex}] = p.ErrorCode
				}
			}
			err = s.check(codes, asked, "Read", as.Group)
		}
		if cluster.Code(err) == protocol.ErrUnknownTopicOrPartition && time.Since(began) > s.client.Config.TopicTimeout {
			return cluster.Permanent(err)
		}
		return err
	})
}

// SendBatch is SendOffsets for a consumer's batch, whose fate it ties to the transaction's.
func (tx *Tx) SendBatch(ctx context.Context, batch *read.Batch) error {
	claim, err := batch.Enlist()
	if err == nil {
		if err := tx.addClaim(claim); err != nil {
			claim.Abort()
			return err
		}
		tx.mu.Lock()
		own := tx.claims
		tx.mu.Unlock()
		err = claim.Follows(own)
	}
	if err != nil {
		return tx.Refuse(staleIsTransient(err))
	}
	return tx.SendOffsets(ctx, claim.Offsets(), func(ctx context.Context, refused *semel.GroupMetadata) (semel.GroupMetadata, error) {
		return claim.Consumer().Member(ctx, claim.Grants(), refused)
	})
}

// staleIsTransient marks input that has gone: the next Poll delivers what is still to be done.
func staleIsTransient(err error) error {
	if errors.Is(err, read.ErrStale) {
		return cluster.Transient(err)
	}
	return err
}

func (tx *Tx) addClaim(claim *read.Claim) error {
	tx.mu.Lock()
	open := !tx.committing && tx.doomed.Err() == nil && tx.token.Load() == nil && tx.held()
	if open {
		tx.claims = append(tx.claims, claim)
	}
	tx.mu.Unlock()
	if !open {
		return tx.errOr(ErrEnded)
	}
	return nil
}

// settleClaims tells the consumers whether to go on or to deliver their batches again.
func (tx *Tx) settleClaims(committed bool) {
	tx.mu.Lock()
	claims := tx.claims
	tx.claims = nil
	tx.mu.Unlock()
	for _, claim := range claims {
		if committed {
			claim.Commit()
		} else {
			claim.Abort()
		}
	}
}
