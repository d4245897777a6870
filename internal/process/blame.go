package process

import (
	"errors"
	"fmt"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// refusal is a broker's refusal of one input's output. It aborts the work of the records
// around it too, so Run does that again and then stops at this record, as after a handler's error.
type refusal struct {
	semel.TopicPartition
	span
	cause error
}

func (r *refusal) Error() string {
	return fmt.Sprintf("Kafka refused an output of %s: %v", r.describe(r.TopicPartition), r.cause)
}

func (r *refusal) Unwrap() error { return r.cause }

// suspect returns the latest refusal that may be due to the input's record at offset, or nil.
// One that names a whole batch has its records handled one by one, which will show.
func (w *worker) suspect(offset int64) *refusal {
	for i := len(w.refusals) - 1; i >= 0; i-- {
		if r := w.refusals[i]; r.first <= offset && offset <= r.last && r.TopicPartition == w.input.Grant.TopicPartition {
			return r
		}
	}
	return nil
}

// blame returns the error of a transaction that cannot be retried, naming the input responsible if there is one.
func (c *committer) blame(cuts []cut, err error) error {
	code, deliveries := cluster.Code(err), c.deliveries
	for i := range cuts {
		records := cuts[i].records()
		records = records[:min(len(records), len(deliveries))]
		for j := range records {
			failure, origin := deliveries[j].Err(), cuts[i].stage.origins[j]
			if code == 0 || failure == nil || cluster.Code(failure) != code || semel.Retriable(failure) || errors.Is(failure, semel.ErrAborted) {
				continue
			}
			tp := cuts[i].task.grants[origin.input].TopicPartition
			switch code {
			case protocol.ErrMessageTooLarge, protocol.ErrRecordListTooLarge, protocol.ErrInvalidRecord, protocol.ErrInvalidTimestamp:
				c.refused = &refusal{TopicPartition: tp, span: origin, cause: fmt.Errorf("%w: %w", semel.ErrAborted, failure)}
				return c.refused
			}
			return fmt.Errorf("committing the outputs of %s: %w", origin.describe(tp), err)
		}
		deliveries = deliveries[len(records):]
	}
	return err
}
