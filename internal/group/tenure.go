package group

import (
	"errors"
	"fmt"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// machine is one of the two group protocols. Call advance after every other event.
type machine interface {
	// advance starts whatever is due, and returns when to call it again, or zero.
	advance(now time.Time) time.Time
	// subscribe sets the topics, which are sorted. None means leaving the group.
	subscribe(topics []string)
	// refreshed says that there may be news of the topics.
	refreshed()
	// expelled says that the group has gone on without this member.
	expelled(cause error)
	// quit returns the request that ends the membership, if one is needed.
	quit(static bool) farewell
	shared() *tenure
}

// A farewell has at most one of its requests set.
type farewell struct {
	classic *protocol.LeaveGroupRequest
	modern  *protocol.ConsumerGroupHeartbeatRequest
}

// A reply takes a response, or an error, which may be the response's own code.
type reply[R protocol.Response] func(now time.Time, resp R, err error)

// link is the machines' view of the world. No method waits: a reply comes as a later event.
type link interface {
	join(req *protocol.JoinGroupRequest, newMember bool, then reply[*protocol.JoinGroupResponse])
	sync(req *protocol.SyncGroupRequest, then reply[*protocol.SyncGroupResponse])
	heartbeat(req *protocol.HeartbeatRequest, then reply[*protocol.HeartbeatResponse])
	modernHeartbeat(req *protocol.ConsumerGroupHeartbeatRequest, newMember bool, then reply[*protocol.ConsumerGroupHeartbeatResponse])
	remove(req *protocol.LeaveGroupRequest, then reply[*protocol.LeaveGroupResponse])
	// abandon drops the requests in flight, whose replies then never come.
	abandon()
	leave(farewell)

	// topic returns what is known of a subscribed or watched topic, or nil.
	topic(name string) *cluster.Topic
	// watch replaces the topics that are followed besides the subscription, and asks for news of all.
	watch(topics []string)
	// event returns a function that any goroutine may call to have f run as an event.
	event(f func()) func()
	// retryIn notes a failure and returns the pause before the next attempt.
	retryIn(failures int, err error) time.Duration
}

// settleAfter is how many heartbeats' time must pass without a change for a member to be Settled.
const settleAfter = 3

// tenure is what both protocols keep: the partitions held, the session, and the pace of heartbeats.
type tenure struct {
	Config
	owner Owner
	link  link

	topics      []string
	state, told State
	owned       partitionSet // including those being revoked
	revoking    *[]semel.TopicPartition
	suspended   bool // out of the group until the owner polls again
	stopped     bool // for good
	everMember  bool

	expires   time.Time // when the coordinator may give up on us
	beatAt    time.Time
	beating   bool
	failures  int // in a row
	lastError error
	changedAt time.Time
}

func newTenure(config Config, owner Owner, l link) tenure {
	t := tenure{Config: config, owner: owner, link: l, owned: partitionSet{}}
	t.identify("", -1)
	return t
}

func (t *tenure) shared() *tenure { return t }

func (t *tenure) identify(memberID string, generation int32) {
	t.state.GroupMetadata = semel.GroupMetadata{Group: t.Group, MemberID: memberID, InstanceID: t.InstanceID, Generation: generation}
}

func (t *tenure) tell() {
	if t.state != t.told {
		t.told = t.state
		t.owner.Changed(t.state)
	}
}

// wanted reports whether there is reason to be in the group.
func (t *tenure) wanted() bool { return len(t.topics) > 0 && !t.suspended && !t.stopped }

func (t *tenure) unsettle(now time.Time) { t.changedAt, t.state.Settled = now, false }

// renew records that the coordinator knew us at some time after sent.
func (t *tenure) renew(sent time.Time) {
	if expires := sent.Add(t.SessionTimeout); expires.After(t.expires) {
		t.expires = expires
	}
}

func (t *tenure) assign(partitions []semel.TopicPartition) {
	for _, tp := range partitions {
		t.owned[tp] = true
	}
	t.tell()
	t.owner.Assigned(partitions)
}

// revoke asks for partitions back, and runs then once it has them.
func (t *tenure) revoke(partitions []semel.TopicPartition, then func()) {
	token := &partitions
	t.revoking, t.state.Settled = token, false
	t.tell()
	t.owner.Revoke(partitions, t.link.event(func() {
		if t.revoking != token {
			return // they were lost meanwhile
		}
		t.revoking = nil
		for _, tp := range partitions {
			delete(t.owned, tp)
		}
		then()
	}))
}

func (t *tenure) lose(partitions []semel.TopicPartition, cause error) {
	for _, tp := range partitions {
		delete(t.owned, tp)
	}
	if len(partitions) > 0 {
		t.state.Settled = false
		t.tell()
		t.owner.Lost(partitions, cause)
	}
}

func (t *tenure) loseAll(cause error) {
	t.revoking = nil
	t.lose(Sorted(t.owned), cause)
}

// expire loses everything, and reports true, if the session has run out on our own clock.
func (t *tenure) expire(now time.Time) bool {
	if len(t.owned) == 0 || now.Before(t.expires) {
		return false
	}
	t.loseAll(errors.Join(fmt.Errorf("the coordinator has not confirmed this member for SessionTimeout (%v)", t.SessionTimeout), t.lastError))
	return true
}

// release gives everything back because the member is to leave, and reports whether that is done.
func (t *tenure) release() bool {
	if len(t.owned) > 0 && t.revoking == nil {
		t.revoke(Sorted(t.owned), func() {})
	}
	return len(t.owned) == 0
}

func (t *tenure) abandon() {
	t.link.abandon()
	t.beating = false
}

// pace returns the pause between heartbeats. One rebalance is often followed by another,
// of which only a heartbeat tells, so they come quicker for a moment.
func (t *tenure) pace(sinceChange time.Duration) time.Duration {
	return min(t.HeartbeatInterval, max(50*time.Millisecond, sinceChange))
}

// deadline returns the earliest of the next heartbeat, the session's end, and other.
func (t *tenure) deadline(beats bool, other time.Time) time.Time {
	if beats && !t.beating {
		other = earliest(other, t.beatAt)
	}
	if len(t.owned) > 0 {
		other = earliest(other, t.expires)
	}
	return other
}

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

// refusal is an error of Owner.BeforeJoin.
type refusal struct{ error }

// reportInterval paces the attempts after a refusal that is reported to the user.
const reportInterval = time.Second

// fail handles an error that calls for no change of membership, and returns when to try again.
func (t *tenure) fail(now time.Time, err error) time.Time {
	t.failures++
	t.lastError = err
	if refused, ok := errors.AsType[refusal](err); ok {
		t.stop(refused.error)
	} else if errors.Is(err, protocol.ErrFencedInstanceID) {
		t.stop(t.explain(err))
	} else if !Passing(err) {
		t.owner.Failed(t.explain(err), false)
		return now.Add(reportInterval)
	}
	return now.Add(t.link.retryIn(t.failures, err))
}

// again returns when to try again after a setback that is part of the protocol.
func (t *tenure) again(now time.Time) time.Time {
	t.failures++
	return now.Add(t.link.retryIn(t.failures, nil))
}

func (t *tenure) stop(err error) {
	t.stopped = true
	t.loseAll(err)
	t.owner.Failed(err, true)
}

func (c *Config) explain(err error) error {
	var remedy string
	switch cluster.Code(err) {
	case protocol.ErrFencedInstanceID:
		return Fenced(c.Group, c.InstanceID)
	case protocol.ErrGroupAuthorizationFailed:
		return cluster.Denied("group", c.Group, "Read", protocol.ErrGroupAuthorizationFailed)
	case protocol.ErrInvalidSessionTimeout:
		remedy = fmt.Sprintf("SessionTimeout (%v) must lie between the brokers' group.min.session.timeout.ms and group.max.session.timeout.ms", c.SessionTimeout)
	case protocol.ErrInconsistentGroupProtocol:
		remedy = fmt.Sprintf("its members share none of this one's Assignors %q", c.Assignors)
	case protocol.ErrGroupMaxSizeReached:
		remedy = "stop a member, or raise the brokers' limit on a group's size"
	case protocol.ErrUnsupportedAssignor:
		remedy = fmt.Sprintf("ServerAssignor %q is not in the brokers' group.consumer.assignors", c.ServerAssignor)
	case protocol.ErrUnsupportedVersion:
		remedy = "the classic Protocol needs Kafka 2.5, and KIP848 needs Kafka 4.0 with group.version 1"
	default:
		return fmt.Errorf("group %q: %w", c.Group, err)
	}
	return fmt.Errorf("group %q: %s: %w", c.Group, remedy, err)
}

// Fenced is the error of a static member that has been replaced.
func Fenced(group, instanceID string) error {
	return fmt.Errorf("%w: another member of group %q has taken InstanceID %q; give each running instance its own: %w",
		semel.ErrFenced, group, instanceID, protocol.ErrFencedInstanceID)
}
