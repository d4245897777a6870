package read

import (
	"context"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
)

const (
	// Without MaxPollRecords, a batch starts at minPollRecords and grows while the user gets
	// through it in less than pollTime. So a slow handler does not run into MaxPollInterval
	// or a transaction's timeout, and a fast one is not held back.
	minPollRecords = 500
	pollTime       = time.Second
)

// poller is the state that only the running Poll touches.
type poller struct {
	cutter      cutter
	pollRecords int
}

// Poll returns the next batch. It may hold no records, and still move the offsets.
func (c *Consumer) Poll(ctx context.Context) (*Batch, error) {
	c.mu.Lock()
	defer c.unlock()
	switch last := c.inHand; {
	case c.closing:
		return nil, semel.ErrClosed
	case c.polling:
		return nil, errConcurrent
	case last != nil && c.config.Commits == Auto && last.records > 0 && !last.drained.Load() && ctx.Err() != nil:
		return nil, cluster.Ended(ctx, nil) // the loop over the batch was left because ctx ended
	}
	c.polling = true
	defer func() {
		c.polling, c.awaySince = false, time.Now()
		c.broadcast()
	}()
	c.settle()
	c.back()
	for {
		b, err := c.next(ctx)
		if b != nil || err != nil {
			c.inHand = b
			return b, err
		}
		c.hungry = true
		c.unlock()
		select {
		case <-c.wakePoll:
		case <-ctx.Done():
		}
		c.mu.Lock()
		c.hungry = false
	}
}

// settle draws the conclusions from the user's coming back for another batch.
func (c *Consumer) settle() {
	b := c.inHand
	c.inHand = nil
	c.recycle()
	if b == nil {
		return
	}
	if b.records >= minPollRecords {
		pace := float64(pollTime) / float64(max(time.Since(c.awaySince), time.Microsecond))
		c.pollRecords = int(max(minPollRecords, min(float64(b.records)*pace, 16*float64(c.pollRecords), 1<<30)))
	}
	for i := range b.parts {
		switch p, g := &b.parts[i], b.parts[i].Grant; {
		case p.Stale():
		case c.config.Commits == Auto:
			g.finished, g.dirty = p.End, true
		case c.config.Commits != InTransaction || b.claimed:
		case p.Len > 0:
			c.move(g, p.Start)
		default:
			g.carry, g.carryFrom, c.carried = true, p.Start, append(c.carried, g)
		}
	}
}

// next does whatever is due. It returns nothing if Poll has to wait.
func (c *Consumer) next(ctx context.Context) (*Batch, error) {
	for {
		switch {
		case c.closing:
			return nil, semel.ErrClosed
		case len(c.changes) > 0:
			c.apply(ctx, c.nextChange())
		case c.fatal != nil:
			return nil, c.fatal
		case c.trouble != nil:
			err := c.trouble
			c.trouble = nil
			return nil, err
		case ctx.Err() != nil:
			return nil, cluster.Ended(ctx, nil)
		case len(c.unloaded) > 0:
			if err := c.load(ctx); err != nil {
				return nil, err
			}
		case len(c.ready) > 0:
			if b, err := c.gather(); b != nil || err != nil {
				return b, err
			}
		case c.exhausted():
			return nil, io.EOF
		default:
			return nil, nil
		}
	}
}

// exhausted reports whether StopAtEnd has been reached. A member without partitions may be about to get some.
func (c *Consumer) exhausted() bool {
	return c.config.StopAtEnd && c.resolved && c.tally.unfinished == 0 &&
		(len(c.grants) > 0 || c.member == nil || c.state.Settled)
}

func (c *Consumer) recordLimit() int {
	switch {
	case c.config.MaxPollRecords > 0:
		return c.config.MaxPollRecords
	case c.options.Unmanaged:
		return math.MaxInt
	}
	return c.pollRecords
}

// gather makes a batch from the ready grants, in turn. A grant's error comes alone.
func (c *Consumer) gather() (*Batch, error) {
	b := &Batch{consumer: c}
	c.cutter.reset(c.recordLimit(), min(baseFetchBytes, c.share()), &c.config)
	for turns := len(c.ready); turns > 0 && len(c.ready) > 0 && !c.cutter.full(); turns-- {
		g := c.ready[0]
		if c.deliverable(g) && len(g.queue) == 0 && g.failureDue {
			if len(b.parts) > 0 {
				break
			}
			g.failureDue = false
			c.rest(g, reportInterval)
			return nil, g.failure
		}
		if c.deliverable(g) {
			c.take(g, b)
		}
		if c.life.Err() != nil {
			return nil, semel.ErrClosed
		}
		// A grant keeps its turn in mid-batch, so that only one has decompressed data waiting.
		if !g.active() || len(g.queue) == 0 || g.queue[0].open.Count == 0 {
			g.listed, c.ready[0], c.ready = false, nil, c.ready[1:]
		}
		c.update(g)
	}
	if len(b.parts) == 0 {
		return nil, nil
	}
	for _, g := range c.carried {
		if g.carry && !g.Ended() {
			b.parts = append(b.parts, c.finishPart(c.startPart(g)))
		}
	}
	c.carried = c.carried[:0]
	c.stats.Records += int64(b.records)
	return b, nil
}

func (c *Consumer) startPart(g *Grant) Part {
	p := Part{Grant: g, Start: g.position, moves: g.moves.Load()}
	if g.carry {
		p.Start, g.carry = g.carryFrom, false
	}
	return p
}

func (c *Consumer) finishPart(p Part) Part {
	g := p.Grant
	if p.End, p.AtEnd = g.position, c.atEnd(g) && len(g.queue) == 0; p.AtEnd {
		g.endReported = g.position.Offset
	}
	return p
}

// take adds to b what the cutter allows of g's queue. It releases mu while it reads records.
func (c *Consumer) take(g *Grant, b *Batch) {
	p, firstRun := c.startPart(g), len(b.runs)
	for len(g.queue) > 0 && !c.cutter.full() {
		head, position, discards, runs := g.queue[0], g.position, g.discards, len(b.runs)
		before := head.size()
		c.unlock()
		n, err := c.cutter.cut(&head, &position, &b.runs)
		c.mu.Lock()
		if g.discards != discards {
			b.runs = b.runs[:runs]
			break
		}
		p.Len, p.Bytes, g.position, g.delivered = p.Len+n, p.Bytes+c.cutter.taken, position, true
		g.queue[0].raw, g.queue[0].open = head.raw, head.open
		g.queued += head.size() - before
		if err != nil {
			c.discard(g)
			c.fail(g, fmt.Errorf("%v: %w", g.TopicPartition, err), false)
		} else if head.empty() {
			c.pop(g)
		}
	}
	if p.Stale() {
		b.runs = b.runs[:firstRun]
		return
	}
	p.runs = b.runs[firstRun:]
	if p = c.finishPart(p); p.End != p.Start || p.AtEnd {
		b.parts, b.records = append(b.parts, p), b.records+p.Len
	}
}

func (c *Consumer) pop(g *Grant) {
	head := &g.queue[0]
	g.position, g.queued = head.end, g.queued-head.size()
	c.release(head.buffer)
	if *head = (chunk{}); len(g.queue) == 1 {
		g.queue = g.queue[:0]
	} else {
		g.queue = g.queue[1:]
	}
}
