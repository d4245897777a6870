package sim

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/check"
	"github.com/semel/semel/txn"
)

const (
	secondInput, deadLetters = "in2", "dead"
	store, changelog         = "s", group + "-" + store + "-changelog"
)

// outputsOf gives the IDs of a record's outputs: mostly one, else none or two.
func outputsOf(id string) []string {
	return [][]string{nil, {id, id + "+"}, {id}, {id}, {id}}[crc32.ChecksumIEEE([]byte(id))%5]
}

func poisonous(id string) bool { return crc32.ChecksumIEEE([]byte(id))%7 == 0 }

// model is what the handlers must do. With state, each output carries the number of
// records that its input partition has had, and the store also holds the last one's ID alone.
type model struct {
	stateful, rejects bool
	stores            [3]map[string]string
}

func (m *model) transform(in check.Record) (outputs []check.Output) {
	if m.rejects && poisonous(in.Value) {
		return []check.Output{{Topic: deadLetters, Value: in.Value}}
	}
	suffix := ""
	if m.stateful {
		if m.stores[in.Partition] == nil {
			m.stores[in.Partition] = make(map[string]string)
		}
		state := m.stores[in.Partition]
		count, _ := strconv.Atoi(state[in.Topic])
		delete(state, in.Topic+"/"+strconv.Itoa(count))
		state[in.Topic], state[in.Topic+"/"+strconv.Itoa(count+1)] = strconv.Itoa(count+1), in.Value
		suffix = " " + state[in.Topic]
	}
	for _, id := range outputsOf(in.Value) {
		outputs = append(outputs, check.Output{Topic: output, Value: id + suffix})
	}
	return outputs
}

func (m *model) handle(ctx context.Context, in semel.Record, out *txn.Output) error {
	var errs []error
	suffix := ""
	if m.stateful {
		state := out.Store(store)
		old, err := state.Get([]byte(in.Topic))
		count, _ := strconv.Atoi(string(old))
		next := strconv.Itoa(count + 1)
		errs = append(errs, err, state.Delete([]byte(in.Topic+"/"+strconv.Itoa(count))),
			state.Put([]byte(in.Topic), []byte(next)), state.Put([]byte(in.Topic+"/"+next), in.Value))
		suffix = " " + next
	}
	for _, id := range outputsOf(string(in.Value)) {
		errs = append(errs, out.Send(ctx, semel.Message{Topic: output, Key: []byte(id), Value: []byte(id + suffix)}))
	}
	err := errors.Join(errs...)
	if err == nil && m.rejects && poisonous(string(in.Value)) {
		return txn.Reject(errOnPurpose)
	}
	return err
}

// processors has Processors share the input.
func processors(w *world) {
	d := w.dice
	m := &model{stateful: d.oneIn(2), rejects: d.oneIn(3)}
	config := txn.ProcessorConfig{
		Group: group, Topics: []string{input}, Consumer: w.groupConfig(),
		TransactionTimeout: w.txnTimeout, CommitInterval: pick(d, 0, 5*time.Millisecond), Workers: pick(d, 0, 0, 3),
	}
	config.Consumer.MaxPollInterval = 0
	if m.stateful {
		config.Consumer.Assignors = nil
	}
	pipeline := check.Pipeline{Group: group, Outputs: []string{output}, Transform: m.transform}
	if d.oneIn(5) {
		config.Topics = append(config.Topics, w.create(secondInput))
	}
	if m.rejects {
		config.DeadLetterTopic = w.create(deadLetters)
		pipeline.Outputs, w.topics = append(pipeline.Outputs, deadLetters), append(w.topics, deadLetters)
	}
	if m.stateful {
		config.Stores, w.topics = []string{store}, append(w.topics, changelog)
		pipeline.Changelog, pipeline.State = changelog, func(partition int32) map[string]string { return m.stores[partition] }
	}
	pipeline.Inputs = config.Topics
	w.pipelines = []check.Pipeline{pipeline}
	batches, disks := d.oneIn(4), m.stateful && d.oneIn(2)
	w.trace.note("world", fmt.Sprintf("stateful %t, on disk %t, batches %t, %d workers", m.stateful, disks, batches, config.Workers))
	w.runGroup(config.Topics, func(string) {}, func(p *process) error {
		config := config
		if disks {
			config.Backend = mount{p}
		}
		return p.runProcessor(config, m, batches)
	})
}

func (w *world) create(topic string) string {
	if err := w.cluster.CreateTopic(topic, w.partitions, nil); err != nil {
		panic(err)
	}
	return topic
}

func (p *process) runProcessor(config txn.ProcessorConfig, m *model, batches bool) error {
	config.ID, config.Producer = p.service.name, p.producerConfig()
	handle := func(ctx context.Context, in semel.Record, out *txn.Output) error {
		d := p.diceFor(p.name+string(in.Value), 0)
		p.thaw()
		err := m.handle(ctx, in, out)
		p.think(ctx, d)
		if d.oneIn(60) && p.storm.spend() {
			err = errOnPurpose
		}
		p.trace.result(p.name, "handled "+string(in.Value), err)
		return err
	}
	processor, err := txn.NewProcessor(p.kafka, config, handle)
	if batches {
		processor, err = txn.NewBatchProcessor(p.kafka, config, func(ctx context.Context, in []semel.Record, out *txn.Output) error {
			for _, r := range in {
				if err := handle(ctx, r, out); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err != nil {
		return err
	}
	defer p.history.Call(p.ctx, p.name+" Run", stopLimit)()
	return processor.Run(p.ctx)
}
