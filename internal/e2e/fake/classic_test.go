package fake

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
)

// Random joins, syncs, heartbeats, commits and leaves, by dynamic members and by rivals
// for one instance ID, must get the same answers from the model as from Kafka. Each script
// is played on the model first, which tells the real run which answers to wait for.
func TestClassicGroupsAnswerAsKafkaDoes(t *testing.T) {
	broker := kafka.Shared(t, kafka.Config{})
	topic := broker.Topic(t, 1)
	for seed := range *scripts / 4 { // these take longer
		var got []string
		var arrivals [][]int
		Run(t, Config{Brokers: 1, Topics: map[string]int32{topic: 1}}, func(t *testing.T, c *Cluster) {
			cluster, _ := c.Connect()
			got = newMeeting(t, cluster.Dial, c.Addr(0), topic, seed).play(func(m *meeting, _ int) []int {
				time.Sleep(time.Millisecond)
				arrivals = append(arrivals, m.answered())
				return arrivals[len(arrivals)-1]
			})
		})
		want := newMeeting(t, new(net.Dialer).DialContext, broker.Addrs()[0], topic, seed).play(func(m *meeting, step int) []int {
			m.awaitParked()
			return arrivals[step]
		})
		require.Equal(t, strings.Join(want, "\n"), strings.Join(got, "\n"), "script %d", seed)
	}
}

type attendee struct {
	conn       net.Conn
	instance   *string
	id         string
	generation int32
	leads      bool
	asked      kmsg.Request       // while unanswered
	answers    chan kmsg.Response // nil for a broken connection
}

type meeting struct {
	t            *testing.T
	rand         *rand.Rand
	group, topic string
	attendees    []*attendee
	last         *attendee
}

func newMeeting(t *testing.T, dial faultnet.DialFunc, addr, topic string, seed int) *meeting {
	m := &meeting{t: t, rand: rand.New(rand.NewPCG(uint64(seed), 1)), group: fmt.Sprint(topic, seed), topic: topic}
	for _, instance := range []*string{nil, nil, new("static"), new("static")} {
		conn, err := dial(context.Background(), "tcp", addr)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		m.attendees = append(m.attendees, &attendee{conn: conn, instance: instance, answers: make(chan kmsg.Response, 1)})
	}
	return m
}

func (m *meeting) answered() (who []int) {
	for i, a := range m.attendees {
		if len(a.answers) > 0 {
			who = append(who, i)
		}
	}
	return who
}

// awaitParked gives a request that will get no answer yet the time to reach the coordinator.
func (m *meeting) awaitParked() {
	for deadline := time.Now().Add(parking); len(m.last.answers) == 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

const parking = 100 * time.Millisecond

func (m *meeting) play(due func(m *meeting, step int) []int) (transcript []string) {
	for step := range 25 {
		idle := slices.DeleteFunc(slices.Clone(m.attendees), func(a *attendee) bool { return a.asked != nil })
		if len(idle) == 0 {
			break
		}
		a := idle[m.rand.IntN(len(idle))]
		req := m.request(a)
		a.asked, m.last = req, a
		go func() {
			resp, _ := faultnet.Exchange(a.conn, req)
			a.answers <- resp
		}()
		for _, i := range due(m, step) {
			transcript = append(transcript, fmt.Sprintf("step %d, member %d: %s", step, i, m.hear(m.attendees[i])))
		}
	}
	return transcript
}

func (m *meeting) request(a *attendee) kmsg.Request {
	switch n := m.rand.IntN(10); {
	case n < 3 || a.id == "":
		return &kmsg.JoinGroupRequest{
			Version: []int16{7, 9}[m.rand.IntN(2)], Group: m.group, MemberID: a.id, InstanceID: a.instance, ProtocolType: "test",
			SessionTimeoutMillis: 600_000, RebalanceTimeoutMillis: 600_000,
			Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "p", Metadata: []byte{byte(m.rand.IntN(4) / 3)}}},
		}
	case n < 7:
		return &kmsg.SyncGroupRequest{Version: 3, Group: m.group, MemberID: a.id, InstanceID: a.instance, Generation: a.generation}
	case n < 8:
		return &kmsg.HeartbeatRequest{Version: 3, Group: m.group, MemberID: a.id, InstanceID: a.instance, Generation: a.generation}
	case n < 9:
		topics := []kmsg.OffsetCommitRequestTopic{{Topic: m.topic, Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)}}
		return &kmsg.OffsetCommitRequest{Version: 8, Group: m.group, MemberID: a.id, InstanceID: a.instance, Generation: a.generation, Topics: topics}
	}
	return &kmsg.LeaveGroupRequest{Version: 3, Group: m.group, Members: []kmsg.LeaveGroupRequestMember{{MemberID: a.id, InstanceID: a.instance}}}
}

func (m *meeting) hear(a *attendee) string {
	var resp kmsg.Response
	select {
	case resp = <-a.answers:
	case <-time.After(5 * time.Second):
	}
	code, text := int16(0), kmsg.NameForKey(a.asked.Key())
	switch resp := resp.(type) {
	case *kmsg.JoinGroupResponse:
		code, a.id, a.generation, a.leads = resp.ErrorCode, resp.MemberID, resp.Generation, resp.LeaderID == resp.MemberID
		if code == 0 {
			text += fmt.Sprintf(" generation %d, leads %t, %d members, skip %t", a.generation, a.leads, len(resp.Members), resp.SkipAssignment)
		}
	case *kmsg.SyncGroupResponse:
		code = resp.ErrorCode
	case *kmsg.HeartbeatResponse:
		code = resp.ErrorCode
	case *kmsg.OffsetCommitResponse:
		code = resp.Topics[0].Partitions[0].ErrorCode
	case *kmsg.LeaveGroupResponse:
		code = resp.Members[0].ErrorCode
	default:
		text += " unanswered"
	}
	if a.asked = nil; code == kerr.UnknownMemberID.Code || code == kerr.FencedInstanceID.Code {
		a.id = ""
	}
	return text + ": " + result(code)
}
