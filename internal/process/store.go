package process

import (
	"context"
	"iter"
	"time"

	"github.com/semel/semel/internal/send"
)

// Backend is txn.Backend, which documents it and the two below.
type Backend interface {
	Open(ctx context.Context, changelog string, partition int32) (Shard, Checkpoint, error)
}

// Shard holds the committed state of one store for one partition number.
type Shard interface {
	Get(key []byte) ([]byte, error)
	Apply(changes iter.Seq2[[]byte, []byte], at Checkpoint) error
	Clear() error
	Close() error
}

// Checkpoint says how much of its changelog a Shard holds.
type Checkpoint struct {
	Offset  int64     // the first offset that it does not hold
	TopicID string    // of the changelog, in case that is made again
	Time    time.Time // when the shard last lacked nothing
}

// store is a shard and the changes on top of it, which are not yet committed. Its workspace's lock guards it.
type store struct {
	name      string
	changelog *send.Partition
	topicID   string
	shard     Shard
	flushing  map[string]*entry // in the transaction being committed; only the committer changes it
	changed   map[string]*entry // since then
}

func (ws *workspace) store(name string) *store {
	for i := range ws.stores {
		if ws.stores[i].name == name {
			return &ws.stores[i]
		}
	}
	return nil
}

// entry is a changed key: its last value from a finished call, and that of the call in progress.
type entry struct {
	store           *store
	key             string
	kept, draft     version
	isKept, drafted bool
	origin          span // of kept
}

// entryOverhead is about the size of an entry and its place in a map.
const entryOverhead = 192

// version is a value whose memory is reused.
type version struct {
	bytes   []byte
	deleted bool
}

func (v *version) value() []byte {
	switch {
	case v.deleted:
		return nil
	case v.bytes == nil:
		return []byte{}
	}
	return v.bytes
}

func (s *store) addEntry(key string) *entry {
	if s.changed == nil {
		s.changed = map[string]*entry{}
	}
	e := &entry{store: s, key: key}
	s.changed[key] = e
	return e
}

func (e *entry) setDraft(value []byte) {
	e.draft, e.drafted = version{bytes: append(e.draft.bytes[:0], value...), deleted: value == nil}, true
}

func (e *entry) keep(origin span) {
	e.kept, e.draft = e.draft, e.kept
	e.isKept, e.drafted, e.origin = true, false, origin
}

// moveDraft gives the draft of an entry that is now flushing an entry of its own.
func (e *entry) moveDraft() *entry {
	moved := e.store.addEntry(e.key)
	moved.draft, moved.drafted = e.draft, true
	e.draft, e.drafted = version{}, false
	return moved
}

// lookUp returns the key's newest uncommitted value, if it has one.
func (s *store) lookUp(key []byte) (value []byte, changed bool) {
	e := s.changed[string(key)]
	if e != nil && e.drafted {
		return e.draft.value(), true
	}
	if e == nil || !e.isKept {
		e = s.flushing[string(key)]
	}
	if e == nil || !e.isKept {
		return nil, false
	}
	return e.kept.value(), true
}

// flushed yields the entries in flushing that finished calls have changed, each with its key in a reused buffer.
func (s *store) flushed(yield func([]byte, *entry) bool) {
	key := []byte{}
	for _, e := range s.flushing {
		if key = append(key[:0], e.key...); e.isKept && !yield(key, e) {
			return
		}
	}
}

// apply moves the changes of a committed transaction into the shard.
func (s *store) apply(next int64) error {
	defer func() { s.flushing = nil }()
	return s.shard.Apply(func(yield func(key, value []byte) bool) {
		s.flushed(func(key []byte, e *entry) bool { return yield(key, e.kept.value()) })
	}, Checkpoint{Offset: next, TopicID: s.topicID, Time: time.Now()})
}
