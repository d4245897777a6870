package read

import (
	"errors"
	"fmt"
	"time"

	"github.com/semel/semel/protocol"
)

// An arrival is one partition of a response.
type arrival struct {
	entry
	data  *protocol.FetchResponsePartitionData
	chunk chunk
	err   error
}

// sort checks and filters a response into f.arrivals. It runs without mu.
func (f *fetcher) sort(resp *protocol.FetchResponse) {
	f.arrivals = f.arrivals[:0]
	for i := range resp.Responses {
		topic := &resp.Responses[i]
		for j := range topic.Partitions {
			a := arrival{data: &topic.Partitions[j]}
			if a.entry = f.session.find(topic, a.data.PartitionIndex); a.grant == nil {
				continue
			}
			if f.c.config.ReadUncommitted {
				a.data.AbortedTransactions = nil
			}
			f.filter.Reset(a.data.AbortedTransactions)
			a.chunk, a.err = f.filter.scan(a.data.Records, a.from, a.stopAt)
			f.arrivals = append(f.arrivals, a)
		}
	}
}

// An outcome is the best thing that a response did for any partition.
type outcome int8

const (
	nothing outcome = iota
	useless         // it had bytes, but no batch to move on by
	moved
)

func (f *fetcher) acceptAll(buf *buffer) (best outcome) {
	for i := range f.arrivals {
		best = max(best, f.accept(&f.arrivals[i], buf))
	}
	clear(f.arrivals)
	if buf.chunks == 0 {
		f.c.free = f.c.keep(f.c.free, buf.data)
	}
	return best
}

func (f *fetcher) accept(a *arrival, buf *buffer) outcome {
	c, g, data := f.c, a.grant, a.data
	switch {
	case g.version != a.version || g.next != a.from: // overtaken by a seek, or named twice
		if data.ErrorCode == 0 && a.topicID == g.topicID && data.HighWatermark > g.marks.High {
			g.marks = marksOf(data) // the session will not repeat them
			c.update(g)
		}
		return moved
	case data.ErrorCode == protocol.ErrOffsetOutOfRange && g.replica < 0:
		g.phase, g.wantEnd = outOfRange, true
		c.touch(g)
		return moved
	case data.ErrorCode != 0:
		c.stumble(g, data.ErrorCode)
		return moved
	case data.PreferredReadReplica >= 0 && data.PreferredReadReplica != f.id && g.replica < 0:
		g.replica, g.replicaUntil = data.PreferredReadReplica, time.Now().Add(replicaLease)
		c.reroute(g)
		return moved
	}
	g.marks, g.failures = marksOf(data), 0
	g.accepted, f.dirty[g.TopicPartition] = true, true
	result := moved
	if a.chunk.end != a.from {
		f.served++
		g.servedAt, g.checkedEpoch, g.guessed = f.served, g.leaderEpoch, false
		c.enqueue(g, a.chunk, buf)
	} else if result = nothing; len(data.Records) > 0 {
		result = useless
	}
	if a.err != nil {
		c.fail(g, fmt.Errorf("%v: %w", g.TopicPartition, a.err), false)
		return moved
	}
	c.update(g)
	return result
}

func marksOf(data *protocol.FetchResponsePartitionData) Watermarks {
	return Watermarks{data.LogStartOffset, data.LastStableOffset, data.HighWatermark}
}

// pace keeps a broker that answers at once, and with nothing of use, from making us spin.
func (f *fetcher) pace(result outcome, early bool) error {
	if f.idlings++; result == moved || result == nothing && !early {
		f.idlings = 0
	}
	if f.idlings > quietFailures && result == useless {
		return errors.New("its responses hold no whole batch at the offsets asked for")
	}
	if f.idlings > 2 {
		pause := min(f.c.client.Backoff(f.idlings-2), maxDelay)
		f.unlocked(func() { f.c.client.Sleep(f.c.life, pause) })
	}
	return nil
}
