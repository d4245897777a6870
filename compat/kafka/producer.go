package kafka

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel/internal/send"
	"github.com/semel/semel/internal/settings"
	"github.com/semel/semel/internal/transact"
)

// Producer sends messages, and reports each one's fate.
type Producer struct {
	partitionClient
	pipe   *send.Producer
	arenas sync.Pool
	fatal  atomic.Pointer[Error]

	unreported, unreportedBytes atomic.Int64

	reports
	backlog
	inbox
	transactions
}

// NewProducer checks conf and returns a producer, which connects in the background.
func NewProducer(conf *ConfigMap) (*Producer, error) {
	s, err := parse(conf, settings.Producer)
	if err != nil {
		return nil, err
	}
	p := &Producer{reports: reports{events: make(chan Event, s.Go.EventsChannelSize), closing: make(chan struct{})}}
	config := transact.Config{
		ID: s.TransactionalID, Timeout: s.TransactionTimeout, Producer: s.Producer, Options: s.Send,
		OnEnd: func(transact.Result) { p.noticeFencing() }, IDSetting: "transactional.id", TimeoutSetting: "transaction.timeout.ms",
	}
	config.Options.OutlastRefusals = true // the program may yet replace its credentials
	if config.ID != "" {
		config, err = config.WithDefaults()
	} else {
		config.Producer, err = config.Producer.WithDefaults()
	}
	if err != nil {
		return nil, misconfigured(err)
	}
	if err := p.open(*conf, s, "producer", p.announce); err != nil {
		return nil, err
	}
	if config.ID != "" {
		p.session = transact.New(p.client, config)
		p.pipe = p.session.Pipe
	} else {
		p.pipe = send.New(p.client, config.Producer, config.Options)
		p.pipe.InitLater()
	}
	p.arenas.New = func() any { return new(arena) } //nolint:forbidigo // sync.Pool's signature
	p.start(p.describe)
	return p, nil
}

func (p *Producer) describe(s *statistics) {
	sent := p.pipe.Stats()
	s.Type, s.Sent, s.SentBytes = "producer", sent.Records, sent.Bytes
	s.Queued, s.QueuedBytes = p.unreported.Load(), p.unreportedBytes.Load()
	s.MaxQueued, s.MaxBytes = p.settings.QueueMessages, p.settings.Producer.BufferBytes
}

// Len counts the messages that have not been reported, and the events unread on Events.
func (p *Producer) Len() int { return p.inboxLen() + int(p.unreported.Load()) + len(p.events) }

// tick is the pause between looks at what no signal announces, such as a channel's being read.
const tick = 500 * time.Microsecond

// await looks at done until it is true, and reports false if ctx ends first.
func await(ctx context.Context, done func() bool) bool {
	for !done() {
		if ctx.Err() != nil {
			return false
		}
		time.Sleep(tick)
	}
	return true
}

// Flush cuts the linger short, waits until Len is 0 or the time is up, and returns Len.
// So something must be reading Events.
func (p *Producer) Flush(timeoutMs int) int {
	ctx, cancel := within(max(timeoutMs, 0))
	defer cancel()
	await(ctx, func() bool {
		handedOver := p.awaitInbox(ctx)
		_ = p.pipe.Flush(ctx) // each failure is in its report
		return handedOver && p.Len() == 0 || p.IsClosed()
	})
	return p.Len()
}

// The flags of Purge.
const (
	PurgeQueue       int = 1 // messages that have not been sent
	PurgeInFlight    int = 2 // those too that a broker may have stored
	PurgeNonBlocking int = 4 // changes nothing, as Purge never waits for a broker
)

var errPurged = errors.New("purged")

// Purge gives up messages. Their reports have ErrPurgeQueue or ErrPurgeInflight.
func (p *Producer) Purge(flags int) error {
	switch {
	case p.IsClosed():
		return errClosed
	case flags&^(PurgeQueue|PurgeInFlight|PurgeNonBlocking) != 0:
		return Error{code: ErrInvalidArg}
	case flags&(PurgeQueue|PurgeInFlight) != 0:
		p.purgeBacklog(errPurged)
		p.pipe.Purge(errPurged, flags&PurgeInFlight != 0)
	}
	return nil
}

// GetFatalError returns the error that has put the producer out of use, or nil.
func (p *Producer) GetFatalError() error {
	if e := p.fatal.Load(); e != nil {
		return *e
	}
	return nil
}

// TestFatalError puts the producer out of use, to test how a program copes.
func (p *Producer) TestFatalError(code ErrorCode, str string) ErrorCode {
	if p.fatal.Load() != nil {
		return ErrPrevInProgress
	}
	_ = p.die(Error{code: code, text: "test_fatal_error: " + str}) // it is sent as an event
	_ = p.Purge(PurgeQueue)                                        // after Close there is nothing to purge
	return ErrNoError
}

// die returns the fatal error, which is e unless there has been one before.
func (p *Producer) die(e Error) Error {
	if e.fatal = true; p.fatal.CompareAndSwap(nil, &e) {
		p.announce(e)
	}
	return *p.fatal.Load()
}

// closeTimeout bounds what Close still sends.
const closeTimeout = 5 * time.Second

// Close delivers what is queued, for at most 5 s and not once all brokers are down, and reports or
// logs the rest. It aborts an open transaction, and closes Events. Calling it again is harmless.
func (p *Producer) Close() {
	if p.closed.Swap(true) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	p.closeBy = time.Now().Add(closeTimeout + readerPatience)
	close(p.closing)
	p.running.Go(func() {
		await(ctx, p.health.allDown.Load)
		cancel()
	})
	p.awaitInbox(ctx)
	if p.session == nil {
		p.awaitBacklog(ctx)
	}
	p.closeInbox()
	p.closeBacklog()
	if p.session == nil {
		_ = p.pipe.Close(ctx) // each failure is in its report
	} else if err := p.session.Close(ctx); err != nil {
		p.client.Warn("kafka: closed with a transaction unsettled", errorAttr(err))
	}
	cancel()
	p.closeReports()
	p.shut()
}

func errorAttr(err error) slog.Attr { return slog.String("error", settings.Reword(err.Error())) }
