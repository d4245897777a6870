package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/e2e/kafka"
)

// slot is one worker's place: a process with its ID is started whenever the last has ended.
type slot struct {
	job  job
	id   string
	life atomic.Pointer[life]
}

func (s *slot) current() *life { return s.life.Load() }

// life is one process in a slot.
type life struct {
	*kafka.Process
	name    string
	orders  *json.Encoder
	replies *json.Decoder
	conn    net.Conn
	stopped atomic.Bool // it was asked to end
}

// order returns whether the worker did as it was told. It may have died, or have had no request to spring a trap.
func (l *life) order(o order) (done bool) {
	if l.conn.SetDeadline(time.Now().Add(grace)) != nil || l.orders.Encode(o) != nil || l.replies.Decode(&done) != nil {
		l.Kill() // or it might yet freeze, with nobody to thaw it
	}
	return done
}

func (r *run) startWorkers() (stop func()) {
	var stops []func()
	for _, job := range jobs {
		for i := range job.processes {
			s := &slot{job: job, id: fmt.Sprint(job.name, "-", i)}
			r.slots = append(r.slots, s)
			r.launch(s, 0)
			stops = append(stops, r.background(func(ctx context.Context) { r.supervise(ctx, s) }))
		}
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

func (r *run) launch(s *slot, number int) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(r, err)
	defer listener.Close()
	l := &life{name: fmt.Sprintf("%s.%05d", s.id, number)} // histories are loaded in the order of their names
	args, err := json.Marshal(assignment{
		Job: s.job.name, ID: s.id, Life: l.name, Brokers: r.addrs(s.job), Dir: r.dir, Pace: *pace, Control: listener.Addr().String(),
		Database: r.database.Config().ConnString(),
	})
	require.NoError(r, err)
	l.Process = kafka.StartWorker(r, "worker", string(args))
	require.NoError(r, listener.(*net.TCPListener).SetDeadline(time.Now().Add(kafka.Patience)))
	l.conn, err = listener.Accept()
	require.NoError(r, err, l.Stderr())
	l.orders, l.replies = json.NewEncoder(l.conn), json.NewDecoder(l.conn)
	s.life.Store(l)
}

// supervise restarts a slot's worker, as an orchestrator would, and in the end stops it in good order.
func (r *run) supervise(ctx context.Context, s *slot) {
	for number := 1; ; number++ {
		l := s.current()
		select {
		case <-l.Exited():
		case <-ctx.Done():
			l.stopped.Store(true)
			assert.NoError(r, l.Stop(r), "%s, with the faults over", l.name)
		}
		_ = l.conn.Close()
		r.keepLog(l.name, l.Process)
		r.examine(l)
		if ctx.Err() != nil {
			return
		}
		if r.Failed() {
			time.Sleep(timeout) // the run goes on to a verdict, but need not spin on a worker that cannot start
		}
		r.launch(s, number)
	}
}

// examine decides whether a worker had the right to end. No worker has a rival, so one that stops by itself
// has given up on a fault that it should have outlived. It may do so only where the broker's answer leaves
// it unable to rule a rival out.
func (r *run) examine(l *life) {
	err := l.Wait(r)
	r.mu.Lock()
	r.tally[renewedMark] += strings.Count(l.Stderr(), renewedMark)
	r.mu.Unlock()
	switch {
	case l.State().Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL:
	case err == nil:
		assert.True(r, l.stopped.Load(), "%s ended unasked", l.name)
	case l.stopped.Load() && strings.Contains(l.Stderr(), "the last commit was not confirmed"):
		r.note("a worker could not confirm its last commit as it stopped", l.name)
	case strings.Contains(l.Stderr(), fencedMark):
		_, reason, _ := strings.Cut(l.Stderr(), fencedMark)
		r.note("a worker stopped with ErrFenced", l.name+": "+strings.TrimSpace(reason))
	default:
		text := err.Error()
		r.Errorf("%s gave up (%v): …%s", l.name, l.State(), text[max(0, len(text)-3000):])
	}
}
