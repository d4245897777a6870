package faultnet

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	sizeLen      = 4
	maxFrame     = 256 << 20
	maxPipelined = 64
)

// link is one connection. Its broker side outlives its client side for as long as
// requests are on their way, so that they can arrive after the client has given up.
type link struct {
	network        *Network
	addr           string
	client, broker net.Conn
	calls          chan *Call
	inFlight       atomic.Int32
	severed        atomic.Bool   // requests still queued are lost
	gone           chan struct{} // the client side is closed
	hangUp         func()
}

func newLink(n *Network, addr string, client, broker net.Conn) *link {
	l := &link{network: n, addr: addr, client: client, broker: broker}
	l.calls = make(chan *Call, maxPipelined)
	l.gone = make(chan struct{})
	l.hangUp = sync.OnceFunc(func() {
		_ = client.Close()
		close(l.gone)
	})
	return l
}

// clientEnd tells its link of a Close, which a frozen link would not read.
type clientEnd struct {
	net.Conn
	link *link
}

func (c clientEnd) Close() error {
	defer c.link.hangUp()
	return c.Conn.Close()
}

func (l *link) cut() {
	l.severed.Store(true)
	l.hangUp()
}

func (l *link) close() {
	l.cut()
	_ = l.broker.Close()
}

// receive queues the client's requests. A freeze stalls the client in mid-write.
func (l *link) receive() {
	defer close(l.calls)
	defer l.hangUp()
	thawed := func() { l.network.reachable(l.addr, l.gone) }
	for {
		frame, err := readFrame(l.client, thawed)
		if err != nil {
			return
		}
		c, err := parseCall(frame)
		if err != nil {
			return // as a broker does
		}
		c.link, c.Addr, c.InFlight = l, l.addr, int(l.inFlight.Add(1))
		c.due = time.Now().Add(time.Duration(l.network.delay.Load()))
		l.calls <- c
	}
}

func (l *link) serve() {
	defer l.network.forget(l)
	defer l.close()
	for c := range l.calls {
		if l.severed.Load() || !c.Sleep(time.Until(c.due)) || !l.network.reachable(l.addr, nil) {
			l.cut()
			continue
		}
		c.faults, c.base = l.network.currentFaults(), l.network.base
		c.proceed()
		l.inFlight.Add(-1)
		if frame := c.replyFrame(); frame != nil {
			l.write(frame)
		}
	}
}

func (l *link) write(frame []byte) {
	if !l.network.reachable(l.addr, l.gone) {
		return
	}
	if _, err := l.client.Write(frame); err != nil {
		l.hangUp()
	}
}

// roundTrip returns the broker's reply, or nil if none is expected or comes.
func (l *link) roundTrip(frame []byte, expectReply bool) []byte {
	var reply []byte
	_, err := l.broker.Write(frame)
	if err == nil && expectReply {
		reply, err = readFrame(l.broker, func() {})
	}
	if err != nil {
		l.cut()
		return nil
	}
	return reply
}

// readFrame returns the next frame with its size. It calls begun after the size.
func readFrame(r io.Reader, begun func()) ([]byte, error) {
	var size [sizeLen]byte
	if _, err := io.ReadFull(r, size[:]); err != nil {
		return nil, err
	}
	n := binary.BigEndian.Uint32(size[:])
	if n > maxFrame {
		return nil, fmt.Errorf("a frame of %d bytes", n)
	}
	begun()
	frame := make([]byte, sizeLen+n)
	copy(frame, size[:])
	_, err := io.ReadFull(r, frame[sizeLen:])
	return frame, err
}
