package compat

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/internal/e2e/kafka"
)

// Two copiers share a group under load. One by one they are replaced by the other client, under the
// same transactional IDs, and then back again. In each direction one is stopped and one is killed.
func TestRollingMigration(t *testing.T) {
	t.Parallel()
	const partitions = 4
	for _, assignor := range []string{"range,roundrobin", "cooperative-sticky"} {
		t.Run(strings.Split(assignor, ",")[0], func(t *testing.T) {
			t.Parallel()
			c, prefix := shared(t), kafka.Name(t)+"."
			c.CreateTopic(t, prefix+"in", partitions)
			c.CreateTopic(t, prefix+"out", partitions)
			feeder, fed := c.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner())), 0
			var copiers [2]*kafka.Process
			start := func(s side, i int) { copiers[i] = s.start(t, c, "copier", prefix, strconv.Itoa(i), assignor) }
			// work feeds the input until both copiers have committed several times more.
			work := func() {
				commits := func(i int) int { return strings.Count(copiers[i].Stdout(), "committed") }
				first, second := commits(0), commits(1)
				for began := time.Now(); commits(0) < first+5 || commits(1) < second+5; time.Sleep(10 * time.Millisecond) {
					for _, p := range copiers {
						require.True(t, p.Running() && time.Since(began) < kafka.Patience, p.Stderr())
					}
					for range 40 {
						feeder.Produce(t.Context(), &kgo.Record{Topic: prefix + "in", Partition: int32(fed % partitions), Value: fmt.Append(nil, fed)}, nil)
						fed++
					}
				}
			}
			start(binding, 0)
			start(binding, 1)
			for _, successor := range []side{semel, binding} {
				work()
				require.NoError(t, copiers[0].Stop(t))
				start(successor, 0)
				work()
				copiers[1].Kill()
				start(successor, 1)
			}
			work()
			require.NoError(t, feeder.Flush(t.Context()))
			ends := c.HighWatermarks(t, prefix+"in")
			for began := time.Now(); !assert.ObjectsAreEqual(ends, c.CommittedOffsets(t, prefix+"g", prefix+"in")); time.Sleep(50 * time.Millisecond) {
				require.Less(t, time.Since(began), kafka.Patience, "the copiers did not catch up")
			}
			input := kafka.Values(c.Read(t, prefix+"in", kafka.Committed))
			require.Len(t, input, fed)
			assert.Equal(t, input, kafka.Values(c.Read(t, prefix+"out", kafka.Committed)))
		})
	}
}
