// Package txn writes to Kafka in transactions.
//
// A [Processor] is the whole consume-transform-produce loop, and the place to start. A
// [Producer] runs transactions one at a time, for loops written by hand and for two-phase
// commit. A [Pool] runs them side by side.
//
// Every transaction ends in one of three ways. Nil means committed. An error with
// [semel.ErrAborted] means that nothing of it is visible, and [semel.Retriable] says whether
// to run it again. An error with [semel.ErrUnknownOutcome] means that it must not be run
// again: call [Tx.Commit] again for the answer. After [semel.ErrFenced], stop.
package txn
