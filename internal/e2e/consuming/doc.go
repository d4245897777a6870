// Package consuming tests the consumer: each feature on real Kafka, and each fault on a
// fake cluster in fake time.
package consuming
