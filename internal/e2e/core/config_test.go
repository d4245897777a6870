package core

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/protocol"
	"github.com/semel/semel/txn"
)

// setup is what a user can get wrong.
type setup struct {
	cluster   semel.Cluster
	id, topic string
	timeout   time.Duration
}

// uses has each kind of client, taken as far as its first error.
var uses = map[string]func(context.Context, setup) error{
	"producer": func(ctx context.Context, s setup) error {
		p, err := producer.New(ctx, s.cluster, producer.Config{})
		if err != nil {
			return err
		}
		defer p.Close(ctx)
		_, err = p.SendSync(ctx, semel.Message{Topic: s.topic})
		return err
	},
	"consumer": func(ctx context.Context, s setup) error { return poll(ctx, s, "") },
	"group":    func(ctx context.Context, s setup) error { return poll(ctx, s, s.id) },
	"transaction": func(ctx context.Context, s setup) error {
		p, err := txn.NewProducer(ctx, s.cluster, txn.Config{ID: s.id, Timeout: s.timeout})
		if err != nil {
			return err
		}
		defer p.Close(ctx)
		return p.Do(ctx, func(tx *txn.Tx) error { return deliver(ctx, tx, semel.Message{Topic: s.topic}) })
	},
	"processor": func(ctx context.Context, s setup) error {
		config := txn.ProcessorConfig{ID: s.id, Group: "group-" + s.id, Topics: []string{s.topic}, TransactionTimeout: s.timeout}
		p, err := txn.NewProcessor(s.cluster, config, copyTo(s.topic))
		if err != nil {
			return err
		}
		return p.Run(ctx)
	},
}

func poll(ctx context.Context, s setup, group string) error {
	c, err := consumer.New(ctx, s.cluster, consumer.Config{Group: group, Topics: []string{s.topic}})
	if err != nil {
		return err
	}
	defer c.Close(ctx)
	for err == nil {
		_, err = c.Poll(ctx)
	}
	return err
}

// refused requires that a use fails by itself, long before any timeout of minutes, with all the given words.
func refused(t *testing.T, use string, s setup, words ...string) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Second)
	defer cancel()
	err := uses[use](ctx, s)
	assert.NoError(t, ctx.Err(), "%s waited for its context", use)
	for _, word := range words {
		assert.ErrorContains(t, err, word, use)
	}
	return err
}

func TestNoBrokersIsRefused(t *testing.T) {
	for use := range uses {
		err := refused(t, use, setup{id: "id", topic: "topic"}, "Cluster.Brokers", "give at least one")
		assert.False(t, semel.Retriable(err), use)
	}
}

func TestEmptyIDIsRefused(t *testing.T) {
	s := setup{cluster: semel.Cluster{Brokers: []string{kafka.FreeAddr(t)}}, topic: "topic"}
	_ = refused(t, "transaction", s, "Config.ID", "restart")
	_ = refused(t, "processor", s, "ProcessorConfig.ID", "restart")
}

func TestTimeoutAboveTheBrokersMaximumIsRefused(t *testing.T) {
	onEach(t, short, func(t *testing.T, s scene) {
		tooLong := setup{cluster: s.direct(), id: kafka.Name(t), topic: s.Topic(t, 1), timeout: time.Hour}
		for use, setting := range map[string]string{"transaction": "Config.Timeout", "processor": "TransactionTimeout"} {
			err := refused(t, use, tooLong, setting, "transaction.max.timeout.ms")
			assert.ErrorIs(t, err, protocol.ErrInvalidTransactionTimeout, use)
			assert.False(t, semel.Retriable(err), use)
		}
	})
}

func TestMissingTopicIsRefused(t *testing.T) {
	onEach(t, full, func(t *testing.T, s scene) {
		cluster := s.direct()
		cluster.TopicTimeout = 200 * time.Millisecond
		for use := range uses {
			err := refused(t, use, setup{cluster: cluster, id: kafka.Name(t), topic: "paymnets"}, `"paymnets"`, "create it")
			assert.ErrorIs(t, err, protocol.ErrUnknownTopicOrPartition, use)
		}
	})
}

// A Processor whose output topic is missing must stop and say so, not abort and try again for ever.
func TestMissingOutputTopicStopsTheProcessor(t *testing.T) {
	onEach(t, full, func(t *testing.T, s scene) {
		in, name, cluster := s.Topic(t, 1), kafka.Name(t), s.direct()
		cluster.TopicTimeout = time.Second
		s.feed(t, in, 1, 0, 3)
		err := s.run(t, cluster, txn.ProcessorConfig{ID: name, Group: name, Topics: []string{in}}, copyTo("paymnets")).wait()
		require.ErrorIs(t, err, protocol.ErrUnknownTopicOrPartition)
		assert.ErrorContains(t, err, `"paymnets"`)
		assert.Zero(t, s.CommittedOffsets(t, name, in)[0])
	})
}

// Before 2.5 a broker cannot fence a zombie by its group generation, so semel will not work with one.
func TestBrokerOlderThan25IsRefused(t *testing.T) {
	old, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.MaxVersions(kversion.V2_4_0()), kfake.SeedTopics(1, "topic"))
	require.NoError(t, err)
	defer old.Close()
	for use := range uses {
		err := refused(t, use, setup{cluster: semel.Cluster{Brokers: old.ListenAddrs()}, id: "id", topic: "topic"}, "2.5", "upgrade")
		assert.False(t, semel.Retriable(err), use)
	}
}
