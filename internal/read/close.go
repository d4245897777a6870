package read

import (
	"context"
	"errors"

	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
)

// Close ends a Poll in progress, revokes the partitions, commits what Auto has seen finished,
// and leaves the group. When ctx ends it skips to closing the connections.
func (c *Consumer) Close(ctx context.Context) error {
	c.mu.Lock()
	if c.closing {
		defer c.unlock()
		return c.await(ctx, func() bool { return c.closed || c.inCallback }) // the first may be waiting for the caller
	}
	c.closing = true
	cluster.Signal(c.wakePoll)
	c.broadcast()
	// A Poll that does not end is in a callback, which may be the caller.
	patience, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	if c.await(patience, func() bool { return !c.polling }) == nil {
		c.farewell(ctx)
	}
	member := c.member
	c.unlock()

	err := c.commitFinished(ctx, closeTimeout)
	c.mu.Lock()
	c.stop()
	c.endAll()
	c.untrack()
	c.unlock()
	if member != nil {
		leaving, cancel := context.WithTimeout(ctx, closeTimeout)
		defer cancel()
		err = errors.Join(err, member.Close(leaving, c.options.LeaveOnClose))
	}
	c.running.Wait()
	if c.ownsClient {
		c.client.Close()
	}
	c.mu.Lock()
	defer c.unlock()
	c.closed = true
	c.broadcast()
	return err
}

// farewell tells the callbacks that every partition goes.
func (c *Consumer) farewell(ctx context.Context) {
	for len(c.changes) > 0 {
		if change := c.nextChange(); change.kind == lost {
			c.callBack(ctx, c.config.OnLost, partitionsOf(change.grants))
		}
	}
	if partitions := c.assignment(); len(partitions) > 0 {
		c.callBack(ctx, c.config.OnRevoked, partitions)
	}
}

func (c *Consumer) endAll() {
	for _, tp := range append(group.Sorted(c.grants), group.Sorted(c.leaving)...) {
		c.forfeit(tp)
	}
	c.ready, c.inHand, c.free, c.spent = nil, nil, nil, nil
	c.broadcast()
}
