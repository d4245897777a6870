// Package protocol is Kafka's wire format, without I/O: the requests that semel sends and their
// responses, record batches, compression and error codes. Most programs need only its [Error] constants.
//
// The messages are generated from Kafka's schemas. A request writes only the fields of the version it is
// encoded in, so a caller fills in both a topic's name and its ID. Where a field is nullable, an empty
// string and a nil slice are null. A response gives the fields that its version lacks Kafka's defaults.
//
// Decoders trust nothing: bad input gives an error that wraps [ErrMalformed], never a panic.
// Decoded byte slices point into the input, and have no spare capacity.
package protocol
