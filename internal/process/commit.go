package process

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/internal/send"
	"github.com/semel/semel/internal/transact"
)

// committer turns what the tasks have done into transactions, one at a time.
type committer struct {
	*run
	timer      *time.Timer
	lastCut    time.Time
	deliveries []send.Delivery // of the last attempt, in the order of the cuts' records
}

func (r *run) commitLoop() {
	defer close(r.committerGone)
	c := committer{run: r, timer: time.NewTimer(time.Hour), lastCut: time.Now()}
	defer c.timer.Stop()
	for c.awaitDue() {
		cuts, flushes := c.cut()
		if err := c.commit(cuts); err != nil {
			if r.life.Err() == nil {
				r.fail(err)
			}
			return
		}
		for _, done := range flushes {
			close(done)
		}
	}
}

// flush has everything that is done committed, or dropped with its task. It gives up after the transaction timeout.
func (r *run) flush() (answered bool) {
	done := make(chan struct{})
	r.mu.Lock()
	r.flushes = append(r.flushes, done)
	r.mu.Unlock()
	cluster.Signal(r.wakeCommitter)
	timer := time.NewTimer(r.config.Session.Timeout)
	defer timer.Stop()
	select {
	case <-done:
	case <-r.committerGone:
	case <-timer.C:
		return false
	}
	return true
}

// awaitDue waits until it is time to commit, and reports false if the run is over.
func (c *committer) awaitDue() bool {
	for c.life.Err() == nil {
		c.mu.Lock()
		asked, dirty, idle := len(c.flushes) > 0, len(c.dirty) > 0, c.idle()
		c.mu.Unlock()
		left := c.config.CommitInterval - time.Since(c.lastCut)
		if asked || dirty && (left <= 0 || c.staged.Load() >= c.stageLimit.Load() || idle && c.input.CaughtUp()) {
			return true
		}
		var due <-chan time.Time
		if dirty {
			c.timer.Reset(left)
			due = c.timer.C
		}
		select {
		case <-c.wakeCommitter:
		case <-due:
		case <-c.life.Done():
		}
		if !dirty {
			c.lastCut = time.Now() // so that a burst after a lull is not committed by its first record alone
		}
	}
	return false
}

func (c *committer) cut() (cuts []cut, flushes []chan struct{}) {
	c.mu.Lock()
	dirty, flushes := c.dirty, c.flushes
	c.dirty, c.flushes = nil, nil
	c.mu.Unlock()
	for _, t := range dirty {
		taken, announced := t.take()
		c.staged.Add(-int64(announced))
		cuts = append(cuts, taken)
	}
	c.lastCut = time.Now()
	c.cuts.Add(1)
	c.mu.Lock()
	c.room.Broadcast()
	c.mu.Unlock()
	for i := range cuts {
		cuts[i].stageChangelogs()
	}
	return cuts, flushes
}

// stageChangelogs adds the last value of each changed key to the outputs.
func (c *cut) stageChangelogs() {
	c.changelogEnds = make([]int, len(c.task.stores))
	for i := range c.task.stores {
		s := &c.task.stores[i]
		for key, e := range s.flushed {
			if c.stage == nil {
				c.stage = newStage()
			}
			c.stage.add(s.changelog, send.Now, e.origin, key, e.kept.value(), nil)
			c.changelogEnds[i] = len(c.stage.records)
		}
	}
}

// gone reports whether the task may commit no more. Once true, it stays so.
func (c cut) gone() bool {
	return c.task.ctx.Err() != nil || slices.ContainsFunc(c.task.grants, (*read.Grant).Ended)
}

func (c *cut) records() []send.Routed {
	if c.stage == nil {
		return nil
	}
	return c.stage.records
}

// commit repeats the transaction until it has committed, or has no tasks left.
func (c *committer) commit(cuts []cut) error {
	defer func() { clear(c.deliveries) }()
	slow := 0
	for failures := 1; ; failures++ {
		if cuts = slices.DeleteFunc(cuts, cut.gone); len(cuts) == 0 {
			return nil
		}
		began, acknowledged := time.Now(), c.session.Pipe.Stats().Records
		err := c.attempt(cuts)
		if errors.Is(err, transact.ErrSlow) && c.session.Pipe.Stats().Records > acknowledged {
			slow++
		}
		switch {
		case err == nil:
			c.pace(size(cuts), time.Since(began))
			return c.committed(cuts)
		case slow == 2 && c.setStageLimit(min(size(cuts), c.stageLimit.Load())/4):
			return fmt.Errorf("%w: %w", errTooMuch, err)
		case !semel.Retriable(err) || c.life.Err() != nil:
			return c.blame(cuts, err)
		case !errors.Is(err, read.ErrStale):
			c.client.Warn("kafka: a transaction failed, and will be tried again", slog.String("id", c.config.Session.ID), slog.String("error", err.Error()))
		}
		c.client.Sleep(c.life, c.client.Backoff(failures))
	}
}

// earlyRegistrationBytes is the size from which batches fill before all are copied. Registering
// first, all at once, keeps each new partition from holding up the others.
const earlyRegistrationBytes = 512 << 10

func destinations(cuts []cut) iter.Seq[*send.Partition] {
	return func(yield func(*send.Partition) bool) {
		for i := range cuts {
			for _, record := range cuts[i].records() {
				if !yield(record.To) {
					return
				}
			}
		}
	}
}

func (c *committer) attempt(cuts []cut) error {
	c.deliveries = c.deliveries[:0]
	tx, err := c.session.Begin(c.life, true)
	if err != nil {
		return err
	}
	if size(cuts) >= earlyRegistrationBytes {
		tx.Round.Expect(destinations(cuts))
		tx.RegisterEarly(c.config.Group)
	}
	offsets := semel.Offsets{}
	var grants []*read.Grant
	for i := range cuts {
		maps.Copy(offsets, cuts[i].offsets)
		grants = append(grants, cuts[i].task.grants...)
		if s := cuts[i].stage; s != nil {
			if c.deliveries, err = tx.Round.SendAll(c.life, s.records, s.bodies, c.deliveries); err != nil {
				tx.Fail(err)
				break
			}
		}
	}
	_ = tx.SendOffsets(c.life, offsets, func(ctx context.Context, refused *semel.GroupMetadata) (semel.GroupMetadata, error) {
		return c.input.Member(ctx, grants, refused)
	}) // Commit reports a failure
	for {
		final := tx.Settled() || c.life.Err() != nil
		if err := tx.Commit(c.life); final || !errors.Is(err, semel.ErrUnknownOutcome) {
			return err
		}
	}
}

// committed moves the state changes into the shards.
func (c *committer) committed(cuts []cut) error {
	deliveries := c.deliveries
	for i := range cuts {
		done := &cuts[i]
		c.processed.Add(done.processed)
		c.rejected.Add(done.rejected)
		for store, end := range done.changelogEnds {
			if end == 0 {
				continue
			}
			receipt, _ := deliveries[end-1].Wait(c.life) // it has committed; an unknown offset only makes the next restore start over
			if err := done.task.apply(store, receipt.Offset+1); err != nil {
				return err
			}
		}
		deliveries = deliveries[len(done.records()):]
		done.stage.free()
	}
	return nil
}

func (t *task) apply(index int, next int64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil
	}
	s := &t.stores[index]
	if err := s.apply(next); err != nil {
		t.closed = true // its state is now wrong
		return fmt.Errorf("writing store %q of partition %d: %w", s.name, s.changelog.Partition, err)
	}
	return nil
}
