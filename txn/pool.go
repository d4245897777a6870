package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/send"
	"github.com/semel/semel/internal/transact"
)

// maxPoolSize bounds a Pool, each of whose members has its own connections.
const maxPoolSize = 1024

// Pool runs transactions side by side, as request handlers need. There is no order between
// them. It is safe for concurrent use.
type Pool struct {
	client  *cluster.Client
	members []*transact.Session
	idle    chan *transact.Session // in turn, so that a fenced member is soon noticed
	life    context.Context        // ends, with the reason, when the pool has stopped
	stop    context.CancelCauseFunc
}

// NewPool takes size transactional IDs, config.ID followed by "-pool-0", "-pool-1" and so
// on. They share one Producer.BufferBytes, and OnEnd may be called for several at once.
// If a restart lowers size, the broker aborts what the IDs given up left open after Timeout.
func NewPool(ctx context.Context, to semel.Cluster, config Config, size int) (*Pool, error) {
	settings, err := config.session().WithDefaults()
	switch {
	case err != nil:
		return nil, err
	case size < 1 || size > maxPoolSize:
		return nil, fmt.Errorf("the size of a Pool is %d: it must be from 1 to %d", size, maxPoolSize)
	case config.Recover != "":
		return nil, errors.New("txn.Config.Recover is set, but two-phase commit needs a Producer, not a Pool")
	}
	client, err := cluster.Connect(ctx, to)
	if err != nil {
		return nil, err
	}
	p := &Pool{client: client, idle: make(chan *transact.Session, size)}
	p.life, p.stop = context.WithCancelCause(context.Background())
	settings.Options.Budget, settings.Pooled = send.NewBudget(settings.Producer.BufferBytes), true
	for i := range size {
		settings.ID = config.ID + "-pool-" + strconv.Itoa(i)
		p.members = append(p.members, transact.New(client, settings))
		p.idle <- p.members[i]
	}
	if err := p.each(ctx, (*transact.Session).Init); err != nil {
		_ = p.Close(ctx) // it has no transactions
		return nil, err
	}
	return p, nil
}

// each runs f on all members at once, and returns the first error.
func (p *Pool) each(ctx context.Context, f func(*transact.Session, context.Context) error) error {
	errs := make([]error, len(p.members))
	var running sync.WaitGroup
	for i, member := range p.members {
		running.Go(func() { errs[i] = f(member, ctx) })
	}
	running.Wait()
	return cmp.Or(errs...)
}

// Do is [Producer.Do] on a member that is free, for which it waits. Once a member has been
// fenced, another instance has this pool's ID: every later call returns [semel.ErrFenced].
func (p *Pool) Do(ctx context.Context, fn func(*Tx) error) error {
	select {
	case member := <-p.idle:
		defer func() {
			if err := member.Err(); err != nil {
				p.stop(err)
			}
			p.idle <- member
		}()
		if p.life.Err() == nil {
			return do(ctx, member, fn)
		}
	case <-p.life.Done():
	case <-ctx.Done():
		return fmt.Errorf("waiting for a free member of the pool: %w", cluster.Ended(ctx, nil))
	}
	return context.Cause(p.life)
}

// Ping returns nil if a broker answers and the pool has not stopped.
func (p *Pool) Ping(ctx context.Context) error {
	if p.life.Err() != nil {
		return context.Cause(p.life)
	}
	return p.client.Ping(ctx)
}

// Stats returns the counts of all members together.
func (p *Pool) Stats() Stats {
	var sum transact.Stats
	for _, member := range p.members {
		sum.Add(member.Stats())
	}
	return statsOf(sum)
}

// Close aborts the open transactions and closes the connections. Calling it again is harmless.
func (p *Pool) Close(ctx context.Context) error {
	p.stop(semel.ErrClosed)
	defer p.client.Close()
	return p.each(ctx, (*transact.Session).Close)
}
