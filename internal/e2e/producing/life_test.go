package producing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/protocol"
	"github.com/semel/semel/txn"
)

// eventually waits until done reports true.
func (w *world) eventually(what string, done func(context.Context) (bool, error)) {
	kafka.Await(w.T, what, func(ctx context.Context) error {
		ok, err := done(ctx)
		if err == nil && !ok {
			err = errors.New("not yet")
		}
		return err
	})
}

func (w *world) deleteTopic() {
	_, err := w.real.Admin().DeleteTopic(w.ctx, w.out)
	require.NoError(w, err)
	probe := w.real.Client(w.T)
	w.eventually("the topic to go", func(ctx context.Context) (bool, error) {
		resp, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &w.out}}}).RequestWith(ctx, probe)
		return err == nil && resp.Topics[0].ErrorCode != 0, err
	})
}

// configure changes a topic's setting. Brokers apply it a little later.
func (w *world) configure(name, value string) {
	results, err := w.real.Admin().AlterTopicConfigs(w.ctx, []kadm.AlterConfig{{Name: name, Value: &value}}, w.out)
	require.NoError(w, err)
	require.NoError(w, results[0].Err)
}

func TestTopicDeletedAndMadeAgain(t *testing.T) {
	onKafka(t, 3, func(w *world) {
		w.cluster.TopicTimeout = time.Second
		p := w.producer(producer.Config{})
		w.write(p, "old")
		w.deleteTopic()
		_, err := p.SendSync(w.ctx, w.message("nowhere"))
		require.ErrorContains(w, err, "does not exist")
		require.False(w, semel.Retriable(err))

		w.real.CreateTopic(w.T, w.out, 1)
		w.write(p, "a", "b")
		w.wantValues("a", "b")
	})
}

func TestTopicReplacedUnnoticedByASmallerOne(t *testing.T) {
	onKafka(t, 3, func(w *world) {
		p := w.producer(producer.Config{})
		w.write(p, "old")
		w.deleteTopic()
		w.real.CreateTopic(w.T, w.out, 1)
		_, err := p.SendSync(w.ctx, w.messageAt(2, "nowhere"))
		require.ErrorContains(w, err, "no partition 2")
		w.write(p, "a", "b")
		w.wantValues("a", "b")
	})
}

func TestTopicDeletedUnderTransactions(t *testing.T) {
	eachProtocolOnKafka(t, 1, func(w *world) {
		w.cluster.TopicTimeout = time.Second
		p := w.txnProducer(txn.Config{})
		w.commit(p, "old")
		w.deleteTopic()
		err := w.transfer(p, "nowhere", 1)
		w.wantAborted(err, notStored)
		require.ErrorContains(w, err, "does not exist")

		w.real.CreateTopic(w.T, w.out, 1)
		w.commit(p, "old again")
		w.deleteTopic()
		w.real.CreateTopic(w.T, w.out, 1)
		w.commit(p, "a")
		w.wantValues("a")
	})
}

func TestTopicGrows(t *testing.T) {
	onKafka(t, 1, func(w *world) {
		p := w.producer(producer.Config{})
		w.write(p, "a")
		_, err := w.real.Admin().UpdatePartitions(w.ctx, 12, w.out)
		require.NoError(w, err)
		w.stored(w.send(p, w.messageAt(11, "c")))
		keyed := w.stored(w.send(p, semel.Message{Topic: w.out, Key: []byte("foobar"), Value: []byte("b")}))
		require.EqualValues(w, 6, keyed.Partition)
		w.wantValues("a", "b", "c")
	})
}

func TestMaxMessageBytesLowered(t *testing.T) {
	eachProtocolOnKafka(t, 1, func(w *world) {
		p, wire := w.txnProducer(txn.Config{Producer: producer.Config{Linger: 30 * time.Second}}), w.watch()
		var want []string
		commit := func() (split bool) {
			tx := w.begin(p)
			for _, value := range numbered(fmt.Sprint(len(want), "+"), 1000) {
				w.send(tx, w.message(value))
				want = append(want, value)
			}
			require.NoError(w, tx.Commit(w.ctx))
			return wire.last().NumRecords < 1000
		}
		require.False(w, commit())
		w.configure("max.message.bytes", "1000")
		w.eventually("a batch to be split", func(context.Context) (bool, error) { return commit(), nil })
		w.wantValues(want...)
	})
}

func TestQuotaSlowsButFailsNothing(t *testing.T) {
	onKafka(t, 1, func(w *world) {
		const rate = 20_000 // a broker lets ten seconds' worth through at once
		w.cluster.ClientID = w.out
		_, err := w.real.Admin().AlterClientQuotas(w.ctx, []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &w.out}},
			Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: rate}},
		}})
		require.NoError(w, err)
		var mu sync.Mutex
		var quietUntil time.Time
		w.net.On(kmsg.Produce, func(c *faultnet.Call) {
			mu.Lock()
			defer mu.Unlock()
			assert.False(w, time.Now().Before(quietUntil), "a request came while the client was throttled")
			if resp, ok := c.Forward().(*kmsg.ProduceResponse); ok && resp.ThrottleMillis > 0 {
				quietUntil = time.Now().Add(time.Duration(resp.ThrottleMillis) * time.Millisecond)
			}
		})
		p, sent := w.producer(producer.Config{}), 0
		for throttled := false; !throttled; sent++ {
			mu.Lock()
			throttled = !quietUntil.IsZero()
			mu.Unlock()
			w.write(p, strings.Repeat("x", rate/2))
		}
		require.Zero(w, p.Stats().Retries)
		require.Len(w, w.values(w.out), sent)
	})
}

