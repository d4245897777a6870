package examples

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/internal/e2e/kafka"
)

func TestMain(m *testing.M) { kafka.Main(m, nil) }

// program is a built example.
type program string

// build compiles an example, with the race detector if this test has it.
func build(t *testing.T, name string) program {
	t.Helper()
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	path := filepath.Join(t.TempDir(), name)
	out, err := exec.Command("go", "build", "-C", "../../../examples", fmt.Sprint("-race=", race), "-o", path, "./"+name).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program(path)
}

func (p program) command(c *kafka.Cluster, args ...string) *exec.Cmd {
	cmd := exec.Command(string(p), append([]string{"-brokers", c.Bootstrap()}, args...)...)
	cmd.Env = append(cmd.Environ(), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	return cmd
}

func (p program) start(t *testing.T, c *kafka.Cluster, args ...string) *kafka.Process {
	t.Helper()
	return kafka.StartProcess(t, p.command(c, args...))
}

// run returns the output of a run that succeeds.
func (p program) run(t *testing.T, c *kafka.Cluster, args ...string) string {
	t.Helper()
	process := p.start(t, c, args...)
	require.NoError(t, process.Wait(t))
	return process.Stdout()
}

// withTopics returns the cluster with these topics empty. The examples fix their names, so tests take turns.
func withTopics(t *testing.T, topics ...string) *kafka.Cluster {
	t.Helper()
	c := kafka.Shared(t, kafka.Config{})
	for _, topic := range topics {
		c.CreateTopic(t, topic, 4)
	}
	t.Cleanup(func() {
		deleted, err := c.Admin().DeleteTopics(context.Background(), topics...)
		require.NoError(t, err)
		require.NoError(t, deleted.Error())
	})
	return c
}

// killRepeatedly runs a worker until group has processed topic, feeding it more before each of several kills.
func killRepeatedly(t *testing.T, c *kafka.Cluster, worker program, group, topic string, feed func(first, count int)) {
	t.Helper()
	const lives, installment = 3, 1000
	for life := range lives {
		process := worker.start(t, c)
		feed(2*life*installment, installment)
		kafka.Await(t, "the worker to catch up", func(context.Context) error {
			require.True(t, process.Running(), process.Stderr())
			if got, want := c.CommittedOffsets(t, group, topic), c.HighWatermarks(t, topic); !maps.Equal(got, want) {
				return fmt.Errorf("committed %v of %v", got, want)
			}
			return nil
		})
		if life == lives-1 {
			assert.NoError(t, process.Stop(t))
			return
		}
		feed((2*life+1)*installment, installment)
		time.Sleep(time.Duration(life) * 5 * time.Millisecond)
		process.Kill()
	}
}

type payment struct {
	ID       int
	Account  string
	Cents    int64
	Currency string
}

func payments(t *testing.T, records []*kgo.Record) []payment {
	t.Helper()
	all := make([]payment, len(records))
	for i, r := range records {
		require.NoError(t, json.Unmarshal(r.Value, &all[i]))
	}
	return all
}

// inEuros is what every converter must make of its input. Both topics have the same keys and partition count.
func inEuros(t *testing.T, records []*kgo.Record) []payment {
	t.Helper()
	converted := payments(t, records)
	for i, p := range converted {
		converted[i].Cents = p.Cents * map[string]int64{"USD": 92, "GBP": 117, "CHF": 104}[p.Currency] / 100
		converted[i].Currency = "EUR"
	}
	return converted
}
