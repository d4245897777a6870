package consumer

import "github.com/semel/semel/internal/read"

var (
	// ErrStale means that records or offsets are no longer yours to commit, because their
	// partition was revoked, lost or rewound. They will be delivered again, perhaps to another member.
	ErrStale = read.ErrStale
	// ErrNotAssigned means that a call named a partition that the consumer does not have.
	ErrNotAssigned = read.ErrNotAssigned
)

// LostError is returned by Poll, as a pointer, when a partition cannot be read on from where the
// consumer is. It has the Topic and Partition, the kind of Loss, the consumer's Position, and
// Resume, the nearest offset that can be read. The partition stays stopped until you Seek.
type LostError = read.LostError

// Loss is the way in which records went missing.
type Loss = read.Loss

const (
	// Deleted means that retention or DeleteRecords removed the offsets from Position up to Resume.
	Deleted Loss = read.Deleted
	// Truncated means that the log lacks the offsets from Resume up to Position, as after an
	// unclean election, or that Position was beyond its end to begin with.
	Truncated Loss = read.Truncated
	// Recreated means that the topic was deleted and made again.
	Recreated Loss = read.Recreated
)
