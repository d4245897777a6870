package read

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
)

// A question is asked for grants in the state they had at the time. A seek voids it.
type question map[*Grant]uint64

func ask(grants []*Grant) question {
	q := question{}
	for _, g := range grants {
		q[g] = g.moves.Load()
	}
	return q.prune()
}

func (q question) prune() question {
	for g, moves := range q {
		if g.Ended() || g.phase != wantStored || g.moves.Load() != moves {
			delete(q, g)
		}
	}
	return q
}

func (q question) partitions() (partitions []semel.TopicPartition) {
	for g := range q {
		partitions = append(partitions, g.TopicPartition)
	}
	slices.SortFunc(partitions, semel.TopicPartition.Compare)
	return partitions
}

// locate finds the stored offsets of those grants that want one.
func (c *Consumer) locate(grants []*Grant) {
	switch q := ask(grants); {
	case len(q) == 0:
	case c.config.LoadOffsets != nil:
		c.unloaded = append(c.unloaded, grants...)
		cluster.Signal(c.wakePoll)
	case c.coordinator != nil:
		c.running.Go(func() { c.fetchCommitted(q) })
	default:
		for g := range q {
			c.moveToStart(g, c.startOf(g))
		}
	}
}

// fetchCommitted waits out pending transactions: until one has ended, nobody knows the offset.
func (c *Consumer) fetchCommitted(q question) {
	ctx, cancel := context.WithCancel(c.life)
	defer cancel()
	began := time.Now()
	for {
		c.mu.Lock()
		partitions := q.prune().partitions()
		c.unlock()
		if len(partitions) == 0 {
			return
		}
		err := group.FetchOffsets(ctx, c.coordinator, c.config.Group, partitions, true, func(found semel.Offsets) {
			c.mu.Lock()
			defer c.unlock()
			for g := range q.prune() {
				if p, answered := found[g.TopicPartition]; answered {
					g.committed, g.finished = p.Offset, p
					c.resume(g, p)
				}
			}
			if len(q.prune()) == 0 {
				cancel()
			} else if time.Since(began) > grace {
				c.warn("kafka: waiting for an open transaction that holds the group's offsets",
					slog.String("group", c.config.Group), partitionsAttr(q.partitions()))
			}
		})
		if err == nil || ctx.Err() != nil {
			return
		}
		c.mu.Lock()
		c.complain("kafka: cannot read the group's offsets; still trying", err)
		c.unlock()
		if !c.client.Sleep(ctx, reportInterval) {
			return
		}
	}
}

// resume starts a grant at its stored offset, which is negative if there is none.
func (c *Consumer) resume(g *Grant, p semel.Position) {
	if p.Offset < 0 {
		c.moveToStart(g, c.startOf(g))
	} else {
		c.move(g, p)
	}
}

// load calls LoadOffsets, with mu released. After an error the next Poll tries again.
func (c *Consumer) load(ctx context.Context) (err error) {
	n, q := len(c.unloaded), ask(c.unloaded)
	var offsets semel.Offsets
	if len(q) > 0 {
		c.callBack(ctx, func(ctx context.Context, partitions []semel.TopicPartition) {
			if offsets, err = c.config.LoadOffsets(ctx, partitions); err == nil {
				err = checkOffsets(offsets)
			}
		}, q.partitions())
	}
	if err != nil {
		return fmt.Errorf("LoadOffsets: %w", err)
	}
	c.unloaded = slices.Delete(c.unloaded, 0, n)
	for g := range q.prune() {
		p, stored := offsets[g.TopicPartition]
		if !stored {
			p.Offset = -1
		}
		c.resume(g, p)
	}
	return nil
}
