//go:build cgo || semel

package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"sort"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

func values() {
	for code := kafka.ErrorCode(-199); code < 140; code++ {
		if code < -136 || code >= -1 {
			see("code", int(code), code.String())
		}
	}
	for _, text := range []observation{"earliest", "end", "unset", "stored", "17", 17, int64(-2), kafka.OffsetTail(5), "x", 1.5} {
		offset, err := kafka.NewOffset(text)
		if see("offset", text, err == nil); err == nil {
			see("is", offset, int64(offset))
		}
	}
	failed := at("t", 1, 5)
	failed.Error = kafka.NewError(kafka.ErrFail, "why", true)
	partitions := kafka.TopicPartitions{failed, at("t", 0, kafka.OffsetInvalid), at("s", 2, kafka.OffsetStored)}
	sort.Sort(partitions)
	see("partitions", partitions, kafka.TopicPartition{}, &kafka.Message{}, message("t", kafka.PartitionAny, ""))
	see("events", kafka.AssignedPartitions{Partitions: partitions}, kafka.RevokedPartitions{}, kafka.PartitionEOF(failed),
		kafka.OffsetsCommitted{Offsets: partitions}, kafka.OAuthBearerTokenRefresh{}, kafka.LogEvent{Name: "n", Tag: "t", Level: 3, Message: "m"})
	for _, value := range [][]byte{nil, {}, []byte("a\xff\n"), make([]byte, 65), make([]byte, 66)} {
		see("header", kafka.Header{Key: "k", Value: value})
	}
	see("errors", kafka.NewError(kafka.ErrTimedOutQueue, "", false), kafka.NewError(kafka.ErrMsgTimedOut, "", false), kafka.Error{})
	see("results", kafka.TopicResult{Topic: "t"}, kafka.TopicResult{Topic: "t", Error: kafka.NewError(kafka.ErrFail, "why", false)})
	version, name := kafka.LibraryVersion()
	see("version", version, name)

	m := kafka.ConfigMap{}
	see("set", m.Set("a=b=c"), m.Set("a"), m.SetKey("{topic}.acks", 1), m)
	see("get", must(m.Get("{topic}.acks", 0)), must(m.Get("none", "x")), must(m.Get("a", nil)), errorOf(m.Get("a", 1)))
}

func tryProducer(keys kafka.ConfigMap) error {
	p, err := kafka.NewProducer(&keys)
	if err == nil {
		p.Close()
	}
	return err
}

func tryConsumer(keys kafka.ConfigMap) error {
	c, err := kafka.NewConsumer(&keys)
	if err == nil {
		return c.Close()
	}
	return err
}

