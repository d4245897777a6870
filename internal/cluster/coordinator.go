package cluster

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/semel/semel/protocol"
)

// Coordinator is the Target for a group or a transactional ID. It finds the broker at
// the first call, and again after that broker fails or says that it has moved.
type Coordinator struct {
	client  *Client
	request protocol.FindCoordinatorRequest
	node    atomic.Pointer[node]
}

// GroupCoordinator returns a new Target for a consumer group.
func (c *Client) GroupCoordinator(group string) *Coordinator {
	return &Coordinator{client: c, request: protocol.FindCoordinatorRequest{CoordinatorKey: group, KeyType: 0}}
}

// TransactionCoordinator returns a new Target for a transactional ID.
func (c *Client) TransactionCoordinator(id string) *Coordinator {
	return &Coordinator{client: c, request: protocol.FindCoordinatorRequest{CoordinatorKey: id, KeyType: 1}}
}

// Observe takes the error that a reply from the coordinator held, forgets the broker if
// the error says that it has moved, and returns the error.
func (co *Coordinator) Observe(err error) error {
	switch Code(err) {
	case protocol.ErrNotCoordinator, protocol.ErrCoordinatorNotAvailable, protocol.ErrRequestTimedOut:
		co.node.Store(nil)
	}
	return err
}

// Retry is Client.Retry, with each failure passed to Observe.
func (co *Coordinator) Retry(ctx context.Context, attempt func() error) error {
	return co.client.Retry(ctx, func() error { return co.Observe(attempt()) })
}

func (co *Coordinator) owner() *Client      { return co.client }
func (co *Coordinator) unreachable(n *node) { co.node.CompareAndSwap(n, nil) }

func (co *Coordinator) resolve(ctx context.Context) (*node, error) {
	if n := co.node.Load(); n != nil {
		return n, nil
	}
	resp, err := Call(ctx, co.client.Any(), &co.request)
	if err != nil {
		return nil, fmt.Errorf("finding the coordinator of %q: %w", co.request.CoordinatorKey, err)
	}
	switch code := resp.ErrorCode; code {
	case 0:
	case protocol.ErrGroupAuthorizationFailed:
		return nil, Denied("group", co.request.CoordinatorKey, "Read", code)
	case protocol.ErrTransactionalIDAuthorizationFailed:
		return nil, Denied("transactional ID", co.request.CoordinatorKey, "Write", code)
	case protocol.ErrCoordinatorNotAvailable:
		return nil, fmt.Errorf("%q has no coordinator (if that lasts, the cluster may have fewer brokers than "+
			"offsets.topic.replication.factor or transaction.state.log.replication.factor): %w", co.request.CoordinatorKey, code)
	case protocol.ErrUnknownServerError: // asking again can do no harm
		return nil, Transient(fmt.Errorf("finding the coordinator of %q: %w", co.request.CoordinatorKey, code))
	default:
		return nil, fmt.Errorf("finding the coordinator of %q: %w", co.request.CoordinatorKey, code)
	}
	n := co.client.learnBroker(resp.NodeID, resp.Host, resp.Port)
	co.node.Store(n)
	return n, nil
}
