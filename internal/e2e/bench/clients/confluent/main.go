// Command confluent runs one benchmark job with confluent-kafka-go. The benchmark builds it a second
// time with the import changed to semel's compat/kafka. Its settings are listed in ../../clients.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/semel/semel/internal/e2e/bench/job"
)

func main() { job.Main(open) }

const timeoutMs = 30_000

type client struct {
	job.Failure
	job        *job.Job
	producer   *kafka.Producer
	consumer   *kafka.Consumer
	unreported sync.WaitGroup
	replies    chan kafka.Event
	polled     map[int32]kafka.TopicPartition // the last record of each partition, in this transaction
}

func open(j *job.Job) (job.Client, error) {
	c := &client{job: j, replies: make(chan kafka.Event, 1), polled: map[int32]kafka.TopicPartition{}}
	if j.Kind != job.Consume {
		if err := c.openProducer(j); err != nil {
			return nil, err
		}
	}
	if j.Kind == job.Produce {
		return c, nil
	}
	return c, c.openConsumer(j)
}

func (c *client) openProducer(j *job.Job) (err error) {
	config := kafka.ConfigMap{
		"bootstrap.servers": strings.Join(j.Brokers, ","), "enable.idempotence": true, "socket.nagle.disable": true,
		"linger.ms": 10, "queue.buffering.max.kbytes": 32 << 10, "retry.backoff.ms": 1, "go.delivery.report.fields": "none",
	}
	switch {
	case j.Call == job.SendSync:
		config["linger.ms"] = 0
	case j.Transactional():
		config["transactional.id"], config["go.delivery.reports"] = j.ID, false // a failure fails the commit
	case j.Call != job.OnDone:
		config["go.delivery.reports"] = false // the binding cannot report failures alone
	}
	if c.producer, err = kafka.NewProducer(&config); err != nil {
		return err
	}
	go c.readReports()
	// Without this the producer learns of the topic, and asks for its ID, only on timers.
	if _, err = c.producer.GetMetadata(&j.Out[0], false, timeoutMs); err != nil || !j.Transactional() {
		return err
	}
	return c.producer.InitTransactions(context.Background())
}

func (c *client) readReports() {
	for event := range c.producer.Events() {
		if report, ok := event.(*kafka.Message); ok {
			c.Note(report.TopicPartition.Error)
			if c.job.Call == job.OnDone {
				c.unreported.Done()
			}
		}
	}
}

func (c *client) openConsumer(j *job.Job) (err error) {
	c.consumer, err = kafka.NewConsumer(&kafka.ConfigMap{
		"bootstrap.servers": strings.Join(j.Brokers, ","), "group.id": j.ID, "isolation.level": "read_committed",
		"enable.auto.commit": false, "auto.offset.reset": "earliest", "socket.nagle.disable": true,
		"check.crcs": true, "fetch.queue.backoff.ms": 5,
	})
	if err != nil {
		return err
	}
	if j.Grouped() {
		return c.consumer.SubscribeTopics(j.In, nil)
	}
	var all []kafka.TopicPartition
	for p := range int32(j.Partitions) {
		all = append(all, kafka.TopicPartition{Topic: &j.In[0], Partition: p, Offset: kafka.OffsetBeginning})
	}
	return c.consumer.Assign(all)
}

func (c *client) produce(key, value []byte, replies chan kafka.Event) error {
	message := kafka.Message{TopicPartition: kafka.TopicPartition{Topic: &c.job.Out[0], Partition: kafka.PartitionAny}, Key: key, Value: value}
	for {
		err := c.producer.Produce(&message, replies)
		if err == nil {
			return nil
		}
		if full, ok := errors.AsType[kafka.Error](err); !ok || full.Code() != kafka.ErrQueueFull {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

func (c *client) Send(_ string, key, value []byte) error {
	if c.job.Call == job.OnDone {
		c.unreported.Add(1)
	}
	return c.produce(key, value, nil)
}

func (c *client) SendSync(_ string, key, value []byte) error {
	if err := c.produce(key, value, c.replies); err != nil {
		return err
	}
	return (<-c.replies).(*kafka.Message).TopicPartition.Error
}

func (c *client) Flush() error {
	for c.producer.Flush(1) > 0 { // a longer wait can outlast the last reply
		continue
	}
	c.unreported.Wait()
	return c.Err()
}

func (c *client) Transact(body func(job.Sender) error) error {
	return errors.Join(c.producer.BeginTransaction(), body(c), c.sendOffsets(), c.producer.CommitTransaction(context.Background()))
}

func (c *client) sendOffsets() error {
	if len(c.polled) == 0 {
		return nil
	}
	var offsets []kafka.TopicPartition
	for _, last := range c.polled {
		last.Offset++
		offsets = append(offsets, last)
	}
	clear(c.polled)
	group, err := c.consumer.GetConsumerGroupMetadata()
	if err != nil {
		return err
	}
	return c.producer.SendOffsetsToTransaction(context.Background(), offsets, group)
}

func (c *client) Poll(ctx context.Context, limit int, visit job.Visit) error {
	for n, waitMs := 0, 0; n < limit && ctx.Err() == nil; {
		switch event := c.consumer.Poll(waitMs).(type) {
		case *kafka.Message:
			at := event.TopicPartition
			if c.producer != nil {
				c.polled[at.Partition] = at
			}
			visit(*at.Topic, at.Partition, event.Key, event.Value, 0)
			n, waitMs = n+1, 0
		case kafka.Error:
			return fmt.Errorf("polling: %w", event)
		case nil:
			if n > 0 {
				return nil
			}
			waitMs = 1
		}
	}
	return nil
}

func (c *client) Close() error {
	if c.producer != nil {
		c.producer.Close()
	}
	if c.consumer != nil {
		return c.consumer.Close()
	}
	return nil
}
