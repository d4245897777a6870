package transact

import (
	"errors"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// ending is the state machine that ends one transaction. It does no I/O and has no clock.
type ending struct {
	v2     bool
	commit bool // what EndTxn asks for. Invariant: it never turns false once a commit is in doubt.

	registered bool // the coordinator has acknowledged that the transaction is open
	unanswered bool // some request may still reach the coordinator, so on classic the epoch must change
	inDoubt    bool // an EndTxn may have taken effect
	suspicious bool // a broker has said that the epoch is not current, which a timeout or a rival explains
	timedOut   bool // the timeout has passed on the local clock
}

// step is what to do after an answer to EndTxn.
type step int8

const (
	again       step = iota // send EndTxn again; commit may have turned false
	ended                   // the coordinator has ended it as asked
	neverOpened             // there was nothing to abort
	idExpired               // the coordinator has forgotten the producer ID, and so the transaction
	investigate             // timed out, or replaced? Only DescribeTransactions can say
	replaced                // another producer holds the ID
)

// staleEpoch reports whether err is one of the ways that a broker says "not your transaction any more".
func staleEpoch(err error) bool {
	switch cluster.Code(err) {
	case protocol.ErrProducerFenced, protocol.ErrInvalidProducerEpoch, protocol.ErrInvalidTxnState:
		return true
	}
	return false
}

// mayHaveApplied reports whether a coordinator may have acted on a request that failed with err, or may yet.
func mayHaveApplied(err error) bool {
	if err == nil || errors.Is(err, cluster.ErrNotSent) || staleEpoch(err) {
		return false
	}
	switch cluster.Code(err) {
	case protocol.ErrConcurrentTransactions, protocol.ErrInvalidProducerIDMapping, protocol.ErrTransactionAbortable,
		protocol.ErrTransactionalIDAuthorizationFailed, protocol.ErrGroupAuthorizationFailed, protocol.ErrTopicAuthorizationFailed,
		protocol.ErrUnknownTopicOrPartition, protocol.ErrOperationNotAttempted,
		protocol.ErrIllegalGeneration, protocol.ErrUnknownMemberID, protocol.ErrStaleMemberEpoch, protocol.ErrFencedInstanceID:
		return false
	}
	return true
}

// answered takes the result of one EndTxn.
func (e *ending) answered(err error) step {
	switch code := cluster.Code(err); {
	case err == nil:
		// A v2 abort succeeds after a timeout, but also while a rival is half way through taking over.
		if e.suspicious && !e.timedOut {
			return replaced
		}
		return ended
	case mayHaveApplied(err):
		e.inDoubt, e.unanswered = true, true
	case code == protocol.ErrInvalidTxnState && e.commit:
		// Had an earlier attempt committed, this one would have succeeded as its retry.
		e.commit, e.inDoubt, e.suspicious = false, false, true
	case code == protocol.ErrInvalidTxnState:
		return neverOpened
	case code == protocol.ErrInvalidProducerIDMapping && !e.outcomeUnknown():
		return idExpired
	case code == protocol.ErrInvalidProducerIDMapping:
		return replaced
	case staleEpoch(err) && e.timedOut && !e.v2:
		return investigate
	case staleEpoch(err):
		return replaced
	case !semel.Retriable(err) && !e.inDoubt:
		e.commit = false // refused, as by an ACL
	}
	return again
}

// outcomeUnknown reports whether a commit may have taken effect without our being told.
func (e *ending) outcomeUnknown() bool { return e.commit && e.inDoubt }

// abortedByTimeout reports whether a classic coordinator's state is what a timeout leaves:
// our producer ID, aborted under the next epoch. A rival that aborts us goes one epoch further.
func abortedByTimeout(state *protocol.DescribeTransactionsResponseTransactionState, producerID int64, epoch int16) bool {
	return state.ProducerID == producerID && int(state.ProducerEpoch) == int(epoch)+1 &&
		(state.TransactionState == "CompleteAbort" || state.TransactionState == "PrepareAbort")
}

// stillAborting reports whether a coordinator that has raised our epoch may yet reach that state.
// It raises the epoch in memory first, and the write can wait for a dead replica. A rival's
// transaction looks the same only until it starts another or ends, at its timeout at the latest.
func stillAborting(first, state *protocol.DescribeTransactionsResponseTransactionState, producerID int64, epoch int16) bool {
	ahead := int(state.ProducerEpoch) - int(epoch)
	return state.ProducerID == producerID && (ahead == 0 || ahead == 1) && state.TransactionStartTimeMs == first.TransactionStartTimeMs &&
		(state.TransactionState == "Ongoing" || state.TransactionState == "PrepareEpochFence")
}
