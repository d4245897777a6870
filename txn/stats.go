package txn

import (
	"time"

	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/transact"
	"github.com/semel/semel/producer"
)

// Cause is why a transaction did not commit: a short word, fit for a metric's label.
type Cause = transact.Cause

// The causes.
const (
	CauseRequested = transact.Requested // by Abort, Close or the function given to Do
	CauseTimeout   = transact.TimedOut
	CauseRebalance = transact.Rebalance // its input went to another member
	CauseFenced    = transact.Fenced
	CauseError     = transact.Failed  // a record or an offset could not be written
	CauseUnknown   = transact.Unknown // it may have committed, and that can no longer be learned
)

// Result describes a finished transaction.
type Result struct {
	ID       string        // the transactional ID
	Records  int64         // that brokers acknowledged
	Duration time.Duration // from its beginning to its outcome
	Cause    Cause         // empty if it committed
	Err      error         // nil if it committed
}

// Stats counts transactions since the client was made.
type Stats struct {
	Commits  int64
	Aborts   map[Cause]int64
	Duration time.Duration // of all finished transactions together
	Open     time.Duration // the age of the oldest open transaction, or 0
	Producer producer.Stats
}

func statsOf(s transact.Stats) Stats {
	return Stats{Commits: s.Commits, Aborts: s.Aborts, Duration: s.Duration, Open: s.Open, Producer: producer.Stats(s.Producer)}
}

// ProcessorStats counts a Processor's work since it was made.
type ProcessorStats struct {
	Processed    int64 // input records whose outputs are committed
	Rejected     int64 // input records committed to the dead-letter topic
	Restoring    int   // partition numbers whose state is being restored now
	Transactions Stats
	Consumer     consumer.Stats
}
