package process

import (
	"context"
	"maps"

	"github.com/semel/semel"
)

// Sandbox is a task's workspace with no Kafka behind it, in which each call commits at once.
type Sandbox struct{ task task }

// NewSandbox returns a sandbox with empty stores.
func NewSandbox(stores []string) *Sandbox {
	s := new(Sandbox)
	for _, name := range stores {
		s.task.stores = append(s.task.stores, store{name: name, shard: memoryShard{}})
	}
	return s
}

// Call runs fn as a handler would be run, and returns what it sent. After an error it has had no effect.
func (s *Sandbox) Call(ctx context.Context, fn func(context.Context, *Output) error) ([]semel.Message, error) {
	t, out := &s.task, new(Output)
	t.open(out, span{})
	defer t.discard()
	err := fn(ctx, out)
	t.mu.Lock()
	sent := t.sent
	if t.sent = nil; err == nil {
		err = t.keep()
	}
	t.mu.Unlock()
	if err != nil {
		return nil, err
	}
	t.take()
	for i := range t.stores {
		_ = t.apply(i, 0) // memory does not fail
	}
	return sent, nil
}

// State returns a copy of a store's contents, or nil if there is no such store.
func (s *Sandbox) State(name string) map[string]string {
	s.task.mu.Lock()
	defer s.task.mu.Unlock()
	if st := s.task.store(name); st != nil {
		return maps.Clone(st.shard.(memoryShard))
	}
	return nil
}
