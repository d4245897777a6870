package producing

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

// gate stalls the writes to one broker, as a full socket buffer does. Unlike a socket it
// goes on stalling after Close, and reads the caller's bytes only at the very end.
type gate struct {
	closed  atomic.Bool
	opened  chan struct{}
	written atomic.Pointer[string]
}

type gatedConn struct {
	net.Conn
	gate *gate
}

// largeWrite tells a batch from the framing around it.
const largeWrite = 1 << 10

func (c gatedConn) Write(p []byte) (int, error) {
	if len(p) > largeWrite && c.gate.closed.Swap(false) {
		<-c.gate.opened
		c.gate.written.Store(new(string(p)))
	}
	return c.Conn.Write(p)
}

func (w *world) gateWrites(broker string) *gate {
	g, dial := &gate{opened: make(chan struct{})}, w.cluster.Dial
	w.cluster.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err == nil && addr == broker {
			conn = gatedConn{conn, g}
		}
		return conn, err
	}
	return g
}

// shut stalls the next large write.
func (g *gate) shut() { g.closed.Store(true) }

// open returns what the stalled write sends in the end.
func (g *gate) open() string {
	close(g.opened)
	time.Sleep(moment)
	return *g.written.Load()
}
