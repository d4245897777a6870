// Package process is the engine of txn.Processor.
//
// One goroutine polls and queues input on tasks. Workers run the handler, whose outputs
// and state changes gather in each task's workspace. The committer takes what has
// gathered, and only then opens a transaction for it, while the workers go on. If that
// aborts, the committer still has everything and sends it again, without the tasks whose
// partitions have gone. So nothing is ever rewound, and no handler holds a transaction open.
//
// A workspace's lock may be held while taking the run's, and that while calling the consumer.
package process

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/internal/transact"
)

// Handler is the user's code: one of the two is set.
type Handler struct {
	Record func(context.Context, semel.Record, *Output) error
	Batch  func(context.Context, []semel.Record, *Output) error
}

// Processor runs a Handler exactly once per record, as far as Kafka can see.
type Processor struct {
	cluster semel.Cluster
	config  Config
	handler Handler
	// stageLimit is how many bytes may gather for one transaction.
	stageLimit atomic.Int64

	mu      sync.Mutex
	running bool
	current *run  // once it has started
	past    Stats // of earlier runs
}

// New checks the settings. It does no I/O.
func New(to semel.Cluster, config Config, handler Handler) (*Processor, error) {
	if handler.Record == nil && handler.Batch == nil {
		return nil, errors.New("the Processor's handler is nil")
	}
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	client, err := cluster.New(to)
	if err != nil {
		return nil, err
	}
	client.Close()
	p := &Processor{cluster: to, config: config, handler: handler}
	p.setStageLimit(usualStageLimit)
	return p, nil
}

// maxReplays bounds how often Run starts over to commit what precedes a refused output.
const maxReplays = 8

// Run processes until ctx ends or something fails.
func (p *Processor) Run(ctx context.Context) error {
	if !p.claim(true) {
		return errors.New("the Processor is already running")
	}
	defer p.claim(false)
	client, err := cluster.Connect(ctx, p.cluster)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer client.Close()
	var refusals []*refusal
	for first := true; ; first = false {
		r := newRun(ctx, p, client, refusals)
		err := r.execute(first)
		switch {
		case ctx.Err() != nil:
			return err
		case errors.Is(err, transact.ErrProbablyTimedOut):
			client.Warn("kafka: cannot learn the outcome of a commit; starting over from the committed offsets", slog.String("error", err.Error()))
		case errors.Is(err, semel.ErrFenced):
			return err
		case errors.Is(err, errTooMuch):
			client.Warn("kafka: a transaction is too large to finish in time; starting over with smaller ones", slog.String("error", err.Error()))
		case r.refused != nil && len(refusals) < maxReplays:
			refusals = append(refusals, r.refused)
		default:
			return err
		}
	}
}

// unlessStopped drops an error that only says that the user's context has ended.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

func (p *Processor) claim(running bool) (changed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	changed, p.running = p.running != running, running
	return changed
}

// Ping returns nil if the Processor is running and a broker answers.
func (p *Processor) Ping(ctx context.Context) error {
	p.mu.Lock()
	r := p.current
	p.mu.Unlock()
	if r == nil {
		return errors.New("the Processor is not running")
	}
	if err := r.session.Err(); err != nil {
		return err
	}
	return r.input.Ping(ctx)
}

// Stats is txn.ProcessorStats, which documents it.
type Stats struct {
	Processed, Rejected int64
	Restoring           int
	Transactions        transact.Stats
	Consumer            read.Stats
}

// Stats returns the current counts.
func (p *Processor) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stats()
}

func (p *Processor) stats() Stats {
	var s Stats
	if p.current != nil {
		s = p.current.stats()
	}
	past, buffered := &p.past, s.Transactions.Producer.BufferedBytes
	s.Processed, s.Rejected = s.Processed+past.Processed, s.Rejected+past.Rejected
	s.Transactions.Add(past.Transactions)
	s.Transactions.Producer.BufferedBytes = buffered
	in, before := &s.Consumer, &past.Consumer
	in.Records, in.FetchedBytes = in.Records+before.Records, in.FetchedBytes+before.FetchedBytes
	in.Rebalances, in.Losses = in.Rebalances+before.Rebalances, in.Losses+before.Losses
	return s
}

// show makes r, which may be nil, the run that Stats and Ping look at.
func (p *Processor) show(r *run) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.past, p.current = p.stats(), r
	p.past.Transactions.Open = 0
}
