// Package admin looks after a cluster that does exactly-once work. It manages topics, reports lag and the
// transaction that causes it, finds and ends stuck transactions, and checks that the cluster is fit for the job.
//
// Calls wait out leader changes and outages until their context ends, so give them a deadline.
// Listing and describing transactions and producers needs Kafka 3.0.
package admin

import (
	"context"
	"fmt"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
)

// A Client administers one cluster. It is safe for concurrent use.
type Client struct{ kafka *cluster.Client }

// New connects to the cluster.
func New(ctx context.Context, config semel.Cluster) (*Client, error) {
	c, err := Open(config)
	if err != nil {
		return nil, err
	}
	if err := c.Ping(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Open is [New] without the first contact: it only checks config.
func Open(config semel.Cluster) (*Client, error) {
	config.AutoCreateTopics = false // looking at a topic must not make it
	kafka, err := cluster.New(config)
	if err != nil {
		return nil, err
	}
	return &Client{kafka}, nil
}

// Ping has some broker answer a request, within the cluster's DialTimeout.
func (c *Client) Ping(ctx context.Context) error { return c.kafka.Ping(ctx) }

// Close ends the calls in progress and closes the connections.
func (c *Client) Close() { c.kafka.Close() }

// retry returns the value of the first attempt that does not fail retriably.
func retry[T any](ctx context.Context, c *Client, attempt func() (T, error)) (value T, err error) {
	err = c.kafka.Retry(ctx, func() error {
		value, err = attempt()
		return err
	})
	return value, err
}

// sole returns the answer to a request that asked about one thing.
func sole[T any](answers []T) (answer T, err error) {
	if len(answers) != 1 {
		return answer, fmt.Errorf("the broker gave %d answers to one question", len(answers))
	}
	return answers[0], nil
}

// briefly bounds a part of a report whose failure should not cost the rest.
func (c *Client) briefly(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, c.kafka.Config.RequestTimeout)
}
