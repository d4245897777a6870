package sim

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/txn"
)

// checkpoint is what a sink keeps on its disk.
type checkpoint struct{ token, txn string }

// twoPhase has a sink prepare, store the token and commit, and recover after each crash.
func twoPhase(w *world) {
	var wanted atomic.Int64
	var disk checkpoint
	wanted.Store(3 + w.dice.Int64N(3))
	w.maybeRead(w.serve(&service{name: "sink", alone: true, main: func(p *process) error {
		client, err := p.recover(&disk)
		if err != nil {
			return err
		}
		writer := p.writer(0)
		err = writer.repeat(&wanted, func(name string) error { return writer.checkpoint(client, &disk, name) })
		return errors.Join(err, p.close(client.Close))
	}}))
}

func (p *process) recover(disk *checkpoint) (*txn.Producer, error) {
	config := p.txnConfig()
	config.Recover = disk.token
	client, err := p.newProducer(config)
	switch {
	case disk.token == "":
	case err == nil:
		p.trace.count("prepared transaction recovered")
		p.history.Ended(disk.txn, nil)
	case errors.Is(err, semel.ErrAborted):
		p.trace.count("prepared transaction reported lost")
		p.history.Ended(disk.txn, err)
		*disk = checkpoint{}
	}
	return client, err
}

func (w *writer) checkpoint(client *txn.Producer, disk *checkpoint, name string) error {
	tx, err := w.begin(client, name)
	if err != nil {
		return err
	}
	var token string
	err = w.call(w.dice, "Prepare "+name, func(ctx context.Context) error {
		token, err = tx.Prepare(ctx)
		return err
	})
	if w.mayCrash(); err != nil || w.crashed.Load() {
		return errors.Join(err, w.call(w.dice, "Abort "+name, tx.Abort), w.ctx.Err())
	}
	w.history.Commit(name)
	*disk = checkpoint{token, name}
	w.think(w.ctx, w.dice)
	w.mayCrash()
	if err = w.commit(tx, name); errors.Is(err, semel.ErrAborted) && !w.crashed.Load() {
		*disk = checkpoint{}
	}
	return err
}

// mayCrash crashes between two calls, where no request would, and may stay down past the timeout.
func (w *writer) mayCrash() {
	if w.storm.harsh && w.dice.oneIn(4) && w.storm.spend() {
		w.downtime = pick(w.dice, 0, w.txnTimeout+time.Second)
		w.trace.note(w.name, "crashes")
		w.crash()
	}
}
