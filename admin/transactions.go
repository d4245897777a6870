package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// A Listing is a transactional ID that a coordinator knows.
type Listing struct {
	ID          string `json:"transactionalId"`
	Coordinator int32  `json:"coordinator"`
	ProducerID  int64  `json:"producerId"`
	State       string `json:"state"` // Kafka's name, such as "Ongoing" or "CompleteCommit"
}

// A Transaction is all that a coordinator knows of an ID and its latest transaction.
type Transaction struct {
	Listing
	ProducerEpoch int16                  `json:"producerEpoch"`
	TimeoutMs     int32                  `json:"timeoutMs"`
	Started       time.Time              `json:"started,omitzero"`
	Partitions    []semel.TopicPartition `json:"partitions"` // those that still await a marker, and that the principal may Describe
}

// A Filter narrows [Client.ListTransactions]. The zero value lets all through.
type Filter struct {
	Pattern     string   // a regular expression that the whole ID must match
	States      []string // Kafka's names
	ProducerIDs []int64
	OlderThan   time.Duration // the latest transaction began longer ago than this; needs Kafka 3.8
}

// ListTransactions returns, in order, the transactional IDs that the principal may Describe.
func (c *Client) ListTransactions(ctx context.Context, filter Filter) ([]Listing, error) {
	pattern, err := regexp.Compile(cmp.Or(filter.Pattern, "(?s).*"))
	if err != nil {
		return nil, fmt.Errorf("the pattern for transactional IDs: %w", err)
	}
	pattern.Longest()
	req := &protocol.ListTransactionsRequest{StateFilters: filter.States, ProducerIDFilters: filter.ProducerIDs, DurationFilter: -1}
	var options cluster.Options
	if filter.OlderThan > 0 {
		req.DurationFilter, options.MinVersion = filter.OlderThan.Milliseconds(), 1
	}
	all, err := retry(ctx, c, func() ([]Listing, error) { return c.listEverywhere(ctx, req, options) })
	if err != nil {
		return nil, fmt.Errorf("listing transactions: %w", explainVersion(err))
	}
	slices.SortFunc(all, func(a, b Listing) int { return cmp.Compare(a.ID, b.ID) })
	return slices.DeleteFunc(all, func(l Listing) bool { return pattern.FindString(l.ID) != l.ID }), nil
}

const (
	transactionLog = "__transaction_state"
	offsetsLog     = "__consumer_offsets"
)

// listEverywhere asks every broker. A list that lacked one coordinator's IDs would make their transactions
// look as if they hung, so it fails if a part of the transaction log had no leader or changed it meanwhile.
func (c *Client) listEverywhere(ctx context.Context, req *protocol.ListTransactionsRequest, options cluster.Options) (all []Listing, err error) {
	before, coordinators, err := c.coordinators(ctx)
	if err != nil {
		return nil, err
	}
	for _, b := range before.Brokers {
		resp, err := cluster.CallWith(ctx, c.kafka.Broker(b.ID), req, options)
		if err != nil {
			return nil, err
		}
		if resp.ErrorCode != 0 {
			return nil, fmt.Errorf("broker %d: %w", b.ID, resp.ErrorCode)
		}
		if len(resp.UnknownStateFilters) > 0 {
			return nil, fmt.Errorf("there are no states %q; Kafka has Empty, Ongoing, PrepareCommit, PrepareAbort, CompleteCommit and CompleteAbort", resp.UnknownStateFilters)
		}
		for _, t := range resp.TransactionStates {
			all = append(all, Listing{t.TransactionalID, b.ID, t.ProducerID, t.TransactionState})
		}
	}
	_, after, err := c.coordinators(ctx)
	if err == nil && (slices.Contains(after, -1) || !slices.Equal(coordinators, after)) {
		err = fmt.Errorf("a partition of %s has no settled leader: %w", transactionLog, protocol.ErrCoordinatorNotAvailable)
	}
	return all, err
}

// coordinators returns the leader of each partition of the transaction log, if the principal may see it.
func (c *Client) coordinators(ctx context.Context) (m Metadata, leaders []int32, err error) {
	m, err = c.Metadata(ctx, transactionLog)
	for _, t := range m.Topics {
		for _, p := range t.Partitions {
			leaders = append(leaders, p.Leader)
		}
	}
	return m, leaders, err
}

// DescribeTransaction returns the state of a transactional ID, or [protocol.ErrTransactionalIDNotFound].
func (c *Client) DescribeTransaction(ctx context.Context, id string) (Transaction, error) {
	if id == "" {
		return Transaction{}, errors.New("the transactional ID is empty")
	}
	t, err := retry(ctx, c, func() (Transaction, error) { return c.describe(ctx, id) })
	if err != nil {
		return Transaction{}, fmt.Errorf("describing transactional ID %q: %w", id, explainVersion(err))
	}
	return t, nil
}

// describe finds the coordinator by itself, since the broker's ID is part of the answer.
func (c *Client) describe(ctx context.Context, id string) (Transaction, error) {
	found, err := cluster.Call(ctx, c.kafka.Any(), &protocol.FindCoordinatorRequest{CoordinatorKey: id, KeyType: 1})
	if err != nil {
		return Transaction{}, err
	}
	if found.ErrorCode != 0 {
		return Transaction{}, found.ErrorCode
	}
	resp, err := cluster.Call(ctx, c.kafka.Broker(found.NodeID), &protocol.DescribeTransactionsRequest{TransactionalIDs: []string{id}})
	if err != nil {
		return Transaction{}, err
	}
	s, err := sole(resp.TransactionStates)
	t := Transaction{
		Listing:       Listing{id, found.NodeID, s.ProducerID, s.TransactionState},
		ProducerEpoch: s.ProducerEpoch, TimeoutMs: s.TransactionTimeoutMs, Started: timeOrZero(s.TransactionStartTimeMs),
		Partitions: []semel.TopicPartition{},
	}
	for _, topic := range s.Topics {
		for _, n := range topic.Partitions {
			t.Partitions = append(t.Partitions, semel.TopicPartition{Topic: topic.Topic, Partition: n})
		}
	}
	slices.SortFunc(t.Partitions, semel.TopicPartition.Compare)
	return t, cmp.Or(err, s.ErrorCode.Err())
}

func timeOrZero(unixMilli int64) time.Time {
	if unixMilli < 0 {
		return time.Time{}
	}
	return time.UnixMilli(unixMilli)
}

// TerminateTransaction fences the producer that holds a transactional ID, and aborts its open transaction on
// every partition. A commit that has already begun is completed instead.
func (c *Client) TerminateTransaction(ctx context.Context, id string) error {
	// The request would create a mistyped ID, and report success.
	if _, err := c.DescribeTransaction(ctx, id); err != nil && !errors.Is(err, protocol.ErrUnsupportedVersion) {
		return err
	}
	req := &protocol.InitProducerIDRequest{TransactionalID: id, TransactionTimeoutMs: 1000, ProducerID: -1, ProducerEpoch: -1}
	coordinator := c.kafka.TransactionCoordinator(id)
	err := coordinator.Retry(ctx, func() error {
		resp, err := cluster.Call(ctx, coordinator, req)
		if err != nil {
			return err
		}
		return resp.ErrorCode.Err()
	})
	if err != nil {
		return fmt.Errorf("terminating transactional ID %q: %w", id, err)
	}
	return nil
}

func explainVersion(err error) error {
	if errors.Is(err, protocol.ErrUnsupportedVersion) {
		return fmt.Errorf("this needs Kafka 3.0, or 3.8 to filter by age: %w", err)
	}
	return err
}
