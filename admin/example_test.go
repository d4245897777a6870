package admin_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/admin"
)

func ExampleClient_Lag() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	c, err := admin.New(ctx, semel.Cluster{Brokers: []string{"localhost:9092"}})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	lags, err := c.Lag(ctx, "fx-converter")
	if err != nil {
		log.Fatal(err)
	}
	for _, l := range lags {
		if l.Holder != nil {
			fmt.Printf("%q has held %s-%d for %v\n", l.Holder.TransactionalID, l.Topic, l.Partition, time.Since(l.Holder.Since))
		}
	}
}
