package processing

// These tests run on a fake clock, so the times in them are the design's and not the machine's.

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/fake"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/txn"
)

func inAndOut(partitions int32) fake.Config {
	return fake.Config{Topics: map[string]int32{"in": partitions, "out": partitions}}
}

func named(id string) txn.ProcessorConfig {
	return txn.ProcessorConfig{ID: id, Group: "g", Topics: []string{"in"}}
}

func fill(c *fake.Cluster, partitions int32, each int) (values []string) {
	for p := range partitions {
		batch := numbered(fmt.Sprintf("p%d-", p), each)
		c.Append("in", p, fake.Plain, batch...)
		values = append(values, batch...)
	}
	return values
}

func slowCopy(pause time.Duration) txn.Handler {
	return func(ctx context.Context, in semel.Record, out *txn.Output) error {
		time.Sleep(pause)
		return copyTo("out")(ctx, in, out)
	}
}

func TestWorkersRunPartitionsSideBySideInOrder(t *testing.T) {
	took := map[int]time.Duration{}
	for _, workers := range []int{1, 48} {
		fake.Run(t, inAndOut(48), func(t *testing.T, c *fake.Cluster) {
			want := fill(c, 48, 100)
			cluster, _ := c.Connect()
			config := named("a")
			config.Workers, config.Consumer.StopAtEnd = workers, true
			began := time.Now()
			require.NoError(t, <-start(t, cluster, config, slowCopy(5*time.Millisecond)).result)
			took[workers] = time.Since(began)
			assert.Equal(t, want, c.Values("out"))
		})
	}
	assert.Greater(t, took[1], 40*took[48])
}

func TestOneWorkerSharesItsTimeAmongPartitions(t *testing.T) {
	fake.Run(t, inAndOut(3), func(t *testing.T, c *fake.Cluster) {
		fill(c, 3, 2000)
		cluster, _ := c.Connect()
		start(t, cluster, named("a"), slowCopy(5*time.Millisecond))
		time.Sleep(2 * time.Second)
		assert.Subset(t, c.Values("out"), []string{"p0-0", "p1-0", "p2-0"})
	})
}

func TestStuckPartitionDelaysNeitherCommitsNorARebalance(t *testing.T) {
	fake.Run(t, inAndOut(4), func(t *testing.T, c *fake.Cluster) {
		want := fill(c, 4, 10)
		cluster, _ := c.Connect()
		config := named("a")
		config.Workers = 4
		config.Consumer.Assignors = []consumer.Assignor{consumer.Range} // so that the stuck partition is revoked
		var stuck atomic.Bool
		first := start(t, cluster, config, func(ctx context.Context, in semel.Record, out *txn.Output) error {
			err := copyTo("out")(ctx, in, out)
			if string(in.Value) == "p0-5" && !stuck.Swap(true) {
				<-ctx.Done()
			}
			return err
		})
		time.Sleep(time.Second)
		assert.Equal(t, slices.Delete(slices.Clone(want), 5, 10), c.Values("out"))
		assert.False(t, c.Busy(), "no transaction stays open")

		config.ID = "b"
		second := start(t, cluster, config, copyTo("out"))
		time.Sleep(3 * time.Second)
		assert.Len(t, second.Stats().Consumer.Partitions, 2)
		assert.Equal(t, want, c.Values("out"))
		assert.NoError(t, first.stop())
	})
}

func TestStopGivesHandlersAGracePeriod(t *testing.T) {
	fake.Run(t, inAndOut(3), func(t *testing.T, c *fake.Cluster) {
		fill(c, 3, 2)
		cluster, _ := c.Connect()
		config := named("a")
		config.Workers = 3
		release := make(chan struct{})
		defer close(release)
		r := start(t, cluster, config, func(ctx context.Context, in semel.Record, out *txn.Output) error {
			err := copyTo("out")(ctx, in, out)
			switch in.Partition {
			case 0:
				time.Sleep(3 * time.Second)
				assert.NoError(t, ctx.Err())
			case 1:
				<-ctx.Done()
				return ctx.Err()
			case 2:
				<-release
			}
			return err
		})
		time.Sleep(time.Second)
		assert.ErrorContains(t, r.stop(), "the handler for in-2 ignores its context")
		assert.Equal(t, []string{"p0-0"}, c.Values("out"))
	})
}

