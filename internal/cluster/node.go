package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/semel/semel/protocol"
)

// node is one address and the idle connections to it. A broker that moves gets a new node.
type node struct {
	id   int32 // -1 for an address from Cluster.Brokers
	addr string

	mu        sync.Mutex
	idle      []*conn // the most recently used last
	retired   bool
	failures  int // in a row
	failedAt  time.Time
	throttled map[protocol.APIKey]time.Time // quotas differ by API, so a throttled fetch must not hold up a heartbeat
}

func (n *node) String() string {
	if n.id < 0 {
		return "broker " + n.addr
	}
	return fmt.Sprintf("broker %d (%s)", n.id, n.addr)
}

func (n *node) host() string {
	host, _, _ := net.SplitHostPort(n.addr)
	return host
}

// take returns a connection to n that only the caller uses.
func (c *Client) take(ctx context.Context, n *node) (*conn, error) {
	if cn := n.takeIdle(c.Config.IdleTimeout); cn != nil && (!cn.sessionEnding() || cn.reauthenticate(ctx) == nil) {
		return cn, nil
	}
	cn, err := c.dial(ctx, n)
	if err != nil {
		c.failed(ctx, n, err)
		return nil, notSent{c.interrupted(ctx, err)}
	}
	return cn, nil
}

func (n *node) takeIdle(idleTimeout time.Duration) *conn {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	for len(n.idle) > 0 && now.Sub(n.idle[0].idleSince) > idleTimeout {
		n.idle[0].close()
		n.idle = slices.Delete(n.idle, 0, 1)
	}
	for i, cn := range slices.Backward(n.idle) {
		if !now.Before(cn.mutedUntil) {
			n.idle = slices.Delete(n.idle, i, i+1)
			return cn
		}
	}
	return nil
}

// put takes back a connection whose last request, of the given API, was answered.
func (n *node) put(cn *conn, key protocol.APIKey, throttle time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.failures = 0
	cn.idleSince = time.Now()
	if throttle > 0 {
		cn.mutedUntil = cn.idleSince.Add(throttle)
		if n.throttled == nil {
			n.throttled = map[protocol.APIKey]time.Time{}
		}
		n.throttled[key] = cn.mutedUntil
	}
	if n.retired {
		cn.close()
		return
	}
	n.idle = append(n.idle, cn)
}

func (n *node) throttleLeft(key protocol.APIKey) time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	if until, ok := n.throttled[key]; ok {
		return time.Until(until)
	}
	return 0
}

// closeIdle drops the pool. With retire, connections in use go when they are put back.
func (n *node) closeIdle(retire bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.retired = n.retired || retire
	for _, cn := range n.idle {
		cn.close()
	}
	n.idle = nil
}

// failuresBeforeWarning keeps quiet about a connection that a reconnect mends.
const failuresBeforeWarning = 3

// failed records that a connection to n broke. What broke one has probably broken the idle ones too.
func (c *Client) failed(ctx context.Context, n *node, err error) {
	if c.life.Err() != nil || ctx.Err() == context.Canceled { //nolint:errorlint // Err returns it unwrapped
		return
	}
	n.closeIdle(false)
	n.mu.Lock()
	n.failures++
	n.failedAt = time.Now()
	failures := n.failures
	n.mu.Unlock()
	c.avoid(n)
	if failures >= failuresBeforeWarning {
		c.Warn("kafka: cannot reach a broker; retrying", slog.String("broker", n.addr), slog.String("error", err.Error()))
	}
}

func (n *node) lastFailure() time.Time {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.failedAt
}

// avoid makes the next request that any broker can answer choose afresh.
func (c *Client) avoid(n *node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.favorite == n {
		c.favorite = nil
	}
}

// learnBroker returns the node for a broker, replacing the old one if its address changed.
func (c *Client) learnBroker(id int32, host string, port int32) *node {
	addr := net.JoinHostPort(host, fmt.Sprint(port))
	c.mu.Lock()
	old := c.brokers[id]
	if old != nil && old.addr == addr {
		c.mu.Unlock()
		return old
	}
	n := &node{id: id, addr: addr}
	c.brokers[id] = n
	c.mu.Unlock()
	if old != nil {
		old.closeIdle(true)
		c.avoid(old)
	}
	for _, seed := range c.seeds {
		if seed.addr == addr {
			c.adopt(n, seed)
		}
	}
	return n
}

// adopt moves a seed's idle connections to the broker at the same address, to save a handshake.
func (c *Client) adopt(n, seed *node) {
	for cn := seed.takeIdle(c.Config.IdleTimeout); cn != nil; cn = seed.takeIdle(c.Config.IdleTimeout) {
		cn.node = n
		n.put(cn, protocol.Metadata, 0)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.favorite == seed {
		c.favorite = n
	}
}

// forgetBrokersExcept drops the brokers that have left the cluster.
func (c *Client) forgetBrokersExcept(present map[int32]bool) {
	var gone []*node
	c.mu.Lock()
	for id, n := range c.brokers {
		if !present[id] {
			delete(c.brokers, id)
			gone = append(gone, n)
		}
	}
	c.mu.Unlock()
	for _, n := range gone {
		n.closeIdle(true)
		c.avoid(n)
	}
}
