// Package kafka runs real Apache Kafka for tests and benchmarks, without Docker.
//
// Releases are fetched with Maven into the user's cache directory, listen on free loopback ports, and
// are removed afterwards even if the test process is killed. Logs and offsets are read with franz-go,
// so that semel never judges itself.
//
//	func TestMain(m *testing.M) { kafka.Main(m, nil) }
//
//	func TestSomething(t *testing.T) {
//		c := kafka.Shared(t, kafka.Config{}) // kafka.Start for a cluster that the test may harm
//		topic := c.Topic(t, 3)
//		// write to c.Addrs() …
//		records := c.Read(t, topic, kafka.Committed)
//	}
//
// A program gets its [T] from [Run].
package kafka
