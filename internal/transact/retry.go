package transact

import (
	"context"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// A coordinator says CONCURRENT_TRANSACTIONS while it writes the last transaction's
// markers, which takes about one replicated write. Go rounds a shorter sleep up to a
// millisecond, so the first retries are paced by the round trip alone.
const (
	eagerRetries = 16
	briefRetries = 16
	briefPause   = 100 * time.Microsecond
)

// retry is Coordinator.Retry, but quick to ask again after CONCURRENT_TRANSACTIONS.
// note is told of each result.
func (s *Session) retry(ctx context.Context, co *cluster.Coordinator, note func(error), attempt func() error) error {
	busy := 0
	return co.Retry(ctx, func() error {
		for {
			err := attempt()
			if ctx.Err() == nil {
				note(err)
			}
			// A broker that is verifying a transaction's records and its offsets at once says the latter to one of them.
			code := cluster.Code(err)
			brief := code == protocol.ErrConcurrentTransactions || code == protocol.ErrCoordinatorLoadInProgress && busy == 0
			if !brief || !semel.Retriable(err) || ctx.Err() != nil {
				return err
			}
			if busy++; busy > eagerRetries+briefRetries || busy > eagerRetries && !s.client.Sleep(ctx, briefPause) {
				return err
			}
		}
	})
}
