// Package franz is the use of franz-go that the benchmark's judge and its franz-go program share.
package franz

import (
	"github.com/semel/semel/internal/e2e/bench/job"
	"github.com/twmb/franz-go/pkg/kgo"
)

var codecs = map[string]kgo.CompressionCodec{
	"": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

// Options make a client that reads committed records and writes with the named codec, if any.
func Options(brokers []string, codec string) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(brokers...), kgo.DisableClientMetrics(), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ProducerBatchCompression(codecs[codec]), kgo.ProducerBatchMaxBytes(1 << 20),
	}
}

// Headers returns the headers of every record of a shape.
func Headers(s job.Shape) []kgo.RecordHeader {
	return job.HeaderList(s, func(h job.Header) kgo.RecordHeader { return kgo.RecordHeader(h) })
}

// HeaderSum returns the sum of the digests of a record's headers.
func HeaderSum(r *kgo.Record) (sum uint64) {
	for _, h := range r.Headers {
		sum += job.Digest(nil, h.Value)
	}
	return sum
}
