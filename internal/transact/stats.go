package transact

import (
	"errors"
	"maps"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/internal/send"
)

// Cause is why a transaction did not commit; package txn documents the values.
type Cause string

// The causes.
const (
	Requested Cause = "requested"
	TimedOut  Cause = "timeout"
	Rebalance Cause = "rebalance"
	Fenced    Cause = "fenced"
	Failed    Cause = "error"
	Unknown   Cause = "unknown"
)

// Result is txn.Result, which documents it.
type Result struct {
	ID       string
	Records  int64
	Duration time.Duration
	Cause    Cause
	Err      error
}

// Stats counts a session's transactions.
type Stats struct {
	Commits  int64
	Aborts   map[Cause]int64
	Duration time.Duration
	Open     time.Duration
	Producer send.Stats
}

// Add adds other to s. Open becomes the longer of the two, and a shared buffer is not counted twice.
func (s *Stats) Add(other Stats) {
	s.Commits += other.Commits
	s.Duration += other.Duration
	s.Open = max(s.Open, other.Open)
	if s.Aborts == nil {
		s.Aborts = map[Cause]int64{}
	}
	for cause, n := range other.Aborts {
		s.Aborts[cause] += n
	}
	p, q := &s.Producer, other.Producer
	p.Records, p.Bytes, p.Batches = p.Records+q.Records, p.Bytes+q.Bytes, p.Batches+q.Batches
	p.Failed, p.Retries, p.BufferedBytes = p.Failed+q.Failed, p.Retries+q.Retries, q.BufferedBytes
}

// Stats returns the current counts.
func (s *Session) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Aborts, stats.Producer = maps.Clone(stats.Aborts), s.Pipe.Stats()
	if tx := s.current; tx != nil && !closed(tx.ended) {
		stats.Open = time.Since(tx.began)
	}
	return stats
}

func causeOf(err error) Cause {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, semel.ErrUnknownOutcome):
		return Unknown
	case errors.Is(err, semel.ErrFenced):
		return Fenced
	case errors.Is(err, ErrTimedOut):
		return TimedOut
	case errors.Is(err, read.ErrStale):
		return Rebalance
	case requested(err):
		return Requested
	}
	return Failed
}

func (s *Session) record(r Result) {
	s.mu.Lock()
	s.stats.Duration += r.Duration
	if r.Err == nil {
		s.stats.Commits++
	} else {
		s.stats.Add(Stats{Aborts: map[Cause]int64{r.Cause: 1}})
	}
	s.mu.Unlock()
	if s.config.OnEnd != nil {
		s.Pipe.Callbacks.Go(func() { s.config.OnEnd(r) })
	}
}
