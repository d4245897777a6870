package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
)

// health is what the client has seen of the brokers.
type health struct {
	suspect chan struct{} // a dial has failed
	allDown atomic.Bool

	mu       sync.Mutex
	connects map[string]int       // dials, by address
	told     map[string]time.Time // when each complaint was last made
}

// complaintInterval is the least time between two events about the same trouble.
const complaintInterval = 30 * time.Second

var errNoBrokers = errors.New("bootstrap.servers is not set")

// observeDials has failed dials reported as events.
func (h *handle) observeDials(config *semel.Cluster) {
	h.health = health{suspect: make(chan struct{}, 1), connects: map[string]int{}, told: map[string]time.Time{}}
	dial := config.Dial
	if len(config.Brokers) == 0 { // the binding allows that
		config.Brokers = []string{"nowhere.invalid"}
		dial = func(context.Context, string, string) (net.Conn, error) { return nil, errNoBrokers }
	} else if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	config.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		h.health.mu.Lock()
		h.health.connects[addr]++
		h.health.mu.Unlock()
		conn, err := dial(ctx, network, addr)
		if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			code := ErrTransport
			if has[*net.DNSError](err) {
				code = ErrResolve
			}
			h.complain(addr, Error{code: code, text: addr + ": " + err.Error()})
			cluster.Signal(h.health.suspect)
		}
		return conn, err
	}
}

func (h *handle) complain(about string, e Error) {
	h.health.mu.Lock()
	last, told := h.health.told[about]
	due := !told || time.Since(last) >= complaintInterval
	if due {
		h.health.told[about] = time.Now()
	}
	h.health.mu.Unlock()
	if due {
		h.emit(e)
	}
}

// watchBrokers connects at the start, and after a failed dial finds out whether any broker is left.
func (h *handle) watchBrokers() {
	for {
		h.probe()
		if !h.client.Sleep(h.life, h.client.Config.MaxBackoff) {
			return
		}
		select {
		case <-h.health.suspect:
		case <-h.life.Done():
			return
		}
	}
}

// probe asks for metadata until it gets some. Each attempt goes to the broker that failed longest
// ago, so once there have been more failures than brokers to fail, every one has been tried.
func (h *handle) probe() {
	defer h.health.allDown.Store(false)
	for failures := 1; ; failures++ {
		_, err := h.client.Metadata(h.life, []string{})
		if err == nil || errors.Is(err, semel.ErrClosed) {
			return
		}
		if e := translate(err); e.code == ErrSsl || !has[*net.OpError](err) && !errors.Is(err, errNoBrokers) {
			h.complain(e.code.String(), e)
		}
		h.health.mu.Lock()
		addresses := len(h.health.connects)
		h.health.mu.Unlock()
		excess := failures - addresses - len(h.client.Config.Brokers)
		if excess > 0 && !h.health.allDown.Swap(true) {
			h.emit(Error{code: ErrAllBrokersDown, text: fmt.Sprintf("%d/%[1]d brokers are down", addresses)})
		}
		if !h.client.Sleep(h.life, h.client.Backoff(max(excess, 1))) {
			return
		}
	}
}
