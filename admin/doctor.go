package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// A Verdict says how a check came out.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warning" // exactly-once holds, but something deserves attention
	Unknown Verdict = "unknown" // what the check needs could not be read
	Problem Verdict = "problem" // records can be lost or duplicated, or work is stuck
)

// A Finding is the result of one check on one subject.
type Finding struct {
	Verdict Verdict `json:"verdict"`
	Check   string  `json:"check"`
	Subject string  `json:"subject"`
	Detail  string  `json:"detail"`
	Fix     string  `json:"fix,omitempty"` // empty only if the verdict is OK
}

// Doctor checks whether the cluster is fit for exactly-once work on the topics, by the group. Both are optional.
// Without topics it takes those where the group has offsets. The error is nil unless there is no report at all.
func (c *Client) Doctor(ctx context.Context, group string, topics ...string) ([]Finding, error) {
	m, err := c.brokers(ctx)
	if err != nil {
		return nil, err
	}
	d := &doctor{Client: c, cluster: m, topicSettings: map[string]settings{}}
	var lags []Lag
	if group != "" {
		lags, topics = d.readGroup(ctx, group, topics)
	}
	d.checkBrokers(ctx)
	m, err = c.Metadata(ctx, slices.Concat([]string{offsetsLog, transactionLog}, topics)...)
	if err != nil {
		return nil, err
	}
	var scope Scope
	for _, t := range m.Topics {
		d.checkTopic(ctx, t)
		if len(topics) > 0 && t.Err == nil {
			scope.Topics = append(scope.Topics, t.Name)
		}
	}
	d.checkRetention(ctx, lags)
	d.checkTransactions(ctx, scope)
	return d.findings, nil
}

// A doctor is one run of [Client.Doctor].
type doctor struct {
	*Client
	cluster        Metadata
	brokerSettings settings // of some broker
	topicSettings  map[string]settings
	maxTimeout     time.Duration // the longest that any broker allows, if known
	findings       []Finding
}

func (d *doctor) report(verdict Verdict, check, subject, detail, fix string) {
	d.findings = append(d.findings, Finding{verdict, check, subject, detail, fix})
}

// unknown reports a check that failed with err. acl is what it needs.
func (d *doctor) unknown(check, subject string, err error, acl string) {
	fix := "check this by other means, or run again once the cause is gone"
	switch cluster.Code(err) {
	case protocol.ErrClusterAuthorizationFailed, protocol.ErrTopicAuthorizationFailed,
		protocol.ErrGroupAuthorizationFailed, protocol.ErrTransactionalIDAuthorizationFailed:
		fix = "run as a principal that has " + acl
	case protocol.ErrUnsupportedVersion:
		fix = "upgrade the brokers to Kafka 3.0 or later"
	}
	d.report(Unknown, check, subject, err.Error(), fix)
}

func (d *doctor) readGroup(ctx context.Context, group string, topics []string) ([]Lag, []string) {
	// Lag itself may spend one RequestTimeout on the holders.
	ctx, cancel := context.WithTimeout(ctx, 2*d.kafka.Config.RequestTimeout)
	defer cancel()
	lags, err := d.Lag(ctx, group, topics...)
	if err != nil {
		d.unknown("retention", "group "+group, err, "Describe on the group and its topics")
	}
	topics = slices.Clone(topics)
	for _, l := range lags {
		topics = append(topics, l.Topic)
	}
	slices.Sort(topics)
	return lags, slices.Compact(topics)
}

// longOpen is when semel gives up on a transaction by default, which a healthy transaction stays far below.
const longOpen = time.Minute

func (d *doctor) checkTransactions(ctx context.Context, scope Scope) {
	ctx, cancel := d.briefly(ctx)
	defer cancel()
	subject := "these topics"
	if scope.Topics == nil {
		subject = "all visible topics"
	}
	open, err := d.OpenTransactions(ctx, scope)
	if err != nil {
		d.unknown("transactions", subject, err, "Read on the topics, "+offsetsLog+" included, and Describe on the transactional IDs")
		return
	}
	before := len(d.findings)
	for _, t := range open {
		d.judgeTransaction(t, time.Since(t.Since))
	}
	if len(d.findings) == before {
		d.report(OK, "transactions", subject, "none hangs, and none has been open for a minute", "")
	}
}

func (d *doctor) judgeTransaction(t OpenTransaction, age time.Duration) {
	const kafkaMaxTimeout = 15 * time.Minute
	subject, age := t.place().String(), age.Round(time.Second)
	abort := fmt.Sprintf("semel txn abort --topic %s --partition %d --start-offset %d", t.Topic, t.Partition, t.StartOffset)
	switch {
	case t.Hanging && (t.TransactionalID != "" || age > cmp.Or(d.maxTimeout, kafkaMaxTimeout)):
		d.report(Problem, "transactions", subject,
			fmt.Sprintf("producer %d's transaction has hung at offset %d for %v; read_committed readers cannot pass it", t.ProducerID, t.StartOffset, age), abort)
	case t.Hanging:
		d.report(Unknown, "transactions", subject,
			fmt.Sprintf("producer %d's transaction at offset %d has no coordinator that this principal can see", t.ProducerID, t.StartOffset),
			"if this principal may Describe every transactional ID, it hangs: "+abort)
	case age > longOpen:
		d.report(Warning, "transactions", subject, fmt.Sprintf("%q has held read_committed readers at offset %d for %v", t.TransactionalID, t.StartOffset, age),
			"wait for its timeout, restart its producer, or end it with semel txn terminate")
	}
}
