package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/send"
	"github.com/semel/semel/internal/transact"
	"github.com/semel/semel/protocol"
)

var errQueueFull error = Error{code: ErrQueueFull}

// Produce copies msg and returns without waiting. After nil, one report follows: on deliveryChan
// or, if that is nil, on Events. A report that is not read holds up the later ones.
func (p *Producer) Produce(msg *Message, deliveryChan chan Event) error {
	if p.IsClosed() {
		return errClosed
	}
	return p.produce(msg, deliveryChan)
}

func (p *Producer) produce(msg *Message, to chan Event) error {
	if p.fatal.Load() != nil {
		return Error{code: ErrFatal}
	}
	var tx *transact.Tx
	if p.session != nil {
		if tx = p.taking.Load(); tx == nil || tx.Err() != nil {
			return Error{code: ErrState}
		}
	}
	err := p.admit(tx, msg, to)
	if tx != nil && err != nil && err != errQueueFull { //nolint:errorlint // never wrapped
		tx.Fail(fmt.Errorf("Produce refused a message: %w", err))
	}
	return err
}

// recordOverhead is what librdkafka adds to a message's size before it compares that with message.max.bytes.
const recordOverhead = 36

func (p *Producer) admit(tx *transact.Tx, msg *Message, to chan Event) error {
	if msg == nil || msg.TopicPartition.topicOr("") == "" {
		return Error{code: ErrInvalidArg}
	}
	out := semel.Message{Topic: *msg.TopicPartition.Topic, Key: msg.Key, Value: msg.Value, Time: msg.Timestamp}
	if partition := msg.TopicPartition.Partition; partition != PartitionAny {
		out.Partition = semel.At(partition)
	}
	size := len(msg.Key) + len(msg.Value)
	if len(msg.Headers) > 0 {
		out.Headers = make([]semel.Header, len(msg.Headers))
		for i, h := range msg.Headers {
			out.Headers[i], size = semel.Header(h), size+len(h.Key)+len(h.Value)
		}
	}
	if size+recordOverhead > p.settings.MaxMessageBytes || size > p.settings.Producer.BufferBytes {
		return Error{code: ErrMsgSizeTooLarge}
	}
	count, bytes := p.unreported.Add(1), p.unreportedBytes.Add(int64(size))
	err := errQueueFull
	if limit := int64(p.settings.QueueMessages); (count <= limit || limit == 0) && bytes <= int64(p.settings.Producer.BufferBytes) {
		err = p.hand(tx, &out, p.reporter(msg, to, size))
	}
	if err != nil {
		p.forget(size)
	}
	return err
}

func (p *Producer) forget(size int) {
	p.unreportedBytes.Add(-int64(size))
	p.unreported.Add(-1)
}

func (p *Producer) round(tx *transact.Tx) *send.Round {
	if tx != nil {
		return tx.Round
	}
	return p.pipe.Round()
}

// hand gives a message to the pipeline or, if that would mean waiting, to the backlog.
func (p *Producer) hand(tx *transact.Tx, msg *semel.Message, report func(send.Receipt, error)) error {
	if p.backlogged(msg.Topic) {
		return p.park(tx, msg, report)
	}
	delivery, err := p.round(tx).Send(ended, msg)
	if err == nil {
		delivery.OnDone(report)
		return nil
	}
	if errors.Is(err, context.Canceled) {
		return p.park(tx, msg, report)
	}
	return p.refusal(msg, err)
}

// refusal keeps to librdkafka's bare texts wherever it has a code for the cause.
func (p *Producer) refusal(msg *semel.Message, err error) error {
	switch code := cluster.Code(err); {
	case code == protocol.ErrUnknownTopicOrPartition:
		if p.client.Refresh(); p.lacksPartition(msg) {
			return Error{code: ErrUnknownPartition}
		}
		return Error{code: ErrUnknownTopic}
	case code == protocol.ErrInvalidTimestamp || cluster.CheckTopic(msg.Topic) != nil:
		return invalid(err.Error())
	case code != 0:
		p.client.Refresh()
		return Error{code: ErrorCode(code)}
	case errors.Is(err, semel.ErrClosed):
		return errClosed
	}
	return translate(err)
}

func (p *Producer) lacksPartition(msg *semel.Message) bool {
	partition, pinned := msg.Partition.Pinned()
	t := p.client.Topic(msg.Topic)
	return pinned && (partition < 0 || t != nil && t.Err == 0 && int(partition) >= len(t.Partitions))
}

// inbox is ProduceChannel, which is made when it is first asked for.
type inbox struct {
	once     sync.Once
	messages atomic.Pointer[chan *Message]
	idle     chan struct{} // is received from between messages
	stop     context.CancelFunc
	stopped  chan struct{}
}

func (in *inbox) inboxLen() int {
	if messages := in.messages.Load(); messages != nil {
		return len(*messages)
	}
	return 0
}

// ProduceChannel takes messages as Produce does, but waits while the queue is full, and sends failures to Events.
//
// Deprecated: use Produce.
func (p *Producer) ProduceChannel() chan *Message {
	p.once.Do(func() {
		messages := make(chan *Message, p.settings.Go.ProduceChannelSize)
		ctx, stop := context.WithCancel(p.life)
		p.idle, p.stop, p.stopped = make(chan struct{}), stop, make(chan struct{})
		p.messages.Store(&messages)
		go p.forward(ctx, messages)
	})
	return *p.messages.Load()
}

func (p *Producer) forward(ctx context.Context, messages chan *Message) {
	defer close(p.stopped)
	for ctx.Err() == nil {
		select {
		case msg, open := <-messages:
			if !open {
				return
			}
			var err error
			await(ctx, func() bool {
				err = p.produce(msg, nil)
				return err != errQueueFull //nolint:errorlint // never wrapped
			})
			if err != nil && msg != nil {
				p.reportRefused(msg, err)
			}
		case <-p.idle:
		case <-ctx.Done():
		}
	}
}

// awaitInbox waits until all that has been put in ProduceChannel has been produced.
func (p *Producer) awaitInbox(ctx context.Context) bool {
	if p.messages.Load() == nil {
		return true
	}
	if !await(ctx, func() bool { return p.inboxLen() == 0 }) {
		return false
	}
	select {
	case p.idle <- struct{}{}:
	case <-p.stopped:
	case <-ctx.Done():
		return false
	}
	return true
}

func (p *Producer) closeInbox() {
	if p.messages.Load() == nil {
		return
	}
	p.stop()
	<-p.stopped
	if left := p.inboxLen(); left > 0 {
		p.client.Log.LogAttrs(p.life, slog.LevelError, "kafka: closed with messages left in ProduceChannel", slog.Int("messages", left))
	}
}