// Partitions that stay put must not notice their neighbours' restarts.
func TestRollingRestartRedoesNothingAndStallsNobody(t *testing.T) {
	const partitions = 20
	for name, protocol := range map[string]consumer.Protocol{"classic": consumer.Classic, "KIP-848": consumer.KIP848} {
		t.Run(name, func(t *testing.T) {
			fake.Run(t, inAndOut(partitions), func(t *testing.T, c *fake.Cluster) {
				want := fill(c, partitions, 1200)
				var mu sync.Mutex
				calls, longest := 0, time.Duration(0)
				launch := func(i int) *running {
					cluster, _ := c.Connect()
					config := named(fmt.Sprint("worker-", i))
					config.Workers, config.Consumer.Protocol = partitions, protocol
					last := map[int32]time.Time{}
					config.Consumer.OnRevoked = func(_ context.Context, gone []semel.TopicPartition) {
						mu.Lock()
						defer mu.Unlock()
						for _, tp := range gone {
							delete(last, tp.Partition)
						}
					}
					return start(t, cluster, config, func(ctx context.Context, in semel.Record, out *txn.Output) error {
						mu.Lock()
						if at, ok := last[in.Partition]; ok {
							longest = max(longest, time.Since(at))
						}
						calls, last[in.Partition] = calls+1, time.Now()
						mu.Unlock()
						return slowCopy(100*time.Millisecond)(ctx, in, out)
					})
				}
				var workers [5]*running
				for i := range workers {
					workers[i] = launch(i)
				}
				for i := range workers {
					time.Sleep(12 * time.Second)
					require.NoError(t, workers[i].stop())
					time.Sleep(2 * time.Second)
					workers[i] = launch(i)
				}
				time.Sleep(100 * time.Second)
				assert.Equal(t, want, c.Values("out"))
				mu.Lock()
				defer mu.Unlock()
				assert.Equal(t, len(want), calls)
				assert.Less(t, longest, time.Second)
			})
		})
	}
}

// The next records have already built on the aborted state, and must commit after it or not at all.
func TestAbortedWorkIsSentAgainWithItsState(t *testing.T) {
	fake.EachProtocol(t, inAndOut(1), func(t *testing.T, c *fake.Cluster) {
		c.Append("in", 0, fake.Plain, slices.Repeat([]string{"k"}, 6)...)
		cluster, network := c.Connect()
		network.Times(3, kmsg.TxnOffsetCommit, faultnet.Fail(kerr.UnknownServerError))
		config := named("a")
		config.Stores, config.Consumer.StopAtEnd = []string{"counts"}, true
		r := start(t, cluster, config, func(ctx context.Context, in semel.Record, out *txn.Output) error {
			time.Sleep(60 * time.Millisecond)
			return count("out")(ctx, in, out)
		})
		require.NoError(t, <-r.result)
		assert.Equal(t, map[txn.Cause]int64{txn.CauseError: 3}, r.Stats().Transactions.Aborts)
		c.Append("in", 0, fake.Plain, "k")
		require.NoError(t, <-start(t, cluster, config, count("out")).result)
		assert.Equal(t, []string{"k=1", "k=2", "k=3", "k=4", "k=5", "k=6", "k=7"}, c.Values("out"))
	})
}

func TestOutageLongerThanEveryTimeoutIsWaitedOut(t *testing.T) {
	for _, at := range []kmsg.Key{kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn} {
		t.Run(at.Name(), func(t *testing.T) {
			fake.EachProtocol(t, inAndOut(2), func(t *testing.T, c *fake.Cluster) {
				want := fill(c, 2, 50)
				cluster, network := c.Connect()
				network.Once(at, func(call *faultnet.Call) {
					network.Cut()
					call.Drop()
				})
				r := start(t, cluster, named("a"), slowCopy(10*time.Millisecond))
				time.Sleep(5 * time.Minute)
				network.Heal()
				time.Sleep(time.Minute)
				assert.Equal(t, want, c.Values("out"))
				assert.NoError(t, r.stop())
			})
		})
	}
}

