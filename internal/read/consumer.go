// Package read is the consumer's engine.
//
// One mutex guards all state, and is never held across I/O, a wait, the decoding of records
// or a user's code. Around it run a fetcher for each broker, the group's member, and tend,
// which follows metadata and timers. Poll does its work on the caller's goroutine.
//
// A Grant is a partition from its assignment to its revocation. A fetcher checks and filters
// what it fetches and queues it there as chunks; Poll cuts batches from the chunks.
package read

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/protocol"
)

const (
	// grace is how long a callback may outlast the call that it runs in, and the other way round.
	grace = 5 * time.Second
	// closeTimeout bounds the last commit and the leave, each.
	closeTimeout = 10 * time.Second
	// reportInterval paces the repeats of an error that lasts.
	reportInterval = time.Second
)

// Consumer is the engine. Its methods are safe for concurrent use, but only one Poll may run at a time.
type Consumer struct {
	config      Config
	options     Options
	client      *cluster.Client
	ownsClient  bool
	coordinator *cluster.Coordinator // nil without a Group

	life       context.Context
	stop       context.CancelFunc
	running    sync.WaitGroup
	wakePoll   chan struct{}
	wakeTend   chan struct{}
	commitTurn chan struct{} // holds a value while a commit is in progress

	poller // owned by the Poll that is running

	mu              sync.Mutex
	deferred        []func()      // to run when mu is released
	changed         chan struct{} // for await; nil if nobody waits
	closing, closed bool
	fatal           error // ends the consumer
	trouble         error // for Poll to return once

	polling, inCallback bool
	awaySince           time.Time // when Poll last returned or called back; zero while it is at work
	inHand              *Batch    // the last one that Poll returned

	subscription
	membership
	grants   map[semel.TopicPartition]*Grant
	ready    []*Grant        // with something for Poll, in turn
	carried  []*Grant        // that may have progress for the next batch to carry
	unloaded []*Grant        // waiting for LoadOffsets
	resting  map[*Grant]bool // waiting for their retryAt
	tally    tally           // the sum over the grants

	doubts map[semel.TopicPartition]doubt // which outlast a grant, as a late commit can

	fetchers map[int32]*fetcher
	budget
	rackAt time.Time // until when only leaders are read from, after a follower failed
	stats  Stats
}

// New connects, checks that the topics exist, and starts reading or joining.
func New(ctx context.Context, to semel.Cluster, config Config, options Options) (c *Consumer, err error) {
	if err := config.Check(options); err != nil {
		return nil, err
	}
	ownsClient := options.Client == nil
	if ownsClient {
		if options.Client, err = cluster.Connect(ctx, to); err != nil {
			return nil, err
		}
		defer func() {
			if err != nil {
				options.Client.Close()
			}
		}()
	}
	topics := topicsOf(config.Topics, config.Partitions)
	if _, err := options.Client.AwaitTopics(ctx, topics...); err != nil {
		return nil, err
	}
	defer options.Client.Untrack(topics...)
	if err := checkCluster(ctx, options.Client, &config); err != nil {
		return nil, err
	}
	if c, err = Open(config, options); err != nil {
		return nil, err
	}
	c.ownsClient = ownsClient
	c.awaitPositions(ctx)
	return c, nil
}

func checkCluster(ctx context.Context, client *cluster.Client, config *Config) error {
	for _, tp := range config.Partitions {
		if err := checkPartition(client.Topic(tp.Topic), tp); err != nil {
			return err
		}
	}
	if config.Protocol != KIP848 {
		return nil
	}
	return client.Retry(ctx, func() error {
		resp, err := client.RefreshFeatures(ctx)
		if err != nil {
			return err
		}
		for _, feature := range resp.FinalizedFeatures {
			if feature.Name == "group.version" && feature.MaxVersionLevel >= 1 {
				return nil
			}
		}
		return fmt.Errorf("consumer Config: Protocol KIP848 needs Kafka 4.0 or later with the feature group.version at 1; use Classic: %w",
			protocol.ErrUnsupportedVersion)
	})
}