func configuration() {
	for _, keys := range []kafka.ConfigMap{
		{}, {"no.such.key": 1}, {"linger.ms": int64(1)}, {"linger.ms": 0.5}, {"linger.ms": "0.5"}, {"linger.ms": ""}, {"client.id": nil},
		{"client.id": ""}, {"client.id": time.Second}, {"acks": "ALL"}, {"acks": 1, "retries": "3"}, {"compression.type": "LZ4", "compression.level": 12},
		{"compression.type": ""}, {"enable.idempotence": "t"}, {"enable.idempotence": "yes"}, {"go.delivery.reports": "false"},
		{"go.events.channel.enable": true}, {"go.batch.producer": true}, {"group.id": "g", "session.timeout.ms": 45000},
		{"default.topic.config": kafka.ConfigMap{"acks": 1}}, {"default.topic.config": kafka.ConfigMap{"client.id": "x"}}, {"topic.acks": 1},
		{"enable.idempotence": true, "acks": 1}, {"enable.idempotence": true, "retries": 0}, {"enable.idempotence": true, "max.in.flight": 6},
		{"transactional.id": "t", "enable.idempotence": false}, {"transactional.id": "t", "message.timeout.ms": 60001}, {"transactional.id": ""},
		{"message.timeout.ms": 0}, {"message.timeout.ms": 10, "linger.ms": 10}, {"message.max.bytes": 999},
		{"security.protocol": "sasl_plaintext", "sasl.mechanisms": "plain", "sasl.username": "u", "sasl.password": "p"},
		{"security.protocol": "SASL_SSL", "sasl.mechanisms": "PLAIN", "sasl.username": "u", "sasl.password": "p"},
		{"security.protocol": "ssl", "ssl.ca.location": "no-such-file"}, {"ssl.truststore.location": "a.jks"}, {"max.poll.records": 1},
		{"api.version.request": true, "socket.nagle.disable": true, "log.connection.close": false, "ssl.cipher.suites": "", "batch.num.messages": 1},
		{"queue.buffering.max.kbytes": 1, "queue.buffering.max.messages": 0, "batch.size": 2000000, "retry.backoff.ms": 2000},
	} {
		see("producer", keys, tryProducer(keys))
	}
	for _, keys := range []kafka.ConfigMap{
		{}, {"acks": 1}, {"go.delivery.reports": true}, {"auto.offset.reset": "Smallest"}, {"auto.offset.reset": "first"},
		{"default.topic.config": kafka.ConfigMap{"auto.offset.reset": "earliest"}}, {"max.poll.interval.ms": 1000}, {"auto.commit.enable": false},
		{"partition.assignment.strategy": "range,cooperative-sticky"}, {"partition.assignment.strategy": "sticky"}, {"group.protocol": "consumer"},
		{"group.protocol": "consumer", "heartbeat.interval.ms": 100}, {"fetch.wait.max.ms": 0, "auto.commit.interval.ms": 0},
	} {
		keys["group.id"] = "g"
		see("consumer", keys, tryConsumer(keys))
	}
	see("no group", tryConsumer(kafka.ConfigMap{}))
	differs("unit", tryProducer(kafka.ConfigMap{"message.timeout.ms": 30 * time.Second}))
	differs("aliases", tryProducer(kafka.ConfigMap{"acks": 1, "request.required.acks": 0}))
}

func administration() {
	ctx, a := context.Background(), must(kafka.NewAdminClient(config()))
	topic := newTopic("old", 2)
	for _, r := range must(a.CreateTopics(ctx, []kafka.TopicSpecification{
		{Topic: topic, NumPartitions: 1, ReplicationFactor: 1},
		{Topic: prefix + "placed", NumPartitions: 2, ReplicaAssignment: [][]int32{{1}, {1}}},
		{Topic: prefix + "wide", NumPartitions: 1, ReplicationFactor: 9},
		{Topic: prefix + "odd", NumPartitions: 1, Config: map[string]string{"no.such": "1"}},
	}, kafka.SetAdminOperationTimeout(patience), kafka.SetAdminRequestTimeout(patience))) {
		see("create", r.Topic, r.Error, strings.Contains(r.Error.Error(), "already exists"))
	}
	see("validate", must(a.CreateTopics(ctx, []kafka.TopicSpecification{{Topic: prefix + "dry", NumPartitions: 1}}, kafka.SetAdminValidateOnly(true))))
	m := must(a.GetMetadata(&topic, false, patienceMs))
	partitions := m.Topics[topic].Partitions
	sort.Slice(partitions, func(i, j int) bool { return partitions[i].ID < partitions[j].ID })
	see("metadata", m.Brokers, len(m.Topics), m.Topics[topic].Error, partitions)
	see("all", must(a.GetMetadata(nil, true, patienceMs)).Topics[topic].Topic)
	see("missing", must(a.GetMetadata(new(prefix+"dry"), false, patienceMs)).Topics[prefix+"dry"].Error)
	see("cluster", must(a.ClusterID(ctx)), must(a.ControllerID(ctx)))
	for _, r := range must(a.DeleteTopics(ctx, []string{topic, prefix + "dry"}, kafka.SetAdminOperationTimeout(patience))) {
		see("delete", r.Topic, r.Error)
	}
	a.Close()
	see("closed", a.IsClosed(), errorOf(a.ClusterID(ctx)), errorOf(a.GetMetadata(nil, true, 1)))

	p := newProducer(kafka.ConfigMap{"statistics.interval.ms": 50, "go.logs.channel.enable": true, "debug": "all", "client.id": "me"})
	send(p, message(newTopic("stats", 1), 0, "v"))
	var stats struct {
		Type     string
		ClientID string `json:"client_id"`
		TxMsgs   int
		Topics   map[string]struct{ Topic string }
		Brokers  map[string]struct{ RTT struct{ Avg int } }
	}
	for timed := false; stats.TxMsgs == 0 || !timed; {
		check(json.Unmarshal([]byte((<-p.Events()).(*kafka.Stats).String()), &stats))
		for _, b := range stats.Brokers {
			timed = timed || b.RTT.Avg > 0
		}
	}
	see("stats", stats.Type, stats.ClientID, stats.TxMsgs, stats.Topics[prefix+"stats"])
	see("name", strings.HasPrefix(p.String(), "me#producer-"))
	p.Close()
}