// A commit that times out while its coordinator is being replaced can be torn by Kafka. So by default
// even one that begins at the last moment must have time to reach the successor.
func TestLastMomentCommitOutlastsAFailover(t *testing.T) {
	const failover = 15 * time.Second
	outageAtCommit := func(network *faultnet.Network) {
		network.Once(kmsg.EndTxn, func(call *faultnet.Call) {
			network.Cut()
			call.Drop()
			time.AfterFunc(failover, network.Heal)
		})
	}
	t.Run("Processor", func(t *testing.T) {
		fake.EachProtocol(t, inAndOut(1), func(t *testing.T, c *fake.Cluster) {
			want := fill(c, 1, 5)
			cluster, network := c.Connect()
			network.Once(kmsg.Produce, func(call *faultnet.Call) { time.Sleep(9 * time.Second) })
			outageAtCommit(network)
			r := start(t, cluster, named("a"), copyTo("out"))
			time.Sleep(time.Minute)
			assert.Equal(t, want, c.Values("out"))
			assert.Empty(t, r.Stats().Transactions.Aborts)
		})
	})
	t.Run("Producer", func(t *testing.T) {
		fake.EachProtocol(t, inAndOut(1), func(t *testing.T, c *fake.Cluster) {
			cluster, network := c.Connect()
			outageAtCommit(network)
			p, err := txn.NewProducer(t.Context(), cluster, txn.Config{ID: "a"})
			require.NoError(t, err)
			assert.NoError(t, p.Do(t.Context(), func(tx *txn.Tx) error {
				defer time.Sleep(58 * time.Second)
				return sending(t.Context(), "out", "v")(tx)
			}))
			assert.NoError(t, p.Close(t.Context()))
			assert.Equal(t, []string{"v"}, c.Values("out"))
		})
	})
}

// While nothing can be committed, handlers stop once a quarter of the buffer has gathered.
func TestOutputsWaitingForACommitAreBounded(t *testing.T) {
	fake.Run(t, inAndOut(1), func(t *testing.T, c *fake.Cluster) {
		fill(c, 1, 1000)
		cluster, network := c.Connect()
		busy := network.On(kmsg.AddPartitionsToTxn, faultnet.Fail(kerr.CoordinatorLoadInProgress))
		config := named("a")
		config.Producer.BufferBytes = 1 << 20
		var calls atomic.Int64
		r := start(t, cluster, config, func(ctx context.Context, _ semel.Record, out *txn.Output) error {
			calls.Add(1)
			return out.Send(ctx, semel.Message{Topic: "out", Value: make([]byte, 10<<10)})
		})
		time.Sleep(time.Minute)
		assert.Less(t, calls.Load(), int64(60))
		busy.Remove()
		await(t, "all are processed", func() bool { return r.Stats().Processed == 1000 })
		assert.Len(t, c.Values("out"), 1000)
	})
}

func TestPoolRunsTransactionsSideBySide(t *testing.T) {
	took := map[int]time.Duration{}
	for _, size := range []int{1, 8} {
		fake.Run(t, inAndOut(3), func(t *testing.T, c *fake.Cluster) {
			cluster, network := c.Connect()
			network.Delay(5 * time.Millisecond)
			pool, err := txn.NewPool(t.Context(), cluster, txn.Config{ID: "api"}, size)
			require.NoError(t, err)
			began, want := time.Now(), numbered("v", 160)
			var callers sync.WaitGroup
			for _, value := range want {
				callers.Go(func() { assert.NoError(t, pool.Do(t.Context(), sending(t.Context(), "out", value))) })
			}
			callers.Wait()
			took[size] = time.Since(began)
			require.NoError(t, pool.Close(t.Context()))
			assert.ElementsMatch(t, want, c.Values("out"))
		})
	}
	assert.Greater(t, took[1], 6*took[8])
}
