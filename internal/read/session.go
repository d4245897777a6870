package read

import (
	"cmp"
	"math"
	"slices"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/protocol"
)

// An entry is what a broker has been asked for one partition.
type entry struct {
	grant       *Grant
	version     uint64
	topicID     protocol.UUID
	from        semel.Position
	stopAt      int64
	leaderEpoch int32
	maxBytes    int32
	servedAt    uint64
}

// session is a fetch session (KIP-227): the broker remembers the partitions, and a request
// names only those that changed. Such a broker also serves them in turn.
type session struct {
	id, epoch int32 // at epoch 0 the next request is a full one
	entries   map[semel.TopicPartition]entry
	names     map[protocol.UUID]string
	byName    bool // some topic has no ID

	changed   []semel.TopicPartition
	forgotten map[semel.TopicPartition]entry
}

func newSession() session {
	return session{entries: map[semel.TopicPartition]entry{}, names: map[protocol.UUID]string{}, forgotten: map[semel.TopicPartition]entry{}}
}

// reset is for when it is unknown what the broker remembers. The next request replaces the session.
func (s *session) reset() { s.epoch = 0 }

func (s *session) set(tp semel.TopicPartition, e entry) {
	old, had := s.entries[tp]
	if !had {
		old, had = s.forgotten[tp]
		delete(s.forgotten, tp)
	}
	// A new grant needs the watermarks, which the broker does not repeat within a session.
	if had && (old.grant != e.grant || old.topicID != e.topicID) || e.topicID == (protocol.UUID{}) && !s.byName {
		s.reset()
	}
	s.entries[tp], s.names[e.topicID], s.changed = e, tp.Topic, append(s.changed, tp)
}

func (s *session) remove(tp semel.TopicPartition) {
	if e, had := s.entries[tp]; had {
		s.forgotten[tp] = e
		delete(s.entries, tp)
	}
}

// fill puts into req what the broker does not know yet.
func (s *session) fill(req *protocol.FetchRequest) {
	if s.epoch == 0 {
		s.restate()
	} else {
		slices.SortFunc(s.changed, semel.TopicPartition.Compare)
		s.changed = slices.DeleteFunc(slices.Compact(s.changed), func(tp semel.TopicPartition) bool { return s.entries[tp].grant == nil })
	}
	req.SessionID, req.SessionEpoch = s.id, s.epoch
	req.Topics = group.ByTopic(s.changed, func(tp semel.TopicPartition) protocol.FetchRequestFetchPartition {
		e := s.entries[tp]
		return protocol.FetchRequestFetchPartition{Partition: tp.Partition, CurrentLeaderEpoch: e.leaderEpoch, FetchOffset: e.from.Offset, PartitionMaxBytes: e.maxBytes}
	}, func(topic string, partitions []protocol.FetchRequestFetchPartition) protocol.FetchRequestFetchTopic {
		id := s.entries[semel.TopicPartition{Topic: topic, Partition: partitions[0].Partition}].topicID
		return protocol.FetchRequestFetchTopic{Topic: topic, TopicID: id, Partitions: partitions}
	})
	if len(s.forgotten) > 0 {
		req.ForgottenTopicsData = group.ByTopic(group.Sorted(s.forgotten), group.Number, func(topic string, numbers []int32) protocol.FetchRequestForgottenTopic {
			id := s.forgotten[semel.TopicPartition{Topic: topic, Partition: numbers[0]}].topicID
			return protocol.FetchRequestForgottenTopic{Topic: topic, TopicID: id, Partitions: numbers}
		})
	}
	s.changed = s.changed[:0]
	clear(s.forgotten)
}

// restate lists every partition, those served longest ago first, since a broker fills a response in order.
func (s *session) restate() {
	clear(s.forgotten)
	clear(s.names)
	s.changed, s.byName = s.changed[:0], false
	for tp, e := range s.entries {
		s.changed, s.names[e.topicID] = append(s.changed, tp), tp.Topic
		s.byName = s.byName || e.topicID == protocol.UUID{}
	}
	slices.SortFunc(s.changed, func(a, b semel.TopicPartition) int {
		return cmp.Or(cmp.Compare(s.entries[a].servedAt, s.entries[b].servedAt), a.Compare(b))
	})
}

// answered takes the head of a response, and returns its error.
func (s *session) answered(resp *protocol.FetchResponse) error {
	switch {
	case resp.ErrorCode != 0:
		if s.reset(); resp.ErrorCode == protocol.ErrFetchSessionIDNotFound {
			s.id = 0
		}
	case resp.SessionID != 0:
		s.id, s.epoch = resp.SessionID, s.epoch%math.MaxInt32+1
	case resp.ThrottleTimeMs > 0 && len(resp.Responses) == 0:
		s.reset()
	default: // the broker has no room for a session
		s.id, s.epoch = 0, 0
	}
	return resp.ErrorCode.Err()
}

// find returns the entry for a partition of a response; its grant is nil if it was not asked for.
func (s *session) find(topic *protocol.FetchResponseFetchableTopicResponse, partition int32) entry {
	return s.entries[semel.TopicPartition{Topic: cmp.Or(topic.Topic, s.names[topic.TopicID]), Partition: partition}]
}
