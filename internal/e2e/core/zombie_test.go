package core

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/txn"
)

// A producer whose ID was taken commits nothing, and nothing it tries afterwards harms its successor.
func TestZombieFencedByID(t *testing.T) {
	onEach(t, short, func(t *testing.T, s scene) {
		topic, config := s.Topic(t, 1), txn.Config{ID: kafka.Name(t), Timeout: never}
		zombie := s.txnProducer(t, s.direct(), config)
		doomed := s.begin(t, zombie, topic, "zombie")
		rightful := s.begin(t, s.txnProducer(t, s.direct(), config), topic, "successor")

		err := doomed.Commit(s.ctx)
		require.ErrorIs(t, err, semel.ErrFenced)
		assert.ErrorContains(t, err, config.ID)
		assert.False(t, semel.Retriable(err))
		require.ErrorIs(t, s.transact(zombie, topic, "zombie again"), semel.ErrFenced)
		_ = zombie.Close(s.ctx)

		require.NoError(t, rightful.Commit(s.ctx))
		assert.Equal(t, []string{"successor"}, s.committed(t, topic))
	})
}

// A member stalls until the group gives its partition to another, which does the same work. Their
// transactional IDs differ, so only the group's generation stands between them and a duplicate.
func TestZombieFencedByGeneration(t *testing.T) {
	onEach(t, short, func(t *testing.T, s scene) {
		in, out, group := s.Topic(t, 1), s.Topic(t, 1), kafka.Name(t)
		want := s.feed(t, in, 1, 0, 10)
		member := consumer.Config{Group: group, Topics: []string{in}, Commits: consumer.InTransaction, SessionTimeout: 3 * time.Second}
		reading, readersNetwork := s.faulty(t)
		writing, writersNetwork := s.faulty(t)
		c, p := s.consumer(t, reading, member), s.txnProducer(t, writing, txn.Config{ID: kafka.Name(t), Timeout: never})

		// The offsets leave while the member is in good standing, so it is the broker that must refuse them.
		offsets := faultnet.NewHold()
		writersNetwork.Once(kmsg.TxnOffsetCommit, offsets.Request)
		verdict := make(chan error, 1)
		go func() { verdict <- copyBatch(s.ctx, c, p, out) }()
		s.await(t, offsets.Caught(), "the zombie's offsets")
		readersNetwork.Cut()

		member.SessionTimeout = 0
		successor := s.consumer(t, s.direct(), member)
		require.NoError(t, copyBatch(s.ctx, successor, s.txnProducer(t, s.direct(), txn.Config{ID: kafka.Name(t)}), out))
		readersNetwork.Heal()
		answer, ok := offsets.Release().(*kmsg.TxnOffsetCommitResponse)
		require.True(t, ok)
		assert.NotZero(t, answer.Topics[0].Partitions[0].ErrorCode, "the broker took the zombie's offsets")

		require.ErrorIs(t, <-verdict, semel.ErrAborted)
		assert.Equal(t, want, s.committed(t, out))
		assert.Len(t, s.Read(t, out, kafka.Uncommitted), 2*len(want))
		assert.Equal(t, map[int32]int64{0: 10}, s.CommittedOffsets(t, group, in))
	})
}

// copyBatch copies the next batch that has records, in one transaction.
func copyBatch(ctx context.Context, c *consumer.Consumer, p *txn.Producer, topic string) error {
	batch, err := c.Poll(ctx)
	for err == nil && batch.Len() == 0 {
		batch, err = c.Poll(ctx)
	}
	if err != nil {
		return err
	}
	var messages []semel.Message
	for r := range batch.All() {
		messages = append(messages, semel.Message{Topic: topic, Value: r.Value})
	}
	return p.Do(ctx, func(tx *txn.Tx) error {
		if err := deliver(ctx, tx, messages...); err != nil {
			return err
		}
		return tx.SendOffsets(ctx, batch)
	})
}

