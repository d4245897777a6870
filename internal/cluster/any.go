package cluster

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

// Any returns the target for requests that every broker can answer. It stays with one
// broker until that fails, then takes the known or configured one that failed longest ago.
func (c *Client) Any() Target { return anyTarget{c} }

type anyTarget struct{ client *Client }

func (t anyTarget) owner() *Client      { return t.client }
func (t anyTarget) unreachable(n *node) { t.client.avoid(n) }

func (t anyTarget) resolve(ctx context.Context) (*node, error) {
	c := t.client
	c.mu.Lock()
	if n := c.favorite; n != nil {
		c.mu.Unlock()
		return n, nil
	}
	candidates := slices.Collect(maps.Values(c.brokers))
	c.mu.Unlock()
	rand.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
	candidates = append(candidates, c.seeds...)
	slices.SortStableFunc(candidates, func(a, b *node) int { return a.lastFailure().Compare(b.lastFailure()) })
	best, err := c.firstToConnect(ctx, candidates)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.favorite = best
	return best, nil
}

// firstToConnect tries the first candidate, and one more after every tenth of DialTimeout,
// so that a host that says nothing does not use up the caller's time.
func (c *Client) firstToConnect(ctx context.Context, candidates []*node) (*node, error) {
	type attempt struct {
		node *node
		err  error
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	finished := make(chan attempt, len(candidates))
	timer := time.NewTimer(0)
	defer timer.Stop()
	for pending := 0; ; {
		select {
		case <-timer.C:
			n := candidates[0]
			pending++
			running.Go(func() {
				cn, err := c.take(ctx, n)
				if err == nil {
					n.put(cn, protocol.Metadata, 0)
				}
				finished <- attempt{n, err}
			})
			if candidates = candidates[1:]; len(candidates) > 0 {
				timer.Reset(c.Config.DialTimeout / 10)
			}
		case a := <-finished:
			if pending--; pending == 0 || !semel.Retriable(a.err) {
				return a.node, a.err
			}
		}
	}
}
