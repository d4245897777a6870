// Package pebble_test runs a Processor with its state on disk against a real broker.
package pebble_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/contrib/pebble"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/txn"
)

func TestMain(m *testing.M) { kafka.Main(m, kafka.Workers{"count": count}) }

// When a worker kills itself, at its first commit of counts.
const (
	never        = "never"
	beforeCommit = "before" // the changelog has the new counts, which will be aborted
	afterCommit  = "after"  // they are committed, but the disk has not been told
)

// count numbers the records of each key, until the input ends.
func count(ctx context.Context, args []string) error {
	broker, input, output, dir, death := args[0], args[1], args[2], args[3], args[4]
	disk, err := pebble.Open(dir, pebble.Config{})
	if err != nil {
		return err
	}
	defer disk.Close()
	var produced atomic.Bool
	network := faultnet.New(nil, func(c *faultnet.Call) {
		produced.CompareAndSwap(false, c.Key == kmsg.Produce)
		if c.Key == kmsg.EndTxn && produced.Load() && death != never {
			if death == afterCommit {
				c.Forward()
			}
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			c.Stall()
		}
	})
	defer network.Close()
	config := txn.ProcessorConfig{ID: input, Group: input, Topics: []string{input}, Stores: []string{"counts"}, Backend: disk}
	config.Consumer.StopAtEnd = true
	config.OnRestore = func(r txn.Restore) {
		if r.Done {
			fmt.Println(r.Records)
		}
	}
	p, err := txn.NewProcessor(semel.Cluster{Brokers: []string{broker}, Dial: network.Dial}, config,
		func(ctx context.Context, in semel.Record, out *txn.Output) error {
			counts := out.Store("counts")
			tally, err := counts.Get(in.Key)
			if err != nil {
				return err
			}
			tally = append(tally, 'x')
			if err := counts.Put(in.Key, tally); err != nil {
				return err
			}
			return out.Send(ctx, semel.Message{Topic: output, Key: in.Key, Value: tally})
		})
	if err != nil {
		return err
	}
	return p.Run(ctx)
}

type counter struct {
	*testing.T
	kafka         *kafka.Cluster
	input, output string
	want          map[string][]string
}

func newCounter(t *testing.T) *counter {
	c := kafka.Shared(t, kafka.Config{})
	return &counter{t, c, c.Topic(t, 1), c.Topic(t, 1), map[string][]string{}}
}

// feed writes one record for each of so many keys.
func (c *counter) feed(keys int) {
	var records []*kgo.Record
	for i := range keys {
		key := strconv.Itoa(i)
		records = append(records, &kgo.Record{Topic: c.input, Key: []byte(key)})
		c.want[key] = append(c.want[key], strings.Repeat("x", len(c.want[key])+1))
	}
	c.kafka.Write(c, records...)
}

// run returns how many records of the changelog the worker replayed.
func (c *counter) run(dir, death string) (replayed int) {
	p := kafka.StartWorker(c, "count", c.kafka.Addr(1), c.input, c.output, dir, death)
	if err := p.Wait(c); death == never {
		require.NoError(c, err)
	} else {
		require.ErrorContains(c, err, "killed")
	}
	_, err := fmt.Sscan(p.Stdout(), &replayed)
	require.NoError(c, err)
	return replayed
}

func (c *counter) isExact() {
	got := map[string][]string{}
	for _, r := range c.kafka.Read(c, c.output, kafka.Committed) {
		got[string(r.Key)] = append(got[string(r.Key)], string(r.Value))
	}
	assert.Equal(c, c.want, got)
}

const manyKeys = 20_000

