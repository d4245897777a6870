package processing

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/txn"
)

// How long a partition waits depends on the machine, so here it is only logged. Its twin on a fake clock asserts it.
func TestRollingRestartOnKafkaRedoesNothingThatStaysPut(t *testing.T) {
	const partitions, each = 10, 3000
	for name, protocol := range map[string]consumer.Protocol{"classic": consumer.Classic, "KIP-848": consumer.KIP848} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, partitions)
			var want []string
			for p := range int32(partitions) {
				values := numbered(fmt.Sprintf("p%d-", p), each)
				j.feed(p, values...)
				want = append(want, values...)
			}
			var rolled atomic.Bool
			var mu sync.Mutex
			var longest time.Duration
			launch := func(i int) *running {
				config := j.config
				config.ID, config.Workers = fmt.Sprint(config.ID, "-", i), partitions
				config.Consumer = consumer.Config{Protocol: protocol}
				type call struct {
					offset int64
					at     time.Time
				}
				last := map[int32]call{}
				config.Consumer.OnRevoked = func(_ context.Context, gone []semel.TopicPartition) {
					mu.Lock()
					defer mu.Unlock()
					for _, tp := range gone {
						delete(last, tp.Partition)
					}
				}
				return start(t, j.cluster(), config, func(ctx context.Context, in semel.Record, out *txn.Output) error {
					mu.Lock()
					if before, ok := last[in.Partition]; ok {
						assert.Equal(t, before.offset+1, in.Offset)
						longest = max(longest, time.Since(before.at))
					}
					last[in.Partition] = call{in.Offset, time.Now()}
					mu.Unlock()
					if !rolled.Load() {
						time.Sleep(20 * time.Millisecond)
					}
					return j.copy(ctx, in, out)
				})
			}
			var workers [5]*running
			for i := range workers {
				workers[i] = launch(i)
			}
			for i := range workers {
				require.NoError(t, workers[i].stop())
				workers[i] = launch(i)
				await(t, "it has partitions again", func() bool { return len(workers[i].Stats().Consumer.Partitions) > 0 })
			}
			rolled.Store(true)
			await(t, "all is committed", func() bool {
				var sum int64
				for _, offset := range j.offsets() {
					sum += offset
				}
				return sum == partitions*each
			})
			assert.Equal(t, want, j.outputs())
			mu.Lock()
			defer mu.Unlock()
			t.Logf("the longest time between two records of a partition that stayed put: %v", longest)
		})
	}
}
