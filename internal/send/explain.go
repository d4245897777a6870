package send

import (
	"errors"
	"fmt"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// explain turns a failed reply into an error that says what to do.
func explain(part *Partition, r *reply) error {
	if r.lost {
		return r.err
	}
	p := part.topic.producer
	var err error = r.code
	if r.detail != "" {
		err = fmt.Errorf("%w (the broker says %.300q)", err, r.detail)
	}
	switch r.code {
	case protocol.ErrTopicAuthorizationFailed:
		return cluster.TopicError(part.Topic, "Write", r.code)
	case protocol.ErrTransactionalIDAuthorizationFailed:
		return cluster.Denied("transactional ID", p.opts.TransactionalID, "Write", r.code)
	case protocol.ErrClusterAuthorizationFailed:
		return deniedIdempotence(r.code)
	case protocol.ErrMessageTooLarge, protocol.ErrRecordListTooLarge:
		return fmt.Errorf("send smaller records or raise the topic's max.message.bytes: %w", err)
	case protocol.ErrNotEnoughReplicas, protocol.ErrNotEnoughReplicasAfterAppend:
		return fmt.Errorf("check the brokers and the topic's min.insync.replicas: %w", err)
	case protocol.ErrOutOfOrderSequenceNumber, protocol.ErrUnknownProducerID, protocol.ErrTransactionAbortable, protocol.ErrInvalidProducerIDMapping:
		return cluster.Transient(err) // a new epoch mends these
	case protocol.ErrCorruptMessage:
		return cluster.Permanent(err) // it has been retried
	}
	return err
}

func deniedIdempotence(code protocol.Error) error {
	return fmt.Errorf("this principal needs an ACL that allows Write on a topic or, before Kafka 2.8, IdempotentWrite on the cluster: %w", code)
}

// reasons maps the tracker's index of each record that the broker blamed to the broker's words.
func reasons(culprits []protocol.ProduceResponseBatchIndexAndErrorMessage, b *batch) map[int32]string {
	var blamed map[int32]string
	for _, c := range culprits {
		if c.BatchIndex >= 0 && c.BatchIndex < b.count {
			if blamed == nil {
				blamed = map[int32]string{}
			}
			blamed[b.first+c.BatchIndex] = c.BatchIndexErrorMessage
		}
	}
	return blamed
}

// errorOf returns the error of one record of a failed batch.
func (r *result) errorOf(index int32) error {
	if r.culprits == nil {
		return r.err
	}
	if reason, blamed := r.culprits[index]; blamed {
		return fmt.Errorf("%w; this record is at fault: %.300q", r.err, reason)
	}
	return cluster.Transient(fmt.Errorf("%w; another record of its batch is at fault", r.err))
}

// failures sums up failed records in constant space.
type failures struct {
	records int
	first   error
	graver  error // the first that is worse than first, so that errors.Is and semel.Retriable tell the truth
}

func gravity(err error) int {
	switch {
	case errors.Is(err, semel.ErrUnknownOutcome):
		return 3
	case err == nil:
		return 0
	case !semel.Retriable(err):
		return 2
	}
	return 1
}

func (f *failures) add(err error, records int) {
	f.records += records
	if f.first == nil {
		f.first = err
	} else if gravity(err) > max(gravity(f.first), gravity(f.graver)) {
		f.graver = err
	}
}

func (f *failures) err() error {
	switch {
	case f.records <= 1:
		return f.first
	case f.graver == nil:
		return fmt.Errorf("%d records failed, the first with: %w", f.records, f.first)
	}
	return cluster.Permanent(fmt.Errorf("%d records failed, some with: %w; the first with: %w", f.records, f.graver, f.first))
}
