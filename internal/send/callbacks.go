package send

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"github.com/semel/semel/internal/cluster"
)

// Callbacks runs user code in order, one function at a time, on a goroutine that holds
// no lock and exists only while there is work. The zero value is ready.
type Callbacks struct {
	mu      sync.Mutex
	jobs    []job
	running bool
	backlog int // functions in jobs, or being run
	spare   [][]callback
}

type callback struct {
	fn        func(Receipt, error)
	timestamp int64
	index     int32
}

// job is the callbacks of one tracker, or else a plain function.
type job struct {
	tracker   *tracker
	callbacks []callback
	fn        func()
}

// maxSpareLists bounds the callback lists kept for reuse.
const maxSpareLists = 64

// Go queues fn behind everything queued so far.
func (c *Callbacks) Go(fn func()) { c.enqueue(job{fn: fn}) }

func (c *Callbacks) enqueue(j job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.jobs = append(c.jobs, j)
	c.backlog += len(j.callbacks)
	if !c.running {
		c.running = true
		go c.run()
	}
}

func (c *Callbacks) spareList() []callback {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := len(c.spare)
	if n == 0 {
		return nil
	}
	list := c.spare[n-1]
	c.spare = c.spare[:n-1]
	return list
}

func (c *Callbacks) run() {
	for j, ok := c.next(nil); ok; j, ok = c.next(j.callbacks) {
		if j.fn != nil {
			j.fn()
		}
		for _, cb := range j.callbacks {
			cb.fn(j.tracker.outcome(cb.index, cb.timestamp))
		}
		clear(j.callbacks)
	}
}

func (c *Callbacks) next(finished []callback) (j job, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.backlog -= len(finished)
	if finished != nil && len(c.spare) < maxSpareLists {
		c.spare = append(c.spare, finished[:0])
	}
	if c.running = len(c.jobs) > 0; c.running {
		j, c.jobs[0] = c.jobs[0], job{}
		c.jobs = c.jobs[1:]
	}
	return j, c.running
}

// behind reports whether more than limit OnDone functions are waiting to run.
func (c *Callbacks) behind(limit int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.backlog > limit
}

// Wait returns when everything queued before it has run. From inside a callback, where
// that would never happen, it returns at once.
func (c *Callbacks) Wait(ctx context.Context) error {
	c.mu.Lock()
	running := c.running
	c.mu.Unlock()
	if !running || insideCallback() {
		return nil
	}
	reached := make(chan struct{})
	c.Go(func() { close(reached) })
	select {
	case <-reached:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for OnDone functions to return: %w", cluster.Ended(ctx, nil))
	}
}

// insideCallback reports whether Callbacks.run is among the callers. A callback gets no
// context that could say so.
func insideCallback() bool {
	callers := make([]uintptr, 64)
	for skip := 0; ; skip += len(callers) {
		n := runtime.Callers(skip, callers)
		for _, pc := range callers[:n] {
			if fn := runtime.FuncForPC(pc - 1); fn != nil && strings.HasSuffix(fn.Name(), "internal/send.(*Callbacks).run") {
				return true
			}
		}
		if n < len(callers) {
			return false
		}
	}
}
