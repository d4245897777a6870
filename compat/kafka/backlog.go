package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/send"
	"github.com/semel/semel/internal/transact"
	"github.com/semel/semel/protocol"
)

// backlog holds the messages for which the pipeline would make Produce wait, mostly for a topic's
// first metadata. While a topic has any, its later messages queue behind them.
type backlog struct {
	busyTopics atomic.Int32

	parking sync.Mutex
	topics  map[string]*topicBacklog // every one that has had a backlog; its metadata is kept
	purged  context.Context          // ends, with the reason, the messages parked so far
	purge   context.CancelCauseFunc
	refuses bool
}

type topicBacklog struct {
	waiting []parked
	busy    bool
}

type parked struct {
	msg    semel.Message
	tx     *transact.Tx
	since  time.Time
	purged context.Context
	report func(send.Receipt, error)
}

func (b *backlog) backlogged(topic string) bool {
	if b.busyTopics.Load() == 0 {
		return false
	}
	b.parking.Lock()
	defer b.parking.Unlock()
	t := b.topics[topic]
	return t != nil && t.busy
}

func (p *Producer) park(tx *transact.Tx, msg *semel.Message, report func(send.Receipt, error)) error {
	if p.lacksPartition(msg) {
		p.client.Refresh()
		return Error{code: ErrUnknownPartition}
	}
	copied := semel.Record{Key: msg.Key, Value: msg.Value, Headers: msg.Headers}.Clone()
	entry := parked{msg: *msg, tx: tx, since: time.Now(), report: report}
	entry.msg.Key, entry.msg.Value, entry.msg.Headers = copied.Key, copied.Value, copied.Headers
	if msg.Time.IsZero() {
		entry.msg.Time = entry.since
	}
	b := &p.backlog
	b.parking.Lock()
	defer b.parking.Unlock()
	switch {
	case b.refuses:
		return errClosed
	case tx != p.taking.Load(): // the commit would not wait for it
		return Error{code: ErrState}
	case b.topics == nil:
		b.topics = map[string]*topicBacklog{}
	}
	if b.purged == nil {
		b.purged, b.purge = context.WithCancelCause(context.Background())
	}
	t := b.topics[msg.Topic]
	if t == nil {
		t = new(topicBacklog)
		b.topics[msg.Topic] = t
		p.client.Track(msg.Topic)
	}
	entry.purged = b.purged
	if t.waiting = append(t.waiting, entry); !t.busy {
		t.busy = true
		b.busyTopics.Add(1)
		go p.drain(t)
	}
	return nil
}

func (p *Producer) drain(t *topicBacklog) {
	for {
		p.parking.Lock()
		waiting := t.waiting
		if t.waiting = nil; len(waiting) == 0 {
			t.busy = false
			p.busyTopics.Add(-1)
		}
		p.parking.Unlock()
		if len(waiting) == 0 {
			return
		}
		for i := range waiting {
			p.sendParked(&waiting[i])
			waiting[i] = parked{}
		}
	}
}

func (p *Producer) sendParked(m *parked) {
	delivery, err := p.sendWhenPossible(m)
	if err == nil {
		delivery.OnDone(m.report)
		return
	}
	if m.tx != nil {
		m.tx.Fail(err)
	}
	receipt, report := send.Receipt{Partition: PartitionAny, Offset: -1}, m.report
	if partition, pinned := m.msg.Partition.Pinned(); pinned {
		receipt.Partition = partition
	}
	p.pipe.Callbacks.Go(func() { report(receipt, err) })
}

func (p *Producer) sendWhenPossible(m *parked) (delivery send.Delivery, err error) {
	if m.purged.Err() != nil {
		return delivery, context.Cause(m.purged)
	}
	round := p.round(m.tx)
	if delivery, err = round.Send(ended, &m.msg); errors.Is(err, context.Canceled) && !p.lacksPartition(&m.msg) {
		ctx, cancel := context.WithDeadlineCause(m.purged, m.since.Add(p.settings.Producer.DeliveryTimeout), send.ErrExpired)
		defer cancel()
		// Send would wait for a partition that is missing as long as for a topic.
		if err = p.awaitTopic(ctx, m.msg.Topic); err != nil {
			return delivery, err
		}
		p.client.Untrack(m.msg.Topic)
		if !p.lacksPartition(&m.msg) {
			return round.Send(ctx, &m.msg)
		}
	} else if err == nil || cluster.Code(err) != protocol.ErrUnknownTopicOrPartition || !p.lacksPartition(&m.msg) {
		return delivery, err
	}
	return delivery, fmt.Errorf("topic %q: %w", m.msg.Topic, Error{code: ErrUnknownPartition})
}

// awaitTopic also waits out refused connections, since the program can replace its credentials.
func (p *Producer) awaitTopic(ctx context.Context, topic string) error {
	return p.client.Retry(ctx, func() error {
		_, err := p.client.AwaitTopics(ctx, topic)
		if err != nil && p.client.Topic(topic) == nil {
			return cluster.Transient(err)
		}
		return err
	})
}

func (b *backlog) awaitBacklog(ctx context.Context) bool {
	return await(ctx, func() bool { return b.busyTopics.Load() == 0 })
}

func (b *backlog) purgeBacklog(reason error) {
	b.parking.Lock()
	defer b.parking.Unlock()
	if b.purged != nil {
		b.purge(reason)
		b.purged = nil
	}
}

func (b *backlog) closeBacklog() {
	b.parking.Lock()
	b.refuses = true
	b.parking.Unlock()
	b.purgeBacklog(semel.ErrClosed)
	b.awaitBacklog(context.Background())
}
