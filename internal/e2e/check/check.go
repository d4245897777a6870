package check

import (
	"fmt"
	"maps"
	"slices"

	"github.com/semel/semel"
)

// Kind is a way to break the promise.
type Kind string

// The kinds of Problem.
const (
	Lost       Kind = "lost"
	Duplicate  Kind = "duplicate"
	Reordered  Kind = "reordered"
	Phantom    Kind = "visible though not written"
	Torn       Kind = "transaction partly visible"
	Unpaired   Kind = "offsets or outputs without the other"
	Wrong      Kind = "wrong result"
	LeftOpen   Kind = "transaction left open"
	Overdue    Kind = "call outlived its context"
	NoProgress Kind = "no progress"
)

// Problem is one broken promise.
type Problem struct {
	Kind   Kind
	Detail string
}

func (p Problem) String() string { return string(p.Kind) + ": " + p.Detail }

// name identifies a record in the run.
type name struct{ topic, id string }

type checker struct {
	logs     Logs
	visible  map[name]Record // first occurrences
	problems []Problem
}

// Run returns every problem that the history, the logs and the pipelines show together.
// A topic that the history sends to must hold nothing but its records.
func Run(history []Event, logs Logs, pipelines ...Pipeline) []Problem {
	c := &checker{logs: logs, visible: make(map[name]Record)}
	c.leftOpen()
	c.index(history, pipelines)
	c.writes(history)
	c.reads(history)
	c.liveness(history)
	for _, p := range pipelines {
		c.pipeline(p)
	}
	return c.problems
}

func (c *checker) report(kind Kind, format string, args ...any) { //nolint:forbidigo // as fmt takes them
	c.problems = append(c.problems, Problem{kind, fmt.Sprintf(format, args...)})
}

func (c *checker) leftOpen() {
	for _, tp := range c.logs.all() {
		if log := c.logs.Partitions[tp]; log.Stable < log.End {
			c.report(LeftOpen, "%v is stable up to %d of %d", tp, log.Stable, log.End)
		}
	}
	for _, group := range slices.Sorted(maps.Keys(c.logs.Groups)) {
		for _, tp := range c.logs.Groups[group].Pending {
			c.report(LeftOpen, "group %s has pending offsets for %v", group, tp)
		}
	}
}

// index finds each record of the topics that the run wrote to, and with that the duplicates.
func (c *checker) index(history []Event, pipelines []Pipeline) {
	written := make(map[string]bool)
	for _, e := range history {
		if e.Op == opSend {
			written[e.Topic] = true
		}
	}
	for _, p := range pipelines {
		for _, topic := range p.Outputs {
			written[topic] = true
		}
	}
	for _, tp := range c.logs.of(slices.Collect(maps.Keys(written))...) {
		for _, r := range c.logs.Partitions[tp].Records {
			if first, seen := c.visible[name{r.Topic, r.ID()}]; seen {
				c.report(Duplicate, "%v and %v", first, r)
			} else {
				c.visible[name{r.Topic, r.ID()}] = r
			}
		}
	}
}

// source is a sequence of records that must keep its order in one partition.
type source struct {
	from string
	to   semel.TopicPartition
}

// order holds the latest record of each source.
type order map[source]Record

func (c *checker) inOrder(o order, from string, r Record) {
	s := source{from, semel.TopicPartition{Topic: r.Topic, Partition: r.Partition}}
	if last, ok := o[s]; ok && r.Offset < last.Offset {
		c.report(Reordered, "%s sent %v before %v", from, last, r)
	}
	o[s] = r
}

// unexplained reports the records of topics that nothing accounts for.
func (c *checker) unexplained(topics []string, explained map[name]bool) {
	for _, tp := range c.logs.of(topics...) {
		for _, r := range c.logs.Partitions[tp].Records {
			if !explained[name{r.Topic, r.ID()}] {
				c.report(Phantom, "nothing accounts for %v", r)
			}
		}
	}
}

// reads checks that each reader was given a prefix of each log.
func (c *checker) reads(history []Event) {
	next := make(map[source]int)
	for _, e := range history {
		if e.Op != opRead {
			continue
		}
		s := source{e.Writer, semel.TopicPartition{Topic: e.Topic, Partition: e.Partition}}
		records := c.logs.Partitions[s.to].Records
		i, found := slices.BinarySearchFunc(records, e.Offset, func(r Record, offset int64) int { return int(r.Offset - offset) })
		switch {
		case !found || records[i].ID() != e.ID:
			c.report(Phantom, "%s read %q at %v@%d, which is not a committed record", e.Writer, e.ID, s.to, e.Offset)
			continue
		case i < next[s]:
			c.report(Duplicate, "%s went back to %v", e.Writer, records[i])
		case i > next[s]:
			c.report(Lost, "%s skipped %v", e.Writer, records[next[s]])
		}
		next[s] = i + 1
	}
}

func (c *checker) liveness(history []Event) {
	reached := make(map[string]bool)
	for _, e := range history {
		if e.Op == opReached {
			reached[e.ID] = true
		}
	}
	for _, e := range history {
		switch {
		case e.Op == opOverdue:
			c.report(Overdue, "%s, by more than %s", e.ID, e.Note)
		case e.Op == opGoal && !reached[e.ID]:
			c.report(NoProgress, "%s", e.ID)
		}
	}
}
