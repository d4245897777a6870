package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// An OpenTransaction is a transaction that has written to a partition and has no marker there yet.
// Readers with read_committed cannot pass its StartOffset.
type OpenTransaction struct {
	Producer
	TransactionalID string `json:"transactionalId,omitempty"` // if a coordinator knows the producer
	// Hanging means that no coordinator will end it. A live transaction whose ID the principal may not
	// Describe looks the same, but lasts no longer than the brokers' transaction.max.timeout.ms.
	Hanging bool `json:"hanging"`
	// Since is when its coordinator began it or, if it hangs, LastWrite.
	Since time.Time `json:"since,omitzero"`
}

// OpenTransactions returns the open transactions, by partition and start offset.
func (c *Client) OpenTransactions(ctx context.Context, scope Scope) ([]OpenTransaction, error) {
	partitions, err := c.resolve(ctx, scope)
	if err != nil {
		return nil, err
	}
	return c.openTransactions(ctx, partitions, scope.Broker)
}

// FindHanging returns the open transactions that hang.
func (c *Client) FindHanging(ctx context.Context, scope Scope) ([]OpenTransaction, error) {
	open, err := c.OpenTransactions(ctx, scope)
	return slices.DeleteFunc(open, func(t OpenTransaction) bool { return !t.Hanging }), err
}

// openTransactions looks at the partitions, then the coordinators, then the partitions again. A coordinator
// lets go of a partition only after writing its marker, so what is open both times and unknown between hangs.
func (c *Client) openTransactions(ctx context.Context, partitions []semel.TopicPartition, replica *int32) ([]OpenTransaction, error) {
	producers, err := c.producers(ctx, partitions, replica)
	producers = slices.DeleteFunc(producers, func(p Producer) bool { return p.StartOffset < 0 })
	if err != nil || len(producers) == 0 {
		return nil, err
	}
	owners, err := c.owners(ctx, producers)
	if err != nil {
		return nil, err
	}
	var open []OpenTransaction
	var suspects []semel.TopicPartition
	for _, p := range producers {
		owner := owners[p.ProducerID]
		t := OpenTransaction{Producer: p, TransactionalID: owner.ID, Since: owner.Started}
		if _, tracked := slices.BinarySearchFunc(owner.Partitions, p.place(), semel.TopicPartition.Compare); !tracked {
			t.Hanging, t.Since = true, p.LastWrite
			suspects = append(suspects, p.place())
		}
		open = append(open, t)
	}
	again, err := c.producers(ctx, suspects, replica)
	if err != nil {
		return nil, err
	}
	stillOpen := map[transactionKey]bool{}
	for _, p := range again {
		stillOpen[p.key()] = true
	}
	slices.SortFunc(open, func(a, b OpenTransaction) int {
		return cmp.Or(a.place().Compare(b.place()), cmp.Compare(a.StartOffset, b.StartOffset))
	})
	return slices.DeleteFunc(open, func(t OpenTransaction) bool { return t.Hanging && !stillOpen[t.key()] }), nil
}

type transactionKey struct {
	partition               semel.TopicPartition
	producerID, startOffset int64
}

func (p Producer) key() transactionKey { return transactionKey{p.place(), p.ProducerID, p.StartOffset} }

// owners returns what the coordinators know of the producers, by producer ID.
func (c *Client) owners(ctx context.Context, producers []Producer) (map[int64]Transaction, error) {
	var filter Filter
	for _, p := range producers {
		filter.ProducerIDs = append(filter.ProducerIDs, p.ProducerID)
	}
	listed, err := c.ListTransactions(ctx, filter)
	if err != nil {
		return nil, err
	}
	owners := map[int64]Transaction{}
	for _, l := range listed {
		t, err := c.DescribeTransaction(ctx, l.ID)
		if err == nil {
			owners[t.ProducerID] = t
		} else if !errors.Is(err, protocol.ErrTransactionalIDNotFound) {
			return nil, err
		}
	}
	return owners, nil
}

// HangingAt returns the hanging transaction that p names: by its topic, its partition and its StartOffset or,
// if that is -1, its ProducerID. If that transaction is not open, or does not hang, the error says so.
func (c *Client) HangingAt(ctx context.Context, p Producer) (OpenTransaction, error) {
	open, err := c.openTransactions(ctx, []semel.TopicPartition{p.place()}, nil)
	if err != nil {
		return OpenTransaction{}, err
	}
	var others []string
	for _, t := range open {
		switch named := t.StartOffset == p.StartOffset || p.StartOffset < 0 && t.ProducerID == p.ProducerID; {
		case named && t.Hanging:
			return t, nil
		case named:
			return OpenTransaction{}, fmt.Errorf("the transaction at offset %d of %v does not hang: the coordinator of %q will end it, "+
				"and aborting one partition could tear it; terminate that ID instead", t.StartOffset, p.place(), t.TransactionalID)
		}
		others = append(others, fmt.Sprintf("producer %d at offset %d", t.ProducerID, t.StartOffset))
	}
	return OpenTransaction{}, fmt.Errorf("no such transaction is open on %v; open there: %q", p.place(), others)
}

// AbortTransaction writes an abort marker for p's hanging transaction. Its records in that partition will never
// be visible, even if the rest of the transaction committed. It refuses what [Client.HangingAt] does not find,
// except on Kafka 2.8, which cannot say. The principal needs Alter or ClusterAction on the cluster.
func (c *Client) AbortTransaction(ctx context.Context, p Producer) error {
	t, err := c.HangingAt(ctx, p)
	switch {
	case errors.Is(err, protocol.ErrUnsupportedVersion):
	case err != nil:
		return err
	case t.ProducerID != p.ProducerID:
		return fmt.Errorf("the transaction at offset %d of %v is producer %d's, not %d's", t.StartOffset, p.place(), t.ProducerID, p.ProducerID)
	}
	req := &protocol.WriteTxnMarkersRequest{Markers: []protocol.WriteTxnMarkersRequestWritableTxnMarker{{
		ProducerID: p.ProducerID, ProducerEpoch: p.ProducerEpoch, CoordinatorEpoch: max(p.CoordinatorEpoch, 0),
		Topics: []protocol.WriteTxnMarkersRequestWritableTxnMarkerTopic{{Name: p.Topic, PartitionIndexes: []int32{p.Partition}}},
	}}}
	_, err = askLeaders(ctx, c, []semel.TopicPartition{p.place()}, nil, "Write", func(to cluster.Target, _ []semel.TopicPartition, answer func(string, int32, bool, protocol.Error)) error {
		// A second marker could abort the producer's next transaction, so one in doubt is not sent again.
		resp, err := cluster.Call(ctx, to, req)
		if err != nil {
			return inDoubt(err)
		}
		for _, marker := range resp.Markers {
			for _, topic := range marker.Topics {
				for _, result := range topic.Partitions {
					if code := result.ErrorCode; code == protocol.ErrRequestTimedOut || code == protocol.ErrNotEnoughReplicasAfterAppend {
						return inDoubt(code)
					}
					answer(topic.Name, result.PartitionIndex, true, result.ErrorCode)
				}
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("aborting the transaction of producer %d: %w", p.ProducerID, err)
	}
	return nil
}
