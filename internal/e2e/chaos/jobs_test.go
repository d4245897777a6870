package chaos

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/contrib/pebble"
	"github.com/semel/semel/internal/e2e/check"
	"github.com/semel/semel/txn"
)

// job is one way to use semel. Those with a model read the input, as a group named after the job.
// The sink and the relay pass it through a database. The others write records of their own, keep a history,
// and print a line for each commit.
type job struct {
	name      string
	processes int
	run       func(*worker, context.Context) error
	model     func(job) check.Pipeline
	rejects   bool
	sasl      bool
}

var jobs = []job{
	{name: "processor", processes: 2, run: (*worker).process, model: copied, sasl: true},
	{name: "loop", processes: 2, run: (*worker).loop, model: copied},
	{name: "stateful", processes: 2, run: (*worker).count, model: counted, rejects: true},
	{name: "kip848", processes: 2, run: (*worker).countInKIP848Group, model: counted, rejects: true},
	{name: "pool", processes: 1, run: (*worker).pool},
	{name: "twophase", processes: 1, run: (*worker).twoPhase},
	{name: sink, processes: 2, run: (*worker).sink},
	{name: relay, processes: 2, run: (*worker).relay, sasl: true},
}

func (j job) output() string      { return j.name + "-out" }
func (j job) deadLetters() string { return j.name + "-dead" }

func (j job) outputs() []string {
	if j.name == sink {
		return nil
	}
	if j.rejects {
		return []string{j.output(), j.deadLetters()}
	}
	return []string{j.output()}
}

// copies are two, on different partitions more often than not, so that a torn transaction would show.
func copies(topic string, in semel.Record) [2]semel.Message {
	return [2]semel.Message{
		{Topic: topic, Key: in.Key, Value: in.Value},
		{Topic: topic, Key: fmt.Appendf(nil, "%s-twin", in.Key), Value: fmt.Appendf(nil, "%s-twin", in.Value)},
	}
}

func copied(j job) check.Pipeline {
	return check.Pipeline{Group: j.name, Inputs: []string{input}, Outputs: j.outputs(), Transform: func(in check.Record) []check.Output {
		return []check.Output{{Topic: j.output(), Value: in.Value}, {Topic: j.output(), Value: in.Value + "-twin"}}
	}}
}

func (w *worker) processorConfig() txn.ProcessorConfig {
	return txn.ProcessorConfig{
		ID: w.ID, Group: w.Job, Topics: []string{input}, TransactionTimeout: timeout, Consumer: consumer.Config{SessionTimeout: timeout},
	}
}

func (w *worker) runProcessor(ctx context.Context, config txn.ProcessorConfig, handler txn.Handler) error {
	processor, err := txn.NewProcessor(w.cluster, config, handler)
	if err != nil {
		return err
	}
	defer w.history.Call(ctx, w.Life+" Run", 2*grace)()
	return processor.Run(ctx)
}

func (w *worker) process(ctx context.Context) error {
	return w.runProcessor(ctx, w.processorConfig(), func(ctx context.Context, in semel.Record, out *txn.Output) error {
		both := copies(w.job.output(), in)
		return errors.Join(out.Send(ctx, both[0]), out.Send(ctx, both[1]))
	})
}

// loop is written by hand, and is a dynamic member, so each of its restarts is a rebalance.
func (w *worker) loop(ctx context.Context) error {
	p, err := txn.NewProducer(ctx, w.cluster, txn.Config{ID: w.ID, Timeout: timeout})
	if err != nil {
		return err
	}
	defer w.closeClient(p)
	c, err := consumer.New(ctx, w.cluster, consumer.Config{
		Group: w.Job, Topics: []string{input}, Commits: consumer.InTransaction, SessionTimeout: timeout,
	})
	if err != nil {
		return err
	}
	defer w.closeClient(c)
	for {
		batch, err := c.Poll(ctx)
		if err != nil {
			return err
		}
		tx, err := p.Begin(ctx)
		if err == nil {
			for in := range batch.All() {
				for _, m := range copies(w.job.output(), in) {
					_, _ = tx.Send(ctx, m) // a failure must make Commit abort
				}
			}
			_ = tx.SendOffsets(ctx, batch)
			err = commit(ctx, tx)
		}
		if err := w.unlessRetriable(err); err != nil {
			return err
		}
	}
}

// commit asks until it has an answer.
func commit(ctx context.Context, tx *txn.Tx) error {
	for {
		if err := tx.Commit(ctx); !errors.Is(err, semel.ErrUnknownOutcome) || errors.Is(err, semel.ErrFenced) || ctx.Err() != nil {
			return err
		}
	}
}

func (w *worker) unlessRetriable(err error) error {
	if semel.Retriable(err) {
		w.cluster.Logger.Info("going on", "error", err)
		return nil
	}
	return err
}

const store = "counts"

func poisonous(value string) bool { return strings.HasSuffix(value, "13") }

// count keeps its store on disk, in a directory that the worker's next process takes over.
func (w *worker) count(ctx context.Context) error {
	disk, err := pebble.Open(filepath.Join(w.Dir, w.ID+".pebble"), pebble.Config{CacheBytes: 1 << 20, Logger: w.cluster.Logger})
	if err != nil {
		return err
	}
	config := w.processorConfig()
	config.Backend = disk
	err = w.countWith(ctx, config)
	if closing := disk.Close(); closing != nil {
		return closing // alone, or an error that the supervisor allows would hide it
	}
	return err
}

func (w *worker) countInKIP848Group(ctx context.Context) error {
	config := w.processorConfig()
	config.Consumer.Protocol = consumer.KIP848
	return w.countWith(ctx, config)
}

// countWith numbers each key's records in a store, on several workers. It rejects some records only after it
// has counted and sent them, so a rejection that left a trace would show in the key's next number.
func (w *worker) countWith(ctx context.Context, config txn.ProcessorConfig) error {
	config.Workers, config.Stores, config.DeadLetterTopic = 3, []string{store}, w.job.deadLetters()
	return w.runProcessor(ctx, config, func(ctx context.Context, in semel.Record, out *txn.Output) error {
		counts := out.Store(store)
		stored, err := counts.Get(in.Key)
		if err != nil {
			return err
		}
		count, _ := strconv.Atoi(string(stored)) // 0 if absent
		next := strconv.Itoa(count + 1)
		numbered := semel.Message{Topic: w.job.output(), Key: in.Key, Value: fmt.Appendf(nil, "%s %s", in.Value, next)}
		err = errors.Join(counts.Put(in.Key, []byte(next)), out.Send(ctx, numbered))
		if err == nil && poisonous(string(in.Value)) {
			return txn.Reject(errors.New("unlucky"))
		}
		return err
	})
}

func counted(j job) check.Pipeline {
	counts, states := map[string]int{}, [partitions]map[string]string{}
	for i := range states {
		states[i] = map[string]string{}
	}
	return check.Pipeline{
		Group: j.name, Inputs: []string{input}, Outputs: j.outputs(), Changelog: j.name + "-" + store + "-changelog",
		State: func(partition int32) map[string]string { return states[partition] },
		Transform: func(in check.Record) []check.Output {
			if poisonous(in.Value) {
				return []check.Output{{Topic: j.deadLetters(), Value: in.Value}}
			}
			counts[in.Key]++
			states[in.Partition][in.Key] = strconv.Itoa(counts[in.Key])
			return []check.Output{{Topic: j.output(), Value: fmt.Sprint(in.Value, " ", counts[in.Key])}}
		},
	}
}
