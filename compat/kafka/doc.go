// Package kafka is the API of github.com/confluentinc/confluent-kafka-go/v2/kafka on semel's
// own producer, consumer and transactions. A program moves to it by changing that import, keeps
// its configuration, and builds without cgo.
//
// docs/migrating.md lists what is left out and what differs on purpose, and docs/properties.md
// every configuration key. Every error is an [Error] value, and every method is safe for
// concurrent use. New programs are better served by packages producer, consumer and txn.
package kafka

// LibrdkafkaLinkInfo says what stands in for librdkafka.
const LibrdkafkaLinkInfo = "none: semel, in pure Go"

// LibraryVersion returns the librdkafka release whose behaviour this package follows.
func LibraryVersion() (int, string) { return 0x020e01ff, "2.14.1" }
