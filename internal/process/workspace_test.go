package process

import (
	"flag"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The committer may take and apply at any point of a handler call. Reads must still see the
// newest write, and the shard must only ever get what finished calls wrote before a take.
func TestStoreLayersAgreeWithAModel(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		task := &NewSandbox([]string{"s"}).task
		draft, kept, taken := map[string]string{}, map[string]string{}, map[string]string{}
		flushing := false
		var store Store
		begin := func() {
			out := new(Output)
			task.open(out, span{})
			store, draft = out.Store("s"), maps.Clone(kept)
		}
		begin()
		keys := []string{"", "a", "b"}
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				key, value := rapid.SampledFrom(keys).Draw(t, "key"), rapid.StringN(0, 2, -1).Draw(t, "value")
				require.NoError(t, store.Put([]byte(key), []byte(value)))
				draft[key] = value
			},
			"delete": func(t *rapid.T) {
				key := rapid.SampledFrom(keys).Draw(t, "key")
				require.NoError(t, store.Put([]byte(key), nil))
				delete(draft, key)
			},
			"succeed": func(t *rapid.T) {
				require.NoError(t, task.keep())
				kept = draft
				begin()
			},
			"fail": func(*rapid.T) {
				task.discard()
				begin()
			},
			"commit step": func(t *rapid.T) {
				if flushing = !flushing; flushing {
					task.take()
					taken = maps.Clone(kept)
					return
				}
				require.NoError(t, task.apply(0, 0))
				require.Equal(t, memoryShard(taken), task.stores[0].shard)
			},
			"": func(t *rapid.T) {
				for _, key := range keys {
					got, err := store.Get([]byte(key))
					require.NoError(t, err)
					want, present := draft[key]
					require.Equal(t, present, got != nil)
					require.Equal(t, want, string(got))
				}
			},
		})
	})
}

func TestSplitOffLeavesTheDraftBehind(t *testing.T) {
	s, want := newStage(), newStage()
	s.add(nil, 1, span{}, nil, []byte("kept"), nil)
	kept := len(s.bodies)
	for _, stage := range []*stage{s, want} {
		stage.add(nil, 2, span{first: 7}, []byte("k"), []byte("draft"), nil)
	}
	require.Equal(t, want, s.splitOff(1))
	require.Len(t, s.bodies, kept)
	require.Nil(t, s.splitOff(1))
}