func TestARestartReplaysOnlyTheTailAndNothingUncommitted(t *testing.T) {
	t.Parallel()
	c, dir := newCounter(t), t.TempDir()
	c.feed(manyKeys)
	assert.Zero(t, c.run(dir, never))

	c.feed(50)
	assert.Zero(t, c.run(dir, beforeCommit), "a clean stop leaves nothing to replay")
	assert.Zero(t, c.run(dir, afterCommit), "the aborted counts are not replayed")
	changelog := c.input + "-counts-changelog"
	committed := len(c.kafka.Read(t, changelog, kafka.Committed))
	require.Greater(t, len(c.kafka.Read(t, changelog, kafka.Uncommitted)), committed)
	require.Greater(t, committed, manyKeys)

	c.feed(50)
	assert.Equal(t, committed-manyKeys, c.run(dir, never), "the commit that the disk missed is replayed")
	c.feed(manyKeys)
	assert.Zero(t, c.run(dir, never))
	c.isExact()
}

// The partition goes to an instance with another disk, and comes back.
func TestAStaleDiskCatchesUpAndAnEmptyOneIsFilled(t *testing.T) {
	t.Parallel()
	c, first, second := newCounter(t), t.TempDir(), t.TempDir()
	c.feed(1000)
	c.run(first, never)
	c.feed(30)
	assert.Equal(t, 1000, c.run(second, never))
	c.feed(1000)
	assert.Equal(t, 30, c.run(first, never))
	c.isExact()
}

// Kills from outside land anywhere, also in a restore or in a write to the disk.
func TestKillsUnderLoad(t *testing.T) {
	t.Parallel()
	c, dir := newCounter(t), t.TempDir()
	for range 5 {
		before := c.kafka.HighWatermarks(t, c.output)[0]
		c.feed(manyKeys)
		c.feed(manyKeys)
		p := kafka.StartWorker(t, "count", c.kafka.Addr(1), c.input, c.output, dir, never)
		kafka.Await(t, "progress", func(context.Context) error {
			if p.Running() && c.kafka.StableOffsets(t, c.output)[0] < before+manyKeys/2 {
				return assert.AnError
			}
			return nil
		})
		p.Kill()
	}
	c.feed(manyKeys)
	c.run(dir, never)
	c.isExact()
}

func TestADiskIsNotTrustedForAChangelogThatWasMadeAgain(t *testing.T) {
	t.Parallel()
	c, stale, fresh := newCounter(t), t.TempDir(), t.TempDir()
	c.feed(10)
	c.run(stale, never)
	_, err := c.kafka.Admin().DeleteTopic(t.Context(), c.input+"-counts-changelog")
	require.NoError(t, err)

	c.output, c.want = c.kafka.Topic(t, 1), map[string][]string{}
	c.feed(100) // so that the old checkpoint lies within the new log
	c.run(fresh, never)
	c.feed(100)
	assert.Equal(t, 100, c.run(stale, never))
	c.isExact()
}

func TestTheExampleRemembersKeysOverARestart(t *testing.T) {
	c, program, dir := kafka.Shared(t, kafka.Config{}), filepath.Join(t.TempDir(), "example"), t.TempDir()
	out, err := exec.Command("go", "build", "-C", "../../../../contrib/pebble", "-o", program, "./example").CombinedOutput()
	require.NoError(t, err, "%s", out)
	from, to := c.Topic(t, 1), c.Topic(t, 1)
	for _, run := range []struct{ keys, want string }{{"aab", "ab"}, {"bac", "abc"}} {
		for _, key := range []byte(run.keys) {
			c.Write(t, &kgo.Record{Topic: from, Key: []byte{key}})
		}
		p := kafka.StartProcess(t, exec.Command(program, "-brokers", c.Bootstrap(), "-dir", dir, "-from", from, "-to", to))
		kafka.Await(t, "the first of each key", func(context.Context) error {
			require.True(t, p.Running(), p.Stderr())
			var got []byte
			for _, r := range c.Read(t, to, kafka.CommittedSoFar) {
				got = append(got, r.Key...)
			}
			if string(got) != run.want {
				return fmt.Errorf("got %q, want %q", got, run.want)
			}
			return nil
		})
		require.NoError(t, p.Stop(t))
	}
}