// A Processor is replaced while its commit is stuck in the network. The late commit must change nothing,
// and the zombie must stop rather than fight for the ID.
func TestZombieProcessorStops(t *testing.T) {
	onEach(t, full, func(t *testing.T, s scene) {
		in, out, name := s.Topic(t, 1), s.Topic(t, 1), kafka.Name(t)
		want := s.feed(t, in, 1, 0, 10)
		config := txn.ProcessorConfig{ID: name, Group: name, Topics: []string{in}, TransactionTimeout: never}
		cluster, network := s.faulty(t)
		commit := faultnet.NewHold()
		network.Once(kmsg.EndTxn, commit.Request)
		zombie := s.run(t, cluster, config, copyTo(out))
		s.await(t, commit.Caught(), "the zombie's commit")

		successor := s.run(t, s.direct(), config, copyTo(out))
		s.awaitProcessed(t, name, in)
		commit.Release()
		require.ErrorIs(t, zombie.wait(), semel.ErrFenced)

		want = append(want, s.feed(t, in, 1, 10, 20)...)
		s.awaitProcessed(t, name, in)
		require.NoError(t, successor.stop())
		assert.Equal(t, want, s.committed(t, out))
	})
}

// With no input, no commit fails. The replaced instance must notice all the same, and leave its successor in the group.
func TestIdleProcessorNoticesItsReplacement(t *testing.T) {
	onEach(t, full, func(t *testing.T, s scene) {
		in, out, name := s.Topic(t, 1), s.Topic(t, 1), kafka.Name(t)
		want := s.feed(t, in, 1, 0, 10)
		config := txn.ProcessorConfig{ID: name, Group: name, Topics: []string{in}}
		replaced := s.run(t, s.direct(), config, copyTo(out))
		s.awaitProcessed(t, name, in)

		successor := s.run(t, s.direct(), config, copyTo(out))
		require.ErrorIs(t, replaced.wait(), semel.ErrFenced)
		want = append(want, s.feed(t, in, 1, 10, 20)...)
		s.awaitProcessed(t, name, in)
		require.NoError(t, successor.stop())
		assert.Equal(t, want, s.committed(t, out))
	})
}

// A member that hears nothing from its coordinator drops its partitions, and may get them back under the
// same generation. The broker then sees nothing wrong with offsets from before the break, yet their input
// has been read again.
func TestZombieOfItsOwnPast(t *testing.T) {
	for name, protocol := range map[string]consumer.Protocol{"classic": consumer.Classic, "kip848": consumer.KIP848} {
		t.Run(name, func(t *testing.T) {
			onEach(t, full, func(t *testing.T, s scene) {
				if protocol == consumer.KIP848 && s.Version() < "4" {
					t.Skip("this release has no such groups")
				}
				in, out, name := s.Topic(t, 1), s.Topic(t, 1), kafka.Name(t)
				want := s.feed(t, in, 1, 0, 1)
				cluster, network := s.faulty(t)
				offsets, lost, handled := faultnet.NewHold(), make(chan struct{}, 99), make(chan struct{}, 99)
				network.Once(kmsg.TxnOffsetCommit, offsets.Request)
				processor := s.run(t, cluster, txn.ProcessorConfig{
					ID: name, Group: name, Topics: []string{in}, TransactionTimeout: never,
					Consumer: consumer.Config{
						Protocol: protocol, SessionTimeout: 3 * time.Second,
						OnLost: func(context.Context, []semel.TopicPartition) { lost <- struct{}{} },
					},
				}, func(ctx context.Context, record semel.Record, output *txn.Output) error {
					handled <- struct{}{}
					return copyTo(out)(ctx, record, output)
				})
				s.await(t, handled, "the first reading")
				s.await(t, offsets.Caught(), "the offsets")

				loading := faultnet.FailAfter(kerr.CoordinatorLoadInProgress)
				deafness := []*faultnet.Fault{network.On(kmsg.Heartbeat, loading), network.On(kmsg.ConsumerGroupHeartbeat, loading)}
				s.await(t, lost, "the loss")
				for _, fault := range deafness {
					fault.Remove()
				}
				s.await(t, handled, "the second reading")
				offsets.Release()

				want = append(want, s.feed(t, in, 1, 1, 2)...)
				s.awaitProcessed(t, name, in)
				require.NoError(t, processor.stop())
				assert.Equal(t, want, s.committed(t, out))
			})
		})
	}
}
