package cluster

import (
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

func (c *Client) refreshLoop() {
	timer := time.NewTimer(c.Config.MetadataInterval)
	defer timer.Stop()
	var last time.Time
	streak := 0 // refreshes in quick succession; the pause between them grows
	for {
		select {
		case <-c.life.Done():
			return
		case <-c.meta.urgent:
			if names := c.meta.newTopics(); names != nil {
				c.refresh(names, false)
				continue
			}
		case <-timer.C:
		case <-c.meta.wanted:
			if streak++; time.Since(last) > 2*c.Config.MaxBackoff {
				streak = 1
			}
			timer.Reset(min(c.Backoff(streak), c.Config.TopicTimeout/8) - time.Since(last))
			select {
			case <-c.life.Done():
				return
			case <-c.meta.urgent:
			case <-timer.C:
			}
		}
		c.refresh(c.meta.trackedTopics(), true)
		last = time.Now()
		timer.Reset(c.Config.MetadataInterval)
	}
}

// trackedTopics returns nil for all.
func (m *metadata) trackedTopics() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.all > 0 {
		return nil
	}
	return slices.AppendSeq([]string{}, maps.Keys(m.tracked))
}

// newTopics returns those of trackedTopics that are not cached. Asking for just them keeps
// the cost of one more topic from growing with the number before it.
func (m *metadata) newTopics() []string {
	names := m.trackedTopics()
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(names, func(name string) bool { return m.topics[name] != nil })
}

// refresh reads the named topics once, and asks for another refresh unless it got a current answer.
func (c *Client) refresh(names []string, complete bool) {
	m := &c.meta
	resp, err := c.Metadata(c.life, names)
	if err != nil && !semel.Retriable(err) && c.life.Err() == nil {
		c.Warn("kafka: cannot read metadata", slog.String("error", err.Error()))
	}
	m.mu.Lock()
	stale := err == nil && m.absorb(resp, names, time.Now())
	if m.err = err; err == nil && complete {
		m.answeredAt = time.Now()
	}
	close(m.refreshed)
	m.refreshed = make(chan struct{})
	m.mu.Unlock()
	if stale {
		c.distrustFavorite()
	}
	if err != nil || stale {
		c.Refresh()
	}
}

// absorb merges a reply about the asked topics (nil: all), and reports whether the broker may be behind.
func (m *metadata) absorb(resp *protocol.MetadataResponse, asked []string, now time.Time) (stale bool) {
	everything := asked == nil
	if everything {
		asked = slices.AppendSeq(slices.Collect(maps.Keys(m.topics)), maps.Keys(m.tracked))
	}
	replies := map[string]*protocol.MetadataResponseTopic{}
	for _, name := range asked {
		replies[name] = &protocol.MetadataResponseTopic{Name: name, ErrorCode: protocol.ErrUnknownTopicOrPartition}
	}
	for i := range resp.Topics {
		replies[resp.Topics[i].Name] = &resp.Topics[i]
	}
	for name, reply := range replies {
		old := m.topics[name]
		t := merge(old, reply, now)
		if m.tracked[name] == 0 && (!everything || t.Err != 0 && t == old) { // twice unknown, and nobody names it
			delete(m.topics, name)
			continue
		}
		m.topics[name] = t
		stale = stale || t.staleReplies > 0 || t.Err == protocol.ErrUnknownTopicOrPartition && t != old
	}
	return stale
}
