package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/faultnet"
)

// service is a program under a supervisor, which starts it again until it returns nil.
type service struct {
	w    *world
	name string // also its transactional ID
	main func(*process) error

	// alone says that two of its processes never run at once.
	alone bool

	mu       sync.Mutex
	latest   *process
	disk     map[int32]snapshot // a store's shards
	started  int
	finished bool
	ctx      context.Context
	cancel   context.CancelFunc
}

// process is one run of a service, with a network of its own.
type process struct {
	*world
	service *service
	name    string
	dice    dice // for the goroutine of main
	kafka   semel.Cluster
	network *faultnet.Network

	ctx      context.Context // ends when the process is told to stop, or crashes
	cancel   context.CancelFunc
	downtime time.Duration // before its successor starts, beyond the usual
	crashed  atomic.Bool
	thawsAt  atomic.Int64 // in Unix nanoseconds
	requests [kmsg.MaxKey + 1]atomic.Uint32
	struck   [kmsg.MaxKey + 1]atomic.Bool // the last such request met a fault
}

// serve starts a service, which must finish before patience runs out.
func (w *world) serve(s *service) *service {
	s.w, s.disk = w, make(map[int32]snapshot)
	s.ctx, s.cancel = context.WithCancel(w.ctx)
	w.history.Goal(s.name + " finishes")
	s.start(0)
	return s
}

// stop tells the service's processes to stop, for good.
func (s *service) stop() {
	s.finish()
	s.cancel()
}

func (s *service) finish() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.finished && s.w.ctx.Err() == nil {
		s.w.history.Reached(s.name + " finishes")
	}
	s.finished = true
}

func (s *service) isFinished() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.finished
}

// start runs a new process after delay. Any older one becomes a zombie.
func (s *service) start(delay time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.finished {
		return
	}
	s.started++
	p := &process{world: s.w, service: s, name: fmt.Sprintf("%s.%d", s.name, s.started)}
	p.dice = s.w.diceFor(p.name, 0)
	p.ctx, p.cancel = context.WithCancel(s.ctx)
	s.latest = p
	s.w.running.Go(func() {
		defer p.cancel()
		if sleep(p.ctx, delay) {
			s.exited(p, p.run())
		} else {
			s.exited(p, p.ctx.Err())
		}
	})
}

func (s *service) isLatest(p *process) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest == p
}

func (s *service) exited(p *process, err error) {
	switch {
	case !s.isLatest(p):
	case s.ctx.Err() != nil, err == nil && p.ctx.Err() == nil:
		s.finish()
	default:
		s.start(p.downtime + 100*time.Millisecond + p.dice.upTo(time.Second))
	}
}

func (p *process) run() error {
	p.kafka, p.network = p.cluster.Connect()
	p.kafka.ClientID, p.kafka.Logger = p.name, slog.New(logHandler{p.trace, p.name})
	p.kafka.RequestTimeout, p.kafka.DialTimeout, p.kafka.Backoff = requestTimeout, 3*requestTimeout, 20*time.Millisecond
	p.network.Delay(p.dice.upTo(5 * time.Millisecond))
	p.network.On(faultnet.Any, func(c *faultnet.Call) { p.storm.meet(p, c) })

	p.trace.note(p.name, "starts")
	err := p.service.main(p)
	p.trace.result(p.name, "exits", err)
	p.expectSuccess("the process", err)

	time.Sleep(grace)
	if open := p.network.Open(); open > 0 && !p.storm.harsh {
		p.report(leak, fmt.Sprintf("%s has %d connections open after Close", p.name, open))
	}
	return err
}

// expectSuccess reports an error that only harsh faults, or the process itself, could excuse.
func (p *process) expectSuccess(what string, err error) {
	if err != nil && !p.storm.harsh && p.ctx.Err() == nil && !errors.Is(err, errOnPurpose) {
		p.report(needlessError, fmt.Sprintf("%s: %s: %v", p.name, what, err))
	}
}

var errOnPurpose = errors.New("on purpose")

// call makes one call into the client, which must return when its context ends.
func (p *process) call(d dice, name string, f func(context.Context) error) error {
	return p.within(p.ctx, p.patienceFor(d), name, f)
}

// patienceFor returns a call's deadline. Under harsh faults it is sometimes short.
func (p *process) patienceFor(d dice) time.Duration {
	if p.storm.harsh && p.storm.raging() && d.oneIn(12) {
		return d.upTo(2 * time.Second)
	}
	return time.Minute
}

func (p *process) within(parent context.Context, limit time.Duration, name string, f func(context.Context) error) error {
	p.thaw()
	ctx, cancel := context.WithTimeout(parent, limit)
	defer cancel()
	defer p.history.Call(ctx, p.name+" "+name, grace)()
	err := f(ctx)
	p.trace.result(p.name, name, err)
	return err
}

// close closes a client, with time of its own unless the process has crashed.
func (p *process) close(f func(context.Context) error) error {
	limit := 10 * time.Second
	if p.crashed.Load() {
		limit = 0
	}
	return p.within(context.Background(), limit, "Close", f)
}

// thaw holds the program's own code still while its process is frozen.
func (p *process) thaw() {
	if d := time.Until(time.Unix(0, p.thawsAt.Load())); d > 0 {
		time.Sleep(d)
	}
}

// think passes some time between two calls; under harsh faults, now and then too much.
func (p *process) think(ctx context.Context, d dice) {
	switch {
	case p.storm.harsh && d.oneIn(60) && p.storm.spend():
		p.trace.note(p.name, "dawdles")
		sleep(ctx, p.txnTimeout-500*time.Millisecond+time.Duration(d.Int64N(int64(sessionTimeout))))
	case d.oneIn(2):
		sleep(ctx, d.upTo(30*time.Millisecond))
	}
}

// crash is SIGKILL: the brokers hear no more, except what was already on its way.
func (p *process) crash() {
	p.crashed.Store(true)
	p.network.Cut()
	p.cancel()
}

// outage cuts or freezes the process's network for d.
func (p *process) outage(d time.Duration, begin func(...string), addrs ...string) {
	if p.crashed.Load() {
		return
	}
	begin(addrs...)
	p.storm.lasts(d)
	time.AfterFunc(d, func() {
		if !p.crashed.Load() {
			p.network.Heal()
		}
	})
}
