package core

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/txn"
)

// never is a timeout that outlasts every test's patience: a test that passes did not wait for it.
const never = 5 * kafka.Patience

// How a converter process treats its commits.
const (
	slowly = "slowly" // each is delayed, so that a kill is likely to find a transaction open
	hang   = "hang"   // the first never reaches the broker
)

// converter is a Processor that copies one topic to another.
func converter(ctx context.Context, args []string) error {
	in, out, group, id, commits := args[1], args[2], args[3], args[4], args[5]
	network := faultnet.New(nil)
	defer network.Close()
	network.On(kmsg.EndTxn, func(c *faultnet.Call) {
		if commits == hang {
			fmt.Println("hanging")
			c.Sleep(never)
		}
		c.Sleep(20 * time.Millisecond)
	})
	cluster := semel.Cluster{Brokers: strings.Split(args[0], ","), Dial: network.Dial}
	processor, err := txn.NewProcessor(cluster, txn.ProcessorConfig{
		ID: id, Group: group, Topics: []string{in}, TransactionTimeout: never,
		Consumer: consumer.Config{SessionTimeout: never, HeartbeatInterval: 100 * time.Millisecond},
	}, copyTo(out))
	if err != nil {
		return err
	}
	fmt.Println("started")
	return processor.Run(ctx)
}

// 200,000 payments pass through two processes that are killed, stopped and frozen at random.
// None may be lost, repeated or overtaken by a later one of its account.
func TestPaymentsSurviveCrashingProcessors(t *testing.T) {
	const payments, rounds, partitions = 200_000, 16, 6
	onEach(t, full, func(t *testing.T, s scene) {
		in, out, group := s.Topic(t, partitions), s.Topic(t, partitions), kafka.Name(t)
		start := func(i int, commits string) *kafka.Process {
			worker := kafka.StartWorker(t, "converter", s.Bootstrap(), in, out, group, fmt.Sprint(group, "-", i), commits)
			worker.AwaitOutput(t, "started")
			return worker
		}
		seed := rand.Uint64()
		t.Log("seed ", seed)
		random := rand.New(rand.NewPCG(seed, 0))
		pause := func() { time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond) }

		// One kill is sure to hit an open transaction; the others fall where they may.
		s.feed(t, in, partitions, 0, payments/rounds)
		doomed := start(0, hang)
		doomed.AwaitOutput(t, "hanging")
		doomed.Kill()
		workers := []*kafka.Process{start(0, slowly), start(1, slowly)}
		for round := 1; round < rounds; round++ {
			s.feed(t, in, partitions, round*payments/rounds, (round+1)*payments/rounds)
			pause()
			i := random.IntN(len(workers))
			require.True(t, workers[i].Running(), "a worker ended by itself: %s", workers[i].Stderr())
			switch random.IntN(4) {
			case 0:
				workers[i].Freeze()
				pause()
				workers[i].Thaw()
			case 1:
				require.NoError(t, workers[i].Stop(t))
				workers[i] = start(i, slowly)
			default:
				workers[i].Kill()
				workers[i] = start(i, slowly)
			}
			if round%4 == 0 { // however slow the machine, the faults must not all come before the work
				s.awaitProcessed(t, group, in)
			}
		}
		s.awaitProcessed(t, group, in)
		for _, worker := range workers {
			require.NoError(t, worker.Stop(t))
		}

		inputs, outputs := s.Read(t, in, kafka.Committed), s.Read(t, out, kafka.Committed)
		require.Equal(t, payments, len(inputs))
		require.Equal(t, payments, len(outputs))
		got := byKey(outputs)
		for account, want := range byKey(inputs) {
			require.Equal(t, want, got[account], account)
		}
		assert.Greater(t, len(s.Read(t, out, kafka.Uncommitted)), payments, "no crash left aborted output behind")
	})
}

func byKey(records []*kgo.Record) map[string][]string {
	grouped := map[string][]string{}
	for _, r := range records {
		grouped[string(r.Key)] = append(grouped[string(r.Key)], string(r.Value))
	}
	return grouped
}

