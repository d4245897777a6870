package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/semel/semel/protocol"
)

// Pipeline is a connection with several requests in flight. One goroutine calls Ready
// and Send; a goroutine of the Pipeline reads the replies, in order. Once it has failed,
// open another.
type Pipeline struct {
	cn      *conn
	timeout time.Duration
	frame   []byte        // reused for every reply
	stopped chan struct{} // closed when the reader has returned

	mu         sync.Mutex
	waiting    []Exchange
	lastUsed   time.Time
	mutedUntil time.Time
	pausing    bool // the reader returns once nothing is waiting
	err        error
}

// Exchange is one request on a Pipeline.
type Exchange struct {
	Request protocol.Request
	// Response is filled in before Done; its byte slices are valid only until then. Nil expects no reply.
	Response protocol.Response
	// Done is called once, in the order of sending, with no lock held. After an error it
	// may run while Send is still writing the request.
	Done func(error)

	version       int16
	correlationID int32
}

// Pipeline opens a pipeline to a broker, which may take wait over each request.
func (c *Client) Pipeline(ctx context.Context, broker int32, wait time.Duration) (*Pipeline, error) {
	n, err := c.Broker(broker).resolve(ctx)
	if err != nil {
		return nil, err
	}
	cn, err := c.take(ctx, n)
	if err != nil {
		c.Refresh()
		return nil, err
	}
	p := &Pipeline{cn: cn, timeout: wait + c.Config.RequestTimeout, lastUsed: time.Now()}
	p.startReader()
	return p, nil
}

// Ready waits out a throttle and renews an expiring session. After an error the pipeline has failed.
func (p *Pipeline) Ready(ctx context.Context) error {
	c := p.cn.client
	p.mu.Lock()
	err, muted := p.err, time.Until(p.mutedUntil)
	tooIdle := len(p.waiting) == 0 && time.Since(p.lastUsed) > c.Config.IdleTimeout
	p.mu.Unlock()
	switch {
	case err != nil:
		return err
	case tooIdle:
		return Transient(errors.New("the connection was idle for too long"))
	case muted > 0 && !c.Sleep(ctx, muted):
		return c.interrupted(ctx, nil)
	case p.cn.sessionEnding():
		return p.reauthenticate(ctx)
	}
	return nil
}

func (p *Pipeline) reauthenticate(ctx context.Context) error {
	p.mu.Lock()
	p.pausing = true
	p.setReadDeadline()
	p.mu.Unlock()
	select {
	case <-p.stopped:
	case <-ctx.Done():
		return Ended(ctx, nil)
	}
	p.mu.Lock()
	err := p.err
	p.pausing = false
	p.mu.Unlock()
	if err != nil {
		return err
	}
	if err := p.cn.reauthenticate(ctx); err != nil {
		p.fail(err)
		return err
	}
	p.startReader()
	return nil
}

// Send writes a request. When it returns, the request's memory is no longer in use.
func (p *Pipeline) Send(x Exchange, opts Options) {
	var err error
	if x.version, err = p.cn.version(x.Request.Key(), opts); err != nil {
		p.Close()
		x.Done(err)
		return
	}
	x.correlationID = p.cn.sent + 1
	p.mu.Lock()
	err = p.err
	p.lastUsed = time.Now()
	deadline := p.lastUsed.Add(p.timeout)
	if err == nil && x.Response != nil {
		if p.waiting = append(p.waiting, x); len(p.waiting) == 1 {
			p.setReadDeadline()
		}
	}
	p.mu.Unlock()
	if err != nil {
		<-p.stopped // so that earlier requests fail first
		x.Done(notSent{err})
		return
	}
	_ = p.cn.raw.SetWriteDeadline(deadline) // a dead socket fails the write itself
	if _, err = p.cn.write(x.Request, x.version); err != nil {
		p.fail(err)
	}
	if x.Response == nil {
		x.Done(err)
	}
}

// Close fails the requests in flight, and returns when their Done has been called.
func (p *Pipeline) Close() {
	p.Abandon()
	<-p.stopped
}

// Abandon is Close without the wait. Any goroutine may call it.
func (p *Pipeline) Abandon() {
	p.fail(Transient(fmt.Errorf("%v had not answered", p.cn.node)))
}

// fail closes the socket, which makes the reader fail whatever is waiting.
func (p *Pipeline) fail(err error) {
	p.mu.Lock()
	if p.err == nil {
		p.err = err
	}
	p.mu.Unlock()
	p.cn.close()
}

// setReadDeadline gives the oldest request its time. The caller holds mu.
func (p *Pipeline) setReadDeadline() {
	var deadline time.Time
	if len(p.waiting) > 0 {
		deadline = time.Now().Add(p.timeout + max(time.Until(p.mutedUntil), 0))
	} else if p.pausing {
		deadline = time.Now()
	}
	_ = p.cn.raw.SetReadDeadline(deadline) // a dead socket fails the read itself
}

func (p *Pipeline) startReader() {
	stopped := make(chan struct{})
	p.stopped = stopped
	p.setReadDeadline()
	go func() {
		defer close(stopped)
		if err := p.readReplies(); err != nil {
			p.failWaiting(err)
		}
	}()
}

// readReplies stays in a read even with nothing in flight, so that it notices a broker hanging up.
func (p *Pipeline) readReplies() error {
	alloc := p.alloc
	for {
		_, err := p.cn.in.Peek(1)
		p.mu.Lock()
		idle, pausing := len(p.waiting) == 0, p.pausing
		var x Exchange
		if !idle {
			x = p.waiting[0]
		}
		p.mu.Unlock()
		switch {
		case idle && pausing && errors.Is(err, os.ErrDeadlineExceeded):
			return nil
		case err != nil:
			return p.cn.broken(protocol.Produce, err)
		case idle:
			return p.cn.broken(protocol.Produce, errors.New("a reply came to no request"))
		}
		if err := p.cn.read(x.Request.Key(), x.version, x.correlationID, x.Response, alloc); err != nil {
			return err
		}
		p.answered(p.cn.client.throttle(p.cn.node, x.Response))
		x.Done(nil)
	}
}

func (p *Pipeline) alloc(size int) []byte {
	if cap(p.frame) < size {
		p.frame = make([]byte, size)
	}
	return p.frame
}

func (p *Pipeline) answered(throttle time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = slices.Delete(p.waiting, 0, 1)
	if throttle > 0 {
		p.mutedUntil = time.Now().Add(throttle)
	}
	p.setReadDeadline()
}

func (p *Pipeline) failWaiting(err error) {
	p.fail(err)
	p.mu.Lock()
	waiting, err := p.waiting, p.err
	p.waiting = nil
	p.mu.Unlock()
	p.cn.client.Refresh() // even with nothing waiting: a broker refuses a request that has no reply by hanging up
	for _, x := range waiting {
		x.Done(err)
	}
}
