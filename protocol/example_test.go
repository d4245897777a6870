package protocol_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/semel/semel/protocol"
)

func ExampleError() {
	err := fmt.Errorf("topic payments: %w", protocol.ErrMessageTooLarge)
	if code, ok := errors.AsType[protocol.Error](err); ok {
		fmt.Println(code.Name(), code.Retriable())
	}
	// Output: MESSAGE_TOO_LARGE false
}

func ExampleNextBatch() {
	key, value := []byte("alice"), []byte("12.50")
	wire := make([]byte, protocol.BatchHeaderSize)
	wire = protocol.AppendRecordPrefix(wire, protocol.RecordBodySize(key, value, nil), 0, 0)
	wire = protocol.AppendRecordBody(wire, key, value, nil)
	header := protocol.BatchHeader{Count: 1, ProducerID: -1, ProducerEpoch: -1, BaseSequence: -1}
	header.Seal(wire)

	batch, _, err := protocol.NextBatch(wire)
	if err != nil {
		log.Fatal(err)
	}
	var r protocol.RawRecord
	if _, err := r.Decode(batch.Data); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s=%s, next offset %d\n", r.Key, r.Value, batch.NextOffset())
	// Output: alice=12.50, next offset 1
}
