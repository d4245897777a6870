// Package core tests semel's main job, exactly-once processing, on real Kafka.
//
// By default the whole suite runs on Kafka 4.4, at transaction.version 2 and 1, and on 3.9, and a short
// one on 4.0 and 2.5. To run the whole suite on one release:
//
//	go test ./internal/e2e/core -kafka 2.5.1
package core
