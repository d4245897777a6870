package group

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// Member runs one membership. Its methods are safe for concurrent use, and only Close waits.
type Member struct {
	config      Config
	client      *cluster.Client
	coordinator *cluster.Coordinator
	owner       Owner
	life        context.Context
	stop        context.CancelFunc
	running     sync.WaitGroup
	wake        chan struct{}

	mu     sync.Mutex
	events []func()

	// Owned by run.
	machine      machine
	calls        context.Context
	cancelCalls  context.CancelFunc
	farewells    context.Context // outlasts life, until the context of Close ends
	endFarewells context.CancelFunc
	watched      []string
}

// Start returns a member, which joins once it has a subscription.
func Start(client *cluster.Client, coordinator *cluster.Coordinator, config Config, owner Owner) *Member {
	m := &Member{config: config, client: client, coordinator: coordinator, owner: owner, wake: make(chan struct{}, 1)}
	m.life, m.stop = context.WithCancel(context.Background())
	m.farewells, m.endFarewells = context.WithCancel(context.Background())
	m.calls, m.cancelCalls = context.WithCancel(m.life)
	if t := newTenure(config, owner, m); len(config.Assignors) > 0 {
		m.machine = newClassic(t)
	} else {
		m.machine = newModern(t, rand.Text())
	}
	m.running.Go(m.run)
	return m
}

// Subscribe sets the topics, which are sorted and which the caller tracks. With none, the
// member has its partitions revoked and leaves.
func (m *Member) Subscribe(topics []string) {
	m.post(func() {
		if !slices.Equal(topics, m.machine.shared().topics) {
			m.machine.subscribe(topics)
		}
	})
}

// Suspend loses every partition and leaves the group until Resume.
func (m *Member) Suspend(cause error) {
	m.post(func() {
		t := m.machine.shared()
		t.suspended = true
		t.loseAll(cause)
	})
}

// Resume undoes Suspend.
func (m *Member) Resume() { m.post(func() { m.machine.shared().suspended = false }) }

// Prod sends a heartbeat now, to learn why a commit was refused.
func (m *Member) Prod() { m.post(func() { m.machine.shared().beatAt = time.Time{} }) }

// Unknown says that the coordinator answered another request with UNKNOWN_MEMBER_ID.
func (m *Member) Unknown(as semel.GroupMetadata) {
	m.post(func() {
		if m.machine.shared().state.GroupMetadata == as {
			m.machine.expelled(protocol.ErrUnknownMemberID)
		}
	})
}

// Close stops the member, and leaves the group unless it is static and leaveStatic is false.
func (m *Member) Close(ctx context.Context, leaveStatic bool) error {
	m.stop()
	defer context.AfterFunc(ctx, m.endFarewells)()
	m.running.Wait()
	m.client.Untrack(m.watched...)
	return m.send(ctx, m.machine.quit(leaveStatic))
}

func (m *Member) post(event func()) {
	m.mu.Lock()
	m.events = append(m.events, event)
	m.mu.Unlock()
	cluster.Signal(m.wake)
}

func (m *Member) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	refreshed, _ := m.client.Refreshed()
	for {
		select {
		case <-m.life.Done():
			return
		case <-refreshed:
			refreshed, _ = m.client.Refreshed()
			m.machine.refreshed()
		case <-m.wake:
		case <-timer.C:
		}
		m.mu.Lock()
		events := m.events
		m.events = nil
		m.mu.Unlock()
		next := m.machine.advance(time.Now()) // first, so that a late reply cannot hide an expired session
		for _, event := range events {
			event()
			next = m.machine.advance(time.Now())
		}
		if timer.Stop(); !next.IsZero() {
			timer.Reset(time.Until(next))
		}
	}
}

// start runs call beside the machine, and hands it the result unless it has been abandoned.
func start[R protocol.Response](m *Member, then reply[R], call func(context.Context) (R, error)) {
	ctx := m.calls
	m.running.Go(func() {
		resp, err := call(ctx)
		err = m.coordinator.Observe(err)
		m.post(func() {
			if ctx.Err() == nil {
				then(time.Now(), resp, err)
			}
		})
	})
}

// brief lets a reply go missing without costing the session.
func (m *Member) brief() cluster.Options {
	return cluster.Options{Timeout: min(m.client.Config.RequestTimeout, m.config.SessionTimeout/3)}
}

// patient is for requests that wait for other members. Sending one again is harmless, so
// a lost reply need not cost the whole rebalance timeout.
func (m *Member) patient() cluster.Options { return cluster.Options{Wait: m.config.SessionTimeout} }

