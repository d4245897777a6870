package faultnet

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// DropRequest closes the connection before the broker sees the request.
func DropRequest(c *Call) { c.Drop() }

// DropReply applies the request and closes the connection in place of the reply.
func DropReply(c *Call) {
	c.Forward()
	c.Drop()
}

// StallReply applies the request and never answers.
func StallReply(c *Call) {
	c.Forward()
	c.Stall()
}

// Fail answers with err and does not apply the request.
func Fail(err *kerr.Error) Rule {
	return func(c *Call) { c.Fail(err) }
}

// FailAfter applies the request and then answers with err.
func FailAfter(err *kerr.Error) Rule {
	return func(c *Call) {
		c.Forward()
		c.Fail(err)
	}
}

// Rewrite lets edit change the broker's reply.
func Rewrite[R kmsg.Response](edit func(R)) Rule {
	return func(c *Call) {
		if resp, ok := c.Forward().(R); ok {
			edit(resp)
		}
	}
}

// Hold keeps requests or replies back until Release. Its methods Request, Late and
// Reply are rules:
//
//	hold := faultnet.NewHold()
//	network.Once(kmsg.EndTxn, hold.Late)
//	… // the client retries, and begins its next transaction
//	answer := hold.Release()
type Hold struct {
	caught, released, answered chan struct{}
	catch, release, answer     sync.Once
	response                   kmsg.Response
}

// NewHold returns a Hold that has caught nothing.
func NewHold() *Hold {
	return &Hold{caught: make(chan struct{}), released: make(chan struct{}), answered: make(chan struct{})}
}

// Request holds the request. It arrives on Release even if the client has hung up.
func (h *Hold) Request(c *Call) {
	h.catch.Do(func() { close(h.caught) })
	c.Wait(h.released)
	resp := c.Forward()
	h.answer.Do(func() {
		h.response = resp
		close(h.answered)
	})
}

// Late is Request, but closes the client's connection at once, so that it retries.
func (h *Hold) Late(c *Call) {
	c.Disconnect()
	h.Request(c)
}

// Reply applies the request and holds its reply.
func (h *Hold) Reply(c *Call) {
	c.Forward()
	h.Request(c)
}

// Caught is closed once something is being held.
func (h *Hold) Caught() <-chan struct{} { return h.caught }

// Release lets everything go, and returns the broker's first answer once it has come.
// It returns nil if nothing was caught.
func (h *Hold) Release() kmsg.Response {
	caught := isClosed(h.caught)
	h.release.Do(func() { close(h.released) })
	if !caught {
		return nil
	}
	<-h.answered
	return h.response
}
