package security_test

import (
	"cmp"
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/txn"
)

// job is one use of a role: its input holds "good" and then "bad".
type job struct {
	kafka                              *kafka.Cluster
	input, output, rejects, group, txn string
}

func newJob(t *testing.T) job {
	c := broker(t)
	j := job{c, c.Topic(t, 1), c.Topic(t, 1), c.Topic(t, 1), kafka.Name(t), kafka.Name(t)}
	c.Write(t, &kgo.Record{Topic: j.input, Value: []byte("good")}, &kgo.Record{Topic: j.input, Value: []byte("bad")})
	return j
}

func (j job) changelog() string { return j.group + "-seen-changelog" }

func (j job) good() semel.Message { return semel.Message{Topic: j.output, Value: []byte("good")} }

// role is a way to use semel, named as in docs/security.md.
type role struct {
	name           string
	run            func(job, context.Context, semel.Cluster) error
	writes, groups bool
}

var roles = []role{
	{"Producer", job.produce, true, false},
	{"Consumer without a group", job.readAlone, false, false},
	{"Consumer in a group", job.readInGroup, false, true},
	{"Transactional producer", job.transact, true, false},
	{"Processor", job.process, true, true},
	{"Processor with stores and dead letters", job.processWithState, true, true},
}

// succeeds runs the role and has another client check what it did.
func (r role) succeeds(t *testing.T, j job, cluster semel.Cluster) {
	t.Helper()
	if !assert.NoError(t, r.run(j, patient(t), cluster), r.name) {
		return
	}
	if r.writes {
		assert.Equal(t, []string{"good"}, kafka.Values(j.kafka.Read(t, j.output, kafka.Committed)), r.name)
	}
	if r.groups {
		assert.Equal(t, map[int32]int64{0: 2}, j.kafka.CommittedOffsets(t, j.group, j.input), r.name)
	}
}

func (j job) produce(ctx context.Context, cluster semel.Cluster) error {
	p, err := producer.New(ctx, cluster, producer.Config{})
	if err != nil {
		return err
	}
	_, err = p.Send(ctx, j.good())
	return errors.Join(err, p.Close(ctx))
}

func (j job) readAlone(ctx context.Context, cluster semel.Cluster) error {
	return read(ctx, cluster, consumer.Config{Topics: []string{j.input}}, 2)
}

func (j job) readInGroup(ctx context.Context, cluster semel.Cluster) error {
	return read(ctx, cluster, consumer.Config{Topics: []string{j.input}, Group: j.group}, 2)
}

func read(ctx context.Context, cluster semel.Cluster, config consumer.Config, records int) error {
	c, err := consumer.New(ctx, cluster, config)
	if err != nil {
		return err
	}
	defer c.Close(ctx)
	for records > 0 {
		batch, err := c.Poll(ctx)
		if err != nil {
			return err
		}
		records -= batch.Len()
	}
	if config.Group == "" {
		return nil
	}
	return c.Commit(ctx)
}

func (j job) transact(ctx context.Context, cluster semel.Cluster) error {
	p, err := txn.NewProducer(ctx, cluster, txn.Config{ID: j.txn})
	if err != nil {
		return err
	}
	defer p.Close(ctx)
	return p.Do(ctx, func(tx *txn.Tx) error {
		_, err := tx.Send(ctx, j.good())
		return err
	})
}

func (j job) process(ctx context.Context, cluster semel.Cluster) error {
	return j.runProcessor(ctx, cluster, txn.ProcessorConfig{}, nil)
}

// processWithState starts twice, so that it both creates the changelog and restores from it.
func (j job) processWithState(ctx context.Context, cluster semel.Cluster) error {
	config := txn.ProcessorConfig{Stores: []string{"seen"}, DeadLetterTopic: j.rejects}
	bad := errors.New("a bad record")
	if err := j.runProcessor(ctx, cluster, config, bad); !errors.Is(err, bad) {
		return err
	}
	return j.runProcessor(ctx, cluster, config, txn.Reject(bad))
}

func (j job) runProcessor(ctx context.Context, cluster semel.Cluster, config txn.ProcessorConfig, verdictOnBad error) error {
	config.ID, config.Group, config.Topics, config.Consumer.StopAtEnd = j.txn, j.group, []string{j.input}, true
	p, err := txn.NewProcessor(cluster, config, func(ctx context.Context, in semel.Record, out *txn.Output) error {
		if string(in.Value) == "bad" {
			return verdictOnBad
		}
		for _, store := range config.Stores {
			if err := out.Store(store).Put(in.Value, in.Value); err != nil {
				return err
			}
		}
		return out.Send(ctx, j.good())
	})
	if err != nil {
		return err
	}
	return cmp.Or(p.Run(ctx), ctx.Err())
}
