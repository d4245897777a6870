package process

import (
	"context"
	"iter"
	"strings"
)

// memoryBackend keeps nothing between owners, so each restores the whole changelog.
type memoryBackend struct{}

func (memoryBackend) Open(context.Context, string, int32) (Shard, Checkpoint, error) {
	return memoryShard{}, Checkpoint{}, nil
}

type memoryShard map[string]string

func (m memoryShard) Get(key []byte) ([]byte, error) {
	if value, ok := m[string(key)]; ok {
		return []byte(value), nil
	}
	return nil, nil
}

func (m memoryShard) Apply(changes iter.Seq2[[]byte, []byte], _ Checkpoint) error {
	for key, value := range changes {
		if value == nil {
			delete(m, string(key))
			continue
		}
		var both strings.Builder // one allocation for the two
		both.Grow(len(key) + len(value))
		both.Write(key)
		both.Write(value)
		m[both.String()[:len(key)]] = both.String()[len(key):]
	}
	return nil
}

func (m memoryShard) Clear() error {
	clear(m)
	return nil
}

func (memoryShard) Close() error { return nil }
