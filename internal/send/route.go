package send

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// topic is the partitions of a topic that has been sent to.
type topic struct {
	name     string
	producer *Producer
	// anywhere stands for the sticky partition, whichever that is when a record is appended.
	anywhere   Partition
	sticky     atomic.Pointer[Partition]
	layout     atomic.Pointer[layout]
	batchLimit atomic.Int64 // BatchBytes, or less once the broker has refused a batch as too large
	all        []*Partition // every one ever seen; guarded by Producer.mu
}

// layout is a topic as of some metadata.
type layout struct {
	*cluster.Topic
	parts []*Partition // none while the topic is gone
	known []*Partition // parts, and those that it once had
}

// Route chooses a message's partition. For a keyless one it returns a stand-in, numbered -1.
func (p *Producer) Route(ctx context.Context, msg *semel.Message) (*Partition, error) {
	t := p.recent.Load()
	if t == nil || t.name != msg.Topic {
		t = (*p.topics.Load())[msg.Topic]
	}
	var parts []*Partition
	if t != nil {
		parts = t.layout.Load().parts
	}
	index, pinned := msg.Partition.Pinned()
	if len(parts) == 0 || pinned && int(index) >= len(parts) {
		if err := p.awaitTopic(ctx, msg.Topic, index); err != nil {
			return nil, err
		}
		return p.Route(ctx, msg)
	}
	if !pinned {
		var keyed bool
		if p.config.Partitioner == nil {
			index, keyed = Murmur2(msg.Topic, msg.Key, int32(len(parts)))
		} else {
			index, keyed = p.config.Partitioner(msg.Topic, msg.Key, int32(len(parts)))
		}
		if !keyed {
			return &t.anywhere, nil
		}
	}
	if index < 0 || int(index) >= len(parts) {
		return nil, noSuchPartition(msg.Topic, index, len(parts))
	}
	return parts[index], nil
}

func noSuchPartition(topic string, index int32, count int) error {
	return cluster.Permanent(fmt.Errorf("topic %q has no partition %d, only 0 to %d; correct Message.Partition or the Partitioner: %w",
		topic, index, count-1, protocol.ErrUnknownTopicOrPartition))
}

// awaitTopic waits until the topic is known and has the given partition, which may have just been added.
func (p *Producer) awaitTopic(ctx context.Context, name string, partition int32) error {
	ctx, cancel := context.WithTimeoutCause(ctx, p.config.DeliveryTimeout, ErrExpired)
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()
	known, err := p.client.AwaitTopics(ctx, name)
	if p.life.Err() != nil {
		return semel.ErrClosed
	} else if err != nil {
		return err
	}
	defer p.client.Untrack(name)
	t, grace := p.adopt(known[0]), p.client.Config.TopicTimeout
	for began := time.Now(); int(partition) >= len(t.layout.Load().parts); {
		if time.Since(began) >= grace {
			return noSuchPartition(name, partition, len(known[0].Partitions))
		}
		p.client.Refresh()
		if !p.client.Sleep(ctx, grace/16) {
			return cluster.Ended(ctx, noSuchPartition(name, partition, len(known[0].Partitions)))
		}
	}
	return nil
}

func (p *Producer) adopt(meta *cluster.Topic) *topic {
	p.mu.Lock()
	defer p.mu.Unlock()
	topics := *p.topics.Load()
	t, known := topics[meta.Name]
	if !known {
		t = &topic{name: meta.Name, producer: p}
		t.anywhere.TopicPartition, t.anywhere.topic = semel.TopicPartition{Topic: t.name, Partition: -1}, t
		t.batchLimit.Store(int64(p.config.BatchBytes))
	}
	if !known || len(t.layout.Load().parts) == 0 {
		p.client.Track(t.name)
		p.arrange(t, p.client.Topic(t.name))
	}
	if !known {
		topics = maps.Clone(topics)
		topics[t.name] = t
		p.topics.Store(&topics)
		p.recent.CompareAndSwap(nil, t)
	}
	return t
}

// reroute applies the newest metadata.
func (p *Producer) reroute() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range *p.topics.Load() {
		old := t.layout.Load()
		if len(old.parts) == 0 {
			for _, part := range t.all { // for what was routed just before the topic went
				part.purge(cluster.Permanent(cluster.TopicError(t.name, "Write", old.Err)), true)
			}
			continue
		}
		p.arrange(t, p.client.Topic(t.name))
	}
}

// arrange points a topic's partitions at their leaders, and fails the records of those that are no more.
func (p *Producer) arrange(t *topic, meta *cluster.Topic) {
	count, gone := len(meta.Partitions), p.client.Gone(meta)
	for i := len(t.all); i < count; i++ {
		t.all = append(t.all, &Partition{TopicPartition: semel.TopicPartition{Topic: t.name, Partition: int32(i)}, topic: t})
	}
	if sticky := t.sticky.Load(); count > 0 && (sticky == nil || int(sticky.Partition) >= count || meta.Partitions[sticky.Partition].Offline) {
		t.sticky.Store(t.all[nextOnline(meta.Partitions, rand.N(count))])
	}
	if old := t.layout.Load(); old != nil && old.ID != meta.ID { // made again: nothing learned of the old one holds
		t.batchLimit.Store(int64(p.config.BatchBytes))
		for _, part := range t.all {
			part.route(nil)
		}
	}
	if gone {
		count = 0
		p.client.Untrack(t.name)
	}
	t.layout.Store(&layout{Topic: meta, parts: t.all[:count], known: t.all})
	for i, part := range t.all {
		switch {
		case gone:
			part.route(nil)
			part.purge(cluster.Permanent(cluster.TopicError(t.name, "Write", meta.Err)), true)
		case i >= count:
			part.route(nil)
			part.purge(noSuchPartition(t.name, part.Partition, count), true)
		default:
			part.route(p.sinkFor(meta.Partitions[i].Leader))
		}
	}
}

// unstick passes keyless records on to the next partition that has a leader.
func (part *Partition) unstick() {
	t := part.topic
	if part.stickyBytes == 0 {
		return
	}
	part.stickyBytes = 0
	if l := t.layout.Load(); len(l.parts) > 0 {
		t.sticky.CompareAndSwap(part, l.parts[nextOnline(l.Partitions, int(part.Partition)+1)])
	}
}

// nextOnline returns the first partition with a leader, counting round from start, if there is one.
func nextOnline(partitions []cluster.Partition, start int) int {
	for step := range partitions {
		if i := (start + step) % len(partitions); !partitions[i].Offline {
			return i
		}
	}
	return start % len(partitions)
}
