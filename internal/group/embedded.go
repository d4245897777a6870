package group

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

const (
	protocolType    = "consumer"
	embeddedVersion = 3

	// signature ends the user data of semel's subscriptions, and starts a stamp.
	signature = "semel1"
)

// A stamp follows an assignment from one semel member to another. It sums up the topics that
// the assignment was made for, so that a member can tell whether it is out of date: a static
// member that restarts is handed its old one. An incomplete assignment has the bare signature.
// It is not user data, since a broker will not move a group that has any to KIP-848.
func stamp(topics []string, count func(topic string) int) []byte {
	sum := crc32.NewIEEE()
	for _, topic := range topics {
		_, _ = fmt.Fprintln(sum, topic, count(topic))
	}
	return sum.Sum([]byte(signature))
}

func encodeSubscription(c candidate, rack string) []byte {
	s := protocol.ConsumerProtocolSubscription{Version: embeddedVersion, Topics: c.topics, GenerationID: c.generation, RackID: rack}
	s.OwnedPartitions = ByTopic(c.holds, Number, func(topic string, numbers []int32) protocol.ConsumerProtocolSubscriptionTopicPartition {
		return protocol.ConsumerProtocolSubscriptionTopicPartition{Topic: topic, Partitions: numbers}
	})
	s.UserData = binary.BigEndian.AppendUint32(nil, uint32(c.generation)) // where Java before 3.4 looks
	s.UserData = append(s.UserData, signature...)
	return s.Encode()
}

// decodeCandidate reads a member's subscription. One that is malformed subscribes to nothing.
func decodeCandidate(a Assignor, m protocol.JoinGroupResponseMember) candidate {
	c := candidate{id: m.MemberID, instanceID: m.GroupInstanceID, generation: -1}
	var s protocol.ConsumerProtocolSubscription
	if s.Decode(m.Metadata) != nil {
		return c
	}
	slices.Sort(s.Topics)
	c.topics = slices.DeleteFunc(slices.Compact(s.Topics), func(topic string) bool { return cluster.CheckTopic(topic) != nil })
	if c.semel = bytes.HasSuffix(s.UserData, []byte(signature)); a.eager() && !c.semel {
		return c // it has let go of everything, and would not join again to free a withheld partition
	}
	for _, t := range s.OwnedPartitions {
		c.holds = appendPartitions(c.holds, t.Topic, t.Partitions)
	}
	if n := len(s.UserData); s.Version >= 2 {
		c.generation = s.GenerationID
	} else if n >= 4 { // every client's sticky user data ends with it
		c.generation = int32(binary.BigEndian.Uint32(s.UserData[n-4:]))
	}
	return c
}

func encodeAssignments(a Assignor, members []candidate, counts map[string]int) []protocol.SyncGroupRequestAssignment {
	shares, complete := a.assign(members, counts)
	encoded := make([]protocol.SyncGroupRequestAssignment, len(members))
	for i, m := range members {
		slices.SortFunc(shares[i], semel.TopicPartition.Compare)
		share := protocol.ConsumerProtocolAssignment{Version: embeddedVersion}
		share.AssignedPartitions = ByTopic(shares[i], Number, func(topic string, numbers []int32) protocol.ConsumerProtocolAssignmentTopicPartition {
			return protocol.ConsumerProtocolAssignmentTopicPartition{Topic: topic, Partitions: numbers}
		})
		data := share.Encode()
		if m.semel && complete {
			data = append(data, stamp(m.topics, func(topic string) int { return counts[topic] })...)
		} else if m.semel {
			data = append(data, signature...)
		}
		encoded[i] = protocol.SyncGroupRequestAssignment{MemberID: m.id, Assignment: data}
	}
	return encoded
}

// decodeAssignment returns the partitions, and the stamp if the leader was semel.
func decodeAssignment(src []byte) (partitions []semel.TopicPartition, stamp []byte, err error) {
	if len(src) == 0 {
		return nil, nil, nil // the leader left this member out
	}
	var a protocol.ConsumerProtocolAssignment
	if err := a.Decode(src); err != nil {
		return nil, nil, fmt.Errorf("the group's leader sent an unreadable assignment: %w", err)
	}
	for _, t := range a.AssignedPartitions {
		partitions = appendPartitions(partitions, t.Topic, t.Partitions)
	}
	if rest := src[min(len(a.Encode()), len(src)):]; bytes.HasPrefix(rest, []byte(signature)) {
		stamp = rest
	}
	return partitions, stamp, nil
}
