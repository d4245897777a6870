package chaos

import (
	"context"
	"crypto/tls"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/e2e/check"
	"github.com/semel/semel/internal/e2e/kafka"
)

var (
	duration = flag.Duration("duration", 80*time.Second, "how long to inject faults; each kind comes at least once")
	protocol = flag.String("protocol", "both", "the transaction protocol to spend the time on: v2, classic or both")
	version  = flag.String("kafka", kafka.V4_4, "the Kafka `release`, 4.0 or later")
	seed     = flag.Uint64("seed", rand.Uint64(), "chooses the faults, though not what they hit")
	pace     = flag.Duration("pace", 250*time.Millisecond, "the pause between bursts of input")
	keep     = flag.String("keep", "", "a `directory` in which to leave the histories, all logs and, after a failure, one broker's data")
)

const (
	input      = "input"
	partitions = 6
	// timeout is that of transactions and of group sessions. Freezes and cuts outlast it.
	timeout = 4 * time.Second
	// The brokers have a SASL listener whose sessions are shorter still.
	saslListener, saslUser, saslPassword = "BRIEF", "worker", "secret"
	// Another has such sessions too, with SCRAM, inside mutual TLS.
	tlsListener = "MUTUAL"
)

func TestMain(m *testing.M) { kafka.Main(m, kafka.Workers{"worker": work}) }

// run is one chaos run, as the test process sees it.
type run struct {
	*testing.T
	cluster   *kafka.Cluster
	authority *tls.Certificate
	database  *pgxpool.Pool
	dir       string
	history   *check.History
	slots     []*slot
	stuck     atomic.Bool // a goal was missed, so the others are not worth waiting for

	mu    sync.Mutex
	tally map[string]int
}

func TestNothingIsLostOrDuplicated(t *testing.T) {
	require.Contains(t, []string{"v2", "classic", "both"}, *protocol, "-protocol")
	t.Logf("Kafka %s, protocol %s, -seed %d", *version, *protocol, *seed)
	r := &run{T: t, dir: t.TempDir(), history: check.NewHistory(), tally: map[string]int{}}
	if *keep != "" {
		r.dir = filepath.Join(*keep, fmt.Sprint(*protocol, "-", time.Now().Unix()))
		require.NoError(t, os.MkdirAll(r.dir, 0o755))
	}
	r.authority = kafka.Certificate("authority", *duration+24*time.Hour, nil)
	r.startDatabase()
	r.startCluster()
	defer r.keepBrokerLogs()
	stopReading, stopWorkers, stopFeeding := r.background(r.read), r.startWorkers(), r.background(r.feed)
	r.awaitProgress("before the faults")

	var nemeses sync.WaitGroup
	nemeses.Go(func() { r.play(1, workerFaults, func() { r.awaitProgress("between the faults") }) })
	nemeses.Go(func() { r.play(2, clusterFaults, func() {}) })
	nemeses.Wait()

	stopFeeding()
	r.awaitProgress("after the faults")
	stopWorkers()
	r.awaitReader()
	stopReading()
	r.judge()
}

func (r *run) startCluster() {
	config := kafka.Config{Version: *version, Brokers: 3, Properties: map[string]string{
		"group.consumer.session.timeout.ms": fmt.Sprint(timeout.Milliseconds()),
		// A busy machine must not take a second broker away: Kafka 4.4.0 loses the markers of leaderless partitions.
		"broker.session.timeout.ms": "6000",

		"listener.name.brief.sasl.enabled.mechanisms":         "PLAIN",
		"listener.name.brief.plain.connections.max.reauth.ms": "3000",
		"listener.name.brief.plain.sasl.jaas.config": fmt.Sprintf(
			"org.apache.kafka.common.security.plain.PlainLoginModule required user_%s=%q;", saslUser, saslPassword),

		"listener.name.mutual.ssl.client.auth":                         "required",
		"listener.name.mutual.sasl.enabled.mechanisms":                 "SCRAM-SHA-256",
		"listener.name.mutual.scram-sha-256.connections.max.reauth.ms": "3000",
		"listener.name.mutual.scram-sha-256.sasl.jaas.config":          "org.apache.kafka.common.security.scram.ScramLoginModule required;",
	}}
	maps.Copy(config.Properties, kafka.BrokerTLS(r.authority))
	config.Listeners = []kafka.Listener{{Name: saslListener, Protocol: "SASL_PLAINTEXT"}, {Name: tlsListener, Protocol: "SASL_SSL"}}
	if *protocol == "classic" {
		config.TransactionVersion = 1
	}
	r.cluster = kafka.Start(r, config)
	r.cluster.AddSCRAMUser(r, saslUser, saslPassword)
	r.cluster.CreateTopic(r, input, partitions)
	for _, job := range jobs {
		for _, topic := range job.outputs() {
			r.cluster.CreateTopic(r, topic, 3)
		}
	}
}

// addrs returns where a job finds the brokers, in order of node ID.
func (r *run) addrs(j job) []string {
	if j.sasl {
		return r.cluster.ListenerAddrs(saslListener)
	}
	return r.cluster.Addrs()
}

