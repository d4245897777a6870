package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// Committed returns a group's offsets for the partitions; nil means all that have one. Those
// without are left out. With stable, it waits for transactions that have offsets pending.
func Committed(ctx context.Context, coordinator *cluster.Coordinator, group string, partitions []semel.TopicPartition, stable bool) (semel.Offsets, error) {
	offsets := semel.Offsets{}
	err := FetchOffsets(ctx, coordinator, group, partitions, stable, func(found semel.Offsets) {
		for tp, position := range found {
			if position.Offset >= 0 {
				offsets[tp] = position
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return offsets, nil
}

// FetchOffsets is Committed, but passes on each answer as it comes, so that one pending
// transaction holds up no other partition. A negative offset means that there is none.
func FetchOffsets(ctx context.Context, coordinator *cluster.Coordinator, group string, partitions []semel.TopicPartition, stable bool, found func(semel.Offsets)) error {
	missing := setOf(partitions)
	err := coordinator.Retry(ctx, func() error {
		req := &protocol.OffsetFetchRequest{GroupID: group, RequireStable: stable}
		if partitions != nil {
			req.Topics = ByTopic(Sorted(missing), Number, func(topic string, numbers []int32) protocol.OffsetFetchRequestTopic {
				return protocol.OffsetFetchRequestTopic{Name: topic, PartitionIndexes: numbers}
			})
		}
		// Later versions add only several groups at once, and IDs in place of names.
		resp, err := cluster.CallWith(ctx, coordinator, req, cluster.Options{MaxVersion: 7})
		if err != nil {
			return err
		}
		if resp.ErrorCode != 0 {
			return offsetError(group, semel.TopicPartition{}, resp.ErrorCode)
		}
		answers, failure := semel.Offsets{}, error(nil)
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				switch tp := (semel.TopicPartition{Topic: t.Name, Partition: p.PartitionIndex}); {
				case partitions != nil && !missing[tp]:
				case p.ErrorCode != 0:
					failure = Graver(failure, offsetError(group, tp, p.ErrorCode))
				default:
					answers[tp] = semel.Position{Offset: p.CommittedOffset, Metadata: p.Metadata}.WithLeaderEpoch(p.CommittedLeaderEpoch)
					delete(missing, tp)
				}
			}
		}
		found(answers)
		return Graver(failure, unanswered(missing))
	})
	if err != nil {
		return fmt.Errorf("reading the offsets of group %q: %w", group, err)
	}
	return nil
}

// lastCommitByName is the last version of OffsetCommit that names topics.
const lastCommitByName = 9

// Commit sends offsets once. Its error is the gravest among the partitions. If ids has every
// topic, a broker that is new enough refuses offsets for one that has since been made again.
func Commit(ctx context.Context, coordinator *cluster.Coordinator, as semel.GroupMetadata, offsets semel.Offsets, ids map[string]protocol.UUID) error {
	partitions, names, opts := Sorted(offsets), map[protocol.UUID]string{}, cluster.Options{}
	req := &protocol.OffsetCommitRequest{GroupID: as.Group, GenerationIDOrMemberEpoch: as.Generation, MemberID: as.MemberID, GroupInstanceID: as.InstanceID}
	req.Topics = ByTopic(partitions, func(tp semel.TopicPartition) protocol.OffsetCommitRequestPartition {
		p := offsets[tp]
		return protocol.OffsetCommitRequestPartition{
			PartitionIndex: tp.Partition, CommittedOffset: p.Offset, CommittedLeaderEpoch: p.LeaderEpoch(), CommittedMetadata: p.Metadata,
		}
	}, func(topic string, entries []protocol.OffsetCommitRequestPartition) protocol.OffsetCommitRequestTopic {
		if names[ids[topic]] = topic; ids[topic] == (protocol.UUID{}) {
			opts.MaxVersion = lastCommitByName
		}
		return protocol.OffsetCommitRequestTopic{Name: topic, TopicID: ids[topic], Partitions: entries}
	})
	resp, err := cluster.CallWith(ctx, coordinator, req, opts)
	if err != nil {
		return err
	}
	missing := setOf(partitions)
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			tp := semel.TopicPartition{Topic: cmp.Or(t.Name, names[t.TopicID]), Partition: p.PartitionIndex}
			if delete(missing, tp); p.ErrorCode != 0 {
				err = Graver(err, offsetError(as.Group, tp, p.ErrorCode))
			}
		}
	}
	return Graver(err, unanswered(missing))
}

// Passing reports whether work in the background should try again without troubling the user.
func Passing(err error) bool {
	return semel.Retriable(err) || errors.Is(err, protocol.ErrUnknownServerError)
}

// Graver returns the first of two errors, either of which may be nil, unless only the second is permanent.
func Graver(first, second error) error {
	if first == nil || second != nil && semel.Retriable(first) && !semel.Retriable(second) {
		return second
	}
	return first
}

// ErrUnanswered means that a reply said nothing of a partition that was asked about.
var ErrUnanswered = cluster.Transient(errors.New("the broker's reply leaves the partition out"))

func unanswered(missing partitionSet) error {
	for tp := range missing {
		return fmt.Errorf("%v: %w", tp, ErrUnanswered)
	}
	return nil
}

func offsetError(group string, tp semel.TopicPartition, code protocol.Error) error {
	switch {
	case code == protocol.ErrGroupAuthorizationFailed:
		return cluster.Denied("group", group, "Read", code)
	case tp.Topic == "":
		return code
	case code == protocol.ErrTopicAuthorizationFailed:
		return cluster.TopicError(tp.Topic, "Read", code)
	}
	return fmt.Errorf("%v: %w", tp, code)
}
