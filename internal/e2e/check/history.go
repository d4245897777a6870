// Package check judges a run. It takes the [History] of what clients did and were told,
// and the final [Logs] as franz-go reads them, and reports every broken promise:
//
//	history := check.NewHistory()
//	history.Send(check.Write{Writer: "p", Topic: "out", ID: "p-1"})
//	receipt, err := p.SendSync(ctx, semel.Message{Topic: "out", Value: []byte("p-1")})
//	history.Stored("p-1", receipt.Partition, receipt.Offset, err)
//	…
//	logs, err := check.ReadLogs(ctx, check.Through(kgoClient), []string{"out"}, nil)
//	require.Empty(t, check.Run(history.Events(), logs))
//
// A record's ID is its value up to the first space. Read-process-write loops need no
// history, as their input says what they must do: see [Pipeline].
package check

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/semel/semel"
)

// Outcome is what a client was told of a write.
type Outcome string

// The three outcomes. A write with no answer in the history is Unknown.
const (
	Done    Outcome = "done"
	NotDone Outcome = "not done"
	Unknown Outcome = "unknown"
)

// OutcomeOf returns what err claims.
func OutcomeOf(err error) Outcome {
	switch {
	case err == nil:
		return Done
	case errors.Is(err, semel.ErrUnknownOutcome):
		return Unknown
	}
	return NotDone
}

// Write is a record handed to a producer.
type Write struct {
	ID     string `json:",omitzero"` // unique in the run
	Topic  string `json:",omitzero"`
	Writer string `json:",omitzero"` // one writer's records must keep their order in each partition
	Txn    string `json:",omitzero"` // unique to one attempt at a transaction; empty outside one
}

// Event is one line of a history.
type Event struct {
	Op string
	Write
	Outcome   Outcome `json:",omitzero"`
	Partition int32   `json:",omitzero"`
	Offset    int64   `json:",omitzero"`
	Note      string  `json:",omitzero"`
}

const (
	opSend    = "send"
	opStored  = "stored"
	opAdrift  = "adrift"
	opCommit  = "commit"
	opEnded   = "ended"
	opRead    = "read"
	opOverdue = "overdue"
	opGoal    = "goal"
	opReached = "reached"
)

// History records events. It is safe for concurrent use. Record an intent before
// acting on it, and an answer after hearing it.
type History struct {
	mu     sync.Mutex
	events []Event
	file   *os.File
}

// NewHistory returns a history in memory.
func NewHistory() *History { return new(History) }

// Create returns a history in a new file, for a process that may be killed: each event
// is written before its method returns. A write error panics, as a history with holes proves nothing.
func Create(path string) (*History, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return &History{file: file}, err
}

// Load reads files made by Create. It ignores a last line that a kill cut short.
func Load(paths ...string) ([]Event, error) {
	var events []Event
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
			var e Event
			if err := json.Unmarshal(line, &e); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			events = append(events, e)
		}
	}
	return events, nil
}

// Events returns the events of a history in memory.
func (h *History) Events() []Event {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.events)
}

// Send records that w is about to be sent.
func (h *History) Send(w Write) { h.add(Event{Op: opSend, Write: w}) }

// Stored records the answer to a Send: a receipt, or an error.
func (h *History) Stored(id string, partition int32, offset int64, err error) {
	h.add(Event{Op: opStored, Write: Write{ID: id}, Outcome: OutcomeOf(err), Partition: partition, Offset: offset, Note: text(err)})
}

// Adrift records that a record's outcome was still unknown when its producer had to take
// a new producer ID. Kafka can fence an old epoch but not an old ID, so this record alone
// may be stored after later ones.
func (h *History) Adrift(id string) { h.add(Event{Op: opAdrift, Write: Write{ID: id}}) }

// Commit records that txn is about to be committed. Without it, txn must stay invisible.
func (h *History) Commit(txn string) { h.add(Event{Op: opCommit, Write: Write{Txn: txn}}) }

// Ended records an answer to a Commit. Every answer must hold, if there are several.
func (h *History) Ended(txn string, err error) {
	h.add(Event{Op: opEnded, Write: Write{Txn: txn}, Outcome: OutcomeOf(err), Note: text(err)})
}

// Read records that a read_committed reader, which began at the oldest record and
// never goes back, was given r.
func (h *History) Read(reader string, r semel.Record) {
	h.add(Event{Op: opRead, Write: Write{Writer: reader, Topic: r.Topic, ID: idOf(string(r.Value))}, Partition: r.Partition, Offset: r.Offset})
}

// Call records a call that has not returned by grace after ctx ends. Call the result
// when it returns. In a process that is frozen, grace must outlast the freeze.
func (h *History) Call(ctx context.Context, name string, grace time.Duration) (returned func()) {
	done := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-done:
		case <-time.After(grace):
			h.add(Event{Op: opOverdue, Write: Write{ID: name}, Note: grace.String()})
		}
	})
	return func() {
		stop()
		close(done)
	}
}

// Goal records something that must be Reached once the faults have stopped.
func (h *History) Goal(name string) { h.add(Event{Op: opGoal, Write: Write{ID: name}}) }

// Reached records that a Goal was met.
func (h *History) Reached(name string) { h.add(Event{Op: opReached, Write: Write{ID: name}}) }

func (h *History) add(e Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.file == nil {
		h.events = append(h.events, e)
	} else if err := json.NewEncoder(h.file).Encode(e); err != nil {
		panic(err)
	}
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
