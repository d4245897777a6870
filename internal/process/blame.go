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
	cause   error
	reached bool // everything before it has been done again
}

func (r *refusal) Error() string {
	return fmt.Sprintf("Kafka refused an output of %s: %v", r.describe(r.TopicPartition), r.cause)
}

func (r *refusal) Unwrap() error { return r.cause }

// covers reports whether this is the record to stop at. Within a batch it is not known
// yet; handling them one by one will show.
func (r *refusal) covers(tp semel.TopicPartition, offset int64) bool {
	return r.first == offset && r.last == offset && r.TopicPartition == tp
}

func (r *refusal) reach() error {
	reached := *r
	reached.reached = true
	return &reached
}

// blame returns the error of a transaction that cannot be retried, naming the input responsible if there is one.
func (c *committer) blame(cuts []cut, err error) error {
	code, deliveries := cluster.Code(err), c.deliveries
	for i := range cuts {
		records := cuts[i].records()
		records = records[:min(len(records), len(deliveries))]
		for j, record := range records {
			failure := deliveries[j].Err()
			if code == 0 || failure == nil || cluster.Code(failure) != code || semel.Retriable(failure) || errors.Is(failure, semel.ErrAborted) {
				continue
			}
			tp := cuts[i].task.grants[record.origin.input].TopicPartition
			switch code {
			case protocol.ErrMessageTooLarge, protocol.ErrRecordListTooLarge, protocol.ErrInvalidRecord, protocol.ErrInvalidTimestamp:
				return &refusal{TopicPartition: tp, span: record.origin, cause: fmt.Errorf("%w: %w", semel.ErrAborted, failure)}
			}
			return fmt.Errorf("committing the outputs of %s: %w", record.origin.describe(tp), err)
		}
		deliveries = deliveries[len(records):]
	}
	return err
}
