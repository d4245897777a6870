package sim

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/semel/semel/txn"
)

// snapshot is a shard as its service's disk has it.
type snapshot struct {
	values map[string][]byte
	at     txn.Checkpoint
}

// mount is a store backend that outlives its process, so that a restore replays only the changelog's tail.
type mount struct{ p *process }

func (m mount) Open(_ context.Context, _ string, partition int32) (txn.Shard, txn.Checkpoint, error) {
	s := m.p.service
	s.mu.Lock()
	defer s.mu.Unlock()
	opened := &shard{m.p, partition, make(map[string][]byte)}
	maps.Copy(opened.values, s.disk[partition].values)
	return opened, s.disk[partition].at, nil
}

type shard struct {
	p         *process
	partition int32
	values    map[string][]byte
}

func (s *shard) Get(key []byte) ([]byte, error) { return slices.Clone(s.values[string(key)]), nil }

func (s *shard) Apply(changes iter.Seq2[[]byte, []byte], at txn.Checkpoint) error {
	for key, value := range changes {
		s.values[string(key)] = slices.Clone(value)
	}
	if owner := s.p.service; !s.p.crashed.Load() {
		owner.mu.Lock()
		defer owner.mu.Unlock()
		owner.disk[s.partition] = snapshot{maps.Clone(s.values), at}
	}
	return nil
}

func (s *shard) Clear() error {
	clear(s.values)
	return nil
}

func (s *shard) Close() error { return nil }
