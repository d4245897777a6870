//go:build cgo || semel

package main

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

func assigned(c *kafka.Consumer) int { return len(must(c.Assignment())) }

func pollUntil(done func() bool, consumers ...*kafka.Consumer) {
	until("a rebalance", func() bool {
		for _, c := range consumers {
			c.Poll(5)
		}
		return done()
	})
}

func announce(c *kafka.Consumer, e kafka.Event) error {
	see("callback", e, "had", assigned(c), c.GetRebalanceProtocol(), "lost", c.AssignmentLost())
	return errors.New("discarded")
}

// rebalances counts partitions where it could name them, since members are ordered by random IDs.
func rebalances(keys kafka.ConfigMap) {
	topic := filled("t", 4, 3)
	a, b := newConsumer("g", keys), newConsumer("g", keys)
	check(a.Subscribe(topic, func(c *kafka.Consumer, e kafka.Event) error {
		switch e := e.(type) {
		case kafka.AssignedPartitions:
			if len(e.Partitions) > 0 {
				see("assigned", len(e.Partitions), e.Partitions[0].Offset, "had", assigned(c), c.GetRebalanceProtocol())
			}
		case kafka.RevokedPartitions:
			see("revoked", len(e.Partitions), "had", assigned(c), "lost", c.AssignmentLost())
		}
		return nil
	}))
	for range 12 {
		next(a)
	}
	check(b.Subscribe(topic, nil))
	pollUntil(func() bool { return assigned(a) == 2 && assigned(b) == 2 }, a, b)
	see("the revocation committed", quiet(b), must(b.Committed(must(b.Assignment()), patienceMs))[0].Offset)
	check(b.Close())
	pollUntil(func() bool { return assigned(a) == 4 }, a)
	see("close", a.Close(), committed("g", topic))

	c := newConsumer("own", keys, kafka.ConfigMap{"enable.auto.commit": false})
	check(c.Subscribe(topic, func(c *kafka.Consumer, e kafka.Event) error {
		chosen := list(at(topic, 0, 1))
		_, assigning := e.(kafka.AssignedPartitions)
		switch eager := c.GetRebalanceProtocol() == "EAGER"; {
		case !assigning:
			see("commit in the callback", must(c.Commit()))
		case eager:
			see("wrong call, right call", c.IncrementalAssign(chosen), c.Assign(chosen))
		default:
			see("right call", c.IncrementalAssign(chosen))
		}
		return nil
	}))
	see("the callback's choice wins", next(c), next(c), quiet(c), must(c.Assignment()))
	see("close", c.Close(), committed("own", topic))
}

func overrun() {
	topic := filled("t", 1, 30)
	c := newConsumer("g", kafka.ConfigMap{"session.timeout.ms": 3000, "max.poll.interval.ms": 3000})
	check(c.Subscribe(topic, announce))
	for range 8 { // for longer than the limit in all, on messages that were fetched at once
		next(c)
		time.Sleep(500 * time.Millisecond)
	}
	must(c.Commit())
	see("slow but steady", next(c))
	time.Sleep(6 * time.Second)
	see("overrun", errorOf(c.ReadMessage(patience)))
	see("again from the commit", next(c))
	check(c.Close())
}

// crowd uses one producer, and then one consumer, from many goroutines.
func crowd() {
	const workers, each = 4, 10_000
	topic, p := newTopic("t", workers), newProducer(kafka.ConfigMap{"enable.idempotence": true, "go.delivery.reports": false, "queue.buffering.max.messages": 5000})
	var group sync.WaitGroup
	for w := range int32(workers) {
		group.Go(func() {
			for i := range each {
				until("room", func() bool { return p.Produce(message(topic, w, strconv.Itoa(i)), nil) == nil })
			}
		})
	}
	group.Wait()
	see("flushed", p.Flush(patienceMs))
	p.Close()

	c := newConsumer("g", kafka.ConfigMap{"auto.commit.interval.ms": 5})
	check(c.Subscribe(topic, nil))
	var counts [workers][each]atomic.Int32
	var total, wrong atomic.Int32
	for range workers {
		group.Go(func() {
			for total.Load() < workers*each {
				if m, isMessage := c.Poll(10).(*kafka.Message); isMessage {
					tp := m.TopicPartition
					if counts[tp.Partition][tp.Offset].Add(1) > 1 || string(m.Value) != tp.Offset.String() {
						wrong.Add(1)
					}
					total.Add(1)
				}
			}
		})
	}
	until("every message", func() bool {
		_, _ = c.Commit() // there may be nothing new
		must(c.Position(must(c.Assignment())))
		return total.Load() >= workers*each
	})
	group.Wait()
	see("each once, in the order produced", total.Load(), wrong.Load(), c.Close())
	differs("crowd", committed("g", topic))
}
