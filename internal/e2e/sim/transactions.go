package sim

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/check"
	"github.com/semel/semel/txn"
)

func (p *process) txnConfig() txn.Config {
	return txn.Config{ID: p.service.name, Timeout: p.txnTimeout, Producer: p.producerConfig()}
}

func (p *process) newProducer(config txn.Config) (client *txn.Producer, err error) {
	err = p.call(p.dice, "NewProducer", func(ctx context.Context) error {
		client, err = txn.NewProducer(ctx, p.kafka, config)
		return err
	})
	return client, err
}

// final reports whether err tells a program to stop. After any other, a client must be able to go on.
func final(err error) bool { return errors.Is(err, semel.ErrFenced) || errors.Is(err, semel.ErrClosed) }

// transactions has one producer commit some transactions, with Do or by hand.
func transactions(w *world) {
	var wanted atomic.Int64
	wanted.Store(3 + w.dice.Int64N(5))
	w.maybeRead(w.serve(&service{name: "t", main: func(p *process) error {
		client, err := p.newProducer(p.txnConfig())
		if err != nil {
			return err
		}
		writer := p.writer(0)
		err = writer.repeat(&wanted, func(name string) error {
			if writer.dice.oneIn(2) {
				return writer.do(client.Do, name)
			}
			return writer.byHand(client, name)
		})
		return errors.Join(err, p.close(client.Close))
	}}))
}

// pool has several goroutines share a Pool.
func pool(w *world) {
	var wanted atomic.Int64
	wanted.Store(4 + w.dice.Int64N(5))
	size := 2 + w.dice.IntN(2)
	w.maybeRead(w.serve(&service{name: "pool", main: func(p *process) error {
		var client *txn.Pool
		err := p.call(p.dice, "NewPool", func(ctx context.Context) (err error) {
			client, err = txn.NewPool(ctx, p.kafka, p.txnConfig(), size)
			return err
		})
		if err != nil {
			return err
		}
		var writers sync.WaitGroup
		errs := make([]error, 3)
		for n := range errs {
			writer := p.writer(n)
			writers.Go(func() {
				errs[n] = writer.repeat(&wanted, func(name string) error { return writer.do(client.Do, name) })
			})
		}
		writers.Wait()
		return errors.Join(errors.Join(errs...), p.close(client.Close))
	}}))
}

// repeat runs transactions until enough have committed.
func (w *writer) repeat(wanted *atomic.Int64, transact func(name string) error) error {
	for n := 1; wanted.Load() > 0 && w.ctx.Err() == nil; n++ {
		name := fmt.Sprintf("%s/%d", w.name, n)
		err := transact(name)
		w.trace.count("transaction " + string(check.OutcomeOf(err)))
		w.expectSuccess(name, err)
		switch {
		case err == nil:
			wanted.Add(-1)
		case final(err):
			return err
		case !errors.Is(err, errOnPurpose):
			sleep(w.ctx, pauseAfterError)
		}
	}
	return nil
}

// fill sends a transaction's records, ignoring errors. Now and then it asks for an abort.
func (w *writer) fill(tx *txn.Tx, name string) error {
	for range pick(w.dice, 0, 1, 2, 3, 4, 6) {
		_ = w.send(tx.Send, name) // Commit must notice
		if w.dice.oneIn(3) {
			w.think(w.ctx, w.dice)
		}
	}
	if w.dice.oneIn(6) {
		return errOnPurpose
	}
	w.think(w.ctx, w.dice)
	return nil
}

func (w *writer) do(do func(context.Context, func(*txn.Tx) error) error, name string) error {
	ctx, cancel := context.WithTimeout(w.ctx, w.patienceFor(w.dice))
	defer cancel()
	returned := w.history.Call(ctx, name+" Do", grace)
	err := do(ctx, func(tx *txn.Tx) error {
		returned() // the time in here is ours
		err := w.fill(tx, name)
		if err == nil {
			w.history.Commit(name)
		}
		returned = w.history.Call(ctx, name+" Do", grace)
		return err
	})
	returned()
	w.trace.result(w.name, "Do "+name, err)
	w.history.Ended(name, err)
	return err
}

func (w *writer) begin(client *txn.Producer, name string) (tx *txn.Tx, err error) {
	err = w.call(w.dice, "Begin "+name, func(ctx context.Context) error {
		tx, err = client.Begin(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err = w.fill(tx, name); err != nil {
		return nil, errors.Join(err, w.call(w.dice, "Abort "+name, tx.Abort))
	}
	return tx, nil
}

func (w *writer) byHand(client *txn.Producer, name string) error {
	tx, err := w.begin(client, name)
	if err != nil {
		return err
	}
	w.history.Commit(name)
	if w.storm.harsh && w.dice.oneIn(8) && w.storm.spend() {
		return w.commitWhileClosing(client, tx, name)
	}
	return w.commit(tx, name)
}

// commitWhileClosing has Close race with Commit, both under a context that ends at any moment.
func (w *writer) commitWhileClosing(client *txn.Producer, tx *txn.Tx, name string) error {
	w.trace.count("closed during a commit")
	ctx, cancel := context.WithTimeout(w.ctx, w.dice.upTo(20*time.Millisecond))
	defer cancel()
	delay := w.dice.upTo(10 * time.Millisecond)
	var closing sync.WaitGroup
	closing.Go(func() {
		sleep(ctx, delay)
		_ = w.within(ctx, time.Minute, "Close", client.Close) // Commit tells the outcome
	})
	w.history.Ended(name, w.within(ctx, time.Minute, "Commit "+name, tx.Commit))
	closing.Wait()
	return w.commit(tx, name)
}

// commit asks again after an unknown outcome, unless it tires of that.
func (w *writer) commit(tx *txn.Tx, name string) error {
	for {
		err := w.call(w.dice, "Commit "+name, tx.Commit)
		w.history.Ended(name, err)
		if check.OutcomeOf(err) != check.Unknown || final(err) || w.ctx.Err() != nil || w.dice.oneIn(4) {
			return err
		}
	}
}
