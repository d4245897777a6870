package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/internal/transact"
)

// run is a Processor from one InitProducerId to the stop or failure that follows.
type run struct {
	*Processor
	client     *cluster.Client
	session    *transact.Session
	input      *read.Consumer
	changelogs []changelog
	refusals   []*refusal
	refused    *refusal // what the committer failed with, if it is one
	queueLimit int      // bytes of input that may wait for workers

	user    context.Context // Run's
	polling context.Context // ends when the run should stop
	halt    context.CancelFunc
	life    context.Context // ends when it has
	end     context.CancelFunc
	helpers sync.WaitGroup // the committer and the restorers
	workers sync.WaitGroup

	staged              atomic.Int64 // bytes that wait for the committer
	cuts                atomic.Int64
	processed, rejected atomic.Int64
	wakePoller          chan struct{}
	wakeCommitter       chan struct{}
	committerGone       chan struct{}

	mu        sync.Mutex
	work      sync.Cond // a task is runnable
	room      sync.Cond // staged has fallen, or tasks are stopping
	tasks     map[semel.TopicPartition]*task
	runnable  []*task
	dirty     []*task
	running   map[*task]bool // by a worker, even if closed
	queued    int            // bytes of input
	restoring int
	flushes   []chan struct{}
	err       error
}

func newRun(ctx context.Context, p *Processor, client *cluster.Client, refusals []*refusal) *run {
	r := &run{
		Processor: p, client: client, refusals: refusals, user: ctx, tasks: map[semel.TopicPartition]*task{}, running: map[*task]bool{},
		wakePoller: make(chan struct{}, 1), wakeCommitter: make(chan struct{}, 1), committerGone: make(chan struct{}),
	}
	r.work.L, r.room.L = &r.mu, &r.mu
	r.polling, r.halt = context.WithCancel(ctx)
	r.life, r.end = context.WithCancel(context.WithoutCancel(ctx))
	return r
}

// fail stops the run. Later errors count too: after a handler's, the last commit can still fail.
func (r *run) fail(err error) {
	r.mu.Lock()
	if r.err == nil {
		r.err = err
	} else if !errors.Is(err, semel.ErrFenced) || !errors.Is(r.err, semel.ErrFenced) {
		r.err = errors.Join(r.err, err)
	}
	r.mu.Unlock()
	r.halt()
}

func (r *run) execute(first bool) error {
	defer r.end()
	defer r.halt()
	r.session = transact.New(r.client, r.config.Session)
	err := r.start()
	if !first && semel.Retriable(err) { // once it has worked, an outage is waited out
		err = r.client.Retry(r.user, r.start)
	}
	if err != nil {
		_ = r.session.Close(r.user) // it has no transaction
		return unlessStopped(r.user, err)
	}
	r.show(r)
	defer r.show(nil)
	r.helpers.Go(r.commitLoop)
	for range r.config.Workers {
		r.workers.Go(r.workLoop)
	}
	r.pollLoop()
	r.stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// start fences before it joins: that ends a predecessor's transaction, whose pending offsets would hold up the join.
func (r *run) start() (err error) {
	ctx, config := r.user, &r.config
	if r.changelogs, err = r.checkTopics(ctx); err != nil {
		return err
	}
	if err := r.session.Init(ctx); err != nil {
		return err
	}
	in, options := config.Consumer, config.consumerOptions()
	in.OnAssigned, in.OnRevoked, in.OnLost = r.assigned, r.revoked, r.lost
	options.Client = r.client
	options.BeforeNewMember = func(ctx context.Context) error { return r.session.Confirm(ctx, config.Group) }
	if r.input, err = read.New(ctx, r.cluster, in, options); err != nil {
		return err
	}
	r.queueLimit = r.input.Config().BufferBytes / 2
	r.client.Log.LogAttrs(ctx, slog.LevelInfo, "kafka: processor started",
		slog.String("id", config.Session.ID), slog.String("group", config.Group), slog.Int("workers", config.Workers),
		slog.Duration("commit_interval", config.CommitInterval), slog.Int("stores", len(config.Stores)),
		slog.String("dead_letter_topic", config.DeadLetterTopic))
	return nil
}

// rebalanceCheck is how often a poller that wants no input looks for rebalances.
const rebalanceCheck = 50 * time.Millisecond

func (r *run) pollLoop() {
	// A Poll whose context has ended serves the callbacks and returns no records.
	sated, cancel := context.WithCancel(r.life)
	cancel()
	timer := time.NewTimer(rebalanceCheck)
	defer timer.Stop()
	for atEnd := false; r.polling.Err() == nil; {
		ctx := r.polling
		if hungry, idle := r.appetite(); atEnd && idle {
			return
		} else if !hungry || atEnd {
			select {
			case <-r.wakePoller:
				continue
			case <-r.polling.Done():
			case <-timer.C:
			}
			ctx, atEnd = sated, false
		}
		batch, err := r.input.Poll(ctx)
		timer.Reset(rebalanceCheck)
		switch {
		case err == nil:
			r.enqueue(batch.Parts())
		case errors.Is(err, io.EOF):
			atEnd = true
		case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		default:
			r.fail(fmt.Errorf("reading the input: %w", err))
		}
	}
}

// stop lets the handlers finish, commits what they did, and leaves the group.
func (r *run) stop() {
	r.mu.Lock()
	tasks := slices.Collect(maps.Values(r.tasks))
	r.mu.Unlock()
	r.quiesce(tasks, r.config.StopGrace)
	if !r.flush() {
		r.fail(fmt.Errorf("%w: the last commit was not confirmed in %v, and the next run goes on from what was committed: %w",
			semel.ErrUnknownOutcome, r.config.Session.Timeout, r.session.Trouble()))
	}
	for _, t := range tasks {
		r.close(t)
	}
	r.mu.Lock()
	running := slices.Collect(maps.Keys(r.running))
	r.mu.Unlock()
	stuck := r.quiesce(running, time.Second)
	if len(stuck) > 0 {
		r.fail(fmt.Errorf("the handler for %v ignores its context and is still running; nothing more of it will be committed", stuck[0].grants[0].TopicPartition))
	}
	r.end()
	r.mu.Lock()
	r.work.Broadcast()
	r.mu.Unlock()
	if len(stuck) == 0 {
		r.workers.Wait()
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.user), r.config.StopGrace)
	defer cancel()
	r.helpers.Wait()
	if err := cmp.Or(r.session.Close(ctx), r.input.Close(ctx)); err != nil {
		r.client.Warn("kafka: the processor could not say goodbye, so the brokers will wait for its timeouts", slog.String("error", err.Error()))
	}
}

func (r *run) stats() Stats {
	r.mu.Lock()
	restoring := r.restoring
	r.mu.Unlock()
	return Stats{
		Processed: r.processed.Load(), Rejected: r.rejected.Load(), Restoring: restoring,
		Transactions: r.session.Stats(), Consumer: r.input.Stats(),
	}
}
