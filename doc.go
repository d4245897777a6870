// Package semel holds the words that the rest of the client shares: how to reach a
// cluster, what is sent and read, and the outcomes that a write can have.
//
// The work is done in its subpackages. Start with txn.Processor, which consumes,
// transforms and produces exactly once; producer and consumer are the plain clients.
package semel
