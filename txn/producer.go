package txn

import (
	"context"
	"errors"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/send"
	"github.com/semel/semel/internal/transact"
	"github.com/semel/semel/producer"
)

// Config sets up a Producer or a Pool. Only ID is required.
type Config struct {
	// ID is the transactional ID: one for each instance, and the same after a restart.
	// Whoever takes it fences the last holder and aborts what that left open.
	ID string
	// Timeout is how long a transaction may stay open, from its first write. It is also how
	// long a crash can hold up read_committed consumers. By default a transaction has 60 s,
	// and its commit 20 s more, to outlast a coordinator's crash. A value that you set covers both.
	Timeout time.Duration
	// Producer tunes the sending of records.
	Producer producer.Config
	// Recover is a token from [Tx.Prepare]. NewProducer commits that transaction, or finds
	// that it has been, before it fences; otherwise it fails, with [ErrLost] or
	// [semel.ErrUnknownOutcome]. It may be repeated with the same token.
	Recover string
	// OnEnd is told of each finished transaction, in order, on a goroutine of its own.
	OnEnd func(Result)
}

func (c Config) session() transact.Config {
	config := transact.Config{ID: c.ID, Timeout: c.Timeout, Producer: send.Config(c.Producer)}
	if c.OnEnd != nil {
		config.OnEnd = func(r transact.Result) { c.OnEnd(Result(r)) }
	}
	return config
}

// ErrLost means that a prepared transaction was aborted, as by its timeout, so that its
// records must be written again. It comes with [semel.ErrAborted].
var ErrLost = transact.ErrLost

// Producer runs one transaction at a time. It is safe for concurrent use.
type Producer struct {
	client  *cluster.Client
	session *transact.Session
}

// NewProducer connects and takes config.ID, which fences its earlier holders. ctx bounds only that.
func NewProducer(ctx context.Context, to semel.Cluster, config Config) (*Producer, error) {
	settings, err := config.session().WithDefaults()
	if err == nil && config.Recover != "" {
		err = transact.CheckToken(config.Recover, config.ID)
	}
	if err != nil {
		return nil, err
	}
	client, err := cluster.Connect(ctx, to)
	if err != nil {
		return nil, err
	}
	p := &Producer{client: client, session: transact.New(client, settings)}
	if config.Recover != "" {
		err = p.session.Recover(ctx, config.Recover)
	}
	if err == nil {
		err = p.session.Init(ctx)
	}
	if err != nil {
		_ = p.Close(ctx) // it has no transaction
		return nil, err
	}
	return p, nil
}

// Do runs fn once, in a transaction, which commits if fn returns nil. If fn returns an
// error it aborts, and Do returns that error with [semel.ErrAborted]. A panic aborts it too,
// and goes on. Concurrent callers take turns, so fn must not call Do.
func (p *Producer) Do(ctx context.Context, fn func(*Tx) error) error { return do(ctx, p.session, fn) }

func do(ctx context.Context, session *transact.Session, fn func(*Tx) error) error {
	if fn == nil {
		return errors.New("the function given to Do is nil")
	}
	tx, err := session.Begin(ctx, true)
	if err != nil {
		return err
	}
	returned := false
	defer func() {
		if !returned {
			_ = tx.Abort(ctx, errors.New("the function given to Do panicked")) // the panic says more
		}
	}()
	err = fn((*Tx)(tx))
	returned = true
	if err == nil {
		return tx.Commit(ctx)
	}
	if outcome := tx.Abort(ctx, err); outcome != nil {
		return outcome
	}
	return cluster.Permanent(err) // fn has committed by itself
}

// Begin starts a transaction, which the caller ends with Commit or Abort. It fails if one is
// open, and first settles a commit whose outcome was unknown.
func (p *Producer) Begin(ctx context.Context) (*Tx, error) {
	tx, err := p.session.Begin(ctx, false)
	if err != nil {
		return nil, err
	}
	return (*Tx)(tx), nil
}

// Ping returns nil if a broker answers and the producer is not known to be fenced or closed.
func (p *Producer) Ping(ctx context.Context) error {
	if err := p.session.Err(); err != nil {
		return err
	}
	return p.client.Ping(ctx)
}

// Stats returns the current counts.
func (p *Producer) Stats() Stats { return statsOf(p.session.Stats()) }

// Close aborts an open transaction, unless it is prepared, and closes the connections.
// Calling it again is harmless.
func (p *Producer) Close(ctx context.Context) error {
	defer p.client.Close()
	return p.session.Close(ctx)
}
