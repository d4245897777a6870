// Package producing tests the idempotent and the transactional producer against faults,
// on real Kafka where the broker's behaviour is the point and otherwise on the fake cluster.
package producing