// background runs task until the result is called or the test ends.
func (r *run) background(task func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	var done sync.WaitGroup
	done.Go(func() { task(ctx) })
	r.Cleanup(done.Wait)
	return func() {
		cancel()
		done.Wait()
	}
}

// note logs an event and counts it for the summary.
func (r *run) note(event, detail string) {
	r.Helper()
	r.Log(time.Now().Format("15:04:05.000"), event, detail)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tally[event]++
}

// reach gives the checker a goal, and waits for it to be met.
func (r *run) reach(goal string, met func() bool) {
	r.history.Goal(goal)
	began := time.Now()
	for ; !met(); time.Sleep(200 * time.Millisecond) {
		if r.stuck.Load() || time.Since(began) > kafka.Patience {
			r.stuck.Store(true)
			r.Errorf("%s not reached: %s", time.Now().Format(time.TimeOnly), goal)
			return
		}
	}
	r.history.Reached(goal)
	if took := time.Since(began); took > kafka.Patience/4 {
		r.note("a goal was slow to reach", fmt.Sprint(goal, ": ", took.Round(time.Second)))
	}
}

// awaitProgress waits until every group has processed the input so far, and every other job has committed
// again. It kills nothing meanwhile, because a restart would hide a client that is stuck.
func (r *run) awaitProgress(when string) {
	began, ends := time.Now(), r.cluster.HighWatermarks(r, input)
	for _, s := range r.slots {
		process := s.current().Process
		commits := len(process.Stdout())
		r.reach(fmt.Sprint(s.id, " goes on ", when, " at ", began.Format(time.TimeOnly)), func() bool {
			if s.job.name == sink || s.job.name == relay {
				return r.passedThroughDatabase(ends)
			}
			if s.job.model == nil {
				return len(s.current().Stdout()) > commits || s.current().Process != process && s.current().Stdout() != ""
			}
			committed := r.cluster.CommittedOffsets(r, s.job.name, input)
			return !slices.ContainsFunc(slices.Collect(maps.Keys(ends)), func(p int32) bool { return committed[p] < ends[p] })
		})
	}
	r.note("waited for all jobs to catch up", time.Since(began).Round(time.Millisecond).String())
}

func (r *run) judge() {
	topics, groups, pipelines := []string{input}, []string{}, []check.Pipeline{}
	for _, job := range jobs {
		topics = append(topics, job.outputs()...)
		if job.model != nil {
			pipeline := job.model(job)
			groups, pipelines = append(groups, job.name), append(pipelines, pipeline)
			if pipeline.Changelog != "" {
				topics = append(topics, pipeline.Changelog)
			}
		}
	}
	for _, topic := range topics {
		r.reach("no transaction is open on "+topic, func() bool {
			return maps.Equal(r.cluster.StableOffsets(r, topic), r.cluster.HighWatermarks(r, topic))
		})
	}
	var logs check.Logs
	judge := check.Through(r.cluster.Client(r))
	kafka.Await(r, "the final logs", func(ctx context.Context) (err error) {
		logs, err = check.ReadLogs(ctx, judge, topics, groups)
		return err
	})
	files, err := filepath.Glob(filepath.Join(r.dir, "*.history"))
	require.NoError(r, err)
	events, err := check.Load(files...)
	require.NoError(r, err)

	problems := check.Run(append(events, r.history.Events()...), logs, pipelines...)
	for _, problem := range problems[:min(len(problems), 30)] {
		r.Error(problem)
	}
	r.Logf("the checker found %d problems", len(problems))
	r.judgeDatabase()
	r.summarize(topics)
}

// summarize also makes sure that the run proved something: that work was done, and some of it undone.
func (r *run) summarize(topics []string) {
	for _, event := range slices.Sorted(maps.Keys(r.tally)) {
		r.Logf("%6d × %s", r.tally[event], event)
	}
	allAborted := 0
	for _, topic := range topics {
		committed := len(r.cluster.Read(r, topic, kafka.CommittedSoFar))
		aborted := len(r.cluster.Read(r, topic, kafka.Uncommitted)) - committed
		r.Logf("%6d committed, %5d aborted in %s", committed, aborted, topic)
		assert.Positive(r, committed, topic)
		allAborted += aborted
	}
	assert.Positive(r, allAborted, "no fault hit an open transaction")
	assert.Positive(r, r.tally[renewedMark], "no worker re-authenticated")
}

func (r *run) keepBrokerLogs() {
	for node := int32(1); node <= 3; node++ {
		r.keepLog(fmt.Sprint("broker-", node), r.cluster.Broker(node))
		if strings.Contains(r.cluster.Broker(node).Stderr(), "Couldn't find leader endpoint") {
			r.Logf("broker %d skipped a transaction's marker, for want of a leader", node)
		}
	}
	if *keep != "" && r.Failed() {
		r.cluster.Stop(r, 1) // which also trims its indexes
		assert.NoError(r, os.CopyFS(filepath.Join(r.dir, "broker-1"), os.DirFS(r.cluster.DataDir(1))))
	}
}

func (r *run) keepLog(name string, p *kafka.Process) {
	if *keep != "" {
		assert.NoError(r, os.WriteFile(filepath.Join(r.dir, name+".log"), []byte(p.Stderr()), 0o644))
	}
}
