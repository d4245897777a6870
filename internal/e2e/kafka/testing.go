package kafka

import (
	"context"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience bounds every wait in this package. It is long because the machine may be busy.
const Patience = 2 * time.Minute

// T is the part of [testing.TB] that the harness needs. Whatever takes a T fails it on error.
type T interface {
	require.TestingT
	Helper()
	Name() string
	Cleanup(func())
}

// Run gives a plain program a T. A failure is printed, runs the cleanups and exits with status 1.
func Run(body func(T)) {
	p := &program{}
	defer p.finish()
	body(p)
}

type program struct {
	failed   atomic.Bool
	mu       sync.Mutex
	cleanups []func()
}

func (*program) Helper()      {}
func (*program) Name() string { return "run" }

func (p *program) Errorf(format string, args ...any) { //nolint:forbidigo // testify's signature
	p.failed.Store(true)
	log.Printf(format, args...)
}

func (p *program) FailNow() {
	p.failed.Store(true)
	p.finish()
}

func (p *program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

func (p *program) finish() {
	p.mu.Lock()
	cleanups := p.cleanups
	p.cleanups = nil
	p.mu.Unlock()
	for _, f := range slices.Backward(cleanups) {
		f()
	}
	if p.failed.Load() {
		os.Exit(1)
	}
}

// Main is the body of a TestMain. It runs the tests and then stops the [Shared] clusters; in a process
// made by [StartWorker] it runs that worker instead.
func Main(m *testing.M, workers Workers) {
	workers.runIfAsked()
	m.Run()
	StopShared()
}

var shared sync.Map // a printed Config → *sharedCluster

type sharedCluster struct {
	once    sync.Once
	cluster *Cluster
	err     error
}

// Shared returns the package's one cluster with this configuration, and starts it on first use.
// Tests must leave its brokers and features as they are.
func Shared(t T, config Config) *Cluster {
	t.Helper()
	config = config.withDefaults()
	entry, _ := shared.LoadOrStore(fmt.Sprintf("%+v", config), &sharedCluster{})
	s := entry.(*sharedCluster)
	s.once.Do(func() { s.cluster, s.err = start(config) })
	require.NoError(t, s.err)
	return s.cluster
}

// StopShared stops the [Shared] clusters. No test may be using one.
func StopShared() {
	for _, entry := range shared.Range {
		if c := entry.(*sharedCluster).cluster; c != nil {
			c.Close()
		}
	}
	shared.Clear()
}

var (
	lastName   atomic.Int64
	notInNames = regexp.MustCompile(`[^a-zA-Z0-9]+`)
)

// Name returns a name for a topic, group or transactional ID that this process has not used before.
func Name(t T) string {
	return fmt.Sprintf("%.80s-%d", notInNames.ReplaceAllString(t.Name(), "-"), lastName.Add(1))
}

// Await calls try until it returns nil, and fails with its last error once [Patience] runs out.
func Await(t T, what string, try func(context.Context) error) {
	t.Helper()
	require.NoError(t, retry(context.Background(), try), "waiting for %s", what)
}

func retry(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		attempt, done := context.WithTimeout(ctx, Patience/4)
		err := try(attempt)
		done()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}
