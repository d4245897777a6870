package send

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// Identity is a producer ID and epoch. The pipeline compares pointers: each new one
// restarts every partition's sequence at 0, once the batches numbered before have finished.
type Identity struct {
	ID    int64
	Epoch int16
}

// anonymous numbers the batches of a producer without idempotence.
var anonymous = Identity{ID: -1, Epoch: -1}

// retire stops new batches from being numbered under an identity that has a gap in its sequence.
// Outside transactions the epoch is the producer's own to raise (KIP-360).
func (p *Producer) retire(old *Identity) {
	switch {
	case old == &anonymous:
	case p.opts.TransactionalID != "":
		p.identity.CompareAndSwap(old, nil)
	case old.Epoch < math.MaxInt16-1:
		p.identity.CompareAndSwap(old, &Identity{ID: old.ID, Epoch: old.Epoch + 1})
	case p.identity.CompareAndSwap(old, nil):
		cluster.Signal(p.renew)
	}
}

// Init gets the producer ID of an idempotent producer without transactions. Until it has
// succeeded, records wait.
func (p *Producer) Init(ctx context.Context) error {
	if p.config.Guarantee != Idempotent {
		return nil
	}
	err := p.client.Retry(ctx, func() error {
		resp, err := cluster.Call(ctx, p.client.Any(), &protocol.InitProducerIDRequest{
			TransactionTimeoutMs: math.MaxInt32, ProducerID: -1, ProducerEpoch: -1,
		})
		switch {
		case err != nil:
			return err
		case resp.ErrorCode == protocol.ErrClusterAuthorizationFailed:
			return deniedIdempotence(resp.ErrorCode)
		case resp.ErrorCode != 0:
			return resp.ErrorCode
		}
		p.identity.Store(&Identity{ID: resp.ProducerID, Epoch: resp.ProducerEpoch})
		return nil
	})
	if err != nil {
		return fmt.Errorf("getting a producer ID: %w", err)
	}
	for _, part := range p.ledger.partitions() {
		part.mu.Lock()
		part.schedule()
		part.mu.Unlock()
	}
	return nil
}

// InitLater is Init in the background. While it is refused, records fail with the reason.
func (p *Producer) InitLater() { cluster.Signal(p.renew) }

func (p *Producer) renewIdentity() {
	for failures := 1; ; failures++ {
		err := p.Init(p.life)
		if err == nil || semel.Retriable(err) { // the latter only when the pipeline stops
			return
		}
		if !p.opts.OutlastRefusals || !errors.Is(err, cluster.ErrNotSent) {
			p.Purge(err, false)
		}
		if !p.client.Sleep(p.life, p.client.Backoff(failures)) {
			return
		}
	}
}
