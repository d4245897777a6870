package faultnet

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Rule decides what becomes of a request. If it only looks, the request goes on to the
// next rule and the broker. While it blocks, so does the connection. Rules of different
// connections run concurrently.
type Rule func(*Call)

// Call is one request on its way. It is valid until the rule returns.
type Call struct {
	Key      kmsg.Key
	Version  int16
	ClientID string
	Addr     string       // the broker's
	InFlight int          // unanswered requests on the connection when this one was written, itself included
	Request  kmsg.Request // the broker gets the client's own bytes, unless Rewrite is called

	link        *link
	due         time.Time
	correlation int32
	frame       []byte
	faults      []*Fault // those still to run
	base        []Rule   // likewise

	settled  bool          // forwarded, answered or dropped
	rawReply []byte        // the broker's frame
	response kmsg.Response // takes the place of rawReply
}

// Forward passes the request on to the later rules and the broker, once, and returns the
// reply, or nil if there is none. Changes made to the reply reach the client.
func (c *Call) Forward() kmsg.Response {
	c.proceed()
	if c.response == nil && c.rawReply != nil {
		c.response = parseResponse(c.Request, c.rawReply)
	}
	return c.response
}

// Rewrite makes changes to c.Request reach the broker.
func (c *Call) Rewrite() { c.frame = c.format(c.Request) }

// Ask sends the broker a request of the rule's own, past all rules. It returns nil if
// no reply comes.
func (c *Call) Ask(req kmsg.Request) kmsg.Response {
	reply := c.link.roundTrip(c.format(req), true)
	if reply == nil {
		return nil
	}
	return parseResponse(req, reply)
}

// Reply answers with resp. The request is applied only if Forward came first.
func (c *Call) Reply(resp kmsg.Response) {
	resp.SetVersion(c.Version)
	c.settled, c.response = true, resp
}

// Fail answers with an error code. The request is applied only if Forward came first.
func (c *Call) Fail(err *kerr.Error) {
	resp := ErrorReply(c.Request, err)
	if failed, ok := resp.(*kmsg.MetadataResponse); ok {
		// A broker lists its peers whatever is wrong with the topics.
		if real, ok := c.Forward().(*kmsg.MetadataResponse); ok {
			failed.Brokers, failed.ClusterID, failed.ControllerID = real.Brokers, real.ClusterID, real.ControllerID
		}
	}
	c.Reply(resp)
}

// Drop closes the connection without a reply. The request is applied only if Forward
// came first; those pipelined behind it are lost.
func (c *Call) Drop() {
	c.Disconnect()
	c.settled, c.rawReply, c.response = true, nil, nil
}

// Stall is Drop after saying nothing until the client gives the connection up.
func (c *Call) Stall() {
	c.Wait(c.link.gone)
	c.Drop()
}

// Disconnect closes the client's side of the connection. This request is still on its way.
func (c *Call) Disconnect() { c.link.cut() }

// CutRequest lets the broker have the first n bytes of the request, never all, and drops it.
func (c *Call) CutRequest(n int) {
	c.link.roundTrip(c.frame[:min(n, len(c.frame)-1)], false)
	c.Drop()
}

// CutReply applies the request, lets the client have the first n bytes of the reply,
// never all, and closes the connection.
func (c *Call) CutReply(n int) {
	c.proceed()
	if frame := c.replyFrame(); frame != nil {
		c.link.write(frame[:min(n, len(frame)-1)])
	}
	c.Drop()
}

// Wait holds the call until ready is closed. It returns false if the Network closes first.
func (c *Call) Wait(ready <-chan struct{}) bool {
	select {
	case <-ready:
		return true
	case <-c.link.network.closed:
		return false
	}
}

// Abandoned reports whether the client's side of the connection is closed.
func (c *Call) Abandoned() bool { return isClosed(c.link.gone) }

// Closed is closed with the Network, for a rule that waits in its own way.
func (c *Call) Closed() <-chan struct{} { return c.link.network.closed }

// Sleep holds the call for d. It returns false if the Network closes first.
func (c *Call) Sleep(d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-c.link.network.closed:
		return false
	}
}

func (c *Call) proceed() {
	for !c.settled {
		switch {
		case len(c.faults) > 0:
			f := c.faults[0]
			c.faults = c.faults[1:]
			if f.claim(c.Key) {
				f.rule(c)
			}
		case len(c.base) > 0:
			rule := c.base[0]
			c.base = c.base[1:]
			rule(c)
		default:
			c.settled, c.rawReply = true, c.link.roundTrip(c.frame, c.expectsReply())
		}
	}
}

func (c *Call) expectsReply() bool {
	produce, ok := c.Request.(*kmsg.ProduceRequest)
	return !ok || produce.Acks != 0
}

func (c *Call) format(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.ClientID)).AppendRequest(make([]byte, 0, 256), req, c.correlation)
}

func (c *Call) replyFrame() []byte {
	if c.response == nil || !c.expectsReply() {
		return c.rawReply
	}
	frame := kbin.AppendInt32(make([]byte, sizeLen, 64+len(c.rawReply)), c.correlation)
	if hasHeaderTags(c.response) {
		frame = append(frame, 0)
	}
	frame = c.response.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-sizeLen))
	return frame
}

func parseCall(frame []byte) (*Call, error) {
	r := kbin.Reader{Src: frame[sizeLen:]}
	c := &Call{Key: kmsg.Key(r.Int16()), Version: r.Int16(), correlation: r.Int32(), frame: frame}
	if id := r.NullableString(); id != nil {
		c.ClientID = *id
	}
	if c.Request = c.Key.Request(); c.Request == nil || !r.Ok() {
		return nil, fmt.Errorf("not a request: key %d", c.Key)
	}
	c.Request.SetVersion(c.Version)
	if c.Request.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	return c, c.Request.ReadFrom(r.Src)
}

// parseResponse returns nil for a reply that it cannot read, which then passes as it is.
func parseResponse(req kmsg.Request, frame []byte) kmsg.Response {
	resp := req.ResponseKind()
	r := kbin.Reader{Src: frame[sizeLen:]}
	r.Int32()
	if hasHeaderTags(resp) {
		kmsg.SkipTags(&r)
	}
	if peek := r; resp.Key() == kmsg.ApiVersions.Int16() && peek.Int16() == kerr.UnsupportedVersion.Code {
		resp.SetVersion(0)
	}
	if resp.ReadFrom(r.Src) != nil {
		return nil
	}
	return resp
}

func hasHeaderTags(resp kmsg.Response) bool {
	return resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16()
}