func (m *Member) join(req *protocol.JoinGroupRequest, newMember bool, then reply[*protocol.JoinGroupResponse]) {
	m.machine.shared().tell()
	start(m, then, func(ctx context.Context) (*protocol.JoinGroupResponse, error) {
		if err := m.owner.BeforeJoin(ctx, newMember); err != nil {
			return nil, refusal{err}
		}
		resp, err := cluster.CallWith(ctx, m.coordinator, req, m.patient())
		if err != nil {
			return nil, err
		}
		return resp, resp.ErrorCode.Err()
	})
}

func (m *Member) sync(req *protocol.SyncGroupRequest, then reply[*protocol.SyncGroupResponse]) {
	start(m, then, func(ctx context.Context) (*protocol.SyncGroupResponse, error) {
		resp, err := cluster.CallWith(ctx, m.coordinator, req, m.patient())
		if err != nil {
			return nil, err
		}
		return resp, resp.ErrorCode.Err()
	})
}

func (m *Member) heartbeat(req *protocol.HeartbeatRequest, then reply[*protocol.HeartbeatResponse]) {
	start(m, then, func(ctx context.Context) (*protocol.HeartbeatResponse, error) {
		resp, err := cluster.CallWith(ctx, m.coordinator, req, m.brief())
		if err != nil {
			return nil, err
		}
		return resp, resp.ErrorCode.Err()
	})
}

func (m *Member) modernHeartbeat(req *protocol.ConsumerGroupHeartbeatRequest, newMember bool, then reply[*protocol.ConsumerGroupHeartbeatResponse]) {
	start(m, then, func(ctx context.Context) (*protocol.ConsumerGroupHeartbeatResponse, error) {
		if newMember {
			if err := m.owner.BeforeJoin(ctx, true); err != nil {
				return nil, refusal{err}
			}
		}
		return m.callModern(ctx, req)
	})
}

func (m *Member) callModern(ctx context.Context, req *protocol.ConsumerGroupHeartbeatRequest) (*protocol.ConsumerGroupHeartbeatResponse, error) {
	resp, err := cluster.CallWith(ctx, m.coordinator, req, m.brief())
	if err != nil {
		return nil, err
	}
	if resp.ErrorCode != 0 && resp.ErrorMessage != "" {
		return resp, fmt.Errorf("%w (%.300q)", resp.ErrorCode, resp.ErrorMessage)
	}
	return resp, resp.ErrorCode.Err()
}

func (m *Member) remove(req *protocol.LeaveGroupRequest, then reply[*protocol.LeaveGroupResponse]) {
	start(m, then, func(ctx context.Context) (*protocol.LeaveGroupResponse, error) { return nil, m.callLeave(ctx, req) })
}

func (m *Member) callLeave(ctx context.Context, req *protocol.LeaveGroupRequest) error {
	resp, err := cluster.CallWith(ctx, m.coordinator, req, m.brief())
	if err != nil {
		return err
	}
	if resp.ErrorCode == 0 && len(resp.Members) > 0 {
		return resp.Members[0].ErrorCode.Err()
	}
	return resp.ErrorCode.Err()
}

func (m *Member) abandon() {
	m.cancelCalls()
	m.calls, m.cancelCalls = context.WithCancel(m.life)
}

func (m *Member) leave(f farewell) {
	m.running.Go(func() {
		// Close waits for this, or a Close right after the end of a subscription would not leave.
		ctx, cancel := context.WithTimeout(m.farewells, time.Second)
		defer cancel()
		_ = m.send(ctx, f) // failing that, the session runs out
	})
}

func (m *Member) send(ctx context.Context, f farewell) error {
	err := m.coordinator.Retry(ctx, func() (err error) {
		if f.classic != nil {
			err = m.callLeave(ctx, f.classic)
		} else if f.modern != nil {
			_, err = m.callModern(ctx, f.modern)
		}
		return err
	})
	switch code := cluster.Code(err); {
	case err == nil, code == protocol.ErrUnknownMemberID, code == protocol.ErrFencedInstanceID, code == protocol.ErrGroupIDNotFound:
		return nil
	}
	return fmt.Errorf("leaving group %q: %w", m.config.Group, err)
}

func (m *Member) topic(name string) *cluster.Topic {
	t := m.client.Topic(name)
	if t != nil && m.client.Gone(t) {
		return &cluster.Topic{Name: name}
	}
	return t
}

func (m *Member) watch(topics []string) {
	m.client.Track(topics...)
	m.client.Untrack(m.watched...)
	m.watched = topics
	m.client.Refresh()
}

func (m *Member) event(f func()) func() { return func() { m.post(f) } }

// quietFailures is how many failures in a row are usual when a coordinator moves or starts.
const quietFailures = 6

func (m *Member) retryIn(failures int, err error) time.Duration {
	if err != nil && failures > quietFailures {
		m.client.Warn("kafka: cannot reach the group's coordinator; still trying",
			slog.String("group", m.config.Group), slog.String("error", err.Error()))
	}
	return m.client.Backoff(failures)
}