func checkPartition(t *cluster.Topic, tp semel.TopicPartition) error {
	if int(tp.Partition) < len(t.Partitions) {
		return nil
	}
	return cluster.Permanent(fmt.Errorf("topic %q has no partition %d, only 0 to %d: %w",
		tp.Topic, tp.Partition, len(t.Partitions)-1, protocol.ErrUnknownTopicOrPartition))
}

// Open starts a consumer on options.Client without waiting for any broker. It may have
// nothing to read until Subscribe or Assign. What New would refuse, Poll reports.
func Open(config Config, options Options) (*Consumer, error) {
	config, err := config.complete(options)
	if err != nil {
		return nil, err
	}
	c := &Consumer{
		config: config, options: options, client: options.Client, awaySince: time.Now(),
		wakePoll: make(chan struct{}, 1), wakeTend: make(chan struct{}, 1), commitTurn: make(chan struct{}, 1),
		grants: map[semel.TopicPartition]*Grant{}, resting: map[*Grant]bool{}, fetchers: map[int32]*fetcher{},
		doubts: map[semel.TopicPartition]doubt{},
	}
	c.leaving, c.fetchBytes, c.pollRecords = map[semel.TopicPartition]*Grant{}, baseFetchBytes, minPollRecords
	c.life, c.stop = context.WithCancel(context.Background())
	if config.Group != "" {
		c.coordinator = c.client.GroupCoordinator(config.Group)
	}
	c.logStart()
	c.mu.Lock()
	defer c.unlock()
	c.subscribe(config.Topics, config.Pattern)
	c.assign(config.Partitions, nil, true)
	c.running.Go(c.tend)
	if config.Commits == Auto {
		c.running.Go(c.commitRegularly)
	}
	return c, nil
}

// awaitPositions lets "now" mean the time of New for a consumer that has its partitions at once.
// A partition without a leader must not keep the others from being read, so it gives up soon.
func (c *Consumer) awaitPositions(ctx context.Context) {
	if c.config.Start == Oldest && !c.config.StopAtEnd {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	c.mu.Lock()
	defer c.unlock()
	_ = c.await(ctx, func() bool {
		return c.member != nil || c.config.LoadOffsets != nil || c.trouble != nil || c.resolved && c.tally.locating == 0
	})
}

func (c *Consumer) unlock() {
	deferred := c.deferred
	c.deferred = nil
	c.mu.Unlock()
	for _, f := range deferred {
		f()
	}
}

// await releases mu until done reports true. It looks again after each broadcast.
func (c *Consumer) await(ctx context.Context, done func() bool) error {
	for !done() {
		if ctx.Err() != nil {
			return cluster.Ended(ctx, nil)
		}
		if c.changed == nil {
			c.changed = make(chan struct{})
		}
		changed := c.changed
		c.unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	return nil
}

func (c *Consumer) broadcast() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// report has the next Poll return err. The consumer goes on.
func (c *Consumer) report(err error) {
	c.trouble = cmp.Or(c.trouble, err)
	cluster.Signal(c.wakePoll)
	c.broadcast()
}

// complain reports a failure in the background, or if it may pass by itself, only logs it.
func (c *Consumer) complain(message string, err error) {
	if group.Passing(err) {
		c.warn(message, errorAttr(err))
	} else {
		c.report(err)
	}
}

// usable returns why nothing more can be done, if so. Callbacks may still work while it is closing.
func (c *Consumer) usable() error {
	if c.life.Err() != nil {
		return semel.ErrClosed
	}
	return c.fatal
}

// Config returns the settings, with their defaults filled in.
func (c *Consumer) Config() Config { return c.config }

// Ping has a broker answer, unless the consumer has ended.
func (c *Consumer) Ping(ctx context.Context) error {
	c.mu.Lock()
	err := c.usable()
	c.unlock()
	if err != nil {
		return err
	}
	return c.client.Ping(ctx)
}

// warn and inform log once mu is released, since a handler is the user's code.
func (c *Consumer) warn(message string, attrs ...slog.Attr) {
	c.deferred = append(c.deferred, func() { c.client.Warn(message, attrs...) })
}

func (c *Consumer) inform(message string, attrs ...slog.Attr) {
	c.deferred = append(c.deferred, func() { c.client.Log.LogAttrs(c.life, slog.LevelInfo, message, attrs...) })
}

func errorAttr(err error) slog.Attr { return slog.String("error", err.Error()) }
