// Package examples builds the programs of the examples module and runs them, as a user would, on real Kafka.
package examples
