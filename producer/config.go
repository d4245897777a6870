package producer

import (
	"hash/crc32"
	"time"

	"github.com/semel/semel/internal/send"
	"github.com/semel/semel/protocol"
)

// Config tunes a producer. The zero value is idempotent, waits for all in-sync replicas
// and places keys as the Java client does.
type Config struct {
	// Guarantee weakens what an acknowledgement means. Transactions refuse all but the default.
	Guarantee Guarantee
	// Compression is applied to each batch that it makes smaller. Default: none.
	Compression Compression
	// CompressionLevel is the codec's own; zero is its default.
	CompressionLevel int
	// Partitioner places the messages that are not pinned. Default Murmur2.
	Partitioner Partitioner
	// Linger is how long a batch may wait for more records. By default it does not wait:
	// records gather only while the connection is busy.
	Linger time.Duration
	// BatchBytes limits a batch before compression; a larger record travels alone. Batches
	// that a topic refuses as too large are split and sent again. Default 512 KiB.
	BatchBytes int
	// BufferBytes limits the memory of all unfinished records, before compression. Send
	// waits while it is used up, and refuses a record that is larger. Beyond it a producer
	// holds under 2 MiB at 1,200 partitions, besides codecs and OnDone functions. Default 32 MiB.
	BufferBytes int
	// DeliveryTimeout is how long a record is retried before it fails. Default 2 min.
	DeliveryTimeout time.Duration
}

// Guarantee is what an acknowledgement means.
type Guarantee = send.Guarantee

const (
	// Idempotent stores each record once and in order, on every in-sync replica.
	Idempotent = send.Idempotent
	// AtLeastOnce is the same without sequence numbers, so a retry can duplicate records.
	AtLeastOnce = send.AtLeastOnce
	// LeaderAck also does not wait for replicas, so a failing leader can lose records.
	LeaderAck = send.LeaderAck
	// NoAck counts a record as delivered once it is written to the socket.
	NoAck = send.NoAck
)

// Compression names a codec.
type Compression = protocol.Compression

// The codecs. LZ4 costs the least CPU, and Zstd saves the most space for its cost.
const (
	NoCompression = protocol.NoCompression
	Gzip          = protocol.Gzip
	Snappy        = protocol.Snappy
	LZ4           = protocol.LZ4
	Zstd          = protocol.Zstd
)

// Partitioner returns a message's partition, from 0 to partitions-1. If it chooses none,
// the message joins whichever partition is being filled. It is called concurrently.
type Partitioner = func(topic string, key []byte, partitions int32) (partition int32, chosen bool)

// Murmur2 places keys as the Java client, franz-go and Kafka Streams do. It chooses
// nothing for a nil key.
func Murmur2(topic string, key []byte, partitions int32) (int32, bool) {
	return send.Murmur2(topic, key, partitions)
}

// CRC32 places keys as librdkafka and its bindings do by default. It chooses nothing
// for a nil or empty key.
func CRC32(_ string, key []byte, partitions int32) (int32, bool) {
	return int32(crc32.ChecksumIEEE(key) % uint32(partitions)), len(key) > 0
}
