package send

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
)

// sink sends the batches of the partitions that one broker leads. An idle sink sends at
// once. A busy one spreads its requests over the round trip, so that load forms the batches.
type sink struct {
	producer *Producer
	broker   int32
	wake     chan struct{}
	pipe     atomic.Pointer[cluster.Pipeline]

	mu        sync.Mutex
	listed    []*Partition
	hurry     bool // a batch is full, or someone is waiting for all of them
	answered  bool // a reply has just come
	inFlight  int
	lastSent  time.Time
	roundTrip time.Duration // smoothed
	spare     []*flight
	err       error // why the broker cannot be reached
}

// sinkFor returns the broker's sink, or nil if there is no broker. The caller holds p.mu.
func (p *Producer) sinkFor(broker int32) *sink {
	if broker < 0 || p.life.Err() != nil {
		return nil
	}
	s := p.sinks[broker]
	if s == nil {
		s = &sink{producer: p, broker: broker, wake: make(chan struct{}, 1)}
		p.sinks[broker] = s
		p.running.Go(s.run)
	}
	return s
}

func (s *sink) add(part *Partition, list, hurry bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if list {
		s.listed = append(s.listed, part)
	}
	s.hurry = s.hurry || hurry
}

func (s *sink) wakeIfListed(hurry bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.listed) > 0 {
		s.hurry = s.hurry || hurry
		cluster.Signal(s.wake)
	}
}

func (s *sink) trouble() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// abandon drops the connection, and so fails every request in flight.
func (s *sink) abandon() {
	if pipe := s.pipe.Load(); pipe != nil {
		pipe.Abandon()
	}
}

func (s *sink) run() {
	p := s.producer
	defer s.disconnect()
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for failures := 0; s.awaitTurn(timer); {
		err := s.connect()
		if err == nil {
			failures = 0
			s.send(s.pipe.Load())
			continue
		}
		s.unreachable(err)
		failures++
		p.client.Sleep(p.life, p.client.Backoff(failures))
	}
}

// minPace is the least time between requests while one is in flight.
const minPace = time.Millisecond

// awaitTurn waits until a request should be sent, and reports false if the pipeline has stopped.
func (s *sink) awaitTurn(timer *time.Timer) bool {
	p := s.producer
	for p.life.Err() == nil {
		s.mu.Lock()
		ready := len(s.listed) > 0 && s.inFlight < p.opts.MaxInFlight
		var pause time.Duration
		if ready && s.inFlight > 0 && !s.hurry {
			pause = max(s.roundTrip/maxInFlight, minPace) - time.Since(s.lastSent)
		}
		yield := s.answered && !s.hurry
		s.answered = false
		s.mu.Unlock()
		if ready && pause <= 0 {
			if yield {
				runtime.Gosched() // those who waited for the reply may have more to send
			}
			return true
		}
		var paced <-chan time.Time
		if ready {
			timer.Reset(pause)
			paced = timer.C
		}
		select {
		case <-s.wake:
		case <-paced:
		case <-p.life.Done():
		}
	}
	return false
}

func (s *sink) ackTimeout() time.Duration {
	return cmp.Or(s.producer.opts.AckTimeout, s.producer.client.Config.RequestTimeout)
}

// connect makes sure of a pipeline that is ready for a request.
func (s *sink) connect() error {
	p := s.producer
	if pipe := s.pipe.Load(); pipe != nil && pipe.Ready(p.life) == nil {
		return nil
	}
	s.disconnect()
	pipe, err := p.client.Pipeline(p.life, s.broker, s.ackTimeout())
	s.pipe.Store(pipe)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
	return err
}

func (s *sink) disconnect() {
	if pipe := s.pipe.Swap(nil); pipe != nil {
		pipe.Close()
	}
}

// unreachable drops the partitions that no longer need this broker. If it has refused
// us, as for a wrong password, their records fail at once.
func (s *sink) unreachable(err error) {
	for _, part := range s.takeListed(nil) {
		part.mu.Lock()
		if part.listedOn == s {
			part.listedOn = nil
		}
		ours := part.sink == s
		part.schedule()
		part.mu.Unlock()
		if p := s.producer; ours && !semel.Retriable(err) && !p.opts.OutlastRefusals && p.life.Err() == nil {
			part.purge(err, true)
		}
	}
}

// takeListed returns the list, and leaves spare's memory in its place.
func (s *sink) takeListed(spare []*Partition) []*Partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	listed := s.listed
	s.listed, s.hurry = spare[:0], false
	return listed
}

// maxRequestSize ends a request once it is this large, to keep several in flight.
const maxRequestSize = 4 << 20

func (s *sink) send(pipe *cluster.Pipeline) {
	f := s.newFlight()
	f.listed = s.takeListed(f.listed)
	size := 0
	for i, part := range f.listed {
		if size >= maxRequestSize {
			s.relist(f.listed[i:])
			break
		}
		// A partition that moved away and back can be listed twice, but a request has room for one batch of it.
		if f.aboard[part] != nil {
			continue
		}
		if b := part.take(s); b != nil {
			f.board(part, b)
			size += b.size
		}
	}
	if size == 0 {
		s.recycle(f)
		return
	}
	f.depart(pipe)
}

// relist puts partitions back, ahead of those listed since.
func (s *sink) relist(parts []*Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listed, s.hurry = slices.Insert(s.listed, 0, parts...), true
}

func (s *sink) newFlight() *flight {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight++
	s.lastSent = time.Now()
	if len(s.spare) == 0 {
		s.spare = append(s.spare, newFlight(s))
	}
	f := s.spare[len(s.spare)-1]
	s.spare = s.spare[:len(s.spare)-1]
	f.departed = s.lastSent
	return f
}

// maxRoundTrip keeps one slow reply from slowing the pace for long.
const maxRoundTrip = 250 * time.Millisecond

func (s *sink) recycle(f *flight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(f.batches) > 0 {
		s.roundTrip += (min(time.Since(f.departed), maxRoundTrip) - s.roundTrip) / 4
	}
	f.reset()
	s.spare = append(s.spare, f)
	s.inFlight--
	if s.answered = len(s.listed) > 0; s.answered {
		cluster.Signal(s.wake)
	}
}
