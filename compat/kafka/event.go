package kafka

import "fmt"

// Event is what Poll and the Events channels deliver. *Message and *Stats are pointers, and every other event a value.
type Event interface {
	String() string
}

// AssignedPartitions gives a group member its partitions: all of them, or under the cooperative protocol the new ones.
type AssignedPartitions struct {
	Partitions []TopicPartition
}

func (e AssignedPartitions) String() string { return fmt.Sprint("AssignedPartitions: ", e.Partitions) }

// RevokedPartitions takes partitions from a group member.
type RevokedPartitions struct {
	Partitions []TopicPartition
}

func (e RevokedPartitions) String() string { return fmt.Sprint("RevokedPartitions: ", e.Partitions) }

// PartitionEOF says that a partition has been read to its end. It needs enable.partition.eof.
type PartitionEOF TopicPartition

func (p PartitionEOF) String() string { return "EOF at " + TopicPartition(p).String() }

// OffsetsCommitted is the result of an automatic commit.
type OffsetsCommitted struct {
	Error   error
	Offsets []TopicPartition
}

func (o OffsetsCommitted) String() string {
	return fmt.Sprintf("OffsetsCommitted (%v, %v)", o.Error, o.Offsets)
}

// OAuthBearerTokenRefresh asks the program to call SetOAuthBearerToken or SetOAuthBearerTokenFailure.
type OAuthBearerTokenRefresh struct {
	Config string // sasl.oauthbearer.config
}

func (OAuthBearerTokenRefresh) String() string { return "OAuthBearerTokenRefresh" }

// maxQueuedEvents bounds the events, other than messages and reports, that wait for a program that reads none.
const maxQueuedEvents = 1000
