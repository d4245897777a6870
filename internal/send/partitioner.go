package send

import (
	"encoding/binary"
	"math"
)

// Partitioner is producer.Partitioner, which documents it.
type Partitioner = func(topic string, key []byte, partitions int32) (partition int32, chosen bool)

// Murmur2 places keys as the Java client does.
func Murmur2(_ string, key []byte, partitions int32) (int32, bool) {
	if key == nil {
		return 0, false
	}
	return int32(murmur2(key)&math.MaxInt32) % partitions, true
}

// murmur2 is the 32-bit MurmurHash2 with Kafka's seed.
func murmur2(data []byte) uint32 {
	const seed, multiplier = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		word := binary.LittleEndian.Uint32(data) * multiplier
		hash = hash*multiplier ^ (word^word>>24)*multiplier
	}
	if len(data) > 0 {
		for i, b := range data {
			hash ^= uint32(b) << (8 * i)
		}
		hash *= multiplier
	}
	hash = (hash ^ hash>>13) * multiplier
	return hash ^ hash>>15
}
