package check

import (
	"fmt"
	"maps"
	"slices"

	"github.com/semel/semel"
)

// Output is a record that a Pipeline must write. Its ID must be unique in its topic.
type Output struct{ Topic, Value string }

// Pipeline describes a read-process-write loop. Each input record below the group's
// committed offset must have its outputs, once and in order; no other may have any; and
// in the end all input must be committed.
type Pipeline struct {
	Group           string
	Inputs, Outputs []string // topics; Outputs, dead letters included, hold nothing else

	// Transform is the model of the handler. It is given every input record once, each
	// partition in order, so it may keep state.
	Transform func(in Record) []Output

	// Changelog names a store's topic. After Transform has seen all input, State gives
	// what the store of a partition number must hold. An empty value counts as deleted.
	Changelog string
	State     func(partition int32) map[string]string

	// Unfinished says that the loop was stopped on purpose with input left.
	Unfinished bool
}

func (c *checker) pipeline(p Pipeline) {
	explained, latest, finished := make(map[name]bool), make(order), true
	group := c.logs.Groups[p.Group]
	for _, tp := range c.logs.of(p.Inputs...) {
		log, committed, from := c.logs.Partitions[tp], group.Committed[tp], fmt.Sprintf("%s on %v", p.Group, tp)
		if committed > log.Stable {
			c.report(Lost, "%s committed %d, past the stable offset %d", from, committed, log.Stable)
		}
		for _, in := range log.Records {
			for _, want := range p.Transform(in) {
				explained[name{want.Topic, idOf(want.Value)}] = true
				if got, ok := c.output(in, want, committed); ok {
					c.inOrder(latest, from, got)
				}
			}
		}
		if n := len(log.Records); n > 0 && log.Records[n-1].Offset >= committed {
			finished = false
			if !p.Unfinished {
				c.report(NoProgress, "%s stopped at %d, short of %v", from, committed, log.Records[n-1])
			}
		}
	}
	c.unexplained(p.Outputs, explained)
	if finished && p.Changelog != "" {
		c.state(p)
	}
}

func (c *checker) output(in Record, want Output, committed int64) (Record, bool) {
	got, visible := c.visible[name{want.Topic, idOf(want.Value)}]
	switch consumed := in.Offset < committed; {
	case consumed && !visible:
		c.report(Unpaired, "%v is below the committed offset %d, but %s lacks %q", in, committed, want.Topic, want.Value)
	case visible && !consumed:
		c.report(Unpaired, "%v comes from %v, which the committed offset %d does not cover", got, in, committed)
	case visible && got.Value != want.Value:
		c.report(Wrong, "%v should be %q", got, want.Value)
	}
	return got, visible
}

func (c *checker) state(p Pipeline) {
	partitions := c.logs.of(p.Changelog)
	if len(partitions) == 0 {
		c.report(Lost, "the logs lack the changelog %s", p.Changelog)
	}
	for _, tp := range partitions {
		if got, want := c.logs.replay(tp), p.State(tp.Partition); !maps.Equal(got, want) {
			for _, key := range slices.Sorted(maps.Keys(got)) {
				if got[key] != want[key] {
					c.report(Wrong, "%v restores %q as %q, not %q", tp, key, got[key], want[key])
				}
			}
			for _, key := range slices.Sorted(maps.Keys(want)) {
				if _, ok := got[key]; !ok && want[key] != "" {
					c.report(Lost, "%v does not restore %q", tp, key)
				}
			}
		}
	}
}

func (l Logs) replay(tp semel.TopicPartition) map[string]string {
	state := make(map[string]string)
	for _, r := range l.Partitions[tp].Records {
		if state[r.Key] = r.Value; r.Value == "" {
			delete(state, r.Key)
		}
	}
	return state
}
