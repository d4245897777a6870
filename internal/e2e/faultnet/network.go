// Package faultnet puts faults between a Kafka client and its brokers. A [Network]
// wraps a dial function, over TCP or in memory, and passes every request through rules:
//
//	network := faultnet.New(nil)
//	defer network.Close()
//	lost := network.Once(kmsg.EndTxn, faultnet.DropReply)
//	cluster := semel.Cluster{Brokers: brokers, Dial: network.Dial}
//	…
//	require.Equal(t, 1, lost.Hits())
//
// Like a broker, a Network takes pipelined requests and serves those of one connection
// one at a time. It reads frames, so it cannot carry TLS. Give each client its own
// Network to crash or freeze them separately.
package faultnet

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// DialFunc is the type of the client's Dial hook.
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// Any matches requests of every key.
const Any kmsg.Key = -1

// everywhere stands for all addresses in Network.outages.
const everywhere = ""

type outage int

const (
	up outage = iota
	frozen
	down
)

// Network is one client's view of the brokers. Its methods are safe for concurrent use.
type Network struct {
	dial    DialFunc
	base    []Rule
	delay   atomic.Int64
	closed  chan struct{}
	running sync.WaitGroup

	mu      sync.Mutex
	faults  []*Fault // replaced, never changed in place
	links   map[*link]struct{}
	outages map[string]outage
	changed chan struct{} // closed and replaced when outages change
}

// New returns a Network that reaches brokers through dial, or by TCP if dial is nil.
// The base rules see every request last, next to the broker.
func New(dial DialFunc, base ...Rule) *Network {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	return &Network{
		dial:    dial,
		base:    base,
		closed:  make(chan struct{}),
		links:   make(map[*link]struct{}),
		outages: make(map[string]outage),
		changed: make(chan struct{}),
	}
}

// Dial is the client's Dial hook.
func (n *Network) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	refused := fmt.Errorf("dial %s: %w", addr, syscall.ECONNREFUSED)
	if !n.reachable(addr, ctx.Done()) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		return nil, refused
	}
	broker, err := n.dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	theirs, ours := net.Pipe()
	l := newLink(n, addr, ours, broker)

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.outage(addr) == down {
		l.close()
		return nil, refused
	}
	n.links[l] = struct{}{}
	n.running.Go(l.receive)
	n.running.Go(l.serve)
	return clientEnd{theirs, l}, nil
}

// On applies rule to every request with the given key. Rules run in the order added.
func (n *Network) On(key kmsg.Key, rule Rule) *Fault { return n.Times(1<<31-1, key, rule) }

// Once applies rule to the next request with the given key.
func (n *Network) Once(key kmsg.Key, rule Rule) *Fault { return n.Times(1, key, rule) }

// Times applies rule to the next count requests with the given key.
func (n *Network) Times(count int, key kmsg.Key, rule Rule) *Fault {
	f := &Fault{key: key, rule: rule, left: count, hit: make(chan struct{})}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults = append(slices.Clip(n.faults), f)
	return f
}

// Delay adds d to every round trip. Pipelined requests wait side by side.
func (n *Network) Delay(d time.Duration) { n.delay.Store(int64(d)) }

// Cut closes the connections to addrs and refuses new ones, until Heal. Without
// addrs it cuts off every broker, which is what they see of a crash.
func (n *Network) Cut(addrs ...string) { n.setOutage(down, addrs) }

// Freeze stalls dials, requests and replies to addrs, or to every broker, until Heal.
// What was stalled then arrives late.
func (n *Network) Freeze(addrs ...string) { n.setOutage(frozen, addrs) }

// Heal ends every Cut and Freeze.
func (n *Network) Heal() { n.setOutage(up, nil) }

// Open returns the number of connections that neither side has closed.
func (n *Network) Open() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	open := 0
	for l := range n.links {
		if !isClosed(l.gone) {
			open++
		}
	}
	return open
}

// Close closes all connections, drops held requests and waits for the rules to return.
func (n *Network) Close() {
	n.mu.Lock()
	if !isClosed(n.closed) {
		close(n.closed)
	}
	for l := range n.links {
		l.close()
	}
	n.mu.Unlock()
	n.running.Wait()
}

func (n *Network) setOutage(o outage, addrs []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(addrs) == 0 {
		clear(n.outages)
		addrs = []string{everywhere}
	}
	for _, addr := range addrs {
		n.outages[addr] = o
	}
	for l := range n.links {
		if n.outage(l.addr) == down {
			l.cut()
		}
	}
	close(n.changed)
	n.changed = make(chan struct{})
}

// outage needs n.mu.
func (n *Network) outage(addr string) outage {
	if isClosed(n.closed) {
		return down
	}
	return max(n.outages[addr], n.outages[everywhere])
}

// reachable waits out a freeze of addr, unless cancel closes first.
func (n *Network) reachable(addr string, cancel <-chan struct{}) bool {
	for {
		n.mu.Lock()
		o, changed := n.outage(addr), n.changed
		n.mu.Unlock()
		if o != frozen {
			return o == up
		}
		select {
		case <-changed:
		case <-n.closed:
		case <-cancel:
			return false
		}
	}
}

func (n *Network) currentFaults() []*Fault {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.faults
}

func (n *Network) forget(l *link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.links, l)
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// Fault is a rule in force.
type Fault struct {
	key  kmsg.Key
	rule Rule
	hit  chan struct{}

	mu         sync.Mutex
	left, hits int
}

// Hits returns the number of requests that the rule was given.
func (f *Fault) Hits() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.hits
}

// Hit is closed when the rule is given its first request.
func (f *Fault) Hit() <-chan struct{} { return f.hit }

// Remove keeps the rule from later requests.
func (f *Fault) Remove() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.left = 0
}

func (f *Fault) claim(key kmsg.Key) bool {
	if f.key != Any && f.key != key {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.left <= 0 {
		return false
	}
	f.left--
	if f.hits++; f.hits == 1 {
		close(f.hit)
	}
	return true
}
