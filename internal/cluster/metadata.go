package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

// metadata is the cache of topics. Only refreshLoop writes what it learns.
type metadata struct {
	wanted chan struct{} // someone suspects the cache
	urgent chan struct{} // someone waits for a topic never asked for, so skip the pause

	mu         sync.Mutex
	clusterID  string
	tracked    map[string]int // by how many callers
	all        int            // callers that track every topic
	topics     map[string]*Topic
	refreshed  chan struct{}
	err        error     // of the last refresh
	answeredAt time.Time // about every tracked topic
}

func (m *metadata) init() {
	m.wanted, m.urgent = make(chan struct{}, 1), make(chan struct{}, 1)
	m.tracked, m.topics, m.refreshed = map[string]int{}, map[string]*Topic{}, make(chan struct{})
}

// Signal wakes whoever waits on ch, which has room for one, now or later.
func Signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// Track keeps the named topics in the cache until Untrack. Calls are counted.
func (c *Client) Track(topics ...string) {
	c.meta.mu.Lock()
	defer c.meta.mu.Unlock()
	for _, name := range topics {
		if c.meta.tracked[name]++; c.meta.topics[name] == nil {
			Signal(c.meta.urgent)
		}
	}
}

// Untrack undoes one Track.
func (c *Client) Untrack(topics ...string) {
	c.meta.mu.Lock()
	defer c.meta.mu.Unlock()
	for _, name := range topics {
		if c.meta.tracked[name]--; c.meta.tracked[name] <= 0 {
			delete(c.meta.tracked, name)
			if c.meta.all == 0 {
				delete(c.meta.topics, name)
			}
		}
	}
}

// TrackAll starts or stops caching every topic of the cluster. Calls are counted.
func (c *Client) TrackAll(on bool) {
	c.meta.mu.Lock()
	defer c.meta.mu.Unlock()
	if on {
		c.meta.all++
		Signal(c.meta.urgent)
	} else {
		c.meta.all--
	}
}

// Topic returns what is cached, or nil.
func (c *Client) Topic(name string) *Topic {
	c.meta.mu.Lock()
	defer c.meta.mu.Unlock()
	return c.meta.topics[name]
}

// Topics returns everything cached, in no order.
func (c *Client) Topics() []*Topic {
	c.meta.mu.Lock()
	defer c.meta.mu.Unlock()
	return slices.Collect(maps.Values(c.meta.topics))
}

// Refresh asks for new metadata soon. It does not wait, and repeated calls are paced.
func (c *Client) Refresh() { Signal(c.meta.wanted) }

// Refreshed returns a channel that is closed when the next attempt to refresh has ended,
// and the error of the last. Take it before reading the cache, so that no news is missed.
func (c *Client) Refreshed() (next <-chan struct{}, lastErr error) {
	c.meta.mu.Lock()
	defer c.meta.mu.Unlock()
	return c.meta.refreshed, c.meta.err
}

// AwaitTopics waits until the topics are known, and tracks them unless it fails. A topic
// that is Gone and a refusal by the broker are errors; an outage is waited out.
func (c *Client) AwaitTopics(ctx context.Context, names ...string) ([]*Topic, error) {
	for _, name := range names {
		if err := CheckTopic(name); err != nil {
			return nil, err
		}
	}
	c.Track(names...)
	for waited := false; ; waited = true {
		next, failure := c.Refreshed()
		topics, err := c.known(names)
		if err == nil {
			return topics, nil
		}
		if waited && failure != nil {
			err = failure
		}
		if semel.Retriable(err) {
			if err = c.awaitRefresh(ctx, next, names, err); err == nil {
				continue
			}
		}
		c.Untrack(names...)
		return nil, err
	}
}

func (c *Client) awaitRefresh(ctx context.Context, next <-chan struct{}, names []string, last error) error {
	cached := slices.ContainsFunc(names, func(name string) bool { return c.Topic(name) != nil })
	if now, _ := c.Refreshed(); cached && now == next {
		c.Refresh() // otherwise Track has asked, and a failed attempt is repeated anyway
	}
	select {
	case <-next:
		return nil
	case <-ctx.Done():
	case <-c.life.Done():
	}
	return c.interrupted(ctx, last)
}

func (c *Client) known(names []string) (topics []*Topic, err error) {
	for _, name := range names {
		switch t := c.Topic(name); {
		case t == nil:
			err = Transient(fmt.Errorf("no metadata for topic %q yet", name))
		case c.Gone(t):
			return nil, Permanent(TopicError(name, "Describe", t.Err))
		case len(t.Partitions) == 0:
			err = Transient(TopicError(name, "Describe", t.Err))
		default:
			topics = append(topics, t)
		}
	}
	return topics, err
}

// Metadata asks some broker, once, about the named topics; nil means all. It updates the
// broker addresses but not the cache of topics.
func (c *Client) Metadata(ctx context.Context, topics []string) (*protocol.MetadataResponse, error) {
	req := &protocol.MetadataRequest{AllowAutoTopicCreation: c.Config.AutoCreateTopics}
	if topics != nil {
		req.Topics = make([]protocol.MetadataRequestTopic, len(topics))
		for i, name := range topics {
			req.Topics[i].Name = name
		}
	}
	resp, err := Call(ctx, c.Any(), req)
	if err != nil {
		return nil, err
	}
	if err := c.checkSource(resp); err != nil {
		c.distrustFavorite()
		return nil, err
	}
	present := map[int32]bool{}
	for _, b := range resp.Brokers {
		c.learnBroker(b.NodeID, b.Host, b.Port)
		present[b.NodeID] = true
	}
	c.forgetBrokersExcept(present)
	return resp, nil
}

// checkSource refuses metadata from a broker that is not ready or not of our cluster.
// Offsets and producer IDs mean something else in another cluster.
func (c *Client) checkSource(resp *protocol.MetadataResponse) error {
	if resp.ErrorCode != 0 {
		return Transient(fmt.Errorf("reading metadata: %w", resp.ErrorCode))
	}
	if len(resp.Brokers) == 0 {
		return Transient(fmt.Errorf("reading metadata: the broker is still starting: %w", protocol.ErrBrokerNotAvailable))
	}
	c.meta.mu.Lock()
	defer c.meta.mu.Unlock()
	if c.meta.clusterID == "" {
		c.meta.clusterID = resp.ClusterID
	}
	if resp.ClusterID != "" && resp.ClusterID != c.meta.clusterID {
		return fmt.Errorf("the address now belongs to cluster %q, not %q; start a new client if that is intended: %w",
			resp.ClusterID, c.meta.clusterID, protocol.ErrInconsistentClusterID)
	}
	return nil
}

// distrustFavorite sends the next request that any broker can answer to another one.
func (c *Client) distrustFavorite() {
	c.mu.Lock()
	n := c.favorite
	c.favorite = nil
	c.mu.Unlock()
	if n != nil {
		n.mu.Lock()
		n.failedAt = time.Now()
		n.mu.Unlock()
	}
}
