package settings

import (
	"cmp"
	"hash/crc32"
	"hash/fnv"
	"hash/maphash"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/semel/semel/internal/send"
	"github.com/semel/semel/protocol"
)

type deliveryKeys struct {
	acks, partitioner, codec              string
	idempotent                            bool
	stickyMillis                          int
	level, gzipLevel, lz4Level, zstdLevel int
}

func allAcks(acks string) bool { return acks == "" || acks == "-1" || strings.EqualFold(acks, "all") }

func (s *Settings) settleProducer() error {
	if s.role&Producer == 0 {
		return nil
	}
	p := &s.Producer
	defaults, _ := send.Config{}.WithDefaults() // the zero Config is valid
	s.settleCompression()
	s.settlePartitioner()
	if p.BatchBytes != 0 || s.MaxMessageBytes != 0 && s.MaxMessageBytes < defaults.BatchBytes {
		p.BatchBytes = min(cmp.Or(p.BatchBytes, maxInt), cmp.Or(s.MaxMessageBytes, maxInt), cmp.Or(p.BufferBytes, defaults.BufferBytes))
	}
	if limit := cmp.Or(s.TransactionTimeout, time.Minute); s.TransactionalID != "" && s.dialect != Java {
		if s.Has("message.timeout.ms") && p.DeliveryTimeout != Never && p.DeliveryTimeout > limit {
			return s.blame("must not exceed transaction.timeout.ms", "message.timeout.ms")
		}
		if !s.Has("message.timeout.ms") || p.DeliveryTimeout == Never {
			p.DeliveryTimeout = limit
		}
	}
	if p.Linger >= cmp.Or(p.DeliveryTimeout, defaults.DeliveryTimeout) {
		return s.blame("must be less than message.timeout.ms", "linger.ms")
	}
	return s.settleGuarantee()
}

// settleGuarantee keeps idempotence on unless a key rules it out, as the Java client does.
func (s *Settings) settleGuarantee() error {
	d := &s.delivery
	var conflict, need string
	switch {
	case s.Has("enable.idempotence") && !d.idempotent:
		conflict, need = "enable.idempotence", "true"
	case !allAcks(d.acks):
		conflict, need = "acks", "all"
	case s.Send.MaxAttempts == 1:
		conflict, need = "retries", "at least 1"
	case s.Send.MaxInFlight > 5:
		conflict, need = "max.in.flight.requests.per.connection", "at most 5"
	default:
		return nil
	}
	switch {
	case s.TransactionalID != "":
		return s.blame("must be "+need+" when transactional.id is set", conflict)
	case d.idempotent:
		return s.blame("must be "+need+" when enable.idempotence is true", conflict)
	}
	s.Producer.Guarantee = cmp.Or(map[string]send.Guarantee{"1": send.LeaderAck, "0": send.NoAck}[d.acks], send.AtLeastOnce)
	return nil
}

func (s *Settings) settleCompression() {
	p, d := &s.Producer, &s.delivery
	level := max(d.level, 0)
	switch d.codec {
	case "gzip":
		p.Compression, p.CompressionLevel = protocol.Gzip, cmp.Or(max(d.gzipLevel, 0), min(level, 9))
	case "snappy":
		p.Compression = protocol.Snappy
	case "lz4":
		p.Compression, p.CompressionLevel = protocol.LZ4, cmp.Or(d.lz4Level, min(level, 17))
	case "zstd":
		p.Compression, p.CompressionLevel = protocol.Zstd, cmp.Or(d.zstdLevel, level)
	}
}

func (s *Settings) settlePartitioner() {
	keyed := partitioners[s.delivery.partitioner]
	if s.Producer.Partitioner = keyed; !s.Has("sticky.partitioning.linger.ms") {
		return
	}
	period, seed := int64(s.delivery.stickyMillis), maphash.MakeSeed()
	s.Producer.Partitioner = func(topic string, key []byte, n int32) (int32, bool) {
		if partition, chosen := keyed(topic, key, n); chosen {
			return partition, true
		}
		if period == 0 {
			return rand.N(n), true
		}
		return int32(maphash.Comparable(seed, time.Now().UnixMilli()/period) % uint64(n)), true
	}
}

// partitioners are librdkafka's. One that chooses nothing leaves the message to the sticky partition.
var partitioners = map[string]send.Partitioner{
	"random":            func(_ string, key []byte, n int32) (int32, bool) { return rand.N(n), key != nil },
	"consistent":        func(_ string, key []byte, n int32) (int32, bool) { return crcPartition(key, n), true },
	"consistent_random": func(_ string, key []byte, n int32) (int32, bool) { return crcPartition(key, n), len(key) > 0 },
	"fnv1a":             func(_ string, key []byte, n int32) (int32, bool) { return fnvPartition(key, n), true },
	"fnv1a_random":      func(_ string, key []byte, n int32) (int32, bool) { return fnvPartition(key, n), key != nil },
	"murmur2_random":    send.Murmur2,
	"murmur2": func(topic string, key []byte, n int32) (int32, bool) {
		if key == nil {
			key = []byte{}
		}
		return send.Murmur2(topic, key, n)
	},
}

func crcPartition(key []byte, n int32) int32 { return int32(crc32.ChecksumIEEE(key) % uint32(n)) }

// fnvPartition takes the hash as signed, and then its magnitude, as Sarama does.
func fnvPartition(key []byte, n int32) int32 {
	hash := fnv.New32a()
	hash.Write(key)
	partition := int32(hash.Sum32()) % n
	return max(partition, -partition)
}
