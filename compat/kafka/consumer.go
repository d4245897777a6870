package kafka

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/internal/settings"
)

// Consumer reads messages, as a member of a group or from partitions that the program assigns.
type Consumer struct {
	partitionClient
	engine        *read.Consumer
	transactional atomic.Bool // its offsets have gone into a transaction
	committing    sync.Mutex  // held through a commit, and taken before mu
	channel

	turn  chan struct{} // full while a goroutine polls the engine
	arena arena         // belongs to that goroutine

	mu        sync.Mutex // taken with lock
	closing   bool
	failed    bool // the engine's last error was final
	topics    []string
	queue     []Event
	portions  []portion
	polledAt  time.Time
	interrupt context.CancelFunc // ends the wait of the latest poll of the engine
	assignment
}

// pollRecords is how many messages are taken from the engine at a time.
const pollRecords = 512

// NewConsumer checks conf, which must have a group.id, and returns a consumer that connects in the background.
func NewConsumer(conf *ConfigMap) (*Consumer, error) {
	s, err := parse(conf, settings.Consumer)
	if err != nil {
		return nil, err
	}
	if s.Consumer.Group == "" {
		return nil, invalid("Required property group.id not set")
	}
	c := &Consumer{turn: make(chan struct{}, 1), interrupt: func() {}, assignment: assignment{
		held: map[semel.TopicPartition]*holding{}, paused: map[semel.TopicPartition]bool{}, known: map[semel.TopicPartition]bool{},
	}}
	if s.Go.EventsChannel {
		c.events, c.recall, c.fed = make(chan Event), make(chan struct{}, 1), make(chan struct{})
	}
	if err := c.open(*conf, s, "consumer", c.announce); err != nil {
		return nil, err
	}
	config := s.Consumer
	config.Commits, config.ReuseBuffers, config.MaxPollRecords = read.Manual, true, pollRecords
	config.SkipLost = config.Start != read.Nowhere
	config.OnAssigned, config.OnRevoked, config.OnLost = c.onAssigned, c.onRevoked, c.onLost
	c.engine, err = read.Open(config, read.Options{Client: c.client, EveryRebalance: true, ReportEnds: s.PartitionEOF, SkipToStart: true})
	if err != nil {
		c.shut()
		return nil, misconfigured(err)
	}
	c.start(c.describe)
	if s.AutoCommit {
		c.running.Go(c.commitRegularly)
	}
	if c.events != nil {
		go c.feed()
	}
	return c, nil
}

func (c *Consumer) describe(s *statistics) {
	stats := c.engine.Stats()
	c.lock()
	defer c.mu.Unlock()
	s.Type, s.Received, s.FetchedBytes = "consumer", stats.Records, stats.FetchedBytes
	s.Group = &groupStats{Rebalances: stats.Rebalances, Assigned: len(c.held)}
	for _, p := range stats.Partitions {
		h, out := c.held[p.TopicPartition], s.Topics[p.Topic].Partitions[int(p.Partition)]
		if h == nil || out == nil || p.HighWatermark < 0 {
			continue
		}
		out.Position, out.Stored, out.Committed = h.position.Offset, h.stored.Offset, h.committed
		if out.High, out.LastStable, out.Lag = p.HighWatermark, p.LastStable, p.Lag; p.Lag >= 0 && h.position.Offset >= 0 {
			out.Lag += max(p.Position-h.position.Offset, 0) // taken from the engine, but not handed out
		}
	}
}

// RebalanceCb is given AssignedPartitions and RevokedPartitions, inside Poll, ReadMessage or Close.
// If it makes no assign or unassign call, that is done when it returns. Its error is discarded.
type RebalanceCb func(*Consumer, Event) error

// Subscribe is SubscribeTopics for one topic.
func (c *Consumer) Subscribe(topic string, rebalanceCb RebalanceCb) error {
	return c.SubscribeTopics([]string{topic}, rebalanceCb)
}

// SubscribeTopics joins the group, or replaces the subscription. A topic that begins with ^ is a regular expression.
func (c *Consumer) SubscribeTopics(topics []string, rebalanceCb RebalanceCb) (err error) {
	if c.IsClosed() {
		return errClosed
	}
	if len(topics) == 0 {
		return Error{code: ErrInvalidArg}
	}
	names, pattern, err := splitPatterns(topics)
	if err != nil {
		return invalid(err.Error())
	}
	c.release(func(h *holding) bool { return !h.ofGroup })
	c.lock()
	defer c.mu.Unlock()
	if err := c.engine.Subscribe(names, pattern); err != nil {
		return translate(err)
	}
	c.topics, c.callback = slices.Clone(topics), rebalanceCb
	return nil
}

func splitPatterns(topics []string) (names []string, pattern *regexp.Regexp, err error) {
	var patterns []string
	for _, topic := range topics {
		if strings.HasPrefix(topic, "^") {
			_, err = regexp.Compile(topic)
			patterns = append(patterns, "(?:"+topic+")")
		} else {
			err = cluster.CheckTopic(topic)
			names = append(names, topic)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	if len(patterns) > 0 {
		pattern, err = regexp.Compile(strings.Join(patterns, "|"))
	}
	return names, pattern, err
}

// Unsubscribe ends the subscription. A later Poll revokes the partitions.
func (c *Consumer) Unsubscribe() (err error) {
	if c.IsClosed() {
		return errClosed
	}
	c.lock()
	defer c.mu.Unlock()
	if c.topics, c.joined = nil, c.joined && len(c.held) > 0; c.closing {
		return nil
	}
	return translated(c.engine.Subscribe(nil, nil))
}

// Subscription returns the topics and patterns last given to SubscribeTopics.
func (c *Consumer) Subscription() (topics []string, err error) {
	if c.IsClosed() {
		return nil, errClosed
	}
	c.lock()
	defer c.mu.Unlock()
	return slices.Clone(c.topics), nil
}

// Close revokes the partitions, commits the stored offsets if commits are automatic, and
// leaves the group, unless the member is static.
func (c *Consumer) Close() (err error) {
	c.lock()
	again, inCallback := c.closing, c.inCallback
	c.closing = true
	c.interrupt()
	c.answer()
	c.mu.Unlock()
	if again {
		return errClosed
	}
	if c.events != nil && !inCallback {
		<-c.fed
	}
	c.serveLoss()
	if err := c.engine.Close(context.Background()); err != nil {
		c.client.Warn("kafka: the consumer did not leave its group in good order", errorAttr(err))
	}
	c.serveLoss()
	c.closed.Store(true)
	c.shut()
	return nil
}
