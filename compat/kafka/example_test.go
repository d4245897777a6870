package kafka_test

import (
	"fmt"
	"log"
	"time"

	"github.com/semel/semel/compat/kafka"
)

func ExampleProducer() {
	p, err := kafka.NewProducer(&kafka.ConfigMap{"bootstrap.servers": "localhost:9092"})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	topic, reports := "payments", make(chan kafka.Event)
	err = p.Produce(&kafka.Message{
		TopicPartition: kafka.TopicPartition{Topic: &topic, Partition: kafka.PartitionAny},
		Key:            []byte("account-17"), Value: []byte("12.50"),
	}, reports)
	if err == nil {
		err = (<-reports).(*kafka.Message).TopicPartition.Error
	}
	fmt.Println(err)
}

func ExampleConsumer() {
	c, err := kafka.NewConsumer(&kafka.ConfigMap{"bootstrap.servers": "localhost:9092", "group.id": "report"})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	for err = c.Subscribe("payments", nil); err == nil; {
		var m *kafka.Message
		if m, err = c.ReadMessage(time.Minute); err == nil {
			fmt.Printf("%v %q\n", m, m.Value)
		}
	}
	fmt.Println(err)
}
