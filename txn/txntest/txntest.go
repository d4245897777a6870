// Package txntest runs a Processor's handler in a unit test, with no broker.
package txntest

import (
	"context"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/process"
	"github.com/semel/semel/txn"
)

// Tester calls a handler as a Processor would, with state kept per partition number. It is
// not safe for concurrent use.
type Tester struct {
	handler    txn.BatchHandler
	stores     []string
	partitions map[int32]*process.Sandbox
}

// New returns a Tester for a handler that uses the named stores.
func New(handler txn.Handler, stores ...string) *Tester {
	return NewBatch(func(ctx context.Context, in []semel.Record, out *txn.Output) error {
		for _, record := range in {
			if err := handler(ctx, record, out); err != nil {
				return err
			}
		}
		return nil
	}, stores...)
}

// NewBatch is New for a batch handler.
func NewBatch(handler txn.BatchHandler, stores ...string) *Tester {
	return &Tester{handler: handler, stores: stores, partitions: map[int32]*process.Sandbox{}}
}

// Process handles a record, or several of one partition as one batch, and returns what would
// be committed. After an error nothing is sent and the state is as before; [txn.Rejected] tells
// whether the handler rejected the input.
func (t *Tester) Process(ctx context.Context, record semel.Record, more ...semel.Record) ([]semel.Message, error) {
	return t.sandbox(record.Partition).Call(ctx, func(ctx context.Context, out *process.Output) error {
		return t.handler(ctx, append([]semel.Record{record}, more...), (*txn.Output)(out))
	})
}

// State returns a copy of what a store holds for a partition number, or nil if there is no such store.
func (t *Tester) State(store string, partition int32) map[string]string {
	return t.sandbox(partition).State(store)
}

// Put sets a key in a store, as an earlier record might have.
func (t *Tester) Put(store string, partition int32, key, value []byte) error {
	_, err := t.sandbox(partition).Call(context.Background(), func(_ context.Context, out *process.Output) error {
		return out.Store(store).Put(key, value)
	})
	return err
}

func (t *Tester) sandbox(partition int32) *process.Sandbox {
	if t.partitions[partition] == nil {
		t.partitions[partition] = process.NewSandbox(t.stores)
	}
	return t.partitions[partition]
}
