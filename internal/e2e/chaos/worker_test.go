package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/check"
	"github.com/semel/semel/internal/e2e/faultnet"
)

const (
	metadataInterval = 2 * time.Second
	fencedMark       = "the worker was fenced: "
	renewedMark      = "a SASL session was renewed"
)

// assignment is what a worker process is started with.
type assignment struct {
	Job, ID, Life string
	Brokers       []string
	Dir           string // for histories, checkpoints and stores
	Database      string
	Pace          time.Duration
	Control       string // where orders come from
}

type action string

const (
	die    action = "die"    // SIGKILL at the next request At
	freeze action = "freeze" // SIGSTOP at the next request At
	refuse action = "refuse" // connections to Addr
	stall  action = "stall"  // bytes to and from Addr
	heal   action = "heal"
)

// order is a fault that only the worker itself can place. It answers each with whether it did.
type order struct {
	Action action
	Addr   string
	At     kmsg.Key
	After  bool // the broker gets the request first
}

// insertion stands in [order.At] for the sink's writing of rows, inside its database transaction.
const insertion kmsg.Key = -2

func (o order) step() string {
	if o.At == insertion {
		return "INSERT"
	}
	return o.At.Name()
}

// worker is a worker process, from within.
type worker struct {
	assignment
	job      job
	network  *faultnet.Network
	cluster  semel.Cluster
	history  *check.History
	onInsert atomic.Pointer[func()]
}

func work(ctx context.Context, args []string) error {
	w := &worker{network: faultnet.New(nil)}
	if err := json.Unmarshal([]byte(args[0]), &w.assignment); err != nil {
		return err
	}
	w.job = jobs[slices.IndexFunc(jobs, func(j job) bool { return j.name == w.Job })]
	w.cluster = semel.Cluster{
		Brokers: w.Brokers, Dial: w.network.Dial, MetadataInterval: metadataInterval, RequestTimeout: 5 * time.Second,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	if w.job.sasl {
		w.useSASL()
	}
	control, err := net.Dial("tcp", w.Control)
	if err != nil {
		return err
	}
	go w.obey(control)
	if w.history, err = check.Create(filepath.Join(w.Dir, w.Life+".history")); err != nil {
		return err
	}
	err = w.job.run(w, ctx)
	switch {
	case errors.Is(err, semel.ErrFenced):
		return fmt.Errorf("%s%w", fencedMark, err)
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return nil
	}
	return err
}

// useSASL also logs renewals, which show as more handshakes than connections.
func (w *worker) useSASL() {
	var surplus atomic.Int64
	w.cluster.SASL = semel.Plain(saslUser, saslPassword)
	w.cluster.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := w.network.Dial(ctx, network, addr)
		if err == nil {
			surplus.Add(-1)
		}
		return conn, err
	}
	w.network.On(kmsg.SASLHandshake, func(*faultnet.Call) {
		if surplus.Add(1) > 0 {
			w.cluster.Logger.Info(renewedMark)
		}
	})
}

func (w *worker) obey(control net.Conn) {
	orders, replies := json.NewDecoder(control), json.NewEncoder(control)
	answer := func(done bool) { _ = replies.Encode(done) }
	for {
		var o order
		if orders.Decode(&o) != nil {
			return
		}
		switch o.Action {
		case die:
			w.trap(o, syscall.SIGKILL, answer)
			continue
		case freeze:
			w.trap(o, syscall.SIGSTOP, answer)
			continue
		case refuse:
			w.network.Cut(o.Addr)
		case stall:
			w.network.Freeze(o.Addr)
		case heal:
			w.network.Heal()
		}
		answer(true)
	}
}

// trap signals this process at its next request of a kind, if one comes soon.
func (w *worker) trap(o order, signal syscall.Signal, answer func(bool)) {
	var settled atomic.Bool
	spring := func() {
		if !settled.Swap(true) {
			answer(true)
			_ = syscall.Kill(os.Getpid(), signal)
		}
	}
	if o.At == insertion {
		w.onInsert.Store(&spring)
	} else {
		w.network.Once(o.At, func(c *faultnet.Call) {
			if o.After {
				c.Forward()
			}
			spring()
		})
	}
	time.AfterFunc(timeout/2, func() {
		if !settled.Swap(true) {
			answer(false)
		}
	})
}

// closeClient bounds a Close, and has the checker see that it keeps to the bound.
func (w *worker) closeClient(client interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*timeout)
	defer cancel()
	defer w.history.Call(ctx, w.Life+" Close", grace)()
	if err := client.Close(ctx); err != nil {
		w.cluster.Logger.Warn("closing", "error", err)
	}
}

// grace is how long a call may outlive its context, freezes and a busy machine included.
const grace = 10 * timeout
