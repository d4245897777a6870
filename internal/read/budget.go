package read

import (
	"slices"
	"time"
)

const (
	// baseFetchBytes is what a fetch asks for at first, and per millisecond of a long round trip.
	baseFetchBytes = 2 << 20
	// backlogFetchBytes is for a reader that outruns the fetches. Each is a new buffer, so
	// larger ones mean fewer garbage collections.
	backlogFetchBytes = 8 << 20
	// minReuseBytes is the smallest buffer that is worth recycling.
	minReuseBytes = 16 << 10
	maxIdle       = 8 // buffers
)

// A buffer holds one fetch response for as long as any chunk points into it.
type buffer struct {
	data   []byte
	chunks int
}

// budget keeps the consumer within BufferBytes. It fetches only while less than one fetch's
// worth is waiting to be delivered, so the budget is reached only by far brokers and pauses.
type budget struct {
	held       int // by buffers that chunks point into
	fetchBytes int
	hungry     bool     // Poll waits for something to deliver
	starved    bool     // a fetcher waits for room
	spent      [][]byte // which the batch in hand may point into
	free       [][]byte
}

func (c *Consumer) memory() int { return c.held + c.tally.inflated }

// share is the budget's unit. A fetch from each broker and half of another may be waiting, as
// much may be in the user's hands, and two shares are left for what Poll decompresses.
func (c *Consumer) share() int { return max(1, c.config.BufferBytes/(2*len(c.fetchers)+3)) }

func (c *Consumer) maxFetchBytes() int { return min(c.config.FetchMaxBytes, c.share()) }

func (c *Consumer) fetchSize() int { return min(c.fetchBytes, c.maxFetchBytes()) }

func (c *Consumer) hasRoom() bool {
	return c.memory()+len(c.fetchers)*c.fetchSize() <= c.config.BufferBytes
}

// mayFetch is true whenever there is nothing to deliver: makeRoom then evicts. What a waiting
// Poll is about to take holds up no fetch.
func (c *Consumer) mayFetch() bool {
	return c.tally.deliverable == 0 || (c.tally.deliverable < c.fetchSize()/2 || c.hungry && c.tally.deliverable < c.fetchSize()*3/2) && c.hasRoom()
}

// makeRoom drops what paused partitions hold, if that keeps the others from being fetched.
func (c *Consumer) makeRoom() {
	if c.hasRoom() {
		return
	}
	for _, g := range c.grants {
		if !g.active() && !c.hasRoom() {
			c.evict(g)
		}
	}
}

func (c *Consumer) evict(g *Grant) {
	if len(g.queue) > 0 {
		c.refetch(g)
	}
}

// adapt sizes fetches so that the round trip is a small part of each: up to baseFetchBytes for
// each millisecond of it, as long as the user is left waiting. It follows a full response.
func (c *Consumer) adapt(roundTrip time.Duration) {
	size := baseFetchBytes * roundTrip.Milliseconds()
	if !c.options.Unmanaged && c.config.Commits != InTransaction { // those go at the pace of their commits
		size = max(size, backlogFetchBytes)
	}
	if c.tally.deliverable > 0 {
		size = min(size, int64(c.fetchSize()))
	}
	c.fetchBytes = int(max(baseFetchBytes, min(size, int64(c.maxFetchBytes()))))
}

// allocate is called without mu.
func (c *Consumer) allocate(size int) []byte {
	if !c.config.ReuseBuffers || size < minReuseBytes {
		return make([]byte, size)
	}
	c.mu.Lock()
	i := slices.IndexFunc(c.free, func(data []byte) bool { return cap(data) >= size && cap(data)/4 <= size })
	if i < 0 {
		c.unlock()
		return make([]byte, size, size+size/16) // the next may be a little larger
	}
	defer c.unlock()
	data := c.free[i]
	c.free = slices.Delete(c.free, i, i+1)
	return data[:size]
}

func (c *Consumer) retain(b *buffer) *buffer {
	if b.chunks++; b.chunks == 1 {
		c.held += cap(b.data)
	}
	return b
}

func (c *Consumer) release(b *buffer) {
	if b == nil {
		return
	}
	if b.chunks--; b.chunks == 0 {
		c.held -= cap(b.data)
		c.spent = c.keep(c.spent, b.data)
	}
}

// keep adds a buffer to a list of idle ones, and drops the oldest from a list grown too large.
func (c *Consumer) keep(idle [][]byte, data []byte) [][]byte {
	if !c.config.ReuseBuffers || cap(data) < minReuseBytes {
		return idle
	}
	idle = append(idle, data)
	size := 0
	for i, kept := range slices.Backward(idle) {
		if size += cap(kept); size > c.config.BufferBytes/2 || len(idle)-i > maxIdle {
			return slices.Delete(idle, 0, i+1)
		}
	}
	return idle
}

// recycle frees what the last batch pointed into.
func (c *Consumer) recycle() {
	for _, data := range c.spent {
		c.free = c.keep(c.free, data)
	}
	c.spent = slices.Delete(c.spent, 0, len(c.spent))
}
