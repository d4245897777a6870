package kafka

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/semel/semel/admin"
	"github.com/semel/semel/internal/settings"
)

// AdminClient creates and deletes topics. Package admin does more.
type AdminClient struct {
	handle
	engine *admin.Client
	orphan atomic.Pointer[func() bool] // stops waiting for the parent to close
}

// NewAdminClient checks conf and returns a client. It connects when it is first used.
func NewAdminClient(conf *ConfigMap) (*AdminClient, error) {
	s, err := parse(conf, settings.Admin)
	if err != nil {
		return nil, err
	}
	return newAdmin(*conf, s, nil)
}

// NewAdminClientFromProducer returns a client with p's settings and credentials, which is closed when p is.
func NewAdminClientFromProducer(p *Producer) (*AdminClient, error) { return p.derive() }

// NewAdminClientFromConsumer returns a client with c's settings and credentials, which is closed when c is.
func NewAdminClientFromConsumer(c *Consumer) (*AdminClient, error) { return c.derive() }

func (h *handle) derive() (*AdminClient, error) {
	if h.IsClosed() {
		return nil, errClosed
	}
	s := *h.settings
	s.Warnings, s.Cluster.Logger = nil, h.client.Log
	a, err := newAdmin(nil, &s, h.credentials)
	if err != nil {
		return nil, err
	}
	a.logs = h.logs
	a.orphan.Store(new(context.AfterFunc(h.life, a.Close)))
	return a, nil
}

func newAdmin(conf ConfigMap, s *settings.Settings, shared *credentials) (*AdminClient, error) {
	a := &AdminClient{handle: handle{credentials: shared}}
	err := a.open(conf, s, "admin", func(Event) {})
	if err != nil {
		return nil, err
	}
	if a.engine, err = admin.Open(a.client.Config); err != nil {
		a.shut()
		return nil, misconfigured(err)
	}
	return a, nil
}

// Close ends the calls in progress. Calling it again is harmless.
func (a *AdminClient) Close() {
	if a.closed.Swap(true) {
		return
	}
	if stop := a.orphan.Load(); stop != nil {
		(*stop)()
	}
	a.engine.Close()
	a.shut()
}

// TopicSpecification describes a topic to create. A count of 0 or -1 is the broker's default.
type TopicSpecification struct {
	Topic             string
	NumPartitions     int
	ReplicationFactor int
	ReplicaAssignment [][]int32 // each partition's brokers, in place of ReplicationFactor
	Config            map[string]string
}

// TopicResult is what became of one topic. Success is Error.Code() == ErrNoError.
type TopicResult struct {
	Topic string
	Error Error
}

func (t TopicResult) String() string {
	if t.Error.code == ErrNoError {
		return t.Topic
	}
	return t.Topic + " (" + t.Error.text + ")"
}

// CreateTopics creates topics, and waits until their leaders serve them.
func (a *AdminClient) CreateTopics(ctx context.Context, topics []TopicSpecification, options ...CreateTopicsAdminOption) (result []TopicResult, err error) {
	o := gather(options)
	names := make([]string, len(topics))
	for i, t := range topics {
		switch names[i] = t.Topic; {
		case t.NumPartitions < -1 || t.NumPartitions > math.MaxInt32 || t.ReplicationFactor < -1 || t.ReplicationFactor > math.MaxInt16:
			return nil, invalid("NumPartitions or ReplicationFactor of topic " + t.Topic + " is out of range")
		case t.ReplicaAssignment != nil && (t.ReplicationFactor != 0 || len(t.ReplicaAssignment) != t.NumPartitions):
			return nil, invalid("ReplicaAssignment of topic " + t.Topic + " needs NumPartitions entries, and a zero ReplicationFactor")
		}
	}
	return a.eachTopic(ctx, o, names, func(ctx context.Context, i int) error {
		t := topics[i]
		spec := admin.TopicSpec{Name: t.Topic, Replicas: t.ReplicaAssignment, Configs: t.Config, ValidateOnly: o.validateOnly}
		if t.ReplicaAssignment == nil {
			spec.Partitions, spec.ReplicationFactor = int32(max(t.NumPartitions, 0)), int16(max(t.ReplicationFactor, 0))
		}
		return a.engine.CreateTopics(ctx, spec)
	})
}

// DeleteTopics deletes topics and their messages.
func (a *AdminClient) DeleteTopics(ctx context.Context, topics []string, options ...DeleteTopicsAdminOption) (result []TopicResult, err error) {
	return a.eachTopic(ctx, gather(options), topics, func(ctx context.Context, i int) error { return a.engine.DeleteTopics(ctx, topics[i]) })
}

func (a *AdminClient) eachTopic(ctx context.Context, o adminOptions, names []string, change func(context.Context, int) error) ([]TopicResult, error) {
	results := make([]TopicResult, len(names))
	err := a.call(ctx, o, func(ctx context.Context) error {
		for i, name := range names {
			err := change(ctx, i)
			if results[i].Topic = name; err == nil {
				continue
			}
			if results[i].Error = translate(err); ctx.Err() != nil || a.IsClosed() || results[i].Error.code == ErrAuthentication {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

// call returns ctx's own error if that is what ended it, as the binding does.
func (a *AdminClient) call(ctx context.Context, o adminOptions, work func(context.Context) error) error {
	if a.IsClosed() {
		return errClosed
	}
	ctx = cmp.Or(ctx, context.Background())
	timeout := cmp.Or(o.request, max(o.operation, cmp.Or(a.settings.Cluster.RequestTimeout, time.Minute)))
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch err := work(bounded); {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		return timedOut(err)
	default:
		return translated(err)
	}
}

// ClusterID returns the cluster's ID.
func (a *AdminClient) ClusterID(ctx context.Context) (clusterID string, err error) {
	m, err := a.describe(ctx)
	return m.ClusterID, err
}

// ControllerID returns the broker that takes changes to topics.
func (a *AdminClient) ControllerID(ctx context.Context) (controllerID int32, err error) {
	m, err := a.describe(ctx)
	return m.Controller, err
}

func (a *AdminClient) describe(ctx context.Context) (m admin.Metadata, err error) {
	err = a.call(ctx, adminOptions{}, func(ctx context.Context) (err error) {
		m, err = a.engine.Metadata(ctx, []string{}...)
		return err
	})
	return m, err
}
