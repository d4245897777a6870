package txn_test

import (
	"context"
	"errors"
	"net"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/txn"
)

// undialed is a cluster that bad settings must be refused without.
func undialed(t *testing.T) semel.Cluster {
	return semel.Cluster{Brokers: []string{"localhost:9092"}, Dial: func(context.Context, string, string) (net.Conn, error) {
		t.Error("dialed a broker")
		return nil, errors.New("no network")
	}}
}

func TestBadConfigIsRefusedByName(t *testing.T) {
	for want, config := range map[string]txn.Config{
		"txn.Config.ID is empty":            {ID: " "},
		"txn.Config.Timeout is negative":    {ID: "a", Timeout: -time.Second},
		"txn.Config.Timeout is 30ns":        {ID: "a", Timeout: 30},
		"transaction.max.timeout.ms":        {ID: "a", Timeout: 1000 * time.Hour},
		"Producer.Guarantee is LeaderAck":   {ID: "a", Producer: producer.Config{Guarantee: producer.LeaderAck}},
		"Producer.Linger (1m0s)":            {ID: "a", Producer: producer.Config{Linger: time.Minute}},
		"it is not a token from Prepare":    {ID: "a", Recover: "42"},
		`"semel9", is unknown to this rele`: {ID: "a", Recover: "semel9.e30.0"},
	} {
		_, err := txn.NewProducer(t.Context(), undialed(t), config)
		assert.ErrorContains(t, err, want)
	}
	_, err := txn.NewPool(t.Context(), undialed(t), txn.Config{ID: "a"}, 0)
	assert.ErrorContains(t, err, "the size of a Pool is 0")
	_, err = txn.NewPool(t.Context(), undialed(t), txn.Config{ID: "a", Recover: "x"}, 1)
	assert.ErrorContains(t, err, "needs a Producer")
}

func TestBadProcessorConfigIsRefusedByName(t *testing.T) {
	type config = txn.ProcessorConfig
	handler := func(context.Context, semel.Record, *txn.Output) error { return nil }
	good := config{ID: "a", Group: "g", Topics: []string{"in"}}
	for want, spoil := range map[string]func(*config){
		"ProcessorConfig.ID is empty":         func(c *config) { c.ID = "" },
		"ProcessorConfig.Group is empty":      func(c *config) { c.Group = "" },
		"ProcessorConfig.Topics is empty":     func(c *config) { c.Topics = nil },
		`"a b" is not a topic name`:           func(c *config) { c.Topics = []string{"a b"} },
		"ProcessorConfig.Workers is negative": func(c *config) { c.Workers = -1 },
		"TransactionTimeout is negative":      func(c *config) { c.TransactionTimeout = -1 },
		"is also an input":                    func(c *config) { c.DeadLetterTopic = "in" },
		`Stores has "s"`:                      func(c *config) { c.Stores = []string{"s", "s"} },
		"name of each changelog":              func(c *config) { c.Stores = []string{"my store"} },
		"OnRestore need Stores":               func(c *config) { c.OnRestore = func(txn.Restore) {} },
		"Producer.Guarantee":                  func(c *config) { c.Producer.Guarantee = producer.NoAck },
		"Consumer.Group differs":              func(c *config) { c.Consumer.Group = "other" },
		"Consumer.Topics differ":              func(c *config) { c.Consumer.Topics = []string{"other"} },
		"Consumer.InstanceID differs":         func(c *config) { c.Consumer.InstanceID = "b" },
		"Consumer.Partitions":                 func(c *config) { c.Consumer.Partitions = []semel.TopicPartition{{Topic: "in"}} },
		"Consumer.ReadUncommitted":            func(c *config) { c.Consumer.ReadUncommitted = true },
		"Consumer.Commits":                    func(c *config) { c.Consumer.Commits = consumer.Manual },
		"Consumer.ReuseBuffers":               func(c *config) { c.Consumer.ReuseBuffers = true },
		"Consumer.MaxPollInterval":            func(c *config) { c.Consumer.MaxPollInterval = time.Minute },
		"AutoCommitInterval":                  func(c *config) { c.Consumer.AutoCommitInterval = time.Second },
		"Consumer.Pattern":                    func(c *config) { c.Stores, c.Consumer.Pattern = []string{"s"}, regexp.MustCompile("x") },
	} {
		bad := good
		spoil(&bad)
		_, err := txn.NewProcessor(undialed(t), bad, handler)
		assert.ErrorContains(t, err, want)
	}
	_, err := txn.NewProcessor(semel.Cluster{}, good, handler)
	assert.ErrorContains(t, err, "Cluster.Brokers is empty")
	_, err = txn.NewBatchProcessor(undialed(t), good, nil)
	assert.ErrorContains(t, err, "handler is nil")
	_, err = txn.NewProcessor(undialed(t), good, handler)
	assert.NoError(t, err)
}
