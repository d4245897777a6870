package kerberos_test

import (
	"context"
	"crypto/tls"
	"log"

	"github.com/semel/semel"
	"github.com/semel/semel/contrib/kerberos"
	"github.com/semel/semel/producer"
)

func Example() {
	sasl, err := kerberos.Keytab("billing@EXAMPLE.COM", "/etc/billing.keytab", kerberos.Config{})
	if err != nil {
		log.Fatal(err)
	}
	cluster := semel.Cluster{Brokers: []string{"kafka-1.example.com:9093"}, TLS: &tls.Config{}, SASL: sasl}

	ctx := context.Background()
	p, err := producer.New(ctx, cluster, producer.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close(ctx)
}
