package process

import (
	"errors"
	"fmt"
	"sync"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/internal/send"
)

// workspace is what a task has done since the committer last took from it, followed by
// the draft of the handler call in progress.
type workspace struct {
	pipe   *send.Producer // nil in a Sandbox
	client *cluster.Client

	// The worker sets these without the lock, between calls, when no Output can get at them.
	active *Output
	at     span
	failed error // fails the call, even if the handler ignores it

	mu     sync.Mutex
	broken bool // a store has failed, which is no reason to reject a record
	closed bool

	stage       *stage
	keptRecords int // of stage; the rest is the draft
	stores      []store
	drafts      []*entry
	draftBytes  int
	inputs      []progress

	processed, rejected  int64
	keptBytes, announced int
	dirty                bool // the committer knows that there is something to take

	sent []semel.Message // in a Sandbox
}

// span names the input records of one handler call.
type span struct {
	first, last int64
	input       int32
}

func (s span) describe(tp semel.TopicPartition) string {
	if s.first == s.last {
		return fmt.Sprintf("the record at offset %d of %v", s.first, tp)
	}
	return fmt.Sprintf("the records at offsets %d to %d of %v", s.first, s.last, tp)
}

// progress is how far one input partition has been handled.
type progress struct {
	moved    bool
	position semel.Position
	part     *read.Part // if set, the position follows its record at last
	last     int64
}

func (p *progress) advance(part *read.Part, last int64) { p.moved, p.part, p.last = true, part, last }
func (p *progress) finish(end semel.Position)           { p.moved, p.part, p.position = true, nil, end }

func (ws *workspace) open(out *Output, at span) {
	out.ws, ws.active, ws.at, ws.failed = ws, out, at, nil
}

func (ws *workspace) isBroken() bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.broken
}

var errGone = errors.New("the partition has gone to another instance, or the Processor has stopped")

// keep ends the call and adds its draft to what is done. The caller holds the lock.
func (ws *workspace) keep() error {
	switch ws.active.over = true; {
	case ws.closed:
		return errGone
	case ws.failed != nil:
		return fmt.Errorf("it ignored this error: %w", ws.failed)
	}
	if ws.stage != nil {
		ws.keptRecords = len(ws.stage.records)
	}
	for _, e := range ws.drafts {
		e.keep(ws.at)
	}
	ws.drafts, ws.keptBytes, ws.draftBytes = ws.drafts[:0], ws.keptBytes+ws.draftBytes, 0
	return nil
}

// discard ends the call and drops its draft.
func (ws *workspace) discard() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.active != nil {
		ws.active.over = true
	}
	if ws.stage != nil {
		ws.stage.truncate(ws.keptRecords)
	}
	for _, e := range ws.drafts {
		e.drafted = false
	}
	ws.drafts, ws.draftBytes = ws.drafts[:0], 0
}

// cut is what one task puts in one transaction.
type cut struct {
	task                *task
	stage               *stage // or nil
	offsets             semel.Offsets
	changelogEnds       []int // for each store, the number of records up to its last; 0 if it has none
	processed, rejected int64
}

// take removes what is done, and returns it with the bytes that had been announced.
// The stores' changes stay readable as flushing until they are applied.
func (t *task) take() (c cut, announced int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c = cut{task: t, stage: t.stage, offsets: semel.Offsets{}, processed: t.processed, rejected: t.rejected}
	announced = t.announced
	if t.stage != nil {
		t.stage = t.stage.splitOff(t.keptRecords)
	}
	t.keptRecords, t.keptBytes, t.announced, t.processed, t.rejected, t.dirty = 0, 0, 0, 0, 0, false
	for i := range t.stores {
		t.stores[i].flushing, t.stores[i].changed = t.stores[i].changed, nil
	}
	for i, e := range t.drafts {
		t.drafts[i] = e.moveDraft()
	}
	for i := range t.inputs {
		p := &t.inputs[i]
		if p.part != nil {
			p.finish(p.part.After(p.last))
		}
		if p.moved {
			c.offsets[t.grants[i].TopicPartition], p.moved = p.position, false
		}
	}
	return c, announced
}

// close makes the workspace refuse everything, and closes its stores.
func (ws *workspace) close() (err error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.closed = true
	for i := range ws.stores {
		if s := &ws.stores[i]; s.shard != nil {
			err = errors.Join(err, s.shard.Close())
			s.shard = nil
		}
	}
	return err
}