// The dead process still holds a group session and a transaction with pending offsets, neither of which
// expires during this test. Its replacement must take both over.
func TestRestartWaitsForNoTimeout(t *testing.T) {
	onEach(t, short, func(t *testing.T, s scene) {
		in, out, name := s.Topic(t, 3), s.Topic(t, 3), kafka.Name(t)
		want := s.feed(t, in, 3, 0, 300)
		crashed := kafka.StartWorker(t, "converter", s.Bootstrap(), in, out, name, name, hang)
		crashed.AwaitOutput(t, "hanging")
		crashed.Kill()
		require.NotEqual(t, s.HighWatermarks(t, out), s.StableOffsets(t, out), "no transaction was left open")

		replacement := kafka.StartWorker(t, "converter", s.Bootstrap(), in, out, name, name, slowly)
		s.awaitProcessed(t, name, in)
		require.NoError(t, replacement.Stop(t))
		assert.ElementsMatch(t, want, s.committed(t, out))

		groups, err := s.Admin().DescribeGroups(s.ctx, name)
		require.NoError(t, err)
		assert.Empty(t, groups[name].Members, "a clean stop leaves the group")
	})
}

// An open transaction stalls every read_committed reader of its topics, so a handler that blocks must not
// hold one. What came before its record is committed, and what it has sent so far stays at home.
func TestBlockedHandlerLeavesNoTransactionOpen(t *testing.T) {
	onEach(t, full, func(t *testing.T, s scene) {
		in, out, name := s.Topic(t, 1), s.Topic(t, 1), kafka.Name(t)
		want := s.feed(t, in, 1, 0, 20)
		unblock := make(chan struct{})
		config := txn.ProcessorConfig{ID: name, Group: name, Topics: []string{in}, TransactionTimeout: never}
		processor := s.run(t, s.direct(), config, func(ctx context.Context, r semel.Record, output *txn.Output) error {
			err := copyTo(out)(ctx, r, output)
			if r.Offset == 10 {
				select {
				case <-unblock:
				case <-ctx.Done():
				}
			}
			return err
		})

		s.awaitOffsets(t, name, in, map[int32]int64{0: 10})
		assert.Equal(t, want[:10], s.committed(t, out))
		assert.Equal(t, want[:10], kafka.Values(s.Read(t, out, kafka.Uncommitted)))

		close(unblock)
		s.awaitProcessed(t, name, in)
		require.NoError(t, processor.stop())
		assert.Equal(t, want, s.committed(t, out))
	})
}

// A handler's error stops Run with everything before its record committed and nothing of it, so that a
// repaired program goes on from exactly there.
func TestHandlerErrorStopsAtItsRecord(t *testing.T) {
	onEach(t, full, func(t *testing.T, s scene) {
		in, out, name := s.Topic(t, 1), s.Topic(t, 1), kafka.Name(t)
		want := s.feed(t, in, 1, 0, 20)
		config := txn.ProcessorConfig{ID: name, Group: name, Topics: []string{in}}
		broken := s.run(t, s.direct(), config, func(ctx context.Context, r semel.Record, output *txn.Output) error {
			if err := copyTo(out)(ctx, r, output); err != nil || r.Offset != 7 {
				return err
			}
			return assert.AnError
		})
		require.ErrorIs(t, broken.wait(), assert.AnError)
		assert.Equal(t, want[:7], s.committed(t, out))
		assert.Equal(t, map[int32]int64{0: 7}, s.CommittedOffsets(t, name, in))

		s.run(t, s.direct(), config, copyTo(out))
		s.awaitProcessed(t, name, in)
		assert.Equal(t, want, s.committed(t, out))
	})
}

// The input of one Processor is often the output of another: aborted records must not pass, and the
// offsets must move past them and past the last marker, or the group's lag would never reach zero.
func TestProcessorReadsOnlyCommittedInput(t *testing.T) {
	onEach(t, full, func(t *testing.T, s scene) {
		in, out, name := s.Topic(t, 1), s.Topic(t, 1), kafka.Name(t)
		s.run(t, s.direct(), txn.ProcessorConfig{ID: name, Group: name, Topics: []string{in}}, copyTo(out))
		upstream := s.txnProducer(t, s.direct(), txn.Config{ID: kafka.Name(t)})
		for i := range 3 {
			require.NoError(t, s.begin(t, upstream, in, fmt.Sprint("kept ", i)).Commit(s.ctx))
			require.NoError(t, s.begin(t, upstream, in, "aborted").Abort(s.ctx))
		}
		s.AwaitStable(t, in)
		s.awaitProcessed(t, name, in)
		assert.Equal(t, []string{"kept 0", "kept 1", "kept 2"}, s.committed(t, out))
	})
}
