package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/semel/semel/internal/e2e/bench/job"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/stretchr/testify/require"
)

const (
	semel, compat            = "semel", "compat"
	franzGo, sarama, binding = "franz-go", "sarama", "confluent"
	java, streams            = "java", "streams"
)

// program is a client. Each is built apart, so that none carries another's code or memory.
type program struct {
	name     string
	source   string // a directory under clients; for the JVM, none
	settings string
}

var programs = []program{
	{semel, "semel", "Defaults, but for what a row names."},
	{franzGo, "franz", "`NoCompression`, `ProducerBatchMaxBytes` 1 MiB, `MaxBufferedBytes` 32 MiB, records from a `sync.Pool`, one shared promise; " +
		"`ProducerLinger(0)` for single records, else its 10 ms; `ConcurrentTransactionsBackoff` 1 ms, `RetryBackoffFn` 1 ms a try, `MetadataMinAge` 10 ms; `ReadCommitted`; `GroupTransactSession`; " +
		"`DisableClientMetrics`; no fetch pools. Through a proxy or over 100 partitions, `MaxBufferedRecords` 2^20; through a proxy, `FetchMaxPartitionBytes` 4 MiB."},
	{binding, "confluent", "`enable.idempotence`, `linger.ms=10` (0 for single records), `queue.buffering.max.kbytes=32768`, `retry.backoff.ms=1`, " +
		"`socket.nagle.disable`, `go.delivery.report.fields=none`, `go.delivery.reports=false` unless the row waits for them; " +
		"`read_committed`, `check.crcs` as the others do, `fetch.queue.backoff.ms=5`."},
	{compat, "confluent", "The confluent program and settings, with the import changed to semel's `compat/kafka`."},
	{sarama, "sarama", "`AsyncProducer`, `Idempotent` (which needs `MaxOpenRequests` 1), `MaxVersion`, `ChannelBufferSize` 4096; in bulk, `Flush.Frequency` 5 ms and " +
		"`Flush.Bytes` 1 MiB; `Retry.Backoff` and `Transaction.Retry.Backoff` 1 ms; `ReadCommitted`, `MaxProcessingTime` 1 s."},
	{java, "", "`-XX:+UseParallelGC -Xmx1g`; `linger.ms=10` (0 for single records), `batch.size` 256 KiB in bulk and else 16 KiB, `retry.backoff.ms=1`, " +
		"the kernel's socket buffers, `enable.metrics.push=false`; `read_committed`, `max.poll.records=5000`. One JVM for each row, run until its compiler is quiet."},
	{streams, "", "As java, with `exactly_once_v2`, one thread, the Processor API, byte-array serdes, a cached in-memory store, and `poll.ms` at most the commit interval."},
}

func programNamed(name string) *program {
	if i := slices.IndexFunc(programs, func(p program) bool { return p.name == name }); i >= 0 {
		return &programs[i]
	}
	return nil
}

func (p *program) onJVM() bool { return p.source == "" }

// build compiles a program, once, and returns its command line.
func (b *bench) build(p *program, classPath string) []string {
	if line, ok := b.built[p.name]; ok {
		return line
	}
	sources, binary := filepath.Join(repository(b.t), "internal", "e2e", "bench", "clients"), filepath.Join(b.dir, p.name)
	line := []string{binary}
	switch source := filepath.Join(sources, p.source); {
	case p.onJVM():
		command(b.t, "javac", "-proc:none", "-d", binary, "-cp", classPath, filepath.Join(sources, "java", "Bench.java"))
		line = []string{"java", "-XX:+UseParallelGC", "-Xmx1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", binary + ":" + classPath, "Bench", p.name}
	case p.name == compat:
		text, err := os.ReadFile(filepath.Join(source, "main.go"))
		require.NoError(b.t, err)
		text = bytes.Replace(text, []byte("confluentinc/confluent-kafka-go/v2/kafka"), []byte("semel/semel/compat/kafka"), 1)
		require.NoError(b.t, os.WriteFile(binary+".go", text, 0o644))
		writeJSON(b.t, binary+".json", map[string]map[string]string{"Replace": {filepath.Join(source, "main.go"): binary + ".go"}})
		command(b.t, "go", "build", "-buildvcs=false", "-overlay", binary+".json", "-o", binary, source)
	default:
		command(b.t, "go", "build", "-buildvcs=false", "-o", binary, source)
	}
	b.built[p.name] = line
	return line
}

// process is a running program, which answers each line of Job with a line of Result.
type process struct {
	cmd    *exec.Cmd
	in     io.Writer
	out    *bufio.Reader
	stderr bytes.Buffer
}

func startProcess(line []string) (*process, error) {
	p := &process{cmd: exec.Command(line[0], line[1:]...)}
	p.cmd.Stderr = &p.stderr
	in, inErr := p.cmd.StdinPipe()
	out, outErr := p.cmd.StdoutPipe()
	p.in, p.out = in, bufio.NewReader(out)
	return p, errors.Join(inErr, outErr, p.cmd.Start())
}

func (p *process) run(j job.Job) (result job.Result, err error) {
	stuck := time.AfterFunc(j.Limit+kafka.Patience/2, func() {
		_ = p.cmd.Process.Signal(syscall.SIGQUIT) // Go and Java both print their stacks
		time.Sleep(time.Second)
		_ = p.cmd.Process.Kill()
	})
	defer stuck.Stop()
	if err = json.NewEncoder(p.in).Encode(j); err == nil {
		err = json.NewDecoder(p.out).Decode(&result)
	}
	if err != nil {
		p.kill()
		err = fmt.Errorf("no result (%w): %.8000s", err, &p.stderr)
	}
	return result, err
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}
