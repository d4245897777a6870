// Package cluster connects to brokers and knows where things are: leaders,
// coordinators, versions and features.
//
// A broker serves one request at a time on each connection. So Call has a connection
// to itself, taken from a pool, and does its I/O on the caller's goroutine: a parked
// fetch never delays a heartbeat, and cancelling a call disturbs no other. Only
// produce requests share a connection, through a Pipeline.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/protocol"
)

// Client is one set of connections and one view of the cluster. It is safe for concurrent use.
type Client struct {
	// Config has every default filled in. It never changes.
	Config semel.Cluster
	// Log is Config.Logger.
	Log *slog.Logger

	life    context.Context // ends at Close
	end     context.CancelFunc
	running sync.WaitGroup
	seeds   []*node
	meta    metadata

	mu       sync.Mutex
	brokers  map[int32]*node
	favorite *node // answered the last request that any broker could have
	conns    map[*conn]struct{}
	features features
	warned   map[string]time.Time
}

// New checks config and returns a client. It does no I/O. Close it when done.
func New(config semel.Cluster) (*Client, error) {
	config, err := withDefaults(config)
	if err != nil {
		return nil, err
	}
	c := &Client{
		Config: config, Log: config.Logger,
		brokers: map[int32]*node{}, conns: map[*conn]struct{}{}, warned: map[string]time.Time{},
		features: features{epoch: -1},
	}
	for _, addr := range config.Brokers {
		c.seeds = append(c.seeds, &node{id: -1, addr: addr})
	}
	c.life, c.end = context.WithCancel(context.Background())
	c.meta.init()
	c.running.Go(c.refreshLoop)
	return c, nil
}

// Connect is New and then Ping.
func Connect(ctx context.Context, config semel.Cluster) (*Client, error) {
	c, err := New(config)
	if err != nil {
		return nil, err
	}
	if err := c.Ping(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Ping has some broker answer a request. It tries for at most DialTimeout, and gives up
// at once on a refusal such as a wrong password.
func (c *Client) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, c.Config.DialTimeout,
		fmt.Errorf("no broker answered in %v; check Cluster.Brokers", c.Config.DialTimeout))
	defer cancel()
	err := c.Retry(ctx, func() error {
		_, err := c.Metadata(ctx, []string{})
		return err
	})
	if err != nil {
		return fmt.Errorf("connecting to Kafka: %w", err)
	}
	return nil
}

// Close ends every call, closes every connection and waits for the client's goroutines.
func (c *Client) Close() {
	c.mu.Lock()
	c.end()
	conns := c.conns
	c.conns = nil
	c.mu.Unlock()
	for cn := range conns {
		cn.close()
	}
	c.running.Wait()
}

// warnInterval is the least time between two warnings with the same message.
const warnInterval = 30 * time.Second

// Warn logs a warning, unless the same message was logged just now: an outage makes
// the same trouble over and over. The message must be a constant.
func (c *Client) Warn(message string, attrs ...slog.Attr) {
	c.mu.Lock()
	last, seen := c.warned[message]
	quiet := seen && time.Since(last) < warnInterval
	if !quiet {
		c.warned[message] = time.Now()
	}
	c.mu.Unlock()
	level := slog.LevelWarn
	if quiet {
		level = slog.LevelDebug
	}
	c.Log.LogAttrs(context.Background(), level, message, attrs...)
}

// features is what the cluster has finalized, as of an epoch that only grows.
type features struct {
	epoch              int64
	transactionVersion int16
}

func (c *Client) learnFeatures(resp *protocol.APIVersionsResponse) {
	learned := features{epoch: resp.FinalizedFeaturesEpoch}
	for _, f := range resp.FinalizedFeatures {
		if f.Name == "transaction.version" {
			learned.transactionVersion = f.MaxVersionLevel
		}
	}
	for _, k := range resp.APIKeys {
		if key := protocol.APIKey(k.APIKey); key == protocol.EndTxn && k.MaxVersion < 5 || key == protocol.Produce && k.MaxVersion < 12 {
			learned.transactionVersion = min(learned.transactionVersion, 1) // as behind a proxy that lags the brokers
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if learned.epoch >= c.features.epoch {
		c.features = learned
	}
}

// TransactionVersion returns the finalized transaction.version last heard of, as far as
// the request versions on offer allow it, or 0.
func (c *Client) TransactionVersion() int16 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.features.transactionVersion
}

// RefreshFeatures asks some broker again which features are finalized.
func (c *Client) RefreshFeatures(ctx context.Context) (*protocol.APIVersionsResponse, error) {
	resp, err := Call(ctx, c.Any(), c.versionsRequest())
	if err != nil {
		return nil, err
	}
	if resp.ErrorCode != 0 {
		return nil, resp.ErrorCode
	}
	c.learnFeatures(resp)
	return resp, nil
}

func (c *Client) versionsRequest() *protocol.APIVersionsRequest {
	return &protocol.APIVersionsRequest{
		ClientSoftwareName: c.Config.SoftwareName, ClientSoftwareVersion: c.Config.SoftwareVersion,
	}
}

// interrupted explains a failure that cancellation or Close caused, and otherwise returns err.
func (c *Client) interrupted(ctx context.Context, err error) error {
	switch {
	case c.life.Err() != nil && errors.Is(err, ErrNotSent):
		return notSent{semel.ErrClosed}
	case c.life.Err() != nil:
		return semel.ErrClosed
	case ctx.Err() != nil:
		return Ended(ctx, err)
	}
	return err
}
