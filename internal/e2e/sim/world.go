// Package sim runs the real client against a fake cluster on a fake clock, under faults
// that a seed chooses, and has the checker judge the result.
//
// A seed fixes the workload, the settings and what befalls the nth request of each kind
// from each process. It does not fix Go's scheduling, so a failure may need a few tries
// to come back; its trace is printed the first time.
package sim

import (
	"context"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/semel/semel/internal/e2e/check"
	"github.com/semel/semel/internal/e2e/fake"
)

// Timeouts are short, because every heartbeat and retry within them costs real time.
const (
	requestTimeout    = time.Second
	sessionTimeout    = 4 * time.Second
	heartbeatInterval = time.Second
	rebalanceTimeout  = 8 * time.Second

	stormLimit = 20 * time.Second      // no fault begins later
	patience   = 3 * time.Minute       // for the work to finish
	grace      = 10 * time.Millisecond // for a call to notice that its context has ended
	stopLimit  = 30 * time.Second      // for a Processor to stop in good order

	pauseAfterError = 100 * time.Millisecond
)

const (
	input, output = "in", "out"
	group         = "g"
)

// dice makes random choices.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// upTo returns a duration below limit, whose order of magnitude is as likely small as large.
func (d dice) upTo(limit time.Duration) time.Duration {
	const least = float64(100 * time.Microsecond)
	return time.Duration(least * math.Pow(float64(limit)/least, d.Float64()))
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] } //nolint:forbidigo // a constraint

// world is one seed's run.
type world struct {
	seed         uint64
	dice         dice // for setting up
	cluster      *fake.Cluster
	history      *check.History
	trace        *trace
	storm        *storm
	brokers      int32
	txnTimeout   time.Duration // shorter than a group session, or long enough to outlive one
	partitions   int32
	modern       bool // the brokers have KIP-848 and transaction protocol v2
	nearOverflow bool // producers begin a few epochs from the last

	ctx     context.Context // ends when patience does
	running sync.WaitGroup

	// A workload adds to these.
	topics, groups []string
	pipelines      []check.Pipeline
	dropsBatches   bool // so one of markers alone may never be committed

	mu       sync.Mutex
	problems []check.Problem
}

// Problems beyond the checker's.
const (
	needlessError check.Kind = "an error under faults that should pass unnoticed"
	leak          check.Kind = "left behind"
	spin          check.Kind = "endless requests"
)

// run plays one seed in the current bubble.
func run(t *testing.T, seed uint64, tr *trace) []check.Problem {
	w := &world{seed: seed, history: check.NewHistory(), trace: tr, topics: []string{output}}
	w.dice = w.diceFor("world", 0)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	w.ctx = ctx
	load := workloadOf(seed)
	w.txnTimeout = pick(w.dice, sessionTimeout-time.Second, 3*sessionTimeout)
	w.startCluster(t)
	w.storm = newStorm(w, load)
	tr.note("world", "workload "+load.name)
	load.run(w)
	w.running.Wait()
	w.settle()
	w.topics = slices.DeleteFunc(w.topics, func(topic string) bool { return w.cluster.TopicInfo(topic) == nil }) // the checker misses a changelog
	return append(w.problems, check.Run(w.history.Events(), w.cluster.Logs(w.topics, w.groups...), w.pipelines...)...)
}

// diceFor gives each use its own sequence, so that one's choices do not shift another's.
func (w *world) diceFor(name string, n uint64) dice {
	h := fnv.New64a()
	_, _ = h.Write([]byte(name))
	return dice{rand.New(rand.NewPCG(w.seed*0x9e3779b97f4a7c15+n, h.Sum64()+n*0xbf58476d1ce4e5b9))}
}

var oldBrokers = []*kversion.Versions{kversion.V2_5_0(), kversion.V3_9_0()}

func (w *world) startCluster(t *testing.T) {
	d, markers, slowest := w.dice, w.diceFor("markers", 0), pick(w.dice, time.Millisecond, 5*time.Millisecond, 300*time.Millisecond)
	w.brokers, w.partitions = pick[int32](d, 1, 2, 2, 3), 1+d.Int32N(3)
	config := fake.Config{
		Topics:  map[string]int32{input: w.partitions, output: w.partitions},
		Brokers: int(w.brokers), Classic: d.oneIn(3),
		MarkerDelay:  func() time.Duration { return markers.upTo(slowest) },
		GroupSession: sessionTimeout, GroupHeartbeat: heartbeatInterval / 2,
	}
	if w.modern = !d.oneIn(6); !w.modern {
		config.Versions = pick(d, oldBrokers...)
	}
	if w.nearOverflow = d.oneIn(5); w.nearOverflow {
		config.FirstEpoch = math.MaxInt16 - 1 - int16(d.IntN(5))
	}
	w.cluster = fake.Start(t, config)
	w.trace.note("world", fmt.Sprintf("%d brokers, %d partitions, 4.4 %t, classic %t, first epoch %d",
		config.Brokers, w.partitions, w.modern, config.Classic || !w.modern, config.FirstEpoch))
}

// settle lets late requests arrive. After harsh faults an open transaction may wait for
// its timeout; after mild ones, the clients must have ended theirs.
func (w *world) settle() {
	w.storm.stop()
	w.cluster.Settle()
	if w.storm.harsh && w.cluster.Busy() {
		time.Sleep(w.txnTimeout + time.Second)
	}
	synctest.Wait()
}

func (w *world) report(kind check.Kind, detail string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.problems = append(w.problems, check.Problem{Kind: kind, Detail: detail})
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
