package postgres_test

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/semel/semel"
	"github.com/semel/semel/contrib/postgres"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
)

func TestMain(m *testing.M) {
	kafka.Main(m, kafka.Workers{
		"sink": worker(sinkWithTimeout(2 * time.Second)), "patient sink": worker(sinkWithTimeout(time.Hour)),
		"relay": worker(runRelay), "patient relay": worker(runPatientRelay),
	})
}

// trap sends its own process a signal at one step: "before" or "after" a Kafka request or
// a piece of SQL. It lets the first few pass.
type trap struct {
	step   string
	signal syscall.Signal
	skip   int32
}

const sprung = "the trap has sprung"

func (s *site) startWorker(kind, name string, at trap) *kafka.Process {
	return kafka.StartWorker(s.t, kind, s.url, s.kafka.Addr(1), name, at.step, strconv.Itoa(int(at.signal)), fmt.Sprint(at.skip))
}

type armed struct {
	trap
	seen atomic.Int32
}

func (a *armed) reach(when, what string) {
	if text, ok := strings.CutPrefix(a.step, when+" "); ok && strings.Contains(what, text) && a.seen.Add(1) == a.skip+1 {
		fmt.Println(sprung)
		_ = syscall.Kill(os.Getpid(), a.signal)
		time.Sleep(50 * time.Millisecond) // the signal may take effect on another thread
	}
}

type statementKey struct{}

func (a *armed) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	a.reach("before", data.SQL)
	return context.WithValue(ctx, statementKey{}, data.SQL)
}

func (a *armed) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryEndData) {
	a.reach("after", ctx.Value(statementKey{}).(string))
}

func (a *armed) watch(c *faultnet.Call) {
	a.reach("before", c.Key.Name())
	if a.step == "after "+c.Key.Name() {
		c.Forward()
		a.reach("after", c.Key.Name())
	}
}

type job func(ctx context.Context, schema *postgres.Schema, cluster semel.Cluster, name string) error

func worker(run job) func(context.Context, []string) error {
	return func(ctx context.Context, args []string) error {
		a := &armed{trap: trap{step: args[3]}}
		if _, err := fmt.Sscan(args[4]+" "+args[5], &a.signal, &a.skip); err != nil {
			return err
		}
		config, err := pgxpool.ParseConfig(args[0])
		if err != nil {
			return err
		}
		config.ConnConfig.Tracer = a
		pool, err := pgxpool.NewWithConfig(ctx, config)
		if err != nil {
			return err
		}
		defer pool.Close()
		schema, err := postgres.Open(ctx, pool, schemaName)
		if err != nil {
			return err
		}
		network := faultnet.New(nil, a.watch)
		defer network.Close()
		return run(ctx, schema, semel.Cluster{Brokers: args[1:2], Dial: network.Dial}, args[2])
	}
}
