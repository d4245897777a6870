package process

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/read"
)

// The consumer calls these three inside Poll, or inside Close after the run has ended.

// assigned makes the tasks that now have all their partitions. Until then, and until its
// state is restored, a partition with stores stays paused.
func (r *run) assigned(ctx context.Context, partitions []semel.TopicPartition) {
	stateful := len(r.config.Stores) > 0
	if stateful {
		r.input.Pause(partitions...)
	}
	var made []*task
	for _, tp := range partitions {
		if t := r.newTask(tp); t != nil {
			made = append(made, t)
		}
	}
	if stateful {
		r.helpers.Go(func() { r.restore(made) })
	}
	if f := r.config.Consumer.OnAssigned; f != nil {
		f(ctx, partitions)
	}
}

func (r *run) newTask(tp semel.TopicPartition) *task {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tasks[tp] != nil || r.polling.Err() != nil {
		return nil
	}
	stateful := len(r.config.Stores) > 0
	t := &task{ready: !stateful, paused: stateful}
	for _, sibling := range r.siblings(tp) {
		grant := r.input.Grant(sibling)
		if grant == nil || r.tasks[sibling] != nil {
			return nil
		}
		t.grants, t.inputs = append(t.grants, grant), append(t.inputs, progress{})
	}
	t.pipe, t.client, t.stores = r.session.Pipe, r.client, make([]store, len(r.config.Stores))
	for i, name := range r.config.Stores {
		t.stores[i].name = name
	}
	t.ctx, t.cancel = context.WithCancel(r.life)
	for _, g := range t.grants {
		r.tasks[g.TopicPartition] = t
	}
	if stateful {
		r.restoring++
	}
	return t
}

// revokeGrace is how long a handler may hold up a rebalance, and with it the polling for all other partitions.
const revokeGrace = 300 * time.Millisecond

func (r *run) revoked(ctx context.Context, partitions []semel.TopicPartition) {
	if tasks := r.tasksOf(partitions); len(tasks) > 0 {
		r.quiesce(tasks, min(revokeGrace, r.config.StopGrace))
		r.flush() // if this fails, the next owner does the work again
		r.drop(tasks, partitions)
	}
	if f := r.config.Consumer.OnRevoked; f != nil {
		f(ctx, partitions)
	}
}

func (r *run) lost(ctx context.Context, partitions []semel.TopicPartition) {
	r.drop(r.tasksOf(partitions), partitions)
	if f := r.config.Consumer.OnLost; f != nil {
		f(ctx, partitions)
	}
}

func (r *run) tasksOf(partitions []semel.TopicPartition) []*task {
	r.mu.Lock()
	defer r.mu.Unlock()
	var tasks []*task
	for _, tp := range partitions {
		if t := r.tasks[tp]; t != nil {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// drop closes tasks. A partition that outlives its task waits at its committed offset for its siblings to return.
func (r *run) drop(tasks []*task, leaving []semel.TopicPartition) {
	for _, t := range tasks {
		r.close(t)
		for _, g := range t.grants {
			if len(t.grants) > 1 && !g.Ended() && !slices.Contains(leaving, g.TopicPartition) {
				r.input.PauseGrant(g, true)
				_ = r.input.SeekTo(read.Stored, g.TopicPartition) // it fails only if the partition has gone too
			}
		}
	}
}

// quiesce has tasks begin no more records, and waits up to grace for the handlers in progress.
// It returns the tasks whose handler is still running.
func (r *run) quiesce(tasks []*task, grace time.Duration) (running []*task) {
	var rested []chan struct{}
	r.mu.Lock()
	for _, t := range tasks {
		t.stopping.Store(true)
		r.queued -= t.bytes
		t.queue, t.bytes = nil, 0
		if r.running[t] {
			if t.rested == nil {
				t.rested = make(chan struct{})
			}
			running, rested = append(running, t), append(rested, t.rested)
		}
	}
	r.runnable = slices.DeleteFunc(r.runnable, func(t *task) bool { return t.stopping.Load() })
	r.room.Broadcast()
	r.mu.Unlock()
	if len(rested) == 0 || grace == 0 {
		return running
	}
	timer := time.NewTimer(grace)
	defer timer.Stop()
	for i, ch := range rested {
		select {
		case <-ch:
		case <-timer.C:
			return running[i:]
		}
	}
	return nil
}

// close ends a task: nothing more of it is committed. Closing it again is harmless.
func (r *run) close(t *task) {
	r.quiesce([]*task{t}, 0)
	t.cancel()
	r.mu.Lock()
	for _, g := range t.grants {
		if r.tasks[g.TopicPartition] == t {
			delete(r.tasks, g.TopicPartition)
		}
	}
	r.markReady(t)
	r.mu.Unlock()
	if err := t.close(); err != nil {
		r.fail(fmt.Errorf("closing the stores of partition %d: %w", t.grants[0].Partition, err))
	}
}

// markReady ends a task's restore, whether or not it has finished. The caller holds the run's lock.
func (r *run) markReady(t *task) {
	if !t.ready {
		t.ready = true
		r.restoring--
	}
}