func TestA9_IDsExpireOnKafka(t *testing.T) {
	c := kafka.Start(t, kafka.Config{Properties: map[string]string{
		"producer.id.expiration.ms": "500", "producer.id.expiration.check.interval.ms": "100",
		"transactional.id.expiration.ms": "1500", "transaction.remove.expired.transaction.cleanup.interval.ms": "100",
	}})
	t.Run("producer ID", func(t *testing.T) {
		w := realWorld(t, c, 1)
		p := w.producer(producer.Config{})
		w.write(p, "a")
		w.eventually("the leader to forget", func(ctx context.Context) (bool, error) {
			described, err := c.Admin().DescribeProducers(ctx, kadm.TopicsSet{w.out: {0: {}}})
			return len(described.SortedProducers()) == 0, err
		})
		w.write(p, "b", "c")
		w.wantValues("a", "b", "c")
	})
	for _, level := range []int16{2, 1} {
		t.Run(fmt.Sprint("transactional ID at version ", level), func(t *testing.T) {
			w := realWorld(t, c, 1)
			w.setTransactionVersion(level)
			p := w.txnProducer(txn.Config{})
			w.commit(p, "a")
			w.eventually("the coordinator to forget", func(ctx context.Context) (bool, error) {
				described, err := c.Admin().DescribeTransactions(ctx, w.id())
				return errors.Is(described[w.id()].Err, kerr.TransactionalIDNotFound), err
			})
			if err := w.transfer(p, "b", 1); err != nil {
				w.wantAborted(err, worthRetrying)
				require.NoError(w, w.transfer(p, "b", 1))
			}
			w.wantValues("a", "b")
		})
	}
}

// steadily writes numbered records while disturb runs, and wants each stored once and in order.
func (w *world) steadily(disturb func(*producer.Producer)) {
	p := w.producer(producer.Config{})
	ctx, stop := context.WithCancel(w.ctx)
	var want []string
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
			want = append(want, fmt.Sprint(len(want)))
			_, err := p.Send(w.ctx, w.message(want[len(want)-1]))
			assert.NoError(w, err)
		}
	})
	disturb(p)
	stop()
	writer.Wait()
	require.NoError(w, p.Flush(w.ctx))
	w.wantValues(want...)
}

func (w *world) reassign(replicas ...int32) {
	probe := w.real.Client(w.T)
	w.eventually("the reassignment", func(ctx context.Context) (bool, error) {
		if _, err := w.real.Admin().AlterPartitionAssignments(ctx, kadm.AlterPartitionAssignmentsReq{w.out: {0: replicas}}); err != nil {
			return false, err
		}
		resp, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &w.out}}}).RequestWith(ctx, probe)
		if err != nil {
			return false, err
		}
		now := resp.Topics[0].Partitions[0]
		return slices.Equal(now.Replicas, replicas) && len(now.ISR) == len(replicas), nil
	})
}

func TestBrokersChangeUnderAProducer(t *testing.T) {
	c := kafka.Start(t, kafka.Config{Brokers: 3})
	t.Run("partition reassigned", func(t *testing.T) {
		w := realWorld(t, c, 1)
		w.configure("min.insync.replicas", "1")
		w.steadily(func(p *producer.Producer) {
			for _, node := range []int32{1, 2, 3} {
				w.reassign(node)
				require.NoError(w, p.Flush(w.ctx))
			}
		})
	})
	t.Run("the only configured broker dies as leader", func(t *testing.T) {
		w := realWorld(t, c, 1)
		leader := c.Leader(t, w.out, 0)
		w.cluster.Brokers = []string{c.Addr(leader)}
		strict := w.another()
		strict.out = w.topic(1, "min.insync.replicas=3")
		w.steadily(func(p *producer.Producer) {
			w.eventually("a record", func(context.Context) (bool, error) { return p.Stats().Records > 0, nil })
			c.Kill(leader)
			time.Sleep(moment)
			require.NoError(w, p.Flush(w.ctx))
		})

		p := strict.producer(producer.Config{})
		d := strict.send(p, strict.message("waits"))
		w.eventually("min.insync.replicas to be named", func(context.Context) (bool, error) {
			_, err := d.Wait(w.within(moment))
			require.ErrorIs(w, err, semel.ErrUnknownOutcome)
			return errors.Is(err, protocol.ErrNotEnoughReplicas) && strings.Contains(err.Error(), "min.insync.replicas"), nil
		})
		c.Restart(t, leader)
		strict.stored(d)
		strict.wantValues("waits")
	})
}
