//go:build cgo || semel

//nolint:staticcheck // programs still use the deprecated channels
package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

func reports() {
	topic, p := newTopic("t", 2), newProducer(kafka.ConfigMap{"enable.idempotence": true})
	stamp := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	full := &kafka.Message{
		TopicPartition: at(topic, 1, 99), Key: []byte("k"), Value: []byte("v"), Opaque: 7, Timestamp: stamp,
		Headers: []kafka.Header{{Key: "a", Value: []byte("1")}, {Key: "b"}, {Key: "a", Value: []byte{}}},
	}
	check(p.Produce(full, nil))
	full.Key[0], full.Value[0], full.Headers[0].Value[0] = 'X', 'X', 'X'
	report := (<-p.Events()).(*kafka.Message)
	see("report", show(report), report != full, report.Timestamp.IsZero())
	see("null", show(send(p, &kafka.Message{TopicPartition: at(topic, 1, 0)})))
	see("empty", show(send(p, &kafka.Message{TopicPartition: at(topic, 1, 0), Key: []byte{}, Value: []byte{}})))
	see("zero partition", send(p, &kafka.Message{TopicPartition: kafka.TopicPartition{Topic: &topic}, Key: []byte("d")}))

	for _, keys := range []kafka.ConfigMap{{"go.delivery.report.fields": "none"}, {"go.delivery.report.fields": "all"}, {"go.delivery.reports": false}, {"acks": 0}} {
		other := newProducer(keys)
		see("fields", keys, show(send(other, full)))
		other.Close()
	}

	c := newConsumer("g")
	check(c.Assign(list(at(topic, 1, 0), at(newTopic("stamped", 1, "message.timestamp.type", "LogAppendTime"), 0, 0))))
	for range 7 {
		m := next(c)
		see("read", show(m), m.Timestamp.Equal(stamp), m.Timestamp.Before(stamp), *m.TopicPartition.LeaderEpoch)
	}
	send(p, message(prefix+"stamped", 0, "v"))
	see("read", show(next(c)))
	check(c.Close())

	p.ProduceChannel() <- message(topic, 0, "by channel")
	see("channel", show((<-p.Events()).(*kafka.Message)))
	p.ProduceChannel() <- message(topic, 9, "nowhere")
	see("channel", <-p.Events(), p.Flush(patienceMs))
	p.Close()
}

func partitioners() {
	topic := newTopic("t", 7)
	for _, name := range []string{"", "consistent", "consistent_random", "murmur2", "murmur2_random", "fnv1a", "fnv1a_random"} {
		keys := kafka.ConfigMap{"linger.ms": 0}
		if name != "" {
			keys["partitioner"] = name
		}
		all := [][]byte{{0}, {0xff, 0xfe, 0xfd}}
		for i := range 30 {
			all = append(all, fmt.Appendf(nil, "%s%d", strings.Repeat("é", i%5), i))
		}
		if name != "" && name != "consistent_random" {
			all = append(all, []byte{})
		}
		if name != "" && !strings.HasSuffix(name, "random") {
			all = append(all, nil)
		}
		p := newProducer(keys)
		var chosen []int32
		for _, key := range all {
			chosen = append(chosen, send(p, &kafka.Message{TopicPartition: at(topic, kafka.PartitionAny, 0), Key: key}).TopicPartition.Partition)
		}
		see("partitioner", name, chosen)
		p.Close()
	}
}

func refusals() {
	topic := newTopic("t", 1, "max.message.bytes", "1500")
	p := newProducer(kafka.ConfigMap{"message.max.bytes": 2000, "topic.metadata.propagation.max.ms": 500})
	see("no topic", p.Produce(&kafka.Message{}, nil), p.Produce(message("", 0, ""), nil), p.Produce(nil, nil))
	see("partition, before metadata", send(p, message(topic, 5, "v")).TopicPartition.Error)
	see("partition, after", p.Produce(message(topic, 5, "v"), nil))
	see("too large for the topic", send(p, message(topic, 0, strings.Repeat("x", 1964))).TopicPartition.Error)
	see("too large", p.Produce(message(topic, 0, strings.Repeat("x", 1965)), nil).Error())
	see("missing topic", send(p, message(prefix+"missing", kafka.PartitionAny, "v")).TopicPartition)
	see("missing topic again", p.Produce(message(prefix+"missing", kafka.PartitionAny, "v"), nil).Error())
	see("still works", send(p, message(topic, 0, "v")), p.GetFatalError())
	p.Close()

	p = newProducer(kafka.ConfigMap{"enable.idempotence": true})
	see("fatal", p.TestFatalError(kafka.ErrOutOfOrderSequenceNumber, "why"), awaitError(p, kafka.ErrOutOfOrderSequenceNumber))
	see("after it", p.GetFatalError().Error(), p.Produce(message(topic, 0, "v"), nil))
	p.Close()
}

