package kafka

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/semel/semel/internal/send"
)

// reports is a producer's way out to the program. Every send on a channel is made by the
// pipeline's Callbacks, which keeps them in order and owns the last three fields.
type reports struct {
	events    chan Event
	announced atomic.Int32  // events that wait their turn
	closing   chan struct{} // closed when Close begins
	closeBy   time.Time     // set before that

	deaf, over bool
	givenUp    int
}

// readerPatience is how long Close waits for the program to take one report.
const readerPatience = 250 * time.Millisecond

// Events delivers reports, errors and statistics, and is closed by Close.
func (p *Producer) Events() chan Event { return p.events }

// reporter returns what is to be done with the message's outcome.
func (p *Producer) reporter(msg *Message, to chan Event, size int) func(send.Receipt, error) {
	wanted := &p.settings.Go
	if to == nil && !wanted.DeliveryReports {
		return func(_ send.Receipt, err error) {
			if err != nil {
				p.noteFailure(err)
			}
			p.forget(size)
		}
	}
	a := p.arenas.Get().(*arena)
	report := &a.parcel(*msg.TopicPartition.Topic).Message
	if report.Opaque = msg.Opaque; wanted.ReportKey {
		report.Key = a.clone(msg.Key)
	}
	if wanted.ReportValue {
		report.Value = a.clone(msg.Value)
	}
	if wanted.ReportHeaders {
		report.Headers = cloneHeaders(a, msg.Headers)
	}
	p.arenas.Put(a)
	return func(receipt send.Receipt, err error) {
		tp := &report.TopicPartition
		if tp.Partition, tp.Offset = receipt.Partition, Offset(receipt.Offset); receipt.Offset < 0 {
			tp.Offset = OffsetInvalid
		}
		if err != nil {
			tp.Error = Error{code: p.noteFailure(err)}
		}
		p.deliver(to, report)
		p.forget(size)
	}
}

// noteFailure logs the cause, for which a report's fixed text has no room.
func (p *Producer) noteFailure(err error) ErrorCode {
	code := codeOf(err)
	if p.IsClosed() {
		p.givenUp++
	}
	if code != ErrPurgeQueue && code != ErrPurgeInflight {
		p.client.Warn("kafka: a message was not delivered", errorAttr(err))
	}
	return code
}

// reportRefused reports a message from ProduceChannel that was not taken.
func (p *Producer) reportRefused(msg *Message, err error) {
	report := *msg
	report.TopicPartition.Error = err
	p.unreported.Add(1)
	p.pipe.Callbacks.Go(func() {
		p.noteFailure(err)
		p.deliver(nil, &report)
		p.forget(0)
	})
}

func (p *Producer) announce(e Event) {
	if p.announced.Add(1) > maxQueuedEvents {
		p.announced.Add(-1)
		return
	}
	p.pipe.Callbacks.Go(func() {
		p.deliver(nil, e)
		p.announced.Add(-1)
	})
}

// deliver waits for the program to take e, but once Close has begun not for long.
func (p *Producer) deliver(to chan Event, e Event) {
	if to == nil {
		to = p.events
	}
	// The binding reports nothing after Close has begun, so programs close their channels before it.
	defer func() {
		if recover() != nil {
			p.client.Warn("kafka: a delivery report was dropped, as its channel is closed")
		}
	}()
	if p.over || trySend(to, e) {
		return
	}
	select {
	case to <- e:
		return
	case <-p.closing:
	}
	if p.deaf || time.Now().After(p.closeBy) {
		return
	}
	select {
	case to <- e:
	case <-time.After(readerPatience):
		p.deaf = true
	}
}

func (p *Producer) closeReports() {
	p.pipe.Callbacks.Go(func() {
		if p.givenUp > 0 {
			p.client.Log.LogAttrs(p.life, slog.LevelError, "kafka: closed with messages undelivered; call Flush first", slog.Int("messages", p.givenUp))
		}
		p.over = true
		close(p.events)
	})
	_ = p.pipe.Callbacks.Wait(context.Background()) // only a context can fail it
}
