package send

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// flight is one Produce request and the batches in it. It is reused.
type flight struct {
	sink     *sink
	listed   []*Partition
	batches  []*batch
	aboard   map[*Partition]*batch // those not yet answered
	departed time.Time

	request    protocol.ProduceRequest
	partitions []protocol.ProduceRequestPartitionProduceData
	topics     []*topic // parallel to request.TopicData
	response   protocol.ProduceResponse
	done       func(error)
	err        error
	// steps counts the write and the reply. Batches land only after both, so that no
	// buffer is reused or renumbered while a write still refers to it.
	steps atomic.Int32
}

func newFlight(s *sink) *flight {
	f := &flight{sink: s, aboard: map[*Partition]*batch{}}
	f.done = func(err error) {
		f.err = err
		f.step()
	}
	p := s.producer
	f.request = protocol.ProduceRequest{
		TransactionalID: p.opts.TransactionalID, Acks: p.config.Guarantee.acks(),
		TimeoutMs: int32(min(s.ackTimeout().Milliseconds(), math.MaxInt32)),
	}
	return f
}

func (f *flight) board(part *Partition, b *batch) {
	f.batches = append(f.batches, b)
	f.aboard[part] = b
}

func (f *flight) reset() {
	clear(f.batches)
	clear(f.partitions)
	f.batches, f.partitions, f.topics, f.request.TopicData = f.batches[:0], f.partitions[:0], f.topics[:0], f.request.TopicData[:0]
	f.response = protocol.ProduceResponse{}
}

// lastProduceByName is the newest Produce that needs no topic IDs.
const lastProduceByName = 12

func (f *flight) depart(pipe *cluster.Pipeline) {
	f.seal()
	maxVersion := f.batches[0].tracker.round.maxVersion
	if !f.build() {
		maxVersion = cmp.Or(maxVersion, lastProduceByName)
	}
	f.steps.Store(2)
	x := cluster.Exchange{Request: &f.request, Done: f.done}
	if f.request.Acks != 0 {
		x.Response = &f.response
	}
	pipe.Send(x, cluster.Options{MaxVersion: maxVersion})
	f.step()
}

// parallelSealSize is the work from which compressing on more cores repays starting goroutines.
const parallelSealSize = 64 << 10

func (f *flight) seal() {
	p := f.sink.producer
	transactional := p.opts.TransactionalID != ""
	size := 0
	for _, b := range f.batches {
		size += b.size
	}
	if p.config.Compression == protocol.NoCompression || size < parallelSealSize {
		for _, b := range f.batches {
			b.seal(&p.config, transactional)
		}
		return
	}
	var next atomic.Int32
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(f.batches)) {
		workers.Go(func() {
			for i := next.Add(1); int(i) <= len(f.batches); i = next.Add(1) {
				f.batches[i-1].seal(&p.config, transactional)
			}
		})
	}
	workers.Wait()
}

// build fills in the request, and reports whether every topic has an ID.
func (f *flight) build() (haveIDs bool) {
	slices.SortFunc(f.batches, func(a, b *batch) int { return cmp.Compare(a.tracker.part.Topic, b.tracker.part.Topic) })
	f.partitions = slices.Grow(f.partitions, len(f.batches))
	haveIDs = true
	start := 0
	for i, b := range f.batches {
		part := b.tracker.part
		f.partitions = append(f.partitions, protocol.ProduceRequestPartitionProduceData{Index: part.Partition, Records: b.bytes})
		if i+1 < len(f.batches) && f.batches[i+1].tracker.part.topic == part.topic {
			continue
		}
		id := part.topic.layout.Load().ID
		haveIDs = haveIDs && id != protocol.UUID{}
		f.topics = append(f.topics, part.topic)
		f.request.TopicData = append(f.request.TopicData,
			protocol.ProduceRequestTopicProduceData{Name: part.Topic, TopicID: id, PartitionData: f.partitions[start:]})
		start = i + 1
	}
	return haveIDs
}

func (f *flight) step() {
	if f.steps.Add(-1) > 0 {
		return
	}
	// rest is the reply for every batch that has none of its own.
	rest := reply{answer: answer{lost: true, unsent: errors.Is(f.err, cluster.ErrNotSent)}, err: f.err}
	switch {
	case f.err != nil:
	case f.request.Acks == 0:
		rest = reply{offset: -1, appendTime: -1}
	default:
		if f.landAnswered(); len(f.aboard) > 0 {
			rest.err = cluster.Transient(fmt.Errorf("broker %d left the partition out of its reply", f.sink.broker))
		}
	}
	for part, b := range f.aboard {
		part.landed(b, &rest)
	}
	clear(f.aboard)
	f.sink.recycle(f)
}

func (f *flight) landAnswered() {
	for _, answered := range f.response.Responses {
		i := slices.IndexFunc(f.request.TopicData, func(asked protocol.ProduceRequestTopicProduceData) bool {
			if f.response.Version > lastProduceByName {
				return asked.TopicID == answered.TopicID
			}
			return asked.Name == answered.Name
		})
		if i < 0 {
			continue
		}
		known := f.topics[i].layout.Load().known
		for j := range answered.PartitionResponses {
			r := &answered.PartitionResponses[j]
			if r.Index < 0 || int(r.Index) >= len(known) || f.aboard[known[r.Index]] == nil {
				continue
			}
			part := known[r.Index]
			b := f.aboard[part]
			delete(f.aboard, part)
			part.landed(b, &reply{
				answer: answer{code: r.ErrorCode}, offset: r.BaseOffset, appendTime: r.LogAppendTimeMs,
				detail: r.ErrorMessage, culprits: r.RecordErrors,
			})
		}
	}
}
