// Package send is the pipeline that the idempotent and the transactional producer share.
//
// A record is encoded straight into its partition's open batch. Each partition's window
// decides, without I/O, which batch may go next and what a reply means. One sink per
// broker gathers those batches into requests. The ledger lists every unfinished batch,
// for Flush and for expiry.
//
// A Partition's lock may be held while taking any other lock in the package, except Producer.mu.
// Only SendAll holds those of several partitions.
package send

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
)

// Producer is one pipeline. It is safe for concurrent use.
type Producer struct {
	client *cluster.Client
	config Config
	opts   Options

	life    context.Context // ends when the pipeline stops
	stop    context.CancelFunc
	running sync.WaitGroup

	// Callbacks runs OnDone functions, and other user code that must stay in order with them.
	Callbacks Callbacks
	ledger    ledger
	identity  atomic.Pointer[Identity] // nil while there is none to number batches with
	renew     chan struct{}
	round     atomic.Pointer[Round]
	topics    atomic.Pointer[map[string]*topic] // replaced, never changed
	recent    atomic.Pointer[topic]
	lingering atomic.Bool
	linger    *time.Timer
	counters  counters

	mu    sync.Mutex // orders changes to topics, routes and sinks
	sinks map[int32]*sink
}

// New starts a pipeline on client, which stays the caller's. config comes from WithDefaults. It does no I/O.
func New(client *cluster.Client, config Config, opts Options) *Producer {
	p := &Producer{
		client: client, config: config, opts: opts.withDefaults(config),
		renew: make(chan struct{}, 1), sinks: map[int32]*sink{},
	}
	p.life, p.stop = context.WithCancel(context.Background())
	p.topics.Store(&map[string]*topic{})
	p.linger = time.AfterFunc(time.Hour, p.release)
	p.linger.Stop()
	p.round.Store(&Round{producer: p})
	if opts.TransactionalID != "" {
		p.Round().Seal(errors.New("no transaction is open"))
	}
	if config.Guarantee != Idempotent {
		p.identity.Store(&anonymous)
	}
	p.running.Go(p.supervise)
	return p
}

// Round returns where records go now. Without transactions it is always the same.
func (p *Producer) Round() *Round { return p.round.Load() }

// Flush waits for every record sent before it, and returns the failures not yet reported.
func (p *Producer) Flush(ctx context.Context) error {
	err := p.Drain(ctx)
	if waitErr := p.Callbacks.Wait(ctx); err == nil {
		err = waitErr
	}
	return err
}

// Drain is Flush without the wait for OnDone functions.
func (p *Producer) Drain(ctx context.Context) error {
	w := p.ledger.watch()
	p.release()
	p.wakeSinks(true)
	select {
	case <-w.done:
	case <-ctx.Done():
	}
	pending, failures := p.ledger.unwatch(w)
	if pending {
		return errors.Join(fmt.Errorf("%w: records are still being sent: %w",
			semel.ErrUnknownOutcome, cluster.Ended(ctx, p.Trouble())), failures)
	}
	return failures
}

// Close refuses new records, flushes until ctx ends, and fails what is left.
func (p *Producer) Close(ctx context.Context) error {
	p.Round().Seal(semel.ErrClosed)
	w := p.ledger.watch()
	p.release()
	cause := semel.ErrClosed
	select {
	case <-w.done:
	case <-ctx.Done():
		cause = fmt.Errorf("%w: %w", cause, cluster.Ended(ctx, p.Trouble()))
	}
	p.mu.Lock()
	p.stop()
	p.mu.Unlock()
	p.Purge(cause, true)
	p.linger.Stop()
	p.running.Wait()
	_, err := p.ledger.unwatch(w)
	_ = p.Callbacks.Wait(ctx) // a callback that outlasts ctx is the user's to wait for
	return err
}

// Purge fails the unfinished records with cause. Those that a broker may have
// stored go on being sent, unless inDoubtToo.
func (p *Producer) Purge(cause error, inDoubtToo bool) {
	for _, part := range p.ledger.partitions() {
		part.purge(cause, inDoubtToo)
	}
}

// release ends the linger of every batch.
func (p *Producer) release() {
	if p.opts.hold == 0 {
		return
	}
	p.lingering.Store(false)
	for _, part := range p.ledger.partitions() {
		part.ripen()
	}
	p.wakeSinks(false)
	p.Round().signalDue()
}

// wakeSinks has every sink look at its list; with hurry, without pacing itself.
func (p *Producer) wakeSinks(hurry bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.sinks {
		s.wakeIfListed(hurry)
	}
}

// Trouble returns why the oldest unfinished batch is still waiting, if that is known.
func (p *Producer) Trouble() error {
	t := p.ledger.oldest()
	if t == nil {
		return nil
	}
	t.part.mu.Lock()
	defer t.part.mu.Unlock()
	return t.part.trouble()
}

// supervise follows the metadata, expires batches and replaces the producer ID.
func (p *Producer) supervise() {
	timer := time.NewTimer(p.config.DeliveryTimeout)
	defer timer.Stop()
	refreshed, _ := p.client.Refreshed()
	for {
		select {
		case <-p.life.Done():
			return
		case <-refreshed:
			refreshed, _ = p.client.Refreshed()
			p.reroute()
		case <-timer.C:
			timer.Reset(max(p.expire(), 10*time.Millisecond))
		case <-p.renew:
			p.running.Go(p.renewIdentity)
		}
	}
}

// expire fails the batches that are past DeliveryTimeout, and returns the time until the next may be.
func (p *Producer) expire() time.Duration {
	for t := p.ledger.oldest(); t != nil; t = p.ledger.oldest() {
		if left := p.config.DeliveryTimeout - time.Since(t.created); left > 0 {
			return left
		}
		t.part.expire(t)
	}
	return p.config.DeliveryTimeout
}

// Stats is producer.Stats, which documents it.
type Stats struct{ Records, Bytes, Batches, Failed, Retries, BufferedBytes int64 }

type counters struct{ records, bytes, batches, failed, retries atomic.Int64 }

// Stats returns the current counts.
func (p *Producer) Stats() Stats {
	c := &p.counters
	return Stats{
		Records: c.records.Load(), Bytes: c.bytes.Load(), Batches: c.batches.Load(),
		Failed: c.failed.Load(), Retries: c.retries.Load(), BufferedBytes: p.opts.Budget.used.Load(),
	}
}
