//go:build cgo || semel

//nolint:staticcheck // programs still use the deprecated channels
package main

import (
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

func committed(group, topic string) []kafka.TopicPartition {
	c := newConsumer(group)
	defer c.Close()
	return must(c.Committed(list(at(topic, 0, 0)), patienceMs))
}

// shut pauses first, since the binding's Close goes on polling and stores what it gets.
func shut(c *kafka.Consumer) error {
	check(c.Pause(must(c.Assignment())))
	return c.Close()
}

func storedOffsets() {
	topic := filled("t", 1, 10)
	first := list(at(topic, 0, kafka.OffsetStored))
	c := newConsumer("auto")
	see("nothing yet", errorOf(c.Commit()), must(c.Position(first)), committed("auto", topic), c.GetRebalanceProtocol())
	check(c.Subscribe(topic, nil))
	m := next(c)
	see("what was handed out, not fetched", m, next(c), must(c.Position(first)), must(c.Commit()), errorOf(c.Commit()))
	see("no storing by hand", errorOf(c.StoreMessage(m)))
	see("close commits", next(c), shut(c), committed("auto", topic))

	c = newConsumer("auto", kafka.ConfigMap{"auto.commit.interval.ms": 100})
	check(c.Subscribe(topic, nil))
	see("resumes", next(c))
	until("the timer", func() bool { return committed("auto", topic)[0].Offset == 4 })
	see("event", await[kafka.OffsetsCommitted](c).Error)
	check(c.Close())

	c = newConsumer("hasty")
	check(c.Subscribe(topic, nil))
	differs("unread at close", next(c), c.Close(), committed("hasty", topic))

	c = newConsumer("manual", kafka.ConfigMap{"enable.auto.commit": false, "enable.auto.offset.store": false})
	see("unassigned", errorOf(c.StoreOffsets(list(at(topic, 0, 1)))))
	check(c.Assign(first))
	m = next(c)
	see("not stored", errorOf(c.Commit()), must(c.Assignment()))
	see("store adds one", must(c.StoreMessage(m)), must(c.Commit()))
	see("offsets do not", must(c.StoreOffsets(list(at(topic, 0, 5), at(topic, 8, 5)))), must(c.Commit()))
	see("an older one is not committed", must(c.StoreOffsets(list(at(topic, 0, 3)))), errorOf(c.Commit()))
	see("commit adds one", must(c.CommitMessage(next(c))), committed("manual", topic))
	noted := at(topic, 0, 7)
	noted.Metadata = new("note")
	see("with metadata", must(c.CommitOffsets(list(noted))), *committed("manual", topic)[0].Metadata)
	see("nothing to commit", errorOf(c.CommitOffsets(list(at(topic, 0, kafka.OffsetInvalid)))))
	must(c.StoreOffsets(list(at(topic, 0, 9))))
	see("released", c.Unassign(), errorOf(c.StoreMessage(m)), c.Close(), committed("manual", topic))

	c = newConsumer("assigned")
	check(c.Assign(first))
	see("without a group's help", next(c), shut(c), committed("assigned", topic))
}

func quiet(c *kafka.Consumer) error { return errorOf(c.ReadMessage(300 * time.Millisecond)) }

func seekAndPause() {
	topic := filled("t", 1, 10)
	c := newConsumer("g", kafka.ConfigMap{"enable.partition.eof": true, "enable.auto.commit": false})
	all := list(at(topic, 0, 0))
	must(c.CommitOffsets(list(at(topic, 0, 4))))
	for _, start := range []kafka.Offset{0, 6, kafka.OffsetBeginning, kafka.OffsetStored, kafka.OffsetInvalid, kafka.OffsetTail(2), 99} {
		check(c.Assign(list(at(topic, 0, start))))
		see("assign", start, next(c))
	}
	for _, to := range []kafka.Offset{7, 2, kafka.OffsetBeginning, kafka.OffsetTail(3)} {
		see("seek", to, c.Seek(at(topic, 0, to), 0), must(c.Position(all)), next(c), must(c.Position(all)))
	}
	see("seek elsewhere", c.Seek(at(topic, 3, 0), 0), must(c.SeekPartitions(list(at(topic, 0, 1)))))
	differs("commit after seek", errorOf(c.Commit()))
	see("pause", next(c), c.Pause(all), quiet(c), c.Resume(all), next(c))
	see("a pause outlasts an assignment", c.Pause(all), c.Assign(list(at(topic, 0, 8))), quiet(c), c.Resume(all), next(c))
	see("end", await[kafka.PartitionEOF](c), c.Poll(200), must(c.Position(all)))
	low, high, err := c.GetWatermarkOffsets(topic, 0)
	see("watermarks", low, high, err)
	check(c.Assign(list(at(topic, 0, kafka.OffsetEnd))))
	see("at the end", await[kafka.PartitionEOF](c), must(c.Position(all)))
	later := kafka.Offset(time.Now().Add(time.Hour).UnixMilli())
	see("times", must(c.OffsetsForTimes(list(at(topic, 0, 1)), patienceMs)), must(c.OffsetsForTimes(list(at(topic, 0, later)), patienceMs)))
	see("incremental", c.IncrementalAssign(all), c.IncrementalUnassign(all), c.IncrementalUnassign(all), c.IncrementalAssign(all), next(c))
	check(c.Close())

	c = newConsumer("strict", kafka.ConfigMap{"auto.offset.reset": "error"})
	check(c.Assign(list(at(topic, 0, kafka.OffsetStored))))
	see("no offset", errorOf(c.ReadMessage(patience)), c.Close())
	c = newConsumer("strict", kafka.ConfigMap{"auto.offset.reset": "error"})
	check(c.Assign(list(at(topic, 0, 99))))
	see("out of range", errorOf(c.ReadMessage(patience)), c.Close())
}

func subscriptions() {
	filled("match-1", 1, 1)
	filled("other", 1, 1)
	c := newConsumer("g")
	see("bad", c.SubscribeTopics(nil, nil), c.Subscribe("^(", nil))
	check(c.Subscribe("^"+prefix+"match-.*", announce))
	see("pattern", next(c), quiet(c), must(c.Subscription()))
	check(c.Unsubscribe())
	pollUntil(func() bool { return assigned(c) == 0 }, c)
	see("unsubscribed", must(c.Subscription()), quiet(c), committed("g", prefix+"match-1"))
	check(c.Assign(list(at(prefix+"other", 0, 0))))
	see("then assigned", next(c), c.Close())

	c = newConsumer("late", kafka.ConfigMap{"topic.metadata.refresh.interval.ms": 200})
	check(c.Subscribe(prefix+"late", nil))
	see("missing", errorOf(c.ReadMessage(patience)))
	filled("late", 1, 1)
	see("the subscription stands", await[*kafka.Message](c), c.Close())

	c = must(kafka.NewConsumer(config(kafka.ConfigMap{"group.id": prefix + "modern", "group.protocol": "consumer", "auto.offset.reset": "earliest"})))
	check(c.Subscribe(prefix+"other", nil))
	see("KIP-848", next(c), c.GetRebalanceProtocol(), c.Close(), committed("modern", prefix+"other"))
}

func channels() {
	topic := filled("t", 1, 10)
	c := newConsumer("g", kafka.ConfigMap{"go.events.channel.enable": true, "go.application.rebalance.enable": true, "enable.partition.eof": true})
	check(c.Subscribe(topic, nil))
	see("asked", <-c.Events(), must(c.Assignment()))
	check(c.Assign(list(at(topic, 0, 7))))
	see("events", <-c.Events(), <-c.Events(), <-c.Events(), must(c.Commit()), <-c.Events())
	check(c.Unsubscribe())
	see("asked", <-c.Events(), c.Unassign(), c.Close())
	for range c.Events() {
		continue
	}

	c = newConsumer("unread", kafka.ConfigMap{"go.events.channel.enable": true})
	check(c.Subscribe(topic, nil))
	see("one read", <-c.Events())
	until("the buffer to fill", func() bool { return len(c.Events()) == min(9, cap(c.Events())) })
	differs("channel", c.Close(), committed("unread", topic))

	c = newConsumer("polled", kafka.ConfigMap{"go.application.rebalance.enable": true})
	check(c.Subscribe(topic, nil))
	var event kafka.Event
	until("an event", func() bool {
		event = c.Poll(100)
		return event != nil
	})
	see("Poll returns no rebalance", event, c.Close())
}
