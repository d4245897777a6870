package pebble

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/semel/semel/txn"
)

// shard never waits for the disk. Pebble's log keeps the order of writes, so a crash can lose only
// the latest, each together with its checkpoint.
type shard struct {
	backend *Backend
	prefix  string
	scratch []byte
}

// key returns a stored key, which is valid until the next call.
func (s *shard) key(tag byte, key []byte) []byte {
	s.scratch = append(append(append(s.scratch[:0], s.prefix...), tag), key...)
	return s.scratch
}

// get returns a copy, which is nil only if the key is absent.
func get(db *pebble.DB, key []byte) ([]byte, error) {
	value, loan, err := db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if pebble.IsCorruptionError(err) {
		return nil, damaged(err)
	}
	if err != nil {
		return nil, err
	}
	value = append([]byte{}, value...)
	return value, loan.Close()
}

func damaged(err error) error {
	return fmt.Errorf("a file is damaged; delete the directory, and the changelog will fill it again: %w", err)
}

func (s *shard) Get(key []byte) ([]byte, error) { return get(s.backend.db, s.key(dataTag, key)) }

// storedCheckpoint fixes the names on disk.
type storedCheckpoint struct {
	Offset  int64     `json:"offset"`
	TopicID string    `json:"topicId"`
	Time    time.Time `json:"time"`
}

func (s *shard) checkpoint() (txn.Checkpoint, error) {
	var at storedCheckpoint
	data, err := get(s.backend.db, s.key(checkpointTag, nil))
	if data != nil {
		err = json.Unmarshal(data, &at)
	}
	return txn.Checkpoint(at), err
}

func (s *shard) Apply(changes iter.Seq2[[]byte, []byte], at txn.Checkpoint) error {
	if err := s.backend.damage.Load(); err != nil { // compactions cannot pass it, so writes would stall for good
		return damaged(*err)
	}
	batch := s.backend.db.NewBatch()
	defer batch.Close()
	checkpoint, err := json.Marshal(storedCheckpoint(at))
	if err == nil {
		err = batch.Set(s.key(checkpointTag, nil), checkpoint, nil)
	}
	for key, value := range changes {
		switch {
		case err != nil:
			return err
		case value == nil:
			err = batch.Delete(s.key(dataTag, key), nil)
		default:
			err = batch.Set(s.key(dataTag, key), value, nil)
		}
	}
	if err != nil {
		return err
	}
	return batch.Commit(pebble.NoSync)
}

func (s *shard) Clear() error {
	return s.backend.db.DeleteRange([]byte(s.prefix), s.key(0xff, nil), pebble.NoSync)
}

func (s *shard) Close() error {
	s.backend.mu.Lock()
	defer s.backend.mu.Unlock()
	delete(s.backend.open, s.prefix)
	return nil
}
