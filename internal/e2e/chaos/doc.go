// Package chaos runs semel's clients, as real processes, on three real brokers, while it kills, freezes and
// cuts off the clients, kills and rolls the brokers, and changes transaction.version. Then it compares what
// went in with what came out.
//
// The jobs are Processors with and without stores, in memory and in contrib/pebble, a hand-written loop, a
// Pool, two-phase commit, and contrib/postgres's sink and relay on a real server, which must be installed
// and is left unharmed. One Processor and the relay use a SASL listener whose sessions last three seconds.
// So do those of the input's producer and the outputs' reader, which use SCRAM inside mutual TLS.
//
// The default run is short and divides its time between the transaction protocols. For a long one:
//
//	go test ./internal/e2e/chaos -v -timeout 30m -duration 20m -protocol classic
package chaos
