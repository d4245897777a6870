package txntest_test

import (
	"context"
	"fmt"
	"strconv"

	"github.com/semel/semel"
	"github.com/semel/semel/txn"
	"github.com/semel/semel/txn/txntest"
)

func addUp(ctx context.Context, in semel.Record, out *txn.Output) error {
	amount, err := strconv.Atoi(string(in.Value))
	if err != nil {
		return txn.Reject(err)
	}
	totals := out.Store("totals")
	stored, err := totals.Get(in.Key)
	if err != nil {
		return err
	}
	total, _ := strconv.Atoi(string(stored))
	sum := []byte(strconv.Itoa(total + amount))
	if err := totals.Put(in.Key, sum); err != nil {
		return err
	}
	return out.Send(ctx, semel.Message{Topic: "balances", Key: in.Key, Value: sum})
}

func Example() {
	tester := txntest.New(addUp, "totals")
	for _, amount := range []string{"40", "lots", "2"} {
		sent, err := tester.Process(context.Background(), semel.Record{Key: []byte("till"), Value: []byte(amount)})
		if txn.Rejected(err) {
			fmt.Println("rejected", amount)
		}
		for _, msg := range sent {
			fmt.Println(msg.Topic, string(msg.Value))
		}
	}
	fmt.Println(tester.State("totals", 0))
	// Output:
	// balances 40
	// rejected lots
	// balances 42
	// map[till:42]
}
