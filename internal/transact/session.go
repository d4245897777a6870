// Package transact runs transactions on a send pipeline, on the classic protocol and on KIP-890's.
//
// Each transaction has one goroutine, which makes all its requests to coordinators, one
// at a time. Callers only hand it work and wait, so no context can leave a transaction
// half ended. What the coordinator's answers mean is decided in decide.go, without I/O.
package transact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/send"
)

// Session holds one transactional ID. It is safe for concurrent use.
type Session struct {
	// Pipe is the pipeline that the session's transactions send through.
	Pipe *send.Producer

	client      *cluster.Client
	config      Config
	coordinator *cluster.Coordinator
	life        context.Context // ends at Close
	stop        context.CancelFunc
	running     sync.WaitGroup
	featuresAt  atomic.Int64 // when the features were last asked for, in Unix nanoseconds

	// Only the holder of turn uses these: Init, then each transaction's goroutine.
	turn     chan struct{}
	identity *send.Identity
	v2       bool
	// quickestEnd is the least time that an EndTxn has taken, or 0: a bound on the round trip.
	quickestEnd time.Duration
	groups      map[string]*cluster.Coordinator

	mu      sync.Mutex
	current *Tx   // the newest transaction
	failure error // why there will be no more
	stats   Stats
}

// New returns a session on client, which stays the caller's. config comes from
// WithDefaults. It does no I/O: call Init next.
func New(client *cluster.Client, config Config) *Session {
	config.Options.TransactionalID = config.ID
	s := &Session{
		Pipe: send.New(client, config.Producer, config.Options), client: client, config: config,
		coordinator: client.TransactionCoordinator(config.ID),
		turn:        make(chan struct{}, 1), groups: map[string]*cluster.Coordinator{},
	}
	s.life, s.stop = context.WithCancel(context.Background())
	return s
}

// Init fences earlier holders of the ID and ends their transaction. It may be called again if it fails.
func (s *Session) Init(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.patience(), fmt.Errorf("gave up after %v", s.patience()))
	defer cancel()
	if err := s.initProducerID(ctx, afresh); err != nil {
		return err
	}
	s.featuresAt.Store(time.Now().UnixNano())
	s.client.Log.LogAttrs(ctx, slog.LevelInfo, "kafka: transactional producer started", append([]slog.Attr{
		slog.String("id", s.config.ID), slog.String("protocol", protocolName(s.v2)),
		slog.Duration("timeout", s.config.Timeout), slog.Duration("broker_timeout", s.config.brokerTimeout()),
	}, s.config.Producer.LogAttrs()...)...)
	s.turn <- struct{}{}
	return nil
}

// patience bounds any wait for the coordinator: by then it has ended an open transaction itself.
func (s *Session) patience() time.Duration {
	return s.config.brokerTimeout() + 2*s.client.Config.RequestTimeout
}

func protocolName(v2 bool) string {
	if v2 {
		return "v2"
	}
	return "classic"
}

// ErrOpen is in the error of a Begin that finds the last transaction neither committed nor aborted.
var ErrOpen = errors.New("a transaction is already open")

// Begin starts a transaction, once the last has been settled. If the last is still in its
// user's hands, Begin waits for it with queue, and fails without.
func (s *Session) Begin(ctx context.Context, queue bool) (*Tx, error) {
	for {
		s.mu.Lock()
		last, failure := s.current, s.failure
		s.mu.Unlock()
		switch {
		case failure != nil:
			return nil, failure
		case ctx.Err() != nil:
			return nil, fmt.Errorf("beginning a transaction: %w", cluster.Ended(ctx, nil))
		case last != nil && last.held() && (!queue || last.token.Load() != nil):
			return nil, fmt.Errorf("%w on %q: call its Commit or Abort first", ErrOpen, s.config.ID)
		}
		select {
		case <-s.turn:
			return s.begin()
		default:
		}
		if took, err := s.awaitTurn(ctx, last); err != nil {
			return nil, fmt.Errorf("waiting for the last transaction of %q to end: %w", s.config.ID, err)
		} else if took {
			return s.begin()
		}
	}
}

// awaitTurn gives up only if one and the same transaction keeps the turn for too long.
func (s *Session) awaitTurn(ctx context.Context, last *Tx) (took bool, err error) {
	timer := time.NewTimer(s.patience())
	defer timer.Stop()
	select {
	case <-s.turn:
		return true, nil
	case <-s.life.Done():
		return false, nil
	case <-ctx.Done():
		return false, cluster.Ended(ctx, last.trouble())
	case <-timer.C:
	}
	s.mu.Lock()
	current := s.current
	s.mu.Unlock()
	switch {
	case current != last:
		return false, nil
	case last != nil && last.held():
		return false, fmt.Errorf("%w, past its timeout; is this call inside it?", ErrOpen)
	}
	return false, cluster.Transient(fmt.Errorf("gave up after %v: %w", s.patience(), s.Trouble()))
}

var errNoAnswer = errors.New("the coordinator has not answered")

// begin is called with the turn.
func (s *Session) begin() (*Tx, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		s.turn <- struct{}{}
		return nil, s.failure
	}
	s.current = newTx(s)
	s.running.Go(s.current.drive)
	if now := time.Now().UnixNano(); now-s.featuresAt.Load() > int64(featuresInterval) {
		s.featuresAt.Store(now)
		s.running.Go(func() {
			ctx, cancel := context.WithTimeout(s.life, s.client.Config.RequestTimeout)
			defer cancel()
			_, _ = s.client.RefreshFeatures(ctx) // brokers accept either protocol, so stale news does no harm
		})
	}
	return s.current, nil
}

// featuresInterval is how often a busy session asks which protocol the cluster wants.
const featuresInterval = time.Second

// Err returns why the session can begin no more transactions, or nil.
func (s *Session) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

// Trouble returns why the newest transaction is not getting on. It is never nil.
func (s *Session) Trouble() error {
	s.mu.Lock()
	last := s.current
	s.mu.Unlock()
	return cmp.Or(last.trouble(), errNoAnswer)
}

func (s *Session) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = cmp.Or(s.failure, err)
}

// Close aborts an open transaction, unless it is prepared, and waits while ctx allows
// for the last one to be settled.
func (s *Session) Close(ctx context.Context) error {
	s.fail(semel.ErrClosed)
	s.mu.Lock()
	last := s.current
	s.mu.Unlock()
	var err error
	if last != nil && s.life.Err() == nil {
		err = last.close(ctx)
	}
	s.stop()
	s.running.Wait()
	_ = s.Pipe.Close(ctx) // each record's failure belongs to its transaction
	return err
}

func (s *Session) groupCoordinator(group string) *cluster.Coordinator {
	co := s.groups[group]
	if co == nil {
		co = s.client.GroupCoordinator(group)
		s.groups[group] = co
	}
	return co
}

// Confirm returns semel.ErrFenced if the ID has been taken over. It asks with a transaction
// that holds nothing, since InitProducerId would abort a successor's.
func (s *Session) Confirm(ctx context.Context, group string) error {
	for failures := 1; ; failures++ {
		tx, err := s.Begin(ctx, true)
		if err == nil {
			tx.silent.Store(true)
			_ = tx.submit(ctx, func() error { return tx.register(group) }) // Commit reports it
			err = tx.Commit(ctx)
		}
		unsettled := errors.Is(err, semel.ErrUnknownOutcome) && s.Err() == nil
		if !semel.Retriable(err) && !unsettled || !s.client.Sleep(ctx, s.client.Backoff(failures)) {
			return err
		}
	}
}
