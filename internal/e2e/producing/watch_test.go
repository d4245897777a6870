package producing

import (
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/e2e/faultnet"
)

// sighting is a batch as it went over the wire.
type sighting struct {
	kmsg.RecordBatch
	partition int32
	version   int16 // of the request
	inFlight  int
}

// wire is the batches that a network has carried.
type wire struct {
	mu   sync.Mutex
	seen []sighting
}

// watch records batches. Rules that should not hide any from it must be added afterwards.
func (w *world) watch() *wire {
	carried := new(wire)
	w.net.On(kmsg.Produce, func(c *faultnet.Call) {
		carried.mu.Lock()
		defer carried.mu.Unlock()
		for _, topic := range c.Request.(*kmsg.ProduceRequest).Topics {
			for _, p := range topic.Partitions {
				s := sighting{partition: p.Partition, version: c.Version, inFlight: c.InFlight}
				assert.NoError(w, s.ReadFrom(slices.Clone(p.Records)))
				carried.seen = append(carried.seen, s)
			}
		}
	})
	return carried
}

func (w *wire) batches() []sighting {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.seen)
}

func (w *wire) last() sighting {
	seen := w.batches()
	return seen[len(seen)-1]
}

// moment is long enough on the fake clock for a batch to leave, and shorter than any timeout.
const moment = 100 * time.Millisecond

// toBroker narrows a rule to one broker of the fake cluster.
func (w *world) toBroker(node int32, rule faultnet.Rule) faultnet.Rule {
	return func(c *faultnet.Call) {
		if c.Addr == w.cluster.Brokers[node] {
			rule(c)
		}
	}
}
