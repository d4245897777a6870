package read

import (
	"cmp"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/protocol"
)

// A query asks a leader for one offset of a partition.
type query struct {
	leaderEpoch int32
	start       Start // for ListOffsets
	epoch       int32 // for OffsetForLeaderEpoch

	grant   *Grant
	version uint64
}

type queries map[semel.TopicPartition]query

// An answer is an offset, which is -1 if there is none, or an error.
type answer struct {
	Listed
	err error
}

// questions returns what must be asked before the unready grants can be fetched.
func (f *fetcher) questions() (lookups, checks queries) {
	if len(f.unready) == 0 {
		return nil, nil
	}
	lookups, checks = queries{}, queries{}
	for g := range f.unready {
		q := query{leaderEpoch: g.leaderEpoch, epoch: g.next.LeaderEpoch(), grant: g, version: g.version}
		switch {
		case g.fetcher != f || !g.wantsLookup() && !g.unchecked():
			delete(f.unready, g)
			continue
		case !g.wantsLookup():
			checks[g.TopicPartition] = q
			continue
		case g.wantEnd:
			// First, since a record written between the two lookups must not be skipped.
			q.start = Newest
		case g.phase == wantStart:
			q.start = g.start
		}
		lookups[g.TopicPartition] = q
	}
	return lookups, checks
}

// each passes on the good answers that nothing has overtaken, and deals with the errors.
func (f *fetcher) each(asked queries, answers map[semel.TopicPartition]answer, use func(*Grant, query, Listed)) {
	for tp, q := range asked {
		switch a, answered := answers[tp]; {
		case q.grant.version != q.version:
		case !answered || a.err != nil:
			f.c.stumble(q.grant, cmp.Or(a.err, group.ErrUnanswered))
		default:
			use(q.grant, q, a.Listed)
		}
	}
}

func (f *fetcher) lookUp(asked queries) (err error) {
	c := f.c
	var answers map[semel.TopicPartition]answer
	f.unlocked(func() { answers, err = listOffsets(c.life, f.broker, asked, c.config.ReadUncommitted) })
	if err != nil {
		return err
	}
	f.each(asked, answers, func(g *Grant, q query, found Listed) {
		switch {
		case g.wantEnd:
			c.foundEnd(g, found.Offset)
		case g.phase == wantStart && found.Offset < 0:
			c.foundStart(g, g.lookedUpEnd)
		case g.phase == wantStart:
			c.foundStart(g, found.Offset)
		case g.next.Offset >= found.Offset:
			c.beyondEnd(g)
		case g.guessed: // retention got there between the lookup and the fetch
			g.start = Oldest
			c.foundStart(g, found.Offset)
		default:
			c.lose(g, Deleted, found.Offset)
		}
	})
	return nil
}

func (c *Consumer) foundEnd(g *Grant, end int64) {
	if g.wantEnd, g.lookedUpEnd = false, end; c.config.StopAtEnd && g.stopAt < 0 {
		g.stopAt = end
	}
	if g.phase == wantStart && g.start == Newest {
		c.foundStart(g, end)
	}
	c.touch(g)
}

func (c *Consumer) foundStart(g *Grant, offset int64) {
	c.move(g, semel.Position{Offset: offset})
	g.guessed = g.start == Oldest
	// Whoever has the partition next must begin here too, and not at an end that is later.
	if g.committed < 0 && !g.delivered && g.start != Oldest {
		g.finished, g.dirty = g.position, true
	}
}

// beyondEnd deals with a position that the leader has refused, though it is not before the log's start.
func (c *Consumer) beyondEnd(g *Grant) {
	switch {
	case g.next.Offset <= g.lookedUpEnd:
		// The log has grown since. Whether it is still the same log, its epochs will tell.
		g.phase, g.checkedEpoch = positioned, -1
		c.stumble(g, cluster.Transient(protocol.ErrOffsetOutOfRange))
	case g.next != g.position: // perhaps only what was fetched ahead is gone
		c.refetch(g)
	default:
		c.lose(g, Truncated, g.lookedUpEnd)
	}
}

// checkEpochs asks a new leader where the epoch of each partition's last fetched record ends
// in its log (KIP-320). If that is before our position, we have read records that are gone.
func (f *fetcher) checkEpochs(asked queries) (err error) {
	c := f.c
	req := &protocol.OffsetForLeaderEpochRequest{}
	req.Topics = group.ByTopic(group.Sorted(asked), func(tp semel.TopicPartition) protocol.OffsetForLeaderEpochRequestOffsetForLeaderPartition {
		return protocol.OffsetForLeaderEpochRequestOffsetForLeaderPartition{Partition: tp.Partition, CurrentLeaderEpoch: asked[tp].leaderEpoch, LeaderEpoch: asked[tp].epoch}
	}, func(topic string, partitions []protocol.OffsetForLeaderEpochRequestOffsetForLeaderPartition) protocol.OffsetForLeaderEpochRequestOffsetForLeaderTopic {
		return protocol.OffsetForLeaderEpochRequestOffsetForLeaderTopic{Topic: topic, Partitions: partitions}
	})
	var resp *protocol.OffsetForLeaderEpochResponse
	if f.unlocked(func() { resp, err = cluster.Call(c.life, f.broker, req) }); err != nil {
		return err
	}
	answers := map[semel.TopicPartition]answer{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			answers[semel.TopicPartition{Topic: t.Topic, Partition: p.Partition}] = answer{Listed{Offset: p.EndOffset}, p.ErrorCode.Err()}
		}
	}
	f.each(asked, answers, func(g *Grant, q query, end Listed) {
		switch {
		case end.Offset < 0 || end.Offset >= g.next.Offset: // a log that does not know the epoch proves nothing
			g.checkedEpoch = q.leaderEpoch
			c.touch(g)
		case g.next != g.position:
			c.refetch(g)
		default:
			c.lose(g, Truncated, end.Offset)
		}
	})
	return nil
}
