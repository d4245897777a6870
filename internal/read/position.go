package read

import (
	"fmt"
	"log/slog"

	"github.com/semel/semel"
)

// enqueue adds what was fetched at next. buf is what it points into.
func (c *Consumer) enqueue(g *Grant, ch chunk, buf *buffer) {
	if g.next = ch.end; ch.empty() && len(g.queue) > 0 {
		g.queue[len(g.queue)-1].end = ch.end
		return
	}
	if !ch.empty() {
		ch.buffer = c.retain(buf)
	}
	g.queue, g.queued = append(g.queue, ch), g.queued+ch.size()
}

// discard drops what has been fetched and not delivered, and disowns the requests in flight.
func (c *Consumer) discard(g *Grant) {
	for i := range g.queue {
		c.release(g.queue[i].buffer)
	}
	g.queue, g.queued, g.next = nil, 0, g.position
	g.discards++
	g.version++
}

// afresh forgets all that was found out beyond the position.
func (c *Consumer) afresh(g *Grant) {
	g.phase, g.checkedEpoch, g.accepted = positioned, -1, false
	g.failure, g.failureDue, g.final = nil, false, false
	delete(c.resting, g)
	c.discard(g)
}

func (c *Consumer) refetch(g *Grant) {
	c.afresh(g)
	c.reroute(g)
}

// place sets the position, or with a negative offset only clears it.
func (c *Consumer) place(g *Grant, p semel.Position) {
	g.position, g.carry, g.guessed, g.endReported = p, false, false, -1
	g.moves.Add(1)
	c.afresh(g)
	if p.Offset >= 0 && p.Offset < g.finished.Offset {
		g.finished, g.dirty = p, true
	}
}

func (c *Consumer) move(g *Grant, p semel.Position) {
	c.place(g, p)
	c.reroute(g)
}

func (c *Consumer) moveToStart(g *Grant, start Start) {
	c.place(g, semel.Position{Offset: -1})
	g.phase, g.start = wantStart, start
	switch start {
	case Nowhere:
		c.fail(g, fmt.Errorf("%v: %w", g.TopicPartition, ErrNoOffset), true)
		return
	case Stored:
		g.phase = wantStored
	case Oldest:
	default:
		g.wantEnd = true
	}
	c.reroute(g)
}

// fail stops a partition until Poll has reported err, and if it is final, until a seek.
func (c *Consumer) fail(g *Grant, err error, final bool) {
	g.failure, g.failureDue, g.final = err, true, final
	c.reroute(g)
}

// lose deals with a position that is not in the log.
func (c *Consumer) lose(g *Grant, loss Loss, resume int64) {
	err := &LostError{TopicPartition: g.TopicPartition, Loss: loss, Position: g.next.Offset, Resume: resume}
	switch {
	case !c.config.SkipLost:
		c.fail(g, err, true)
	case c.options.SkipToStart && g.phase == outOfRange && len(g.queue) == 0:
		c.moveToStart(g, c.config.Start)
	case loss == Deleted: // what was fetched in time is still good, and the skip is progress like any other
		g.phase = positioned
		g.version++
		c.enqueue(g, chunk{end: semel.Position{Offset: resume}}, nil)
		c.reroute(g)
	default:
		c.move(g, semel.Position{Offset: resume})
	}
	if c.config.SkipLost {
		c.deferred = append(c.deferred, func() {
			c.client.Log.LogAttrs(c.life, slog.LevelWarn, "kafka: skipping records that are gone, as SkipLost allows",
				slog.String("partition", g.String()), slog.Int64("position", err.Position), slog.Int64("resume", resume))
		})
	}
}