func fullQueue() {
	topic, p := newTopic("t", 1), newProducer(kafka.ConfigMap{"queue.buffering.max.messages": 3, "linger.ms": 100_000, "enable.idempotence": true})
	fill := func() {
		for i := range 4 {
			see("produce", p.Produce(message(topic, 0, fmt.Sprint(i)), nil))
		}
	}
	fill()
	see("queued", p.Len())
	until("the reports", func() bool { return p.Flush(50) == 3 && len(p.Events()) == 3 })
	see("delivered but unread", p.Flush(100))
	for range 3 {
		see("report", <-p.Events())
	}
	see("read", p.Flush(patienceMs))
	fill()
	see("purge", p.Purge(kafka.PurgeQueue), p.Purge(64))
	for range 3 {
		see("report", (<-p.Events()).(*kafka.Message).TopicPartition)
	}
	p.Close()

	p = newProducer(kafka.ConfigMap{"batch.num.messages": 2, "linger.ms": 100_000})
	check(p.Produce(message(topic, 0, "a"), nil))
	see("a full batch does not linger", send(p, message(topic, 0, "b")))
	p.Close()

	p = newProducer(kafka.ConfigMap{"queue.buffering.max.messages": 2, "enable.idempotence": true})
	for i := range 20 {
		p.ProduceChannel() <- message(topic, 0, fmt.Sprint(i))
	}
	for range 20 {
		m := (<-p.Events()).(*kafka.Message)
		see("the channel waits for room", m.TopicPartition, string(m.Value))
	}
	p.Close()
}

func closing() {
	topic, p := newTopic("t", 1), newProducer(kafka.ConfigMap{"linger.ms": 100_000})
	check(p.Produce(message(topic, 0, "v"), nil))
	gone := make(chan kafka.Event)
	check(p.Produce(message(topic, 0, "v"), gone))
	close(gone)
	p.Close()
	p.Close()
	reported := 0
	for range p.Events() {
		reported++
	}
	see("producer", p.IsClosed(), p.Produce(message(topic, 0, "v"), nil), p.Purge(kafka.PurgeQueue), p.BeginTransaction())

	c := newConsumer("g")
	_, stored, err := c.QueryWatermarkOffsets(topic, 0, patienceMs)
	differs("close", reported, stored, err)
	see("consumer", c.Events() == nil, c.Close(), c.Close(), c.IsClosed())
	see("calls", c.Subscribe(topic, nil), c.Assign(nil), errorOf(c.Commit()), errorOf(c.ReadMessage(-1)), errorOf(c.Assignment()), c.Pause(nil))
}

// outage has the test stop the broker at "stop" and start it at "start".
func outage() {
	topic := filled("t", 1, 1)
	p, c := newProducer(kafka.ConfigMap{"message.timeout.ms": 10_000, "reconnect.backoff.max.ms": 200}), newConsumer("g", kafka.ConfigMap{"reconnect.backoff.max.ms": 200})
	tp := newProducer(kafka.ConfigMap{"transactional.id": prefix + "id", "transaction.timeout.ms": 300_000, "reconnect.backoff.max.ms": 200})
	check(c.Assign(list(at(topic, 0, 0))))
	see("before", next(c), send(p, message(topic, 0, "v")), next(c))
	check(tp.InitTransactions(deadline(patience)))
	check(tp.BeginTransaction())
	check(send(tp, message(newTopic("u", 1), 0, "v")).TopicPartition.Error)
	see("stop")
	until("the consumer to notice", func() bool {
		e, isError := c.Poll(100).(kafka.Error)
		return isError && e.Code() == kafka.ErrAllBrokersDown && !e.IsFatal()
	})
	see("down", send(p, message(topic, 0, "lost")).TopicPartition, awaitError(p, kafka.ErrAllBrokersDown), errorOf(p.GetMetadata(&topic, false, 300)))
	see("commit", tp.CommitTransaction(deadline(300*time.Millisecond)), tp.AbortTransaction(deadline(time.Second)))
	see("start")
	see("commit again", tp.CommitTransaction(deadline(patience)))
	until("a delivery", func() bool { return send(p, message(topic, 0, "after")).TopicPartition.Error == nil })
	m := await[*kafka.Message](c)
	see("after", m, string(m.Value))
	p.Close()
	tp.Close()
	check(c.Close())
}
