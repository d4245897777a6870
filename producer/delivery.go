package producer

import (
	"context"

	"github.com/semel/semel/internal/send"
)

// Receipt says where a record was stored. It is a struct of Topic string, Partition
// int32, Offset int64 (-1 if the broker did not say) and Time time.Time.
type Receipt = send.Receipt

// Delivery is the outcome of one Send. It is a small value, and costs nothing if ignored.
//
// An error with semel.ErrUnknownOutcome means that the record may have been stored.
// Any other means that it was not, and semel.Retriable says whether to send it again.
type Delivery send.Delivery

// Wait returns the outcome. If ctx ends first, the error has semel.ErrUnknownOutcome:
// the record is still being sent, and Wait may be called again.
func (d Delivery) Wait(ctx context.Context) (Receipt, error) { return send.Delivery(d).Wait(ctx) }

// OnDone has fn called with the outcome. A producer calls such functions one at a time,
// in order within a partition, on a goroutine of their own. They may use the producer.
// Slow ones hold back Send.
func (d Delivery) OnDone(fn func(Receipt, error)) { send.Delivery(d).OnDone(fn) }
