package core

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/txn"
)

const invoicesPerRun = 50

// A worker dies with 50 invoices and their offsets in an open transaction. Its replacement must bill
// those orders again, and none before them, and customers must see each invoice once.
func TestKilledWorkerBillsEachOrderOnce(t *testing.T) {
	onEach(t, short, func(t *testing.T, s scene) {
		orders, invoices, name := s.Topic(t, 3), s.Topic(t, 3), kafka.Name(t)
		first := s.feed(t, orders, 3, 0, invoicesPerRun)
		worker := kafka.StartWorker(t, "invoicer", s.Bootstrap(), orders, invoices, name, "hang")
		worker.AwaitOutput(t, "committed")
		second := s.feed(t, orders, 3, invoicesPerRun, 2*invoicesPerRun)
		worker.AwaitOutput(t, "hanging")
		worker.Kill()
		assert.ElementsMatch(t, first, kafka.Values(s.Read(t, invoices, kafka.CommittedSoFar)))

		replacement := kafka.StartWorker(t, "invoicer", s.Bootstrap(), orders, invoices, name, "finish")
		require.NoError(t, replacement.Wait(t))

		once, withDuplicates := slices.Concat(first, second), slices.Concat(first, second, second)
		assert.ElementsMatch(t, once, s.committed(t, invoices))
		assert.ElementsMatch(t, withDuplicates, kafka.Values(s.Read(t, invoices, kafka.Uncommitted)))
		assert.ElementsMatch(t, once, values(s.readAll(t, invoices, false)))
		assert.ElementsMatch(t, withDuplicates, values(s.readAll(t, invoices, true)))
		assert.Equal(t, map[int32]int64{0: 34, 1: 33, 2: 33}, s.CommittedOffsets(t, name, orders))
	})
}

// invoicer is a loop written by hand. It commits one run of invoices; told to hang, it then leaves a second open.
func invoicer(ctx context.Context, args []string) error {
	cluster, orders, invoices, name := semel.Cluster{Brokers: strings.Split(args[0], ",")}, args[1], args[2], args[3]
	p, err := txn.NewProducer(ctx, cluster, txn.Config{ID: name, Timeout: never})
	if err != nil {
		return err
	}
	c, err := consumer.New(ctx, cluster, consumer.Config{
		Group: name, InstanceID: name, SessionTimeout: never, Topics: []string{orders}, Commits: consumer.InTransaction,
	})
	if err != nil {
		return err
	}
	if err := p.Do(ctx, func(tx *txn.Tx) error { return bill(ctx, c, tx, invoices) }); err != nil {
		return err
	}
	fmt.Println("committed")
	if args[4] != "hang" {
		return nil
	}
	return p.Do(ctx, func(tx *txn.Tx) error {
		if err := bill(ctx, c, tx, invoices); err != nil {
			return err
		}
		fmt.Println("hanging")
		<-ctx.Done()
		return ctx.Err()
	})
}

func bill(ctx context.Context, c *consumer.Consumer, tx *txn.Tx, topic string) error {
	for sent := 0; sent < invoicesPerRun; {
		batch, err := c.Poll(ctx)
		if err != nil {
			return err
		}
		var invoices []semel.Message
		for order := range batch.All() {
			invoices = append(invoices, semel.Message{Topic: topic, Key: order.Key, Value: order.Value})
		}
		if err := tx.SendOffsets(ctx, batch); err != nil {
			return err
		}
		if err := deliver(ctx, tx, invoices...); err != nil {
			return err
		}
		sent += len(invoices)
	}
	return nil
}
