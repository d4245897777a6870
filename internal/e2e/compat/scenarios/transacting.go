//go:build cgo || semel

package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// none is the nil context, which the binding allows.
var none context.Context

func deadline(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	time.AfterFunc(patience+d, cancel)
	return ctx
}

func transactional(id string, keys ...kafka.ConfigMap) *kafka.Producer {
	p := newProducer(append(keys, kafka.ConfigMap{"transactional.id": prefix + id})...)
	check(p.InitTransactions(deadline(patience)))
	return p
}

// contents returns what a read_committed consumer finds before a last message, which it adds.
func contents(topic string) (values []string) {
	p, c := newProducer(), newConsumer("reader", kafka.ConfigMap{"enable.auto.commit": false})
	defer p.Close()
	defer c.Close()
	send(p, message(topic, 0, "last"))
	check(c.Assign(list(at(topic, 0, 0))))
	for m := next(c); string(m.Value) != "last"; m = next(c) {
		values = append(values, string(m.Value))
	}
	return values
}

func transactions() {
	topic, plain := newTopic("t", 1, "max.message.bytes", "1500"), newProducer()
	see("not configured", plain.InitTransactions(none), plain.BeginTransaction(), plain.CommitTransaction(none), plain.AbortTransaction(none))
	plain.Close()

	keys := kafka.ConfigMap{"transactional.id": prefix + "id", "message.max.bytes": 2000, "linger.ms": 30_000}
	p, group := newProducer(keys), must(kafka.NewTestConsumerGroupMetadata(prefix+"g"))
	produce := func(value string) error { return p.Produce(message(topic, 0, value), nil) }
	failure := func() error { return (<-p.Events()).(*kafka.Message).TopicPartition.Error }
	see("before init", p.BeginTransaction(), produce("x"))
	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	see("init", p.InitTransactions(cancelled), p.InitTransactions(none))
	see("outside", produce("x"), p.CommitTransaction(none), p.AbortTransaction(none), p.SendOffsetsToTransaction(none, list(at(topic, 0, 1)), group))
	see("empty", p.BeginTransaction(), p.BeginTransaction(), p.SendOffsetsToTransaction(none, list(at(topic, 0, kafka.OffsetInvalid)), group), p.CommitTransaction(none))
	see("commit", p.BeginTransaction(), produce("a"), p.SendOffsetsToTransaction(none, list(at(topic, 0, 1)), group), p.CommitTransaction(none), failure())
	see("offsets", committed("g", topic))
	see("abort", p.BeginTransaction(), produce("x"), p.AbortTransaction(none), failure())
	see("a refused message", p.BeginTransaction(), produce(strings.Repeat("x", 3000)))
	err := p.CommitTransaction(none)
	if differs("refused", err); err != nil {
		check(p.AbortTransaction(none))
	}
	see("goes on", p.BeginTransaction(), produce("b"), p.CommitTransaction(none), failure())

	check(p.BeginTransaction())
	check(produce("x"))
	until("a delivery", func() bool { return p.Flush(10) == 1 && len(p.Events()) == 1 })
	rival := transactional("id")
	see("fenced", failure(), p.CommitTransaction(none), awaitError(p, kafka.ErrFenced))
	see("for good", p.AbortTransaction(none), p.BeginTransaction(), produce("x"), p.GetFatalError())
	p.Close()
	rival.Close()

	p = transactional("other", kafka.ConfigMap{"message.max.bytes": 2000})
	see("a failed message", p.BeginTransaction(), produce(strings.Repeat("x", 1900)), p.CommitTransaction(none), failure())
	see("must be aborted", produce("x"), p.BeginTransaction(), p.AbortTransaction(none))
	p.Close()
	see("contents", contents(topic))
}

