package settings

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/internal/read"
)

type groupKeys struct{ protocol, strategy, reset, isolation string }

const defaultSession = 45 * time.Second

func (s *Settings) settleConsumer() error {
	if s.role&Consumer == 0 {
		return nil
	}
	c := &s.Consumer
	c.ReadUncommitted = s.group.isolation == "read_uncommitted"
	switch s.group.reset {
	case "latest", "largest", "end":
		c.Start = read.Newest
	case "error", "none":
		c.Start = read.Nowhere
	}
	session := cmp.Or(c.SessionTimeout, defaultSession)
	if c.SessionTimeout == defaultSession {
		c.SessionTimeout = 0 // files for all kinds of client have it, and a consumer without a group would refuse it
	}
	if s.group.protocol == "consumer" {
		c.Protocol = read.KIP848
		for _, name := range []string{"heartbeat.interval.ms", "partition.assignment.strategy"} {
			if s.Has(name) {
				return s.blame("is the broker's to choose when group.protocol is consumer: remove it", name)
			}
		}
		return nil
	}
	if s.dialect != Java && cmp.Or(c.MaxPollInterval, 5*time.Minute) < session {
		return s.blame("max.poll.interval.ms must be at least session.timeout.ms", "max.poll.interval.ms", "session.timeout.ms")
	}
	if c.HeartbeatInterval >= session {
		c.HeartbeatInterval = 0
		s.warn(s.entry("heartbeat.interval.ms"), "is not below session.timeout.ms, so a shorter interval is used")
	}
	if c.ServerAssignor != "" {
		c.ServerAssignor = ""
		s.warn(s.entry("group.remote.assignor"), "has no effect unless group.protocol is consumer")
	}
	return s.settleAssignors()
}

var assignors = map[string]group.Assignor{
	"range": group.Range, "roundrobin": group.RoundRobin, "cooperative-sticky": group.CooperativeSticky,
	"RangeAssignor": group.Range, "RoundRobinAssignor": group.RoundRobin, "CooperativeStickyAssignor": group.CooperativeSticky,
}

func (s *Settings) settleAssignors() error {
	const name = "partition.assignment.strategy"
	c := &s.Consumer
	for _, word := range list(s.group.strategy) {
		assignor, known := assignors[strings.TrimPrefix(word, "org.apache.kafka.clients.consumer.")]
		if !known {
			return s.blame("may list range, roundrobin and cooperative-sticky, or their Java classes", name)
		}
		if !slices.Contains(c.Assignors, assignor) {
			c.Assignors = append(c.Assignors, assignor)
		}
	}
	if s.dialect != Java && len(c.Assignors) > 1 && slices.Contains(c.Assignors, group.CooperativeSticky) {
		return s.blame("cannot mix cooperative-sticky with range or roundrobin, which are eager", name)
	}
	if s.dialect == Binding && len(c.Assignors) == 0 {
		c.Assignors = []group.Assignor{group.Range, group.RoundRobin}
	}
	return nil
}
