package producing

import (
	"context"
	"encoding/binary"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/producer"
)

// memory returns the statistics once garbage and pools are gone.
func memory() *runtime.MemStats {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return &stats
}

func TestMemoryStaysWithinTheBudgetWhileTheClusterIsUnreachable(t *testing.T) {
	const budget, overhead = 32 << 20, 2 << 20
	for _, partitions := range []int32{12, 1200} {
		for _, size := range []int{1, 100, 70 << 10} {
			t.Run(fmt.Sprintf("%d partitions, %d bytes", partitions, size), func(t *testing.T) {
				onFake(t, partitions, func(w *world) {
					msg := semel.Message{Topic: w.out, Key: make([]byte, 8), Value: make([]byte, size)}
					before := memory().HeapAlloc
					p := w.producer(producer.Config{})
					w.write(p, "first")
					w.net.Cut()
					var err error
					records, ctx := uint64(0), w.within(time.Minute)
					for ; err == nil; records++ {
						binary.BigEndian.PutUint64(msg.Key, records)
						_, err = p.Send(ctx, msg)
					}
					require.ErrorIs(w, err, context.DeadlineExceeded)
					used := int64(memory().HeapAlloc - before)
					w.Logf("%d records in %.2f MiB", records, float64(used)/(1<<20))
					require.Less(w, used, int64(budget+overhead))
					require.Greater(w, int(records)*(size+20), budget/5, "the budget holds records, not air")
				})
			})
		}
	}
}
