package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/settings"
	"github.com/semel/semel/internal/transact"
)

// transactions is the order in which the binding's calls must come.
type transactions struct {
	session *transact.Session           // nil without transactional.id
	taking  atomic.Pointer[transact.Tx] // the transaction, while it takes messages

	calls       sync.Mutex // held through each call, and guards the rest
	initialized bool
	tx          *transact.Tx
	began       time.Time
	ending      string     // the call that timed out, and must be repeated
	outcome     chan error // of that call's work, if it is still going on
}

// transact runs one call. As in the binding, ctx may be nil and only its deadline counts.
func (p *Producer) transact(ctx context.Context, call func(context.Context) error) error {
	switch {
	case p.IsClosed():
		return errClosed
	case p.session == nil:
		return Error{code: ErrNotConfigured, text: "The Transactional API requires transactional.id to be configured"}
	}
	deadline := time.Now().Add(settings.Never)
	if ctx != nil {
		if d, set := ctx.Deadline(); set {
			deadline = d
		}
	}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	p.calls.Lock()
	defer p.calls.Unlock()
	if p.noticeFencing(); p.fatal.Load() != nil {
		return p.GetFatalError()
	}
	return call(ctx)
}

func (p *Producer) noticeFencing() {
	if err := p.session.Err(); errors.Is(err, semel.ErrFenced) {
		_ = p.die(translate(err)) // it is sent as an event
	}
}

func outOfOrder(advice string) error {
	return Error{code: ErrState, text: "Operation not valid in this state: " + advice}
}

func timedOut(cause error) Error {
	return Error{code: ErrTimedOut, text: ErrTimedOut.String() + ": " + settings.Reword(cause.Error()), retriable: true}
}

// verdict tells the program what to do about a transaction's error.
func (p *Producer) verdict(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, semel.ErrClosed):
		return errClosed
	case errors.Is(err, semel.ErrFenced):
		return p.die(translate(err))
	case errors.Is(err, semel.ErrAborted):
		e := translate(err)
		e.mustAbort = true
		return e
	case errors.Is(err, semel.ErrUnknownOutcome) || semel.Retriable(err):
		return timedOut(err)
	case errors.Is(err, cluster.ErrNotSent): // a refused connection, which new credentials may mend
		return translate(err)
	}
	return p.die(translate(err))
}

// InitTransactions fences earlier holders of transactional.id, and ends their open transaction.
// Without a deadline it tries for the transaction timeout and twice socket.timeout.ms.
func (p *Producer) InitTransactions(ctx context.Context) error {
	return p.transact(ctx, func(ctx context.Context) error {
		if p.initialized {
			return outOfOrder("InitTransactions has succeeded already")
		}
		err := p.session.Init(ctx)
		p.initialized = err == nil
		return p.verdict(err)
	})
}

// BeginTransaction starts a transaction. Produce works only inside one.
func (p *Producer) BeginTransaction() error {
	return p.transact(context.Background(), func(ctx context.Context) error {
		switch {
		case !p.initialized:
			return outOfOrder("call InitTransactions first")
		case p.ending != "":
			return p.conflict()
		case p.tx != nil && p.tx.Err() != nil:
			return p.verdict(p.tx.Err())
		case p.tx != nil:
			return outOfOrder("a transaction is open: commit or abort it first")
		}
		tx, err := p.session.Begin(ctx, false)
		if err == nil {
			p.tx, p.began = tx, time.Now()
			p.taking.Store(tx)
		}
		return p.verdict(err)
	})
}

func (p *Producer) conflict() error {
	return Error{code: ErrConflict, text: p.ending + " timed out and is still in progress: call it again", retriable: true}
}

func (p *Producer) checkOpen(call string) error {
	switch {
	case p.tx == nil:
		return outOfOrder("no transaction is open")
	case p.ending != "" && p.ending != call:
		return p.conflict()
	}
	return nil
}

// SendOffsetsToTransaction adds the next offsets to read, and skips negative ones. From then on
// the consumer makes no automatic commits, since those would cover aborted work.
func (p *Producer) SendOffsetsToTransaction(ctx context.Context, offsets []TopicPartition, consumerMetadata *ConsumerGroupMetadata) error {
	return p.transact(ctx, func(ctx context.Context) error {
		if consumerMetadata == nil {
			return invalid("the ConsumerGroupMetadata is nil")
		}
		if err := p.checkOpen("SendOffsetsToTransaction"); err != nil {
			return err
		}
		next := offsetsOf(offsets)
		if c := consumerMetadata.consumer; c != nil {
			if err := c.enlist(next, p.began); err != nil {
				p.tx.Fail(err)
				return p.verdict(p.tx.Err())
			}
		}
		return p.verdict(p.tx.SendOffsets(ctx, next, consumerMetadata.member(next)))
	})
}

// CommitTransaction flushes and commits. If any message has failed, the error has TxnRequiresAbort.
// After a retriable error the commit goes on: call it again for the answer.
func (p *Producer) CommitTransaction(ctx context.Context) error {
	return p.finish(ctx, "CommitTransaction", func(tx *transact.Tx) error {
		await(p.life, func() bool { return p.busyTopics.Load() == 0 || tx.Err() != nil })
		return tx.Commit(context.Background())
	})
}

// AbortTransaction purges the transaction's messages and aborts it. It does not rewind any consumer.
func (p *Producer) AbortTransaction(ctx context.Context) error {
	return p.finish(ctx, "AbortTransaction", func(tx *transact.Tx) error {
		p.purgeBacklog(errPurged)
		err := tx.Abort(context.Background(), errPurged)
		p.awaitBacklog(p.life)
		switch {
		case !tx.Settled():
			return fmt.Errorf("%w: the coordinator has not confirmed the abort", semel.ErrUnknownOutcome)
		case errors.Is(err, semel.ErrFenced) || !errors.Is(err, semel.ErrAborted):
			return err
		}
		return nil
	})
}

// finish runs end in the background, so that a deadline stops only the wait for it.
func (p *Producer) finish(ctx context.Context, call string, end func(*transact.Tx) error) error {
	return p.transact(ctx, func(ctx context.Context) error {
		if err := p.checkOpen(call); err != nil {
			return err
		}
		if !p.awaitInbox(ctx) {
			return timedOut(errors.New("messages are still waiting in ProduceChannel"))
		}
		if p.ending = call; p.outcome == nil {
			p.parking.Lock()
			p.taking.Store(nil)
			p.parking.Unlock()
			tx, outcome := p.tx, make(chan error, 1)
			p.outcome = outcome
			go func() { outcome <- end(tx) }()
		}
		select {
		case err := <-p.outcome:
			return p.finished(ctx, err)
		case <-ctx.Done():
			return timedOut(errors.New(call + " goes on: call it again for the answer"))
		}
	})
}

func (p *Producer) finished(ctx context.Context, err error) error {
	if p.outcome = nil; !errors.Is(err, semel.ErrUnknownOutcome) {
		p.ending = ""
	}
	if err == nil {
		p.tx = nil
	}
	if p.unreported.Load() > 0 { // programs expect the transaction's reports to be on their channels by now
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = p.pipe.Callbacks.Wait(ctx) // a channel that is not read must not hide the outcome
	}
	return p.verdict(err)
}
