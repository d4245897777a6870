package txntest_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/txn"
	"github.com/semel/semel/txn/txntest"
)

func payment(partition int32, amount string) semel.Record {
	return semel.Record{Partition: partition, Key: []byte("till"), Value: []byte(amount)}
}

func TestStateBelongsToAPartitionNumber(t *testing.T) {
	tester := txntest.New(addUp, "totals")
	require.NoError(t, tester.Put("totals", 1, []byte("till"), []byte("100")))
	for partition := range int32(2) {
		_, err := tester.Process(t.Context(), payment(partition, "5"))
		require.NoError(t, err)
	}
	assert.Equal(t, map[string]string{"till": "5"}, tester.State("totals", 0))
	assert.Equal(t, map[string]string{"till": "105"}, tester.State("totals", 1))
	assert.Nil(t, tester.State("other", 0))
}

func TestFailedCallHasNoEffect(t *testing.T) {
	tester := txntest.New(addUp, "totals")
	sent, err := tester.Process(t.Context(), payment(0, "5"), payment(0, "lots"))
	assert.True(t, txn.Rejected(err))
	assert.Empty(t, sent)

	sent, err = tester.Process(t.Context(), payment(0, "1"))
	require.NoError(t, err)
	assert.Equal(t, []semel.Message{{Topic: "balances", Key: []byte("till"), Value: []byte("1")}}, sent)
}

func TestIgnoredErrorFailsTheCall(t *testing.T) {
	for want, misuse := range map[string]func(context.Context, *txn.Output) error{
		`no store "typo"`:     func(_ context.Context, out *txn.Output) error { return out.Store("typo").Delete([]byte("k")) },
		"the key is nil":      func(_ context.Context, out *txn.Output) error { return out.Store("s").Put(nil, []byte("v")) },
		"is not a topic name": func(ctx context.Context, out *txn.Output) error { return out.Send(ctx, semel.Message{}) },
	} {
		var ignored error
		_, err := txntest.New(func(ctx context.Context, _ semel.Record, out *txn.Output) error {
			ignored = misuse(ctx, out)
			return nil
		}, "s").Process(t.Context(), semel.Record{})
		assert.ErrorContains(t, ignored, want)
		assert.ErrorIs(t, err, ignored)
		assert.False(t, txn.Rejected(err))
	}
}

func TestBytesAreCopiedBothWays(t *testing.T) {
	tester := txntest.New(func(ctx context.Context, in semel.Record, out *txn.Output) error {
		s := out.Store("s")
		err := errors.Join(s.Put(in.Key, in.Value), out.Send(ctx, semel.Message{Topic: "t", Value: in.Value}))
		got, _ := s.Get(in.Key)
		clear(got)
		clear(in.Value)
		return err
	}, "s")
	sent, err := tester.Process(t.Context(), payment(0, "7"))
	require.NoError(t, err)
	assert.Equal(t, "7", string(sent[0].Value))
	assert.Equal(t, map[string]string{"till": "7"}, tester.State("s", 0))
}
