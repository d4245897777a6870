package semel

// Offsets says where reading goes on in each partition.
type Offsets map[TopicPartition]Position

// Position is a place in a partition.
type Position struct {
	Offset   int64  // the next offset to read
	Metadata string // stored beside a committed offset, and returned with it

	epochPlusOne int32 // so that the zero value means unknown
}

// LeaderEpoch returns the leader epoch of the record before Offset, or -1 if it is
// unknown. A known epoch lets a consumer detect that the log was truncated.
func (p Position) LeaderEpoch() int32 { return p.epochPlusOne - 1 }

// WithLeaderEpoch returns p with its leader epoch set. A negative epoch means unknown.
func (p Position) WithLeaderEpoch(epoch int32) Position {
	p.epochPlusOne = max(epoch, -1) + 1
	return p
}

// GroupMetadata identifies the group member that read a transaction's input, so that
// the broker can refuse the offsets of a member that has been replaced (KIP-447).
// Without a MemberID the offsets are committed for the group with no such check.
type GroupMetadata struct {
	Group      string
	MemberID   string
	InstanceID string // of a static member
	Generation int32  // the member epoch, in a KIP-848 group
}
