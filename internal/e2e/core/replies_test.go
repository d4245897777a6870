package core

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/txn"
)

// The broker stores a batch and its reply is lost, twice over. The record must be stored once, and its
// receipt must say where.
func TestLostProduceReplyDuplicatesNothing(t *testing.T) {
	onEach(t, short, func(t *testing.T, s scene) {
		topic := s.Topic(t, 1)
		cluster, network := s.faulty(t)
		p, err := producer.New(s.ctx, cluster, producer.Config{})
		require.NoError(t, err)
		s.closeLater(t, p)

		want := []string{"first", "second", "third"}
		for offset, value := range want {
			lost := network.Times(2, kmsg.Produce, faultnet.DropReply)
			receipt, err := p.SendSync(s.ctx, semel.Message{Topic: topic, Value: []byte(value)})
			require.NoError(t, err)
			assert.EqualValues(t, offset, receipt.Offset)
			assert.Equal(t, 2, lost.Hits())
		}
		assert.Equal(t, want, kafka.Values(s.Read(t, topic, kafka.Uncommitted)))
	})
}

// Whichever reply of a transaction is lost, the commit still succeeds, once, and so does the next.
func TestLostReplyInATransactionDuplicatesNothing(t *testing.T) {
	onEach(t, short, func(t *testing.T, s scene) {
		in, out, name := s.Topic(t, 1), s.Topic(t, 1), kafka.Name(t)
		cluster, network := s.faulty(t)
		p := s.txnProducer(t, cluster, txn.Config{ID: name})

		var want []string
		for _, key := range []kmsg.Key{kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn} {
			lost := network.Once(key, faultnet.DropReply)
			for _, value := range []string{key.Name(), "after " + key.Name()} {
				want = append(want, value)
				require.NoError(t, s.writeWithOffset(p, out, value, name, in, len(want)), value)
			}
			assert.Equal(t, 1, lost.Hits(), key.Name())
		}
		assert.Equal(t, want, s.committed(t, out))
		assert.Equal(t, want, kafka.Values(s.Read(t, out, kafka.Uncommitted)))
		assert.Equal(t, map[int32]int64{0: int64(len(want))}, s.CommittedOffsets(t, name, in))
	})
}

// writeWithOffset commits one record together with a group's offset on partition 0 of the topic in.
func (s scene) writeWithOffset(p *txn.Producer, out, value, group, in string, offset int, meanwhile ...func()) error {
	return p.Do(s.ctx, func(tx *txn.Tx) error {
		offsets := semel.Offsets{{Topic: in}: {Offset: int64(offset)}}
		if err := tx.SendGroupOffsets(s.ctx, offsets, semel.GroupMetadata{Group: group}); err != nil {
			return err
		}
		for _, f := range meanwhile {
			f()
		}
		_, err := tx.Send(s.ctx, semel.Message{Topic: out, Value: []byte(value)})
		return err
	})
}

// On a slow link one partition has five batches on their way, and never six: the broker remembers only
// five. When the connection breaks under a full window, they are all stored once and in order.
func TestFiveBatchesAreInFlight(t *testing.T) {
	onEach(t, full, func(t *testing.T, s scene) {
		topic := s.Topic(t, 1)
		cluster, network := s.faulty(t)
		p, err := producer.New(s.ctx, cluster, producer.Config{})
		require.NoError(t, err)
		s.closeLater(t, p)
		var fullWindows atomic.Int64
		network.On(kmsg.Produce, func(c *faultnet.Call) {
			assert.LessOrEqual(t, c.InFlight, 5)
			if c.InFlight == 5 && fullWindows.Add(1) == 1 {
				faultnet.DropReply(c)
			}
		})
		network.Delay(200 * time.Millisecond)

		var want []string
		for fullWindows.Load() < 2 {
			require.Less(t, len(want), 240, "five batches were never in flight")
			for range 12 {
				key := fmt.Sprint(len(want))
				want = append(want, key)
				_, err := p.Send(s.ctx, semel.Message{Topic: topic, Key: []byte(key), Value: make([]byte, 600<<10)})
				require.NoError(t, err)
			}
			require.NoError(t, p.Flush(s.ctx))
		}
		var got []string
		for _, r := range s.Read(t, topic, kafka.Uncommitted) {
			got = append(got, string(r.Key))
		}
		assert.Equal(t, want, got)
	})
}
