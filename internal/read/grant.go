package read

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// phase is what a grant needs before it can be fetched.
type phase int8

const (
	wantStored phase = iota // the committed or loaded offset
	wantStart               // the offset of start
	positioned
	outOfRange // the log's bounds, to say what is gone
)

// Grant is one partition from its assignment to its revocation. Getting the partition
// back makes a new Grant, so records and offsets of the old one can be told apart.
type Grant struct {
	semel.TopicPartition
	ended atomic.Bool
	moves atomic.Uint64 // counts changes of position other than by delivery

	// The rest is guarded by the consumer's mutex.
	ofGroup   bool // a group assigned it
	pinned    bool // the user named it
	doomed    bool // its revocation is queued
	announced bool // OnAssigned has been called, or need not be
	released  bool // offsets may no longer be committed; true only once it has ended
	paused    bool

	phase       phase
	start       Start
	wantEnd     bool // the end must be looked up first
	lookedUpEnd int64
	// Invariant: position <= next, and queue holds exactly what lies between them.
	position  semel.Position // the next to deliver
	next      semel.Position // the next to fetch
	queue     []chunk
	queued    int    // the chunks' bytes
	discards  uint64 // counts the times that the queue was dropped
	version   uint64 // changes whenever a reply to an earlier request would be wrong to use
	stopAt    int64  // for StopAtEnd, or -1
	accepted  bool   // a broker has taken a fetch since the position was set
	guessed   bool   // position was looked up as Oldest, and nothing has been fetched from it
	delivered bool   // Poll has moved the position

	failure    error // stops fetching; Poll returns it when it has delivered the queue
	failureDue bool
	final      bool // only a seek clears the failure
	failures   int  // in a row, for the backoff
	retryAt    time.Time

	finished  semel.Position // for Auto to commit
	dirty     bool           // finished is yet to be committed
	committed int64          // or -1
	claims    []claimed      // open, in the order of delivery
	carry     bool           // the progress from carryFrom holds no record, and is in no transaction yet
	carryFrom semel.Position

	route
	marks       Watermarks
	endReported int64
	listed      bool // in the consumer's ready list
	tally       tally
}

// route is where a grant is read from.
type route struct {
	fetcher      *fetcher // nil while there is no broker to ask
	topicID      protocol.UUID
	vanished     bool // the topic has been seen not to exist
	leader       int32
	leaderEpoch  int32
	checkedEpoch int32 // the leader epoch under which next is known to be in the log
	replica      int32 // the follower that the leader named, or -1
	replicaUntil time.Time
	servedAt     uint64 // orders the partitions of a full request; zero until it has had data
}

// Watermarks are a partition's bounds as its broker last gave them; -1 where it has not.
type Watermarks struct{ LogStart, LastStable, High int64 }

// Ended reports whether the partition has been revoked or lost.
func (g *Grant) Ended() bool { return g.ended.Load() }

func (g *Grant) located() bool { return g.phase >= positioned }

func (g *Grant) active() bool { return g.announced && !g.paused && !g.Ended() }

// obsolete reports whether the position is in a topic that has since been made again.
func (g *Grant) obsolete() bool {
	lost, ok := errors.AsType[*LostError](g.failure)
	return ok && lost.Loss == Recreated
}

// unchecked reports whether the leader has changed since the record before next was written.
func (g *Grant) unchecked() bool {
	epoch := g.next.LeaderEpoch()
	return g.located() && epoch >= 0 && epoch < g.leaderEpoch && g.checkedEpoch != g.leaderEpoch
}

func (g *Grant) wantsLookup() bool { return g.wantEnd || g.phase == wantStart || g.phase == outOfRange }

func (g *Grant) fetchable() bool {
	return g.active() && g.phase == positioned && !g.wantEnd && !g.unchecked() && (g.stopAt < 0 || g.next.Offset < g.stopAt || g.overshot())
}

// overshot reports whether next is past StopAtEnd's end, and so perhaps not in the log at all.
func (g *Grant) overshot() bool { return g.stopAt >= 0 && g.next.Offset > g.stopAt && !g.accepted }

// end returns the offset up to which g is known to be readable, or -1.
func (c *Consumer) end(g *Grant) int64 {
	switch {
	case g.stopAt >= 0:
		return g.stopAt
	case c.config.ReadUncommitted:
		return g.marks.High
	}
	return g.marks.LastStable
}

func (c *Consumer) atEnd(g *Grant) bool {
	end := c.end(g)
	return g.located() && end >= 0 && g.position.Offset >= end && !g.overshot()
}

func (c *Consumer) deliverable(g *Grant) bool {
	return g.active() && (len(g.queue) > 0 || g.failureDue ||
		c.options.ReportEnds && c.atEnd(g) && g.endReported != g.position.Offset)
}

// tally is what a grant adds to the consumer's sums, which spare it a look at every grant.
type tally struct {
	deliverable int // bytes
	inflated    int // bytes that were decompressed and are not delivered yet
	behind      int // active, and not at the end
	unfinished  int // not at the end
	locating    int
}

func (t *tally) add(u tally, sign int) {
	t.deliverable += sign * u.deliverable
	t.inflated += sign * u.inflated
	t.behind += sign * u.behind
	t.unfinished += sign * u.unfinished
	t.locating += sign * u.locating
}

// update derives all that follows from a grant's state. Every change of that state ends with it.
func (c *Consumer) update(g *Grant) {
	var t tally
	if len(g.queue) > 0 && g.queue[0].open.Compression != protocol.NoCompression {
		t.inflated = len(g.queue[0].open.Data)
	}
	if !g.Ended() && (!c.atEnd(g) || len(g.queue) > 0 || c.config.StopAtEnd && g.stopAt < 0) {
		t.unfinished = 1
	}
	if !g.Ended() && (!g.located() || g.wantEnd) {
		t.locating = 1
	}
	if g.active() {
		t.deliverable, t.behind = g.queued, t.unfinished
	}
	if t.locating < g.tally.locating {
		c.broadcast()
	}
	c.tally.add(g.tally, -1)
	c.tally.add(t, 1)
	g.tally = t
	if !g.listed && c.deliverable(g) {
		g.listed, c.ready = true, append(c.ready, g)
		cluster.Signal(c.wakePoll)
	} else if c.config.StopAtEnd && c.tally.unfinished == 0 {
		cluster.Signal(c.wakePoll)
	}
	if c.starved && c.mayFetch() {
		c.starved = false
		for _, f := range c.fetchers {
			cluster.Signal(f.wake)
		}
	}
}

// grant starts reading a partition from its stored offset, or else from Config.Start.
func (c *Consumer) grant(tp semel.TopicPartition) *Grant {
	c.forfeit(tp)
	g := &Grant{
		TopicPartition: tp, stopAt: -1, committed: -1, endReported: -1, wantEnd: c.config.StopAtEnd,
		route: route{leaderEpoch: -1, checkedEpoch: -1, replica: -1}, marks: Watermarks{-1, -1, -1},
	}
	c.grants[tp] = g
	return g
}

// retire ends a grant's reading. Its offsets can be committed until it is forfeited.
func (c *Consumer) retire(g *Grant) {
	g.ended.Store(true)
	delete(c.grants, g.TopicPartition)
	delete(c.resting, g)
	c.leaving[g.TopicPartition] = g
	c.discard(g)
	c.reroute(g)
	c.broadcast()
}

func (c *Consumer) forfeit(tp semel.TopicPartition) {
	if g := c.grants[tp]; g != nil {
		c.retire(g)
	}
	if g := c.leaving[tp]; g != nil {
		g.released = true
		delete(c.leaving, tp)
		c.broadcast()
	}
}
