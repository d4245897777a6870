// Command sarama runs one benchmark job with sarama. Its settings are listed in ../../clients.go.
package main

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/semel/semel/internal/e2e/bench/job"
)

func main() { job.Main(open) }

type client struct {
	job        *job.Job
	client     sarama.Client
	producer   sarama.AsyncProducer
	unreported sync.WaitGroup
	group      sarama.ConsumerGroup
	claims     chan sarama.ConsumerGroupClaim
	member     *sarama.ConsumerGroupMetadata
	partitions []<-chan *sarama.ConsumerMessage
	turn       int
	polled     map[int32]int64 // the next offsets, in this transaction
}

func configure(j *job.Job) *sarama.Config {
	config := sarama.NewConfig()
	config.Version, config.ChannelBufferSize, config.Metadata.Full = sarama.MaxVersion, 4096, false
	config.Consumer.IsolationLevel, config.Consumer.Offsets.Initial = sarama.ReadCommitted, sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable, config.Consumer.MaxProcessingTime = false, time.Second
	config.Producer.Idempotent, config.Producer.RequiredAcks, config.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	config.Producer.Retry.Backoff, config.Producer.Retry.Max = time.Millisecond, 100
	config.Producer.Return.Successes = !j.Transactional()
	if !j.Prompt() {
		config.Producer.Flush.Frequency, config.Producer.Flush.Bytes = 5*time.Millisecond, 1<<20
	}
	if j.Transactional() {
		config.Producer.Transaction.ID = j.ID
		config.Producer.Transaction.Retry.Backoff, config.Producer.Transaction.Retry.Max = time.Millisecond, 10_000
	}
	return config
}

func open(j *job.Job) (_ job.Client, err error) {
	c := &client{job: j, polled: map[int32]int64{}}
	if c.client, err = sarama.NewClient(j.Brokers, configure(j)); err != nil {
		return nil, err
	}
	if j.Kind == job.Consume {
		return c, c.assign()
	}
	if c.producer, err = sarama.NewAsyncProducerFromClient(c.client); err != nil {
		return nil, err
	}
	go func() {
		for range c.producer.Successes() {
			c.unreported.Done()
		}
	}()
	go func() {
		for failure := range c.producer.Errors() {
			panic(failure)
		}
	}()
	if j.Grouped() {
		return c, c.join()
	}
	return c, nil
}

func (c *client) assign() error {
	consumer, err := sarama.NewConsumerFromClient(c.client)
	if err != nil {
		return err
	}
	for p := range int32(c.job.Partitions) {
		partition, err := consumer.ConsumePartition(c.job.In[0], p, sarama.OffsetOldest)
		if err != nil {
			return err
		}
		c.partitions = append(c.partitions, partition.Messages())
	}
	return nil
}

// join gives the group its own connections, so that a waiting fetch holds up no write.
func (c *client) join() (err error) {
	if c.group, err = sarama.NewConsumerGroup(c.job.Brokers, c.job.ID, configure(c.job)); err != nil {
		return err
	}
	c.claims = make(chan sarama.ConsumerGroupClaim)
	ended := make(chan error, 1)
	go func() { ended <- c.group.Consume(context.Background(), c.job.In, c) }()
	for range c.job.Partitions {
		select {
		case claim := <-c.claims:
			c.partitions = append(c.partitions, claim.Messages())
		case err := <-ended:
			return errors.Join(errors.New("the group session ended"), err)
		}
	}
	return nil
}

func (c *client) Setup(session sarama.ConsumerGroupSession) error {
	c.member = sarama.NewConsumerGroupMetadataFromSession(session, c.job.ID, nil)
	return nil
}

func (c *client) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	c.claims <- claim
	<-session.Context().Done()
	return nil
}

func (*client) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (c *client) Send(topic string, key, value []byte) error {
	if !c.job.Transactional() {
		c.unreported.Add(1)
	}
	c.producer.Input() <- &sarama.ProducerMessage{Topic: topic, Key: sarama.ByteEncoder(key), Value: sarama.ByteEncoder(value)}
	return nil
}

func (c *client) SendSync(topic string, key, value []byte) error {
	return errors.Join(c.Send(topic, key, value), c.Flush())
}

func (c *client) Flush() error {
	c.unreported.Wait()
	return nil
}

func (c *client) Transact(body func(job.Sender) error) error {
	return errors.Join(c.producer.BeginTxn(), body(c), c.sendOffsets(), c.producer.CommitTxn())
}

func (c *client) sendOffsets() error {
	if len(c.polled) == 0 {
		return nil
	}
	var offsets []*sarama.PartitionOffsetMetadata
	for partition, next := range c.polled {
		offsets = append(offsets, &sarama.PartitionOffsetMetadata{Partition: partition, Offset: next, LeaderEpoch: -1})
	}
	clear(c.polled)
	return c.producer.AddOffsetsToTxnWithGroupMetadata(map[string][]*sarama.PartitionOffsetMetadata{c.job.In[0]: offsets}, c.member)
}

// Poll takes from the partitions' channels in turn, and waits on all of them only if all are empty.
func (c *client) Poll(ctx context.Context, limit int, visit job.Visit) error {
	n := 0
	take := func(m *sarama.ConsumerMessage) {
		if n++; c.group != nil {
			c.polled[m.Partition] = m.Offset + 1
		}
		visit(m.Topic, m.Partition, m.Key, m.Value, 0)
	}
	for {
		for range c.partitions {
			c.turn = (c.turn + 1) % len(c.partitions)
			for range min(limit-n, len(c.partitions[c.turn])) {
				take(<-c.partitions[c.turn])
			}
			if n == limit {
				break
			}
		}
		if n > 0 {
			return nil
		}
		cases := []reflect.SelectCase{{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(ctx.Done())}}
		for _, messages := range c.partitions {
			cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(messages)})
		}
		chosen, message, ok := reflect.Select(cases)
		if chosen == 0 {
			return nil
		} else if !ok {
			return errors.New("a partition's consumer stopped")
		}
		take(message.Interface().(*sarama.ConsumerMessage))
	}
}

// Close leaves the rest to the end of the process: a sarama consumer first waits out its fetch.
func (c *client) Close() error { return c.client.Close() }
