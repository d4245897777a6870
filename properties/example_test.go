package properties_test

import (
	"fmt"
	"strings"

	"github.com/semel/semel/properties"
)

func ExampleLoad() {
	config, err := properties.Load("testdata/cloud.properties", properties.Librdkafka)
	if err != nil {
		fmt.Println(err)
		return
	}
	// Next: producer.New(ctx, config.Cluster, config.Producer)
	fmt.Println(config.Cluster.Brokers, config.Cluster.SASL, config.Producer.Linger)
	fmt.Println(config.Foreign)
	// Output:
	// [one.example:9092 two.example:9092] PLAIN 2.5ms
	// [basic.auth.user.info schema.registry.url]
}

func ExampleRead() {
	_, err := properties.Read(strings.NewReader("acks=all\nsession.timeout.ms=30s\n"), "client.properties", properties.Java)
	fmt.Println(err)
	// Output: client.properties:2: session.timeout.ms: must be a whole number from 1 to 3600000, with no unit
}
