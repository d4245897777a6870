package read

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/protocol"
)

// Listed is an offset that a leader looked up.
type Listed struct {
	Offset int64     // -1 if no record is as late as the time asked for
	Time   time.Time // of the record found by time
}

// ListOffsets asks each partition's leader for the offset of Oldest, Newest or AtTime, and
// retries until ctx ends. Newest is the last stable offset, or with uncommitted the high
// watermark. With an error it also returns the offsets that it did get.
func ListOffsets(ctx context.Context, client *cluster.Client, wanted map[semel.TopicPartition]Start, uncommitted bool) (map[semel.TopicPartition]Listed, error) {
	partitions := group.Sorted(wanted)
	if err := checkTopics(nil, partitions); err != nil {
		return nil, err
	}
	topics := topicsOf(nil, partitions)
	if _, err := client.AwaitTopics(ctx, topics...); err != nil {
		return nil, err
	}
	defer client.Untrack(topics...)
	l := listing{found: map[semel.TopicPartition]Listed{}}
	began := time.Now()
	return l.found, client.Retry(ctx, func() error {
		l.err = nil
		byLeader := map[int32]queries{}
		for _, tp := range partitions {
			if _, done := l.found[tp]; done {
				continue
			}
			p, err := leaderOf(client, tp, time.Since(began) < client.Config.TopicTimeout)
			if l.err = group.Graver(l.err, err); err != nil {
				continue
			}
			if byLeader[p.Leader] == nil {
				byLeader[p.Leader] = queries{}
			}
			byLeader[p.Leader][tp] = query{leaderEpoch: p.LeaderEpoch, start: wanted[tp]}
		}
		var calls sync.WaitGroup
		for leader, asked := range byLeader {
			calls.Go(func() { l.ask(ctx, client.Broker(leader), asked, uncommitted) })
		}
		if calls.Wait(); l.err != nil {
			client.Refresh()
		}
		return l.err
	})
}

func leaderOf(client *cluster.Client, tp semel.TopicPartition, mayBeNew bool) (p cluster.Partition, err error) {
	t := client.Topic(tp.Topic)
	switch err := checkPartition(t, tp); {
	case client.Gone(t):
		return p, cluster.Permanent(cluster.TopicError(tp.Topic, "Describe", t.Err))
	case err != nil && mayBeNew:
		return p, cluster.Transient(err)
	case err != nil:
		return p, err
	case t.Partitions[tp.Partition].Leader < 0:
		return p, fmt.Errorf("%v: %w", tp, protocol.ErrLeaderNotAvailable)
	}
	return t.Partitions[tp.Partition], nil
}

// A listing gathers the answers of several leaders.
type listing struct {
	mu    sync.Mutex
	found map[semel.TopicPartition]Listed
	err   error
}

func (l *listing) ask(ctx context.Context, leader cluster.Target, asked queries, uncommitted bool) {
	answers, err := listOffsets(ctx, leader, asked, uncommitted)
	l.mu.Lock()
	defer l.mu.Unlock()
	for tp := range asked {
		if a, answered := answers[tp]; answered && a.err == nil {
			l.found[tp] = a.Listed
		} else {
			l.err = group.Graver(l.err, fmt.Errorf("looking up an offset of %v: %w", tp, cmp.Or(err, a.err, group.ErrUnanswered)))
		}
	}
}

func isolation(uncommitted bool) int8 {
	if uncommitted {
		return 0
	}
	return 1
}

// oldestTimestamp is ListOffsets' name for Oldest. Newest and the times are their own.
const oldestTimestamp = -2

// lookupTimeout is how long a broker may take over a lookup in remote storage.
const lookupTimeout = 30 * time.Second

func listOffsets(ctx context.Context, leader cluster.Target, asked queries, uncommitted bool) (map[semel.TopicPartition]answer, error) {
	req := &protocol.ListOffsetsRequest{IsolationLevel: isolation(uncommitted), TimeoutMs: int32(lookupTimeout.Milliseconds())}
	req.Topics = group.ByTopic(group.Sorted(asked), func(tp semel.TopicPartition) protocol.ListOffsetsRequestListOffsetsPartition {
		q := asked[tp]
		return protocol.ListOffsetsRequestListOffsetsPartition{PartitionIndex: tp.Partition, CurrentLeaderEpoch: q.leaderEpoch, Timestamp: cmp.Or(int64(q.start), oldestTimestamp)}
	}, func(topic string, partitions []protocol.ListOffsetsRequestListOffsetsPartition) protocol.ListOffsetsRequestListOffsetsTopic {
		return protocol.ListOffsetsRequestListOffsetsTopic{Name: topic, Partitions: partitions}
	})
	resp, err := cluster.Call(ctx, leader, req)
	if err != nil {
		return nil, err
	}
	answers := make(map[semel.TopicPartition]answer, len(asked))
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			tp := semel.TopicPartition{Topic: t.Name, Partition: p.PartitionIndex}
			a := answer{Listed{Offset: p.Offset}, p.ErrorCode.Err()}
			if byTime := asked[tp].start > 0; byTime && p.Offset >= 0 {
				a.Time = time.UnixMilli(p.Timestamp)
			} else if !byTime && p.Offset < 0 && a.err == nil {
				a.err = protocol.ErrOffsetNotAvailable
			}
			answers[tp] = a
		}
	}
	return answers, nil
}