func tokens() {
	plain := must(kafka.NewProducer(&kafka.ConfigMap{}))
	token := kafka.OAuthBearerToken{TokenValue: "a.b.c", Expiration: time.Now().Add(time.Hour), Principal: "me"}
	see("without OAuth", plain.SetOAuthBearerToken(token), plain.SetOAuthBearerTokenFailure("x"), plain.SetSaslCredentials("u", "p"), plain.Logs() == nil)
	plain.Close()

	c := must(kafka.NewConsumer(&kafka.ConfigMap{
		"group.id": "g", "security.protocol": "sasl_plaintext", "sasl.mechanism": "OAUTHBEARER", "sasl.oauthbearer.config": "scope=x",
	}))
	see("asked", await[kafka.OAuthBearerTokenRefresh](c).Config)
	see("expired", c.SetOAuthBearerToken(kafka.OAuthBearerToken{TokenValue: "a", Expiration: time.Unix(1, 0)}))
	see("reserved", c.SetOAuthBearerToken(kafka.OAuthBearerToken{TokenValue: "a", Expiration: token.Expiration, Extensions: map[string]string{"auth": "x"}}))
	see("failure", c.SetOAuthBearerTokenFailure("no luck"))
	until("the failure", func() bool { return strings.Contains(fmt.Sprint(c.Poll(10)), "no luck") })
	token.Expiration = time.Now().Add(3 * time.Second)
	see("set", c.SetOAuthBearerToken(token))
	see("asked again", await[kafka.OAuthBearerTokenRefresh](c).Config)
	see("close", c.Close())
}

// authentication takes the address of a port that accepts PLAIN, and tokens without a signature.
func authentication() {
	topic, secured := newTopic("t", 1), kafka.ConfigMap{"bootstrap.servers": os.Args[4], "security.protocol": "SASL_PLAINTEXT", "reconnect.backoff.max.ms": 200}
	p := newProducer(secured, kafka.ConfigMap{"sasl.mechanisms": "PLAIN", "sasl.username": "app", "sasl.password": "wrong"})
	reports := make(chan kafka.Event, 1)
	check(p.Produce(message(topic, 0, "v"), reports))
	see("wrong password", awaitError(p, kafka.ErrAuthentication))
	see("a message waits for the right one", p.SetSaslCredentials("app", "right"), (<-reports).(*kafka.Message).TopicPartition)
	p.Close()

	c := newConsumer("g", secured, kafka.ConfigMap{"sasl.mechanisms": "OAUTHBEARER"})
	check(c.Subscribe(topic, nil))
	await[kafka.OAuthBearerTokenRefresh](c)
	expiry, encode := time.Now().Add(time.Hour), base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":"app","exp":%d}`, expiry.Unix())
	check(c.SetOAuthBearerToken(kafka.OAuthBearerToken{TokenValue: encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + ".", Expiration: expiry, Principal: "app"}))
	see("with a token", await[*kafka.Message](c), len(must(must(kafka.NewAdminClientFromConsumer(c)).GetMetadata(&topic, false, patienceMs)).Topics), c.Close())
}
