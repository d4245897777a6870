// Package pebble keeps a Processor's stores on disk, for state that is larger than memory.
//
// The disk is only a cache of the changelog. It is given nothing but committed changes, each
// atomically with its place in the changelog, so a restart replays only what comes after.
// The directory can be deleted whenever it is not in use.
package pebble

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"github.com/semel/semel"
	"github.com/semel/semel/txn"
)

// Config tunes a Backend. The zero value suits most.
type Config struct {
	// CacheBytes is the memory for recently used data, which all stores share. Default 128 MiB.
	CacheBytes int64
	// Logger gets Pebble's errors. Default slog.Default.
	Logger *slog.Logger
}

// Backend is a [txn.Backend] in one directory, which one process may use at a time. Processors
// can share it, unless they are in the same group.
type Backend struct {
	db     *pebble.DB
	damage atomic.Pointer[error] // found by any read, a compaction's too

	mu   sync.Mutex
	open map[string]bool // by shard prefix; nil once closed
}

// The format of the database:
//
//	"version"                                   → "1"
//	changelog "/" partition(4 bytes) "c"        → the checkpoint, as JSON
//	changelog "/" partition(4 bytes) "k" key    → value
const (
	versionKey, version = "version", "1"
	checkpointTag       = 'c'
	dataTag             = 'k'
)

// Open opens or creates the database in dir. Close it after Run has returned.
func Open(dir string, config Config) (*Backend, error) {
	if dir == "" || config.CacheBytes < 0 {
		return nil, errors.New("pebble: the directory must not be empty, nor Config.CacheBytes negative")
	}
	b := &Backend{open: map[string]bool{}}
	options := &pebble.Options{
		CacheSize: cmp.Or(config.CacheBytes, 128<<20), MemTableSize: 16 << 20, FormatMajorVersion: pebble.FormatVirtualSSTables,
		Logger: logger{cmp.Or(config.Logger, slog.Default())},
		// Pebble's own listener is fatal.
		EventListener: &pebble.EventListener{DataCorruption: func(info pebble.DataCorruptionInfo) { b.damage.Store(&info.Details) }},
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // the other levels inherit it
	db, err := pebble.Open(dir, options)
	if err == nil {
		if err = checkVersion(db); err != nil {
			_ = db.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("pebble: opening %q, which no other process may be using; if it is damaged, delete it: %w", dir, err)
	}
	b.db = db
	return b, nil
}

func checkVersion(db *pebble.DB) error {
	found, err := get(db, []byte(versionKey))
	switch {
	case err != nil:
		return err
	case found == nil:
		return db.Set([]byte(versionKey), []byte(version), pebble.Sync)
	case string(found) != version:
		return fmt.Errorf("its format is version %.20q, and this release knows only %s", found, version)
	}
	return nil
}

// Open is for the Processor to call.
func (b *Backend) Open(_ context.Context, changelog string, partition int32) (txn.Shard, txn.Checkpoint, error) {
	s := &shard{backend: b, prefix: string(binary.BigEndian.AppendUint32([]byte(changelog+"/"), uint32(partition)))}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.open == nil:
		return nil, txn.Checkpoint{}, fmt.Errorf("pebble: %w", semel.ErrClosed)
	case b.open[s.prefix]:
		return nil, txn.Checkpoint{}, fmt.Errorf("pebble: %s-%d is in use: give each Processor of a group its own directory", changelog, partition)
	}
	at, err := s.checkpoint()
	if err != nil {
		return nil, at, fmt.Errorf("pebble: reading the checkpoint: %w", err)
	}
	b.open[s.prefix] = true
	return s, at, nil
}

// Close writes everything to disk. It refuses while a Processor is still using a store.
func (b *Backend) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.open == nil:
		return nil
	case len(b.open) > 0:
		return errors.New("pebble: a store is in use: call Close after Run has returned")
	}
	b.open = nil
	return b.db.Close()
}

type logger struct{ *slog.Logger }

//nolint:forbidigo // Pebble's signature
func (l logger) Infof(format string, args ...any) { l.Debug("pebble: " + fmt.Sprintf(format, args...)) }

//nolint:forbidigo // Pebble's signature
func (l logger) Errorf(format string, args ...any) {
	l.Error("pebble: " + fmt.Sprintf(format, args...))
}

// Fatalf must not return. Pebble calls it when it cannot write its log, as on a full disk.
//
//nolint:forbidigo // Pebble's signature
func (logger) Fatalf(format string, args ...any) { panic("pebble: " + fmt.Sprintf(format, args...)) }
