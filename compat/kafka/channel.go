package kafka

import (
	"context"
	"runtime"
	"sync/atomic"

	"github.com/semel/semel/internal/cluster"
)

// channel is what go.events.channel.enable adds to a consumer.
//
// The channel is unbuffered, and feed holds the consumer's mutex while it offers an event. So whoever
// gets the mutex next finds the event either handed out and accounted for, or withdrawn.
type channel struct {
	events  chan Event
	waiters atomic.Int32  // for the mutex
	recall  chan struct{} // makes feed let go of it
	fed     chan struct{} // closed when feed has ended
}

// Events returns the channel that takes the place of Poll, or nil without go.events.channel.enable.
//
// Deprecated: use Poll.
func (c *Consumer) Events() chan Event { return c.events }

func (c *Consumer) lock() {
	if c.events == nil {
		c.mu.Lock()
		return
	}
	c.waiters.Add(1)
	cluster.Signal(c.recall)
	c.mu.Lock()
	c.waiters.Add(-1)
}

func (c *Consumer) feed() {
	defer close(c.fed)
	defer close(c.events)
	for justPolled := false; ; {
		if c.offer(func() Event { return c.peek(justPolled) }, c.handedOut) {
			justPolled = false
		} else if justPolled = c.refill(context.Background()); !justPolled && c.isClosing() {
			return
		}
	}
}

// offer sends what next returns, and reports false if that is nil. Both functions run under the mutex.
func (c *Consumer) offer(next func() Event, taken func(Event)) bool {
	for {
		for c.waiters.Load() > 0 {
			runtime.Gosched()
		}
		c.mu.Lock()
		event := next()
		sent := event != nil && c.waiters.Load() == 0 && c.sendUnlessRecalled(event)
		if sent {
			taken(event)
		}
		c.mu.Unlock()
		if sent || event == nil {
			return sent
		}
	}
}

func (c *Consumer) sendUnlessRecalled(event Event) bool {
	select {
	case c.events <- event:
		return true
	case <-c.recall:
		return false
	}
}

// ask sends a rebalance to the program, and waits for its assign or unassign call, or for Close.
func (c *Consumer) ask(event Event, answered <-chan struct{}) {
	c.offer(func() Event {
		if c.closing {
			return nil
		}
		return event
	}, func(Event) {})
	<-answered
}