// loop reads, writes, aborts, rewinds and commits.
func loop() {
	in, out, p := newTopic("in", 1), newTopic("out", 1), transactional("id")
	check(p.BeginTransaction())
	for i := range 4 {
		send(p, message(in, 0, fmt.Sprint(i)))
	}
	check(p.CommitTransaction(none))
	c := newConsumer("g", kafka.ConfigMap{"enable.auto.commit": false, "enable.partition.eof": true})
	check(c.Subscribe(in, nil))
	copyTwo := func(c *kafka.Consumer) error {
		check(p.BeginTransaction())
		for range 2 {
			send(p, message(out, 0, string(next(c).Value)))
		}
		return p.SendOffsetsToTransaction(none, must(c.Position(must(c.Assignment()))), must(c.GetConsumerGroupMetadata()))
	}
	see("commit", copyTwo(c), p.CommitTransaction(none), committed("g", in))
	see("abort", copyTwo(c), p.AbortTransaction(none), committed("g", in), must(c.Position(must(c.Assignment()))))
	must(c.SeekPartitions(must(c.Committed(must(c.Assignment()), patienceMs))))
	see("again", copyTwo(c), p.CommitTransaction(none), committed("g", in))
	see("past the marker", await[kafka.PartitionEOF](c), must(c.Position(must(c.Assignment()))))

	stale := must(c.GetConsumerGroupMetadata())
	check(c.Close())
	check(p.BeginTransaction())
	send(p, message(out, 0, "zombie"))
	err := p.SendOffsetsToTransaction(none, list(at(in, 0, 5)), stale)
	see("a member that has left", err.(kafka.Error).TxnRequiresAbort(), p.AbortTransaction(none)) //nolint:errorlint // as programs do
	see("contents", contents(out))

	c = newConsumer("careless")
	check(c.Subscribe(in, nil))
	see("with automatic commits left on", copyTwo(c), p.AbortTransaction(none), shut(c))
	differs("aborted work", committed("careless", in))

	c = newConsumer("heedless", kafka.ConfigMap{"enable.auto.commit": false})
	check(c.Subscribe(in, nil))
	check(p.BeginTransaction())
	send(p, message(out, 0, string(next(c).Value)))
	check(c.Unsubscribe())
	pollUntil(func() bool { return assigned(c) == 0 }, c)
	check(c.Subscribe(in, nil))
	see("read twice in one transaction", next(c))
	differs("revoked", p.SendOffsetsToTransaction(none, must(c.Position(must(c.Assignment()))), must(c.GetConsumerGroupMetadata())))
	see("abort", p.AbortTransaction(none), c.Close())
	p.Close()
}

// copier copies PREFIX+"in" to PREFIX+"out" exactly once, until SIGTERM. Its arguments are its ID and its assignor.
func copier() {
	stop, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer cancel()
	p := transactional(os.Args[4], kafka.ConfigMap{"go.delivery.reports": false})
	c := newConsumer("g", kafka.ConfigMap{"enable.auto.commit": false, "session.timeout.ms": 3000, "partition.assignment.strategy": os.Args[5]})
	open := 0
	finish := func() {
		if open == 0 {
			return
		}
		open = 0
		var err error = kafka.NewError(kafka.ErrAssignmentLost, "", false)
		if !c.AssignmentLost() {
			err = p.SendOffsetsToTransaction(none, must(c.Position(must(c.Assignment()))), must(c.GetConsumerGroupMetadata()))
		}
		if err == nil {
			err = p.CommitTransaction(none)
		}
		if err == nil {
			see("committed")
			return
		}
		check(p.AbortTransaction(none))
		rewind(c)
	}
	check(c.Subscribe(prefix+"in", func(*kafka.Consumer, kafka.Event) error {
		finish()
		return nil
	}))
	for stop.Err() == nil {
		m, isMessage := c.Poll(20).(*kafka.Message)
		if isMessage {
			if open++; open == 1 {
				check(p.BeginTransaction())
			}
			check(p.Produce(&kafka.Message{TopicPartition: at(prefix+"out", m.TopicPartition.Partition, 0), Value: m.Value}, nil))
		}
		if !isMessage || open == 50 {
			finish()
		}
	}
	check(c.Close())
	p.Close()
}

func rewind(c *kafka.Consumer) {
	for _, tp := range must(c.Committed(must(c.Assignment()), patienceMs)) {
		if tp.Offset < 0 {
			tp.Offset = kafka.OffsetBeginning
		}
		_ = c.Seek(tp, 0) // it fails only for a partition that has been lost
	}
}
