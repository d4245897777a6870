package send

import (
	"slices"

	"github.com/semel/semel/protocol"
)

// window is one partition's state machine: the order of its batches, their sequence
// numbers and which are in flight. It does no I/O and has no clock or lock.
type window struct {
	// queue is the unfinished batches, oldest first. Unless faltered, exactly the first flying are in flight.
	queue  []*batch
	flying int
	// faltered means that a batch in flight has failed. What the broker says of those
	// behind it proves little, so they all land first and are then sent again in order.
	faltered bool

	identity *Identity // what next counts under
	next     int32
	// proven is an identity under which this leader has accepted a batch. Until it knows the
	// producer ID, it would take any sequence number, so a second batch could overtake the first.
	proven *Identity
}

// sendable returns the batch that may be sent now, or nil.
func (w *window) sendable(current *Identity, limit int) *batch {
	if w.faltered || w.flying >= min(limit, len(w.queue)) {
		return nil
	}
	b := w.queue[w.flying]
	identity := b.identity
	if identity == nil {
		identity = current
	}
	if !b.ripe || identity == nil || w.flying > 0 && (w.proven == nil || identity.ID != w.proven.ID || identity != w.queue[0].identity) {
		return nil
	}
	return b
}

// launch puts the sendable batch in flight, and numbers it if this is its first time.
func (w *window) launch(b *batch, current *Identity) {
	if b.identity == nil {
		if w.identity != current {
			w.identity, w.next = current, 0
		}
		b.identity, b.sequence = current, w.next
		w.next = addSequence(w.next, b.count)
	}
	b.flying = true
	b.attempts++
	w.flying++
}

// answer is what became of one attempt to send a batch.
type answer struct {
	code   protocol.Error
	lost   bool // no reply came, so code means nothing
	unsent bool // lost before it touched the wire
}

// verdict is what to do with a batch that has landed.
type verdict int8

const (
	stored   verdict = iota // report success
	resend                  // unchanged, after a pause
	renumber                // the broker has not got it and cannot take its numbers: send it under a new epoch
	split                   // it is too large as one batch
	fail                    // report failure; inDoubt says which kind
)

// maxOddAttempts bounds retries of errors that may pass, but usually mean that something is broken.
const maxOddAttempts = 4

// land takes a batch out of flight and decides its fate.
func (w *window) land(b *batch, a answer, transactional bool) verdict {
	behindFailure := w.faltered
	accepted := !a.lost && (a.code == 0 || a.code == protocol.ErrDuplicateSequenceNumber)
	b.flying = false
	w.flying--
	if accepted && !behindFailure {
		w.proven = b.identity
		return stored
	}
	w.faltered, w.proven = w.flying > 0, nil
	b.inDoubt = b.inDoubt || a.lost && !a.unsent || !a.lost && !refusal(a.code)
	if a.lost || behindFailure {
		return resend
	}
	switch a.code {
	case protocol.ErrOutOfOrderSequenceNumber, protocol.ErrUnknownProducerID, protocol.ErrInvalidProducerEpoch:
		if !b.inDoubt && !transactional {
			return renumber
		}
	case protocol.ErrMessageTooLarge, protocol.ErrRecordListTooLarge:
		if b.tooLarge = true; b.count > 1 {
			return split
		}
	case protocol.ErrUnknownServerError, protocol.ErrCorruptMessage:
		if b.attempts < maxOddAttempts {
			return resend
		}
	default:
		if a.code.Retriable() || a.code == protocol.ErrConcurrentTransactions {
			return resend
		}
	}
	return fail
}

// refusal reports whether a broker gives this code only before it appends. The rest leave
// the batch in doubt: even NOT_LEADER_OR_FOLLOWER can come while it waits for replicas.
func refusal(code protocol.Error) bool {
	switch code {
	case protocol.ErrOutOfOrderSequenceNumber, protocol.ErrUnknownProducerID, protocol.ErrInvalidProducerEpoch,
		protocol.ErrProducerFenced, protocol.ErrInvalidProducerIDMapping, protocol.ErrInvalidTxnState,
		protocol.ErrTransactionAbortable, protocol.ErrConcurrentTransactions, protocol.ErrNotCoordinator,
		protocol.ErrCoordinatorNotAvailable, protocol.ErrCoordinatorLoadInProgress,
		protocol.ErrMessageTooLarge, protocol.ErrRecordListTooLarge, protocol.ErrCorruptMessage, protocol.ErrInvalidRecord,
		protocol.ErrInvalidTimestamp, protocol.ErrUnsupportedCompressionType, protocol.ErrUnsupportedForMessageFormat,
		protocol.ErrNotEnoughReplicas, protocol.ErrInvalidRequiredAcks, protocol.ErrPolicyViolation,
		protocol.ErrUnknownTopicOrPartition, protocol.ErrUnknownTopicID, protocol.ErrInconsistentTopicID,
		protocol.ErrInvalidTopicException, protocol.ErrLeaderNotAvailable,
		protocol.ErrTopicAuthorizationFailed, protocol.ErrTransactionalIDAuthorizationFailed, protocol.ErrClusterAuthorizationFailed:
		return true
	}
	return false
}

// remove takes queue[i] out, even from flight, in which case its reply no longer concerns the window.
func (w *window) remove(i int) *batch {
	b := w.queue[i]
	w.queue = slices.Delete(w.queue, i, i+1)
	if b.flying {
		b.inDoubt = true
		w.flying--
		w.faltered = w.flying > 0
	}
	return b
}
