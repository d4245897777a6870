package process

import (
	"errors"
	"time"
)

// A transaction must be sent within its timeout, however low a quota or slow a link. So the
// bytes that may gather for one follow how long the last took.

// minStageLimit is the least that is worth a transaction.
const minStageLimit = 16 << 10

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
	case took < timeout/4:
		c.setStageLimit(2 * limit)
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
