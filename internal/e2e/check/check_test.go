package check

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/bubble"
)

var errRefused = errors.New("refused")

func first(topic string) semel.TopicPartition { return semel.TopicPartition{Topic: topic} }

// logsOf gives each topic one partition, whose records have the key "k".
func logsOf(topics map[string][]string) Logs {
	logs := Logs{make(map[semel.TopicPartition]Log), make(map[string]Group)}
	for topic, values := range topics {
		log := Log{Stable: int64(len(values)), End: int64(len(values))}
		for i, value := range values {
			log.Records = append(log.Records, Record{Topic: topic, Offset: int64(i), Key: "k", Value: value})
		}
		logs.Partitions[first(topic)] = log
	}
	return logs
}

func kinds(problems []Problem) []Kind {
	var all []Kind
	for _, p := range problems {
		all = append(all, p.Kind)
	}
	return slices.Compact(all)
}

func TestHistoriesAgainstLogs(t *testing.T) {
	type step = func(*History)
	send := func(txn string, ids ...string) step {
		return func(h *History) {
			for _, id := range ids {
				h.Send(Write{ID: id, Topic: "t", Writer: "w", Txn: txn})
			}
		}
	}
	told := func(id string, offset int64, err error) step {
		return func(h *History) { h.Stored(id, 0, offset, err) }
	}
	commit := func(h *History) { h.Commit("x") }
	ended := func(err error) step { return func(h *History) { h.Ended("x", err) } }
	read := func(id string, offset int64) step {
		return func(h *History) { h.Read("r", semel.Record{Topic: "t", Offset: offset, Value: []byte(id)}) }
	}
	goal, reached := func(h *History) { h.Goal("g") }, func(h *History) { h.Reached("g") }
	unknown := semel.ErrUnknownOutcome

	for name, c := range map[string]struct {
		steps []step
		log   []string
		want  []Kind
	}{
		"all is well":            {[]step{send("", "a", "b"), told("a", 0, nil), told("b", 0, errRefused), read("a", 0), goal, reached}, []string{"a 1"}, nil},
		"unknown is either":      {[]step{send("", "a", "b"), told("a", 0, unknown), told("b", 0, unknown)}, []string{"b"}, nil},
		"acknowledged and lost":  {[]step{send("", "a"), told("a", 0, nil)}, nil, []Kind{Lost}},
		"twice":                  {[]step{send("", "a")}, []string{"a", "a"}, []Kind{Duplicate}},
		"swapped":                {[]step{send("", "a", "b")}, []string{"b", "a"}, []Kind{Reordered}},
		"overtaken while adrift": {[]step{send("", "a", "b"), func(h *History) { h.Adrift("a") }}, []string{"b", "a"}, nil},
		"refused yet there":      {[]step{send("", "a"), told("a", 0, errRefused)}, []string{"a"}, []Kind{Phantom}},
		"never sent":             {[]step{send("", "a")}, []string{"z"}, []Kind{Phantom}},
		"false receipt":          {[]step{send("", "a"), told("a", 7, nil)}, []string{"a"}, []Kind{Wrong}},
		"committed":              {[]step{send("x", "a", "b"), commit, ended(unknown), ended(nil)}, []string{"a", "b"}, nil},
		"aborted":                {[]step{send("x", "a"), told("a", 0, nil), commit, ended(semel.ErrAborted)}, nil, nil},
		"torn":                   {[]step{send("x", "a", "b"), commit}, []string{"a"}, []Kind{Torn}},
		"committed and lost":     {[]step{send("x", "a"), commit, ended(nil)}, nil, []Kind{Lost}},
		"aborted yet there":      {[]step{send("x", "a"), commit, ended(semel.ErrAborted), ended(nil)}, []string{"a"}, []Kind{Phantom}},
		"never committed":        {[]step{send("x", "a")}, []string{"a"}, []Kind{Phantom}},
		"aborted read":           {[]step{read("z", 0)}, []string{"a"}, []Kind{Phantom}},
		"reader skips":           {[]step{read("b", 1)}, []string{"a", "b"}, []Kind{Lost}},
		"reader repeats":         {[]step{read("a", 0), read("a", 0)}, []string{"a"}, []Kind{Duplicate}},
		"stuck":                  {[]step{goal}, nil, []Kind{NoProgress}},
	} {
		t.Run(name, func(t *testing.T) {
			h := NewHistory()
			for _, do := range c.steps {
				do(h)
			}
			require.Equal(t, c.want, kinds(Run(h.Events(), logsOf(map[string][]string{"t": c.log}))))
		})
	}
}

