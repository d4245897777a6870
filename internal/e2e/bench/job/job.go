// Package job is what the benchmark's client programs share: the description of a run, its records,
// the workloads and the clock. It imports no Kafka client, so that each program holds only its own.
package job

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"log"
	"os"
	"time"
)

// Kind names a workload.
type Kind string

// The workloads.
const (
	Produce Kind = "produce" // send, in transactions if PerTxn is set
	Consume Kind = "consume" // read committed records, without a group
	Pipe    Kind = "pipe"    // copy In to Out exactly once, in a group
	Idle    Kind = "idle"    // a Pipe that is timed after its input has run dry
	Restore Kind = "restore" // load the state stores from their changelog
)

// Call is how a producer learns what became of each record. By default it hears only of failures.
type Call string

// The calls, by semel's names.
const (
	OnDone   Call = "OnDone"
	Wait     Call = "Wait" // after every thousand sends
	SendSync Call = "SendSync"
)

// The SCRAM account on the benchmark's own brokers, and the name of the state store.
const (
	User     = "bench"
	Password = "bench-password"
	Store    = "totals"
)

// Job describes one run of one client.
type Job struct {
	Kind Kind
	Shape
	Partitions int // of each topic
	Codec      string

	Count int           // the run ends after so many records,
	Limit time.Duration // or after this long, if not zero
	Cold  bool          // start the clock before connecting, not after the first records

	Call       Call
	Goroutines int
	PerTxn     int           // records in a transaction
	Members    int           // of a transaction pool
	Interval   time.Duration // between a Pipe's commits, without PerTxn
	Workers    int
	Sleep      time.Duration // in the handler
	Totals     bool          // a Pipe sends each key's running total, which it keeps in a store
	Reuse      bool          // the consumer may reuse its buffers
	RoundTrip  time.Duration // added by a proxy

	Brokers    []string
	BrokerPIDs []int
	CA         string // if set, connect with TLS and SCRAM-SHA-256
	ID         string // of the group and the transactions
	In, Out    []string
	DataFile   string
	Profile    string // a file for the CPU profile
}

// Transactional reports whether the job writes in transactions.
func (j *Job) Transactional() bool { return j.PerTxn > 0 || j.Grouped() }

// Grouped reports whether the job reads as a member of a group.
func (j *Job) Grouped() bool { return j.Kind != Produce && j.Kind != Consume }

// Prompt reports whether the job waits for few records at a time, so that lingering could only hurt.
func (j *Job) Prompt() bool {
	return j.Call == SendSync || j.PerTxn > 0 || j.Interval > 0 && j.Interval < 100*time.Millisecond
}

// TLS returns the configuration that trusts the brokers, or nil for plaintext.
func (j *Job) TLS() *tls.Config {
	if j.CA == "" {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(j.CA))
	return &tls.Config{RootCAs: roots}
}

// Result is what a client program reports.
type Result struct {
	Usage
	Counts    []int         `json:",omitempty"` // records sent by each goroutine, or read from each partition
	Sum       uint64        `json:",omitempty"` // of the digests of the records read
	Timed     int           // records sent or read on the clock
	P50, P99  time.Duration `json:",omitempty"`
	Peak      int64         // bytes resident at most, over the life of the process
	Compiling time.Duration `json:",omitempty"` // spent by a JIT compiler
}

// Sender queues a record, with the job's headers. The key and value never change afterwards.
type Sender interface {
	Send(topic string, key, value []byte) error
}

// Visit is given each record read; headers is the sum of the digests of its headers' values.
type Visit func(topic string, partition int32, key, value []byte, headers uint64)

// Client is a Kafka client that is set up for one job. Only what that job needs has to work.
type Client interface {
	Sender
	// SendSync is Send, and waits for the acknowledgement.
	SendSync(topic string, key, value []byte) error
	// Flush waits for all that was sent, and returns any failure.
	Flush() error
	// Transact commits what body sends, and the offsets of what it polls.
	Transact(body func(Sender) error) error
	// Poll visits at most limit records. It waits for the first one until ctx ends, which is no error.
	Poll(ctx context.Context, limit int, visit Visit) error
	Close() error
}

// Processor is a Client that has an exactly-once loop of its own.
type Processor interface {
	// Process handles records until ctx ends, and commits.
	Process(ctx context.Context, handle func(partition int32, key, value []byte, out Output) error) error
}

// Output is what a Processor's handler writes to.
type Output interface {
	Sender
	Get(key []byte) ([]byte, error)
	Put(key, value []byte) error
}

// Main is the body of a client program: it reads a Job from standard input and prints a Result.
func Main(open func(*Job) (Client, error)) {
	r := &run{}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	must(json.NewDecoder(os.Stdin).Decode(&r.Job))
	pool, err := os.ReadFile(r.DataFile)
	must(err)
	r.data = NewData(r.Shape, pool)
	if r.Cold {
		r.start()
	}
	r.client, err = open(&r.Job)
	must(err)
	must(r.work())
	r.result.Peak = peakMemory()
	must(r.client.Close())
	must(json.NewEncoder(os.Stdout).Encode(r.result))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
