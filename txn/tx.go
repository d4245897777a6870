package txn

import (
	"context"
	"errors"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/internal/transact"
	"github.com/semel/semel/producer"
)

// Tx is one transaction. It is safe for concurrent use. Whatever fails in it makes Commit
// abort, even if the error was ignored.
type Tx transact.Tx

func (tx *Tx) engine() *transact.Tx { return (*transact.Tx)(tx) }

// Send adds a copy of msg to the transaction. Its Delivery says where it was stored, not
// that it has been committed.
func (tx *Tx) Send(ctx context.Context, msg semel.Message) (producer.Delivery, error) {
	d, err := tx.engine().Send(ctx, &msg)
	return producer.Delivery(d), err
}

// SendOffsets makes the batch count as read if the transaction commits; if it aborts, Poll
// delivers the batch again. The batch is the last that a consumer with Commits set to
// [consumer.InTransaction] has returned. Call it after sending the batch's outputs, which
// are then flushed beside the offsets.
func (tx *Tx) SendOffsets(ctx context.Context, batch *consumer.Batch) error {
	if batch == nil {
		return tx.engine().Refuse(errors.New("SendOffsets was given a nil batch"))
	}
	return tx.engine().SendBatch(ctx, (*read.Batch)(batch))
}

// SendGroupOffsets commits offsets with the transaction, for input that was read some
// other way. After an abort, going back in that input is up to the caller.
func (tx *Tx) SendGroupOffsets(ctx context.Context, offsets semel.Offsets, group semel.GroupMetadata) error {
	return tx.engine().SendOffsets(ctx, offsets, transact.Fixed(group))
}

// Prepare is the first phase of a two-phase commit. It waits until everything is written,
// and returns a token. Store that, then Commit; after a crash in between, pass it as
// [Config.Recover]. Both must happen within [Config.Timeout].
func (tx *Tx) Prepare(ctx context.Context) (token string, err error) { return tx.engine().Prepare(ctx) }

// Commit waits for the records and commits them. If ctx ends before the commit is sent,
// the transaction aborts, unless it is prepared. If it ends later, the outcome is unknown and
// the producer goes on committing: call Commit again for the answer.
func (tx *Tx) Commit(ctx context.Context) error { return tx.engine().Commit(ctx) }

// Abort discards the transaction. After Commit it changes nothing, so it can be deferred.
// It returns an error only if the producer turns out to be fenced, or if an earlier
// Commit's outcome is still unknown. If ctx ends first, the abort goes on in the background.
func (tx *Tx) Abort(ctx context.Context) error {
	err := tx.engine().Abort(ctx, nil)
	if errors.Is(err, semel.ErrFenced) || errors.Is(err, semel.ErrUnknownOutcome) {
		return err
	}
	return nil
}
