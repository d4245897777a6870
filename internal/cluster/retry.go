package cluster

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/semel/semel"
)

// Backoff returns the pause after so many failures in a row (1 or more), with jitter.
func (c *Client) Backoff(failures int) time.Duration {
	pause := c.Config.Backoff
	for ; failures > 1 && pause < c.Config.MaxBackoff; failures-- {
		pause *= 2
	}
	pause = min(pause, c.Config.MaxBackoff)
	return pause - rand.N(pause/4+1)
}

// Sleep waits for d, and reports false if ctx ended or the client was closed first.
func (c *Client) Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
	case <-c.life.Done():
	}
	return false
}

// Retry runs attempt, with backoff, until it returns nil or an error that is not
// semel.Retriable. If ctx ends first, the error holds both that and the last failure.
func (c *Client) Retry(ctx context.Context, attempt func() error) error {
	var last error
	for failures := 1; ; failures++ {
		err := attempt()
		if err != nil && ctx.Err() != nil && last != nil && errors.Is(err, ctx.Err()) {
			return Ended(ctx, last) // says more than the attempt that was cut short
		}
		if !semel.Retriable(err) {
			return err
		}
		if last = err; !c.Sleep(ctx, c.Backoff(failures)) {
			return c.interrupted(ctx, last)
		}
	}
}
