package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/fake"
)

func (p *process) newConsumer(config consumer.Config) (client *consumer.Consumer, err error) {
	err = p.call(p.dice, "consumer.New", func(ctx context.Context) error {
		client, err = consumer.New(ctx, p.kafka, config)
		return err
	})
	return client, err
}

// poll gives each batch to use, until the process is told to stop or must.
func (p *process) poll(client *consumer.Consumer, use func(*consumer.Batch) error) error {
	for p.ctx.Err() == nil {
		var batch *consumer.Batch
		err := p.call(p.dice, "Poll", func(ctx context.Context) (err error) {
			if batch, err = client.Poll(ctx); ctx.Err() != nil && errors.Is(err, ctx.Err()) {
				return errOnPurpose
			}
			return err
		})
		if err == nil {
			p.trace.note(p.name, fmt.Sprintf("has %v to %v", batch.StartOffsets(), batch.Offsets()))
			err = use(batch)
		}
		if !errors.Is(err, consumer.ErrStale) {
			p.expectSuccess("the loop", err)
		}
		if final(err) {
			return err
		}
		if err != nil && !errors.Is(err, errOnPurpose) {
			sleep(p.ctx, pauseAfterError)
		}
	}
	return nil
}

// maybeRead sometimes has a consumer follow the output while it is written, and then catch up.
func (w *world) maybeRead(writing *service) {
	if !w.dice.oneIn(3) {
		return
	}
	w.serve(&service{name: "r", main: func(p *process) error {
		client, err := p.newConsumer(consumer.Config{Topics: []string{output}, MaxPollRecords: pick(p.dice, 0, 2), ReuseBuffers: p.dice.oneIn(2)})
		if err != nil {
			return err
		}
		w.running.Go(func() {
			if w.await(p.ctx, func() bool { return writing.isFinished() && w.caughtUp(client.Positions()) }) {
				p.service.stop()
			}
		})
		err = p.poll(client, func(batch *consumer.Batch) error {
			for r := range batch.All() {
				w.history.Read(p.name, r)
			}
			return nil
		})
		return errors.Join(err, p.close(client.Close))
	}})
}

func (w *world) caughtUp(positions semel.Offsets) bool {
	for _, info := range w.cluster.PartitionInfos(output) {
		if positions[semel.TopicPartition{Topic: output, Partition: info.Partition}].Offset < info.HighWatermark {
			return false
		}
	}
	return true
}

// await reports whether done came true before ctx ended.
func (w *world) await(ctx context.Context, done func() bool) bool {
	for pause := 10 * time.Millisecond; !done(); pause += pause / 4 {
		if !sleep(ctx, pause) {
			return false
		}
	}
	return true
}

// groupConfig chooses the settings that all members share.
func (w *world) groupConfig() consumer.Config {
	config := consumer.Config{SessionTimeout: sessionTimeout, MaxPollInterval: rebalanceTimeout, MaxPollRecords: pick(w.dice, 0, 1, 3)}
	if w.modern && w.dice.oneIn(3) {
		w.trace.count("KIP-848 group")
		config.Protocol = consumer.KIP848
	} else {
		w.trace.count("classic group")
		config.HeartbeatInterval = heartbeatInterval
		if w.dice.oneIn(4) {
			config.Assignors = []consumer.Assignor{consumer.Range}
		}
	}
	return config
}

// runGroup feeds the inputs while members come and go, and stops them once all is committed.
func (w *world) runGroup(inputs []string, fed func(id string), member func(*process) error) {
	w.topics, w.groups = append(w.topics, inputs...), []string{group}
	var members []*service
	join := func() {
		members = append(members, w.serve(&service{name: fmt.Sprint("m", len(members)), main: member}))
	}
	for range pick(w.dice, 1, 2, 2) {
		join()
	}
	left, ends := 0, make(map[semel.TopicPartition]int64)
	for n := range 4 + w.dice.IntN(6) {
		w.feed(n, inputs, fed, ends)
		sleep(w.ctx, pick(w.dice, 0, w.dice.upTo(100*time.Millisecond), w.dice.upTo(2*heartbeatInterval)))
		switch {
		case len(members) < 3 && w.dice.oneIn(7):
			join()
		case len(members)-left > 1 && w.dice.oneIn(8):
			members[left].stop()
			left++
		}
	}
	w.await(w.ctx, func() bool { return w.committed(ends) })
	for _, m := range members {
		m.stop()
	}
}

// feed appends a batch, and notes in ends how far the group must commit: past markers and aborted records too.
func (w *world) feed(n int, inputs []string, fed func(id string), ends map[semel.TopicPartition]int64) {
	tp := semel.TopicPartition{Topic: pick(w.dice, inputs...), Partition: w.dice.Int32N(w.partitions)}
	fate := pick(w.dice, fake.Plain, fake.Plain, fake.Committed, fake.Committed, fake.Aborted)
	ids := make([]string, 1+w.dice.IntN(4))
	for i := range ids {
		if ids[i] = fmt.Sprintf("i%d%c", n, 'a'+i); fate == fake.Aborted {
			ids[i] += "-aborted"
		} else {
			fed(ids[i])
		}
	}
	w.cluster.Append(tp.Topic, tp.Partition, fate, ids...)
	end := w.cluster.PartitionInfo(tp.Topic, tp.Partition).HighWatermark
	w.trace.note("world", fmt.Sprintf("%v gets %v, and ends at %d", tp, ids, end))
	switch {
	case !w.dropsBatches || fate == fake.Plain:
		ends[tp] = end
	case fate == fake.Committed:
		ends[tp] = end - 1
	}
}

func (w *world) committed(ends map[semel.TopicPartition]int64) bool {
	info := w.cluster.GroupInfo(group)
	for tp, end := range ends {
		if info == nil || max(info.Commits[tp.Topic][tp.Partition].Offset, w.storm.onceCommitted(tp.Partition)) < end {
			return false
		}
	}
	return true
}

// autoCommit has plain consumers share a group. They may see a record twice, but must
// finish with each before its offset is committed.
func autoCommit(w *world) {
	config := w.groupConfig()
	config.Group, config.Topics, config.AutoCommitInterval = group, []string{input}, 300*time.Millisecond
	goal := func(id string) string { return id + " is processed" }
	w.runGroup(config.Topics, func(id string) { w.history.Goal(goal(id)) }, func(p *process) error {
		client, err := p.newConsumer(config)
		if err != nil {
			return err
		}
		err = p.poll(client, func(batch *consumer.Batch) error {
			for r := range batch.All() {
				if p.think(p.ctx, p.dice); p.ctx.Err() == nil {
					w.history.Reached(goal(string(r.Value)))
				}
			}
			return nil
		})
		return errors.Join(err, p.close(client.Close))
	})
}
