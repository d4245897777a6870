package process

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
)

// worker runs the handler on one task's input at a time.
type worker struct {
	*run
	outputs []Output       // unused ones; each call gets its own, so that a kept one stays invalid
	records []semel.Record // gathered for a batch handler

	task  *task
	input pending
	slot  int   // of the input in task.inputs
	at    span  // what the handler is working on
	begun bool  // the handler has been called in this turn
	turn  int64 // the number of cuts when the turn began
}

func (r *run) workLoop() {
	w := worker{run: r}
	for {
		if w.task, w.input = r.take(); w.task == nil {
			return
		}
		w.takeTurn()
	}
}

// takeTurn handles a part, or as much of it as is fair.
func (w *worker) takeTurn() {
	t, part := w.task, w.input.Part
	w.slot = slices.Index(t.grants, part.Grant)
	w.turn, w.begun, w.records = w.cuts.Load(), false, w.records[:0]
	returned := false
	defer func() {
		if !returned {
			w.abandon(panicError(recover()))
		}
		clear(w.records[:cap(w.records)])
		w.putBack(t, w.input)
		w.task, w.input = nil, pending{}
	}()
	each := w.handleRecord
	if w.handler.Batch != nil {
		each = w.gather
	}
	if part.Each(each) && w.handleGathered() {
		t.mu.Lock()
		t.inputs[w.slot].finish(part.End)
		w.announce(0)
		t.mu.Unlock()
		w.input = pending{}
	}
	returned = true
}

func panicError(value any) error { //nolint:forbidigo // what recover returns
	switch value := value.(type) {
	case nil:
		return errors.New("it called runtime.Goexit")
	case error:
		return fmt.Errorf("panic: %w\n%s", value, debug.Stack())
	default:
		return fmt.Errorf("panic: %v\n%s", value, debug.Stack())
	}
}

func (w *worker) handleRecord(record semel.Record) bool {
	if record.Offset < w.input.from {
		return true
	}
	out := w.begin(record.Offset, record.Offset)
	if out == nil {
		return false
	}
	err := w.handler.Record(w.task.ctx, record, out)
	if err == nil {
		err = w.keep(1, false)
	}
	return err == nil || w.rejectOrStop(&record, err)
}

func (w *worker) gather(record semel.Record) bool {
	if record.Offset < w.input.from {
		return true
	}
	alone := record.Offset < w.input.aloneUntil || w.suspect(record.Offset) != nil
	if alone && !w.handleGathered() {
		return false
	}
	w.records = append(w.records, record)
	return len(w.records) < w.config.batchRecords && !alone || w.handleGathered()
}

func (w *worker) handleGathered() bool {
	records := w.records
	w.records = w.records[:0]
	return len(records) == 0 || w.handleBatch(records)
}

// handleBatch gives the handler a slice of its own, which it may keep or reorder.
func (w *worker) handleBatch(records []semel.Record) bool {
	out := w.begin(records[0].Offset, records[len(records)-1].Offset)
	if out == nil {
		return false
	}
	err := w.handler.Batch(w.task.ctx, slices.Clone(records), out)
	if err == nil {
		err = w.keep(len(records), false)
	}
	switch {
	case err == nil:
		return true
	case len(records) == 1:
		return w.rejectOrStop(&records[0], err)
	case !Rejected(err):
		w.abandon(err)
		return false
	}
	w.task.discard()
	w.input.aloneUntil = w.at.last + 1 // in case the turn ends first
	for i := range records {
		if !w.handleBatch(records[i : i+1]) {
			return false
		}
	}
	return true
}

// outputSlab is how many Outputs are allocated at a time.
const outputSlab = 256

// begin returns the Output for the records at these offsets, or nil if the turn is over.
func (w *worker) begin(first, last int64) *Output {
	t := w.task
	if w.staged.Load() >= w.stageLimit.Load() {
		w.awaitRoom(t)
	}
	if cuts := w.cuts.Load(); cuts != w.turn && w.begun {
		if w.turn = cuts; w.othersWaiting() {
			return nil
		}
	}
	if t.stopping.Load() || w.input.Grant.Ended() {
		t.stopping.Store(true)
		return nil
	}
	w.begun, w.at = true, span{input: int32(w.slot), first: first, last: last}
	if refused := w.suspect(first); refused != nil && refused.first == refused.last {
		t.stopping.Store(true)
		w.fail(refused)
		return nil
	}
	if len(w.outputs) == 0 {
		w.outputs = make([]Output, outputSlab)
	}
	out := &w.outputs[0]
	w.outputs = w.outputs[1:]
	t.open(out, w.at)
	return out
}

func (r *run) awaitRoom(t *task) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.staged.Load() >= r.stageLimit.Load() && !t.stopping.Load() {
		cluster.Signal(r.wakeCommitter)
		r.room.Wait()
	}
}

// keep makes the call's outputs and state changes part of the next transaction, and its records done.
func (w *worker) keep(records int, rejected bool) error {
	t := w.task
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.keep(); err != nil {
		return err
	}
	if rejected {
		t.rejected += int64(records)
	} else {
		t.processed += int64(records)
	}
	w.input.from = w.at.last + 1
	t.inputs[w.slot].advance(w.input.Part, w.at.last)
	w.announce(announceBytes)
	return nil
}

// announceBytes is how much a task may stage before it tells the run, so that records share no counter.
const announceBytes = 16 << 10

// announce tells the committer of the task's progress. The caller holds the task's lock.
func (w *worker) announce(above int) {
	t := w.task
	if news := t.keptBytes - t.announced; news > above {
		t.announced = t.keptBytes
		w.staged.Add(int64(news))
	}
	if !t.dirty {
		t.dirty = true
		w.mu.Lock()
		if w.dirty = append(w.dirty, t); len(w.dirty) == 1 {
			cluster.Signal(w.wakeCommitter)
		}
		w.mu.Unlock()
	}
}

// rejectOrStop dead-letters a rejected record and reports true, or else stops the task.
func (w *worker) rejectOrStop(record *semel.Record, err error) bool {
	t := w.task
	reason, rejected := errors.AsType[rejection](err)
	switch {
	case !rejected || w.polling.Err() != nil || t.ctx.Err() != nil: // after cancellation the record may be fine
	case t.isBroken():
	case w.config.DeadLetterTopic == "":
		err = fmt.Errorf("ProcessorConfig.DeadLetterTopic is not set: %w", err)
	default:
		t.discard()
		out := new(Output)
		t.open(out, w.at)
		_ = out.Send(t.ctx, new(deadLetter(&w.config, record, reason))) // keep returns its error
		keepErr := w.keep(1, true)
		if keepErr == nil {
			return true
		}
		err = fmt.Errorf("its dead letter: %w", keepErr)
	}
	w.abandon(err)
	return false
}

// abandon drops the call in progress and stops the task, and the run too unless that is what interrupted the handler.
func (w *worker) abandon(err error) {
	t := w.task
	t.discard()
	t.stopping.Store(true)
	interrupted := w.user.Err() != nil && (Rejected(err) || errors.Is(err, w.user.Err()) || errors.Is(err, context.Canceled))
	if t.ctx.Err() == nil && !interrupted {
		w.fail(fmt.Errorf("handling %s: %w", w.at.describe(w.input.Grant.TopicPartition), err))
	}
}
