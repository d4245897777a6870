//go:build cgo || semel

// Scenarios is a program written for confluent-kafka-go that prints what it observes. The tests
// build it twice, once with that import rewritten, and compare what the two print.
//
//	scenarios NAME BROKERS PREFIX [ARG]
package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

var scenarios = map[string]func(){
	"values": values, "configuration": configuration, "admin": administration, "tokens": tokens,
	"reports": reports, "partitioners": partitioners, "refusals": refusals, "queue": fullQueue, "closing": closing,
	"offsets": storedOffsets, "seek": seekAndPause, "subscriptions": subscriptions, "channels": channels, "overrun": overrun,
	"eager":        func() { rebalances(kafka.ConfigMap{}) },
	"cooperative":  func() { rebalances(kafka.ConfigMap{"partition.assignment.strategy": "cooperative-sticky"}) },
	"transactions": transactions, "loop": loop, "outage": outage, "copier": copier,
	"authentication": authentication, "crowd": crowd,
}

// prefix begins every topic, group and transactional ID, and is left out of what is printed.
var brokers, prefix string

const (
	patience   = time.Minute
	patienceMs = int(patience / time.Millisecond)
)

func main() {
	brokers, prefix = os.Args[2], os.Args[3]
	scenarios[os.Args[1]]()
}

// observation is whatever fmt can print.
type observation = any //nolint:forbidigo // see above

// see prints what must be the same in both builds.
func see(label string, seen ...observation) {
	line := label + ":"
	for _, s := range seen {
		if err, isError := s.(error); isError {
			s = describe(err)
		} else if keys, isConfig := s.(kafka.ConfigMap); isConfig {
			s = map[string]kafka.ConfigValue(keys) // semel's would hide its secrets
		}
		line += fmt.Sprint(" ", s)
	}
	fmt.Println(strings.ReplaceAll(line, prefix, ""))
}

// differs prints what differs on purpose. The tests know what each build must say.
func differs(label string, seen ...observation) { see("differs "+label, seen...) }

func describe(err error) string {
	e := err.(kafka.Error) //nolint:errorlint // programs rely on this
	text := e.Code().String()
	for _, flag := range []struct {
		set  bool
		name string
	}{{e.IsFatal(), "fatal"}, {e.IsRetriable(), "retriable"}, {e.TxnRequiresAbort(), "abort"}, {e.IsTimeout(), "timeout"}} {
		if flag.set {
			text += " +" + flag.name
		}
	}
	return "<" + text + ">"
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func until(what string, done func() bool) {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			panic("gave up waiting for " + what)
		}
	}
}

func config(layers ...kafka.ConfigMap) *kafka.ConfigMap {
	merged := kafka.ConfigMap{"bootstrap.servers": brokers}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return &merged
}

func newProducer(keys ...kafka.ConfigMap) *kafka.Producer {
	return must(kafka.NewProducer(config(keys...)))
}

func newConsumer(group string, keys ...kafka.ConfigMap) *kafka.Consumer {
	return must(kafka.NewConsumer(config(append([]kafka.ConfigMap{{
		"group.id": prefix + group, "auto.offset.reset": "earliest", "auto.commit.interval.ms": 3_600_000,
		"heartbeat.interval.ms": 100, "fetch.wait.max.ms": 50,
	}}, keys...)...)))
}

// newTopic returns once every partition is served.
func newTopic(name string, partitions int, settings ...string) string {
	p := newProducer(kafka.ConfigMap{"topic.metadata.refresh.interval.ms": 100})
	defer p.Close()
	spec := kafka.TopicSpecification{Topic: prefix + name, NumPartitions: partitions, ReplicationFactor: 1, Config: map[string]string{}}
	for pair := range slices.Chunk(settings, 2) {
		spec.Config[pair[0]] = pair[1]
	}
	result := must(must(kafka.NewAdminClientFromProducer(p)).CreateTopics(context.Background(), []kafka.TopicSpecification{spec}))
	if result[0].Error.Code() != kafka.ErrNoError {
		panic(result[0].Error)
	}
	for i := range int32(partitions) {
		until("a leader", func() bool {
			_, _, err := p.QueryWatermarkOffsets(spec.Topic, i, 1000)
			return err == nil
		})
	}
	return spec.Topic
}

func at(topic string, partition int32, offset kafka.Offset) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: &topic, Partition: partition, Offset: offset}
}

func list(partitions ...kafka.TopicPartition) []kafka.TopicPartition { return partitions }

func message(topic string, partition int32, value string) *kafka.Message {
	return &kafka.Message{TopicPartition: at(topic, partition, 0), Value: []byte(value)}
}

// send produces a message and returns its report.
func send(p *kafka.Producer, m *kafka.Message) *kafka.Message {
	report := make(chan kafka.Event)
	check(p.Produce(m, report))
	return (<-report).(*kafka.Message)
}

// filled returns a topic in which each partition has the values "0" to n-1.
func filled(name string, partitions, n int) string {
	topic, p := newTopic(name, partitions), newProducer(kafka.ConfigMap{"go.delivery.reports": false, "enable.idempotence": true})
	defer p.Close()
	for i := range partitions * n {
		check(p.Produce(message(topic, int32(i/n), fmt.Sprint(i%n)), nil))
	}
	until("a flush", func() bool { return p.Flush(100) == 0 })
	return topic
}

func next(c *kafka.Consumer) *kafka.Message { return must(c.ReadMessage(patience)) }

// await polls until an event of one type comes, and drops the others.
func await[E kafka.Event](c *kafka.Consumer) (event E) {
	until(fmt.Sprintf("%T", event), func() (found bool) {
		event, found = c.Poll(0).(E)
		return found
	})
	return event
}

// awaitError reads a producer's events until one has the code.
func awaitError(p *kafka.Producer, code kafka.ErrorCode) error {
	for {
		if e, isError := (<-p.Events()).(kafka.Error); isError && e.Code() == code {
			return e
		}
	}
}

func show(m *kafka.Message) string {
	return fmt.Sprintf("%v key=%#v value=%#v headers=%v %v opaque=%v", m.TopicPartition, m.Key, m.Value, m.Headers, m.TimestampType, m.Opaque)
}
