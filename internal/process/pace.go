package process

import (
	"errors"
	"time"
)

// The bytes that may gather for a transaction follow how long the last took. It must be sent
// within its timeout, however low a quota, and be large enough to repay its round trips.
const (
	minStageLimit   = 16 << 10
	usualStageLimit = 8 << 20
	farCommit       = 200 * time.Millisecond // a commit that takes longer is mostly waiting
)

// errTooMuch ends a run whose transaction keeps timing out though records get through. Its
// state changes cannot be split, so the next run does the work again.
var errTooMuch = errors.New("the outputs cannot be sent within TransactionTimeout")

// setStageLimit keeps the limit within its bounds, and reports whether it has changed.
func (p *Processor) setStageLimit(limit int64) bool {
	limit = min(max(limit, minStageLimit), int64(p.config.Session.Producer.BufferBytes/4))
	return p.stageLimit.Swap(limit) != limit
}

func (c *committer) pace(bytes int64, took time.Duration) {
	switch limit, timeout := c.stageLimit.Load(), c.config.Session.Timeout; {
	case took > timeout/2:
		c.setStageLimit(min(bytes, limit) / 2)
	case took > timeout/4:
	case limit < usualStageLimit:
		c.setStageLimit(min(2*limit, usualStageLimit))
	case took > farCommit && bytes >= limit:
		c.setStageLimit(4 * limit)
	case took < farCommit/2:
		c.setStageLimit(max(limit/2, usualStageLimit))
	}
}

func size(cuts []cut) (bytes int64) {
	for _, c := range cuts {
		if c.stage != nil {
			bytes += int64(len(c.stage.bodies) + stagedOverhead*len(c.stage.records))
		}
	}
	return bytes
}
