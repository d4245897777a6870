package chaos

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/check"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/txn"
)

// write sends one record to each partition of the job's output.
func (w *worker) write(ctx context.Context, tx *txn.Tx, writer, attempt string) error {
	for partition := range int32(3) {
		id := fmt.Sprint(attempt, "/", partition)
		w.history.Send(check.Write{ID: id, Topic: w.job.output(), Writer: writer, Txn: attempt})
		if _, err := tx.Send(ctx, semel.Message{Topic: w.job.output(), Value: []byte(id), Partition: semel.At(partition)}); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) ended(attempt string, err error) {
	w.history.Ended(attempt, err)
	if err == nil {
		fmt.Println(attempt)
	}
}

// pool serves three callers with two members. The callers are impatient, as request handlers are.
func (w *worker) pool(ctx context.Context) error {
	pool, err := txn.NewPool(ctx, w.cluster, txn.Config{ID: w.ID, Timeout: timeout}, 2)
	if err != nil {
		return err
	}
	defer w.closeClient(pool)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var callers sync.WaitGroup
	for caller := range 3 {
		callers.Go(func() {
			writer := fmt.Sprint(w.Life, "/", caller)
			for n := 0; ctx.Err() == nil; n++ {
				if err := w.request(ctx, pool, writer, fmt.Sprint(writer, "/", n)); err != nil {
					fail(err)
				}
				time.Sleep(rand.N(4 * w.Pace))
			}
		})
	}
	callers.Wait()
	return context.Cause(ctx)
}

func (w *worker) request(ctx context.Context, pool *txn.Pool, writer, attempt string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout/2)
	defer cancel()
	defer w.history.Call(ctx, attempt, grace)()
	err := pool.Do(ctx, func(tx *txn.Tx) error {
		if err := w.write(ctx, tx, writer, attempt); err != nil {
			return err
		}
		w.history.Commit(attempt)
		return nil
	})
	w.ended(attempt, err)
	if !errors.Is(err, semel.ErrFenced) && (ctx.Err() != nil || errors.Is(err, semel.ErrUnknownOutcome)) {
		return nil
	}
	return w.unlessRetriable(err)
}

// twoPhase stores each prepared transaction's token in a file before it commits. Whatever happens then,
// that transaction must be committed, by this process or the next.
func (w *worker) twoPhase(ctx context.Context) error {
	checkpoint := filepath.Join(w.Dir, w.ID+".checkpoint")
	stored, err := os.ReadFile(checkpoint)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	attempt, token, _ := strings.Cut(string(stored), "\n")
	p, err := txn.NewProducer(ctx, w.cluster, txn.Config{ID: w.ID, Timeout: 2 * kafka.Patience, Recover: token})
	if err != nil {
		return mustNotBeFenced(err)
	}
	defer w.closeClient(p)
	if token != "" {
		w.history.Ended(attempt, nil)
	}
	// A stop waits for the transaction in hand, since Close would leave a prepared one open.
	for n := 0; ctx.Err() == nil; n++ {
		if err := w.commitInTwoPhases(context.WithoutCancel(ctx), p, checkpoint, fmt.Sprint(w.Life, "/", n)); err != nil {
			return mustNotBeFenced(err)
		}
		time.Sleep(rand.N(2 * w.Pace))
	}
	return nil
}

// mustNotBeFenced hides ErrFenced from the supervisor's leniency, for jobs that have no excuse for it.
func mustNotBeFenced(err error) error {
	if errors.Is(err, semel.ErrFenced) {
		return errors.New(err.Error())
	}
	return err
}

func (w *worker) commitInTwoPhases(ctx context.Context, p *txn.Producer, checkpoint, attempt string) error {
	tx, err := p.Begin(ctx)
	if err != nil {
		return w.unlessRetriable(err)
	}
	var token string
	if err = w.write(ctx, tx, w.ID, attempt); err == nil {
		token, err = tx.Prepare(ctx)
	}
	if err != nil {
		return errors.Join(w.unlessRetriable(err), w.unlessRetriable(tx.Abort(ctx)))
	}
	w.history.Commit(attempt)
	if err := os.WriteFile(checkpoint+".next", []byte(attempt+"\n"+token), 0o644); err != nil {
		return err
	}
	if err := os.Rename(checkpoint+".next", checkpoint); err != nil {
		return err
	}
	err = commit(ctx, tx)
	w.ended(attempt, err)
	return err
}
