package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/semel/semel/protocol"
)

// Target is where a request goes: Client.Any, Client.Broker or a Coordinator.
type Target interface {
	owner() *Client
	resolve(ctx context.Context) (*node, error)
	unreachable(n *node)
}

// Options adjust one call. The zero value suits most.
type Options struct {
	// MinVersion and MaxVersion narrow the versions that may be sent; zero does not.
	MinVersion, MaxVersion int16
	// Wait is how long the request asks the broker to wait, which is added to RequestTimeout.
	Wait time.Duration
	// Timeout, if set, replaces RequestTimeout.
	Timeout time.Duration
	// Alloc, if set, supplies the buffer that the reply is read into and then points into.
	Alloc func(size int) []byte
}

// Call sends one request, once, and returns the reply without looking at its error codes.
// A network failure is semel.Retriable, and has ErrNotSent if the broker cannot have seen the request.
func Call[R protocol.Response](ctx context.Context, to Target, req protocol.RequestFor[R]) (R, error) {
	return CallWith(ctx, to, req, Options{})
}

// CallWith is Call with options.
func CallWith[R protocol.Response](ctx context.Context, to Target, req protocol.RequestFor[R], opts Options) (R, error) {
	resp := req.NewResponse()
	if err := to.owner().call(ctx, to, req, resp, opts); err != nil {
		var none R
		return none, err
	}
	return resp, nil
}

func (c *Client) call(ctx context.Context, to Target, req protocol.Request, resp protocol.Response, opts Options) error {
	if err := c.interrupted(ctx, nil); err != nil {
		return notSent{err}
	}
	n, err := to.resolve(ctx)
	if err != nil {
		return notSent{err}
	}
	if wait := n.throttleLeft(req.Key()); wait > 0 && !c.Sleep(ctx, wait) {
		return notSent{c.interrupted(ctx, fmt.Errorf("%v is throttling this client: it is over a quota", n))}
	}
	err = c.callNode(ctx, n, req, resp, opts)
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		to.unreachable(n)
	}
	return err
}

func (c *Client) callNode(ctx context.Context, n *node, req protocol.Request, resp protocol.Response, opts Options) error {
	cn, err := c.take(ctx, n)
	if err != nil {
		return err
	}
	version, err := cn.version(req.Key(), opts)
	if err != nil {
		n.put(cn, req.Key(), 0)
		return err
	}
	if opts.Timeout == 0 {
		opts.Timeout = c.Config.RequestTimeout
	}
	usable, err := cn.guard(ctx, opts.Timeout+opts.Wait, func() error { return cn.exchange(req, version, resp, opts.Alloc) })
	if usable {
		n.put(cn, req.Key(), c.throttle(n, resp))
	}
	if err == nil {
		return nil
	}
	c.failed(ctx, n, err)
	if ctx.Err() != nil {
		err = fmt.Errorf("%v did not answer %v", n, req.Key())
	} else if n.id < 0 && c.Config.SASL == nil {
		if refusal := c.demandsSASL(ctx, n); refusal != nil {
			return refusal
		}
	}
	return c.interrupted(ctx, err)
}

// maxThrottle bounds what a broker can make us wait; it will ask again if it must.
const maxThrottle = 5 * time.Minute

func (c *Client) throttle(n *node, resp protocol.Response) time.Duration {
	throttle := min(max(resp.Throttle(), 0), maxThrottle)
	if throttle > 0 {
		c.Warn("kafka: a broker is throttling this client, which is over a quota",
			slog.String("broker", n.addr), slog.Duration("pause", throttle))
	}
	return throttle
}

// Broker returns the target for a broker ID, whose address is looked up at each call.
// A failed call asks for new metadata.
func (c *Client) Broker(id int32) Target { return brokerTarget{c, id} }

type brokerTarget struct {
	client *Client
	id     int32
}

func (t brokerTarget) owner() *Client    { return t.client }
func (t brokerTarget) unreachable(*node) { t.client.Refresh() }

func (t brokerTarget) resolve(context.Context) (*node, error) {
	t.client.mu.Lock()
	n := t.client.brokers[t.id]
	t.client.mu.Unlock()
	if n == nil {
		t.client.Refresh()
		return nil, Transient(fmt.Errorf("broker %d is not in the cluster now", t.id))
	}
	return n, nil
}
