package process

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/read"
)

// task is what one worker at a time processes, in order: a partition or, with stores, one
// partition number of every input. It ends with the first of its grants.
type task struct {
	workspace
	grants   []*read.Grant   // parallel to inputs
	ctx      context.Context // the handler's
	cancel   context.CancelFunc
	stopping atomic.Bool // no more records are to be begun

	// The run's lock guards these.
	queue  []pending
	bytes  int // in queue
	ready  bool
	paused bool
	listed bool          // runnable or running
	rested chan struct{} // closed when its worker lets go, if anyone waits for that
}

// pending is input, of which the records before from are done.
type pending struct {
	*read.Part
	from       int64
	aloneUntil int64 // the records before this offset were in a rejected batch
}

// prefetchBytes is enough queued input to keep a worker busy until more comes.
const prefetchBytes = 1 << 20

// maxQueuedParts bounds the fetch responses that a stuck task can keep alive.
const maxQueuedParts = 8

// appetite reports whether to poll for more input, and whether all there was has been handled.
func (r *run) appetite() (hungry, idle bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	limit := r.queueLimit
	starving := len(r.running)+len(r.runnable) < r.config.Workers
	return r.queued < min(prefetchBytes, limit) || starving && r.queued < limit, r.idle() && r.restoring == 0
}

func (r *run) idle() bool { return len(r.running) == 0 && len(r.runnable) == 0 }

// partOverhead makes a flood of tiny parts count for what it takes.
const partOverhead = 512

func (r *run) enqueue(parts []read.Part) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range parts {
		part := &parts[i]
		t := r.tasks[part.Grant.TopicPartition]
		if t == nil || part.Stale() {
			continue
		}
		t.queue = append(t.queue, pending{Part: part})
		t.bytes += part.Bytes + partOverhead
		r.queued += part.Bytes + partOverhead
		// With other workers to feed, a slow task must not take all the room.
		if n := len(t.queue); r.config.Workers > 1 && (n >= maxQueuedParts || n > 1 && t.bytes >= prefetchBytes) {
			r.pause(t, true)
		}
		r.offer(t)
	}
}

func (r *run) pause(t *task, paused bool) {
	if t.paused != paused {
		t.paused = paused
		for _, g := range t.grants {
			r.input.PauseGrant(g, paused)
		}
	}
}

// offer makes a task runnable if it has something to run.
func (r *run) offer(t *task) {
	if t.ready && !t.listed && len(t.queue) > 0 && !t.stopping.Load() {
		t.listed = true
		r.runnable = append(r.runnable, t)
		r.work.Signal()
	}
}

// take waits for a runnable task, and returns it with its next input. It returns nil when the run is over.
func (r *run) take() (*task, pending) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.runnable) == 0 {
		if r.life.Err() != nil {
			return nil, pending{}
		}
		r.work.Wait()
	}
	t := r.runnable[0]
	r.runnable[0], r.runnable = nil, r.runnable[1:]
	next := t.queue[0]
	t.queue = slices.Delete(t.queue, 0, 1)
	t.bytes -= next.Bytes + partOverhead
	r.queued -= next.Bytes + partOverhead
	r.running[t] = true
	if len(t.queue) == 0 {
		r.pause(t, false)
	}
	cluster.Signal(r.wakePoller)
	return t, next
}

// putBack ends a worker's turn at a task. If rest has a Part, it is unfinished.
func (r *run) putBack(t *task, rest pending) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if rest.Part != nil && !t.stopping.Load() {
		t.queue = slices.Insert(t.queue, 0, rest)
		t.bytes += rest.Bytes + partOverhead
		r.queued += rest.Bytes + partOverhead
	}
	t.listed = false
	delete(r.running, t)
	if t.rested != nil {
		close(t.rested)
		t.rested = nil
	}
	r.offer(t)
	if len(r.running)+len(r.runnable) < r.config.Workers {
		cluster.Signal(r.wakePoller)
	}
	if r.idle() {
		cluster.Signal(r.wakeCommitter)
	}
}

func (r *run) othersWaiting() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.runnable) > 0
}

// siblings returns the partitions that make up the task of tp.
func (r *run) siblings(tp semel.TopicPartition) []semel.TopicPartition {
	if len(r.config.Stores) == 0 {
		return []semel.TopicPartition{tp}
	}
	siblings := make([]semel.TopicPartition, len(r.config.Topics))
	for i, topic := range r.config.Topics {
		siblings[i] = semel.TopicPartition{Topic: topic, Partition: tp.Partition}
	}
	return siblings
}
