package send

import (
	"context"
	"math/bits"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// Budget bounds the bytes of the buffers that hold unfinished records. It is charged
// per buffer, so a record that fits in its partition's open batch does not touch it.
type Budget struct {
	limit int
	free  *semaphore.Weighted
	used  atomic.Int64
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int) *Budget {
	return &Budget{limit: limit, free: semaphore.NewWeighted(int64(limit))}
}

// cost is the charge for a buffer of size bytes, which is at most the limit.
func (b *Budget) cost(size int) int { return min(bufferSize(size), b.limit) }

func (b *Budget) tryTake(cost int) bool {
	ok := b.free.TryAcquire(int64(cost))
	if ok {
		b.used.Add(int64(cost))
	}
	return ok
}

func (b *Budget) take(ctx context.Context, cost int) error {
	err := b.free.Acquire(ctx, int64(cost))
	if err == nil {
		b.used.Add(int64(cost))
	}
	return err
}

func (b *Budget) give(cost int) {
	if cost > 0 {
		b.used.Add(-int64(cost))
		b.free.Release(int64(cost))
	}
}

// Buffers come in powers of two between these sizes. Larger ones are not pooled.
const (
	minBufferBits = 10
	maxBufferBits = 22
	minBufferSize = 1 << minBufferBits
)

var bufferPools [maxBufferBits + 1]sync.Pool

func bufferClass(size int) int { return max(bits.Len(uint(size-1)), minBufferBits) }

func bufferSize(size int) int {
	if class := bufferClass(size); class <= maxBufferBits {
		return 1 << class
	}
	return size
}

// buffer is a slice that can go back to its pool without an allocation.
type buffer struct {
	bytes []byte
	home  *[]byte
}

func newBuffer(size int) buffer {
	class := bufferClass(size)
	if class > maxBufferBits {
		return buffer{bytes: make([]byte, 0, size)}
	}
	home, ok := bufferPools[class].Get().(*[]byte)
	if !ok {
		home = new(make([]byte, 0, 1<<class))
	}
	return buffer{bytes: *home, home: home}
}

func (b *buffer) free() {
	if b.home != nil {
		bufferPools[bufferClass(cap(*b.home))].Put(b.home)
	}
	*b = buffer{}
}
