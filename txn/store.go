package txn

import "github.com/semel/semel/internal/process"

// Store is key-value state whose changes commit with the handler's outputs. It is valid as
// long as its [Output]. A key may be empty, but not nil.
type Store process.Store

// Get returns a copy of the key's value, or nil if it has none.
func (s Store) Get(key []byte) ([]byte, error) { return process.Store(s).Get(key) }

// Put sets the key to a copy of value. A nil value deletes it.
func (s Store) Put(key, value []byte) error { return process.Store(s).Put(key, value) }

// Delete removes the key.
func (s Store) Delete(key []byte) error { return process.Store(s).Put(key, nil) }

// Restore is the progress of restoring one store of one partition number.
type Restore struct {
	Store              string
	Partition          int32
	Start, Offset, End int64 // in the changelog: where it began, is now, and may stop
	Records            int64 // replayed so far
	Done               bool
}

// Backend holds the contents of stores, in place of memory. Its one method,
//
//	Open(ctx context.Context, changelog string, partition int32) (Shard, Checkpoint, error)
//
// returns one store's shard for one partition number, and the Checkpoint of its last Apply, or
// the zero one. It is called concurrently, but never for a shard that is open.
type Backend = process.Backend

// Shard is the state of one store for one partition number. It is only ever given committed
// changes, and its methods are never called concurrently:
//
//	// Get returns a value that the caller may keep, or nil if the key has none.
//	Get(key []byte) ([]byte, error)
//	// Apply stores changes and checkpoint, all or nothing. A nil value deletes. The bytes are
//	// valid only until the next change. A crash may lose the latest calls.
//	Apply(changes iter.Seq2[[]byte, []byte], at Checkpoint) error
//	// Clear removes every key, and the checkpoint.
//	Clear() error
//	Close() error
type Shard = process.Shard

// Checkpoint says how much of its changelog a Shard holds. A backend stores it whole: Offset
// int64, TopicID string and Time time.Time. The Processor clears a shard whose changelog has
// been made again, or has since had time to forget a delete.
type Checkpoint = process.Checkpoint
