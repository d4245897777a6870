package pebble

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/txn"
)

type state = map[string][]byte

func open(t *testing.T, dir string) *Backend {
	b, err := Open(dir, Config{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.Close()) })
	return b
}

// with runs use on an open shard.
func with(t *testing.T, b *Backend, changelog string, partition int32, use func(txn.Shard, txn.Checkpoint)) {
	s, at, err := b.Open(t.Context(), changelog, partition)
	require.NoError(t, err)
	defer s.Close()
	use(s, at)
}

func apply(t *testing.T, s txn.Shard, changes state, at txn.Checkpoint) {
	require.NoError(t, s.Apply(func(yield func(key, value []byte) bool) {
		for key, value := range changes {
			yield([]byte(key), value)
		}
	}, at))
}

func holds(t *testing.T, s txn.Shard, want state) {
	for key, value := range want {
		got, err := s.Get([]byte(key))
		require.NoError(t, err)
		assert.Equal(t, value, got, key)
	}
}

var checkpoint = txn.Checkpoint{Offset: 7, TopicID: "id", Time: time.Unix(1_700_000_000, 5).UTC()}

func TestStateAndCheckpointOutlastTheProcess(t *testing.T) {
	dir := t.TempDir()
	b := open(t, dir)
	want := state{"": []byte("empty key"), "empty value": {}, "deleted": nil, "\xff": {0}}
	with(t, b, "log", 0, func(s txn.Shard, at txn.Checkpoint) {
		assert.Zero(t, at)
		apply(t, s, state{"deleted": {1}}, txn.Checkpoint{Offset: 1})
		apply(t, s, want, checkpoint)
	})
	require.NoError(t, b.Close())
	with(t, open(t, dir), "log", 0, func(s txn.Shard, at txn.Checkpoint) {
		assert.Equal(t, checkpoint, at)
		holds(t, s, want)
	})
}

func TestClearTouchesOneShard(t *testing.T) {
	b, full := open(t, t.TempDir()), state{"": {1}, "\xff\xff": {2}}
	shards := []semel.TopicPartition{{Topic: "log", Partition: 1}, {Topic: "log"}, {Topic: "log", Partition: 2}, {Topic: "log1", Partition: 1}}
	for _, tp := range shards {
		with(t, b, tp.Topic, tp.Partition, func(s txn.Shard, _ txn.Checkpoint) { apply(t, s, full, checkpoint) })
	}
	with(t, b, "log", 1, func(s txn.Shard, _ txn.Checkpoint) { require.NoError(t, s.Clear()) })
	with(t, b, "log", 1, func(s txn.Shard, at txn.Checkpoint) {
		assert.Zero(t, at)
		holds(t, s, state{"": nil, "\xff\xff": nil})
	})
	for _, tp := range shards[1:] {
		with(t, b, tp.Topic, tp.Partition, func(s txn.Shard, at txn.Checkpoint) {
			assert.Equal(t, checkpoint, at)
			holds(t, s, full)
		})
	}
}

func TestADamagedFileIsAnError(t *testing.T) {
	dir := t.TempDir()
	b := open(t, dir)
	require.NoError(t, b.db.Flush()) // the version goes to a file of its own
	with(t, b, "log", 0, func(s txn.Shard, _ txn.Checkpoint) { apply(t, s, state{"key": []byte("intact")}, checkpoint) })
	require.NoError(t, b.db.Flush())
	require.NoError(t, b.Close())
	tables, err := filepath.Glob(filepath.Join(dir, "*.sst"))
	require.NoError(t, err)
	data, err := os.ReadFile(tables[1])
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(tables[1], bytes.Replace(data, []byte("intact"), []byte("broken"), 1), 0o600))

	b = open(t, dir)
	_, _, err = b.Open(t.Context(), "log", 0)
	assert.ErrorContains(t, err, "delete the directory")
	with(t, b, "other", 0, func(s txn.Shard, _ txn.Checkpoint) {
		assert.ErrorContains(t, s.Apply(func(func(key, value []byte) bool) {}, checkpoint), "delete the directory")
	})
}

func TestMisuseIsRefused(t *testing.T) {
	dir := t.TempDir()
	b := open(t, dir)
	_, err := Open(dir, Config{})
	assert.ErrorContains(t, err, "no other process")
	with(t, b, "log", 0, func(txn.Shard, txn.Checkpoint) {
		_, _, err := b.Open(t.Context(), "log", 0)
		assert.ErrorContains(t, err, "its own directory")
		assert.ErrorContains(t, b.Close(), "in use")
	})
	require.NoError(t, b.db.Set([]byte(versionKey), []byte("2"), nil))
	require.NoError(t, b.Close())
	_, _, err = b.Open(t.Context(), "log", 0)
	assert.ErrorIs(t, err, semel.ErrClosed)
	_, err = Open(dir, Config{})
	assert.ErrorContains(t, err, `version "2"`)
}
