package producing

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/producer"
)

func TestEveryGuaranteeAndCodecStoresEachRecordOnceInOrder(t *testing.T) {
	configs := map[string]producer.Config{"small buffer": {BufferBytes: 4 << 10}, "small batches": {BatchBytes: 300}}
	for _, g := range []producer.Guarantee{producer.Idempotent, producer.AtLeastOnce, producer.LeaderAck, producer.NoAck} {
		configs[g.String()] = producer.Config{Guarantee: g}
	}
	for name, config := range configs {
		t.Run(name, func(t *testing.T) { onBoth(t, 6, func(w *world) { flood(w, config) }) })
	}
	for _, codec := range []producer.Compression{producer.Gzip, producer.Snappy, producer.LZ4, producer.Zstd} {
		t.Run(codec.String(), func(t *testing.T) { onKafka(t, 6, func(w *world) { flood(w, producer.Config{Compression: codec}) }) })
	}
}

func flood(w *world, config producer.Config) {
	const writers, each = 4, 1000
	p := w.producer(config)
	var group sync.WaitGroup
	for writer := range writers {
		group.Go(func() {
			key := fmt.Append(nil, writer)
			for i := range each {
				_, err := p.Send(w.ctx, semel.Message{Topic: w.out, Key: key, Value: fmt.Appendf(nil, "%d %d %080d", writer, i, 0)})
				assert.NoError(w, err)
			}
		})
	}
	group.Wait()
	require.NoError(w, p.Flush(w.ctx))
	require.EqualValues(w, writers*each, p.Stats().Records)

	next := map[string]int{}
	for _, value := range w.awaitValues(writers * each) {
		fields := strings.Fields(value)
		require.Equal(w, fmt.Sprint(next[fields[0]]), fields[1])
		next[fields[0]]++
	}
}
