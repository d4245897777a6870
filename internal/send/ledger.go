package send

import (
	"slices"
	"sync"
)

// ledger lists the unfinished trackers in the order they were made, and keeps failures until a Flush reports them.
type ledger struct {
	mu         sync.Mutex
	head, tail *tracker
	serial     uint64 // of the newest tracker
	watchers   []*watcher
	unreported failures
}

// watcher waits for the trackers up to a serial number.
type watcher struct {
	serial   uint64
	done     chan struct{}
	closed   bool
	failures failures
}

// add lists t, unless its round has been sealed. Checking under the lock means that a
// flush after Seal cannot miss a batch.
func (l *ledger) add(t *tracker) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := t.round.refusal(); err != nil {
		return err
	}
	l.serial++
	t.serial, t.older = l.serial, l.tail
	if l.tail == nil {
		l.head = t
	} else {
		l.tail.newer = t
	}
	l.tail = t
	if t.round.transactional() {
		t.round.ask(t.part)
	}
	return nil
}

func (l *ledger) remove(t *tracker) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.older == nil {
		l.head = t.newer
	} else {
		t.older.newer = t.newer
	}
	if t.newer == nil {
		l.tail = t.older
	} else {
		t.newer.older = t.older
	}
	t.older, t.newer = nil, nil
	for i := range t.results {
		if r := &t.results[i]; r.err != nil && !t.round.transactional() { // a transaction reports its own
			l.report(t.serial, r)
		}
	}
	for _, w := range l.watchers {
		l.check(w)
	}
}

func (l *ledger) report(serial uint64, r *result) {
	reported := false
	for _, w := range l.watchers {
		if serial <= w.serial {
			w.failures.add(r.err, int(r.count))
			reported = true
		}
	}
	if !reported {
		l.unreported.add(r.err, int(r.count))
	}
}

func (l *ledger) check(w *watcher) {
	if !w.closed && (l.head == nil || l.head.serial > w.serial) {
		w.closed = true
		close(w.done)
	}
}

func (l *ledger) watch() *watcher {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := &watcher{serial: l.serial, done: make(chan struct{}), failures: l.unreported}
	l.unreported = failures{}
	l.watchers = append(l.watchers, w)
	l.check(w)
	return w
}

func (l *ledger) unwatch(w *watcher) (pending bool, failures error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watchers = slices.DeleteFunc(l.watchers, func(other *watcher) bool { return other == w })
	return !w.closed, w.failures.err()
}

func (l *ledger) oldest() *tracker {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.head
}

// partitions returns the partition of each unfinished tracker, so some more than once.
func (l *ledger) partitions() []*Partition {
	l.mu.Lock()
	defer l.mu.Unlock()
	var parts []*Partition
	for t := l.head; t != nil; t = t.newer {
		parts = append(parts, t.part)
	}
	return parts
}