func TestPipelinesAgainstLogs(t *testing.T) {
	for name, c := range map[string]struct {
		out, changelog []string
		committed      int64
		want           []Kind
	}{
		"all is well":          {[]string{"a 1", "b 2"}, []string{"1", "2"}, 2, nil},
		"offset alone":         {[]string{"a 1"}, []string{"2"}, 2, []Kind{Unpaired}},
		"output alone":         {[]string{"a 1", "b 2"}, []string{"2"}, 1, []Kind{Unpaired, NoProgress}},
		"input left":           {[]string{"a 1"}, []string{"1"}, 1, []Kind{NoProgress}},
		"offset past the end":  {[]string{"a 1", "b 2"}, []string{"2"}, 3, []Kind{Lost}},
		"twice":                {[]string{"a 1", "a 1", "b 2"}, []string{"2"}, 2, []Kind{Duplicate}},
		"swapped":              {[]string{"b 2", "a 1"}, []string{"2"}, 2, []Kind{Reordered}},
		"from an aborted read": {[]string{"a 1", "z 1", "b 2"}, []string{"2"}, 2, []Kind{Phantom}},
		"counted twice":        {[]string{"a 1", "b 3"}, []string{"2"}, 2, []Kind{Wrong}},
		"stale changelog":      {[]string{"a 1", "b 2"}, []string{"1"}, 2, []Kind{Wrong}},
		"empty changelog":      {[]string{"a 1", "b 2"}, nil, 2, []Kind{Lost}},
	} {
		t.Run(name, func(t *testing.T) {
			logs := logsOf(map[string][]string{"in": {"a", "b"}, "out": c.out, "changelog": c.changelog})
			logs.Groups["g"] = Group{Committed: map[semel.TopicPartition]int64{first("in"): c.committed}}
			count := 0
			require.Equal(t, c.want, kinds(Run(nil, logs, Pipeline{
				Group: "g", Inputs: []string{"in"}, Outputs: []string{"out"}, Changelog: "changelog",
				Transform: func(in Record) []Output {
					count++
					return []Output{{"out", in.Value + " " + strconv.Itoa(count)}}
				},
				State: func(int32) map[string]string { return map[string]string{"k": strconv.Itoa(count)} },
			})))
		})
	}
}

func TestOpenTransactionsAreReported(t *testing.T) {
	require.Equal(t, []Kind{LeftOpen}, kinds(Run(nil, Logs{Partitions: map[semel.TopicPartition]Log{first("t"): {Stable: 1, End: 2}}})))
	require.Equal(t, []Kind{LeftOpen}, kinds(Run(nil, Logs{Groups: map[string]Group{"g": {Pending: []semel.TopicPartition{first("t")}}}})))
}

func TestCallMustReturnSoonAfterItsContextEnds(t *testing.T) {
	for took, want := range map[time.Duration][]Kind{time.Second: nil, 61 * time.Second: nil, time.Hour: {Overdue}} {
		bubble.Test(t, func(t *testing.T) {
			h := NewHistory()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			returned := h.Call(ctx, "Commit", 2*time.Second)
			time.Sleep(took)
			returned()
			time.Sleep(time.Hour)
			require.Equal(t, want, kinds(Run(h.Events(), Logs{})))
		})
	}
}

func TestFileHistorySurvivesAKillInMidLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "worker")
	file, err := Create(path)
	require.NoError(t, err)
	memory := NewHistory()
	for _, h := range []*History{file, memory} {
		h.Send(Write{ID: "a", Topic: "t", Writer: "w", Txn: "x"})
		h.Stored("a", 1, 2, errRefused)
	}
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, append(data, `{"Op":"comm`...), 0o600))

	events, err := Load(path)
	require.NoError(t, err)
	require.Equal(t, memory.Events(), events)
}
