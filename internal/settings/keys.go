package settings

import (
	"cmp"
	"time"
)

func (s *Settings) connectionKeys() []key {
	c := &s.Cluster
	var refresh time.Duration
	metadataAge := millisOrNever(&refresh, -1, maxInt).then(func() { c.MetadataInterval = min(refresh, cmp.Or(c.MetadataInterval, Never)) })
	return []key{
		{"bootstrap.servers metadata.broker.list", text(&s.brokers), 0, "", "Addresses, with commas or spaces between them. The port defaults to 9092. A scheme must match `security.protocol`."},
		{"client.id", text(&c.ClientID), 0, "rdkafka", "The name in the brokers' logs and quotas."},
		{"client.rack", text(&s.Consumer.Rack), 0, "", "Lets a consumer fetch from a follower in this rack."},
		{"client.software.name", text(&c.SoftwareName), 0, "", "Reported to the brokers."},
		{"client.software.version", text(&c.SoftwareVersion), 0, "", "Reported to the brokers."},
		{"broker.address.family", choice(&s.family, "any", "v4", "v6"), 0, "", "Which addresses of a host name are dialled."},
		{"socket.keepalive.enable", boolean(&s.keepAlive), 0, "", "TCP keep-alives. On unless turned off."},
		{"socket.timeout.ms", millis(&c.RequestTimeout, 10, 300_000), 0, "", "The wait for a reply, beyond what the request asks the broker to wait."},
		{"socket.connection.setup.timeout.ms", millis(&c.DialTimeout, 1, maxInt), 0, "", "Bounds a connection's dial and handshakes."},
		{"connections.max.idle.ms", millisOrNever(&c.IdleTimeout, -1, maxInt), 0, "", "A connection that was idle for longer is replaced. 0 or -1: never."},
		{"receive.message.max.bytes", number(&c.MaxResponseBytes, 1000, maxInt), 0, "", "A larger reply is refused."},
		{"retry.backoff.ms", longest(&c.Backoff, 0, 300_000), 0, "", "The first pause between retries."},
		{"reconnect.backoff.ms", longest(&c.Backoff, 0, 3_600_000), 0, "", "The same pause; the longer of the two applies."},
		{"retry.backoff.max.ms", longest(&c.MaxBackoff, 0, 300_000), 0, "", "The longest pause between retries."},
		{"reconnect.backoff.max.ms", longest(&c.MaxBackoff, 0, 3_600_000), 0, "", "The same limit; the longer of the two applies."},
		{"topic.metadata.refresh.interval.ms", metadataAge, 0, "", "How often metadata is reread unasked. 0 or -1: never."},
		{"metadata.max.age.ms", metadataAge, 0, "", "The same interval; the shorter of the two applies."},
		{"topic.metadata.propagation.max.ms", millis(&c.TopicTimeout, 0, 3_600_000), 0, "30000", "How long a topic may be unknown before it counts as missing. A consumer waits at most 3 s unless this is given."},
		{"metadata.recovery.strategy", only("rebootstrap"), 0, "", "The bootstrap addresses are always tried again when the known brokers fail."},
		{"allow.auto.create.topics", boolean(&c.AutoCreateTopics), 0, "", "Lets the brokers create topics that the client names. In compat/kafka it is on for producers."},
	}
}

func (s *Settings) tlsKeys() []key {
	t := &s.tls
	return []key{
		{"security.protocol", choice(&s.protocol, "plaintext", "ssl", "sasl_plaintext", "sasl_ssl"), 0, "", "Turns on TLS, SASL or both. Their keys draw a warning while they are off."},
		{"ssl.ca.location", text(&t.roots.path), 0, "", "A PEM file or a directory of them. Empty or `probe`: the system's roots."},
		{"ssl.ca.pem", text(&t.roots.pem), 0, "", "Trusted certificates, inline."},
		{"ssl.certificate.location", text(&t.chain.path), 0, "", "The client's certificate chain, a PEM file."},
		{"ssl.certificate.pem", text(&t.chain.pem), secret, "", "The same, inline."},
		{"ssl.key.location", text(&t.key.path), secret, "", "The client's private key, a PEM file."},
		{"ssl.key.pem", text(&t.key.pem), secret, "", "The same, inline."},
		{"ssl.key.password", text(&t.password), secret, "", "Decrypts the key: PKCS#8, or OpenSSL's older form."},
		{"enable.ssl.certificate.verification", boolean(&t.verify), 0, "", "False trusts any broker."},
		{"ssl.endpoint.identification.algorithm", s.identification(), 0, "", "`none`, or in a Java file nothing, skips the host name check. The chain is still verified."},
		{"ssl.truststore.type", text(&t.truststoreType), javaOnly, "", "Must be PEM if there is a store."},
		{"ssl.truststore.location", text(&t.truststore), javaOnly, "", "As `ssl.ca.location`."},
		{"ssl.truststore.certificates", text(&t.roots.pem), javaOnly, "", "As `ssl.ca.pem`."},
		{"ssl.keystore.type", text(&t.keystoreType), javaOnly, "", "Must be PEM if there is a store."},
		{"ssl.keystore.location", text(&t.keystore), javaOnly, "", "A PEM file with the key and the chain."},
		{"ssl.keystore.certificate.chain", text(&t.chain.pem), javaOnly | secret, "", "As `ssl.certificate.pem`."},
		{"ssl.keystore.key", text(&t.key.pem), javaOnly | secret, "", "As `ssl.key.pem`."},
		{"ssl.protocol", choice(&t.newest, "TLS", "TLSv1.2", "TLSv1.3"), javaOnly, "", "The newest version to use."},
		{"ssl.enabled.protocols", text(&t.enabled), javaOnly, "", "The versions to use. Those before TLSv1.2 never are."},
	}
}

func (s *Settings) saslKeys() []key {
	a, o := &s.Auth, &s.oidc
	return []key{
		{"sasl.mechanism sasl.mechanisms", value{"PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER", text(&a.Mechanism).set}, 0, "", "Required with a SASL protocol. For GSSAPI, use the native API with contrib/kerberos."},
		{"sasl.username", text(&a.Username), 0, "", "For PLAIN and SCRAM."},
		{"sasl.password", text(&a.Password), secret, "", "For PLAIN and SCRAM."},
		{"sasl.jaas.config", text(&s.jaas), secret, "", "The user and password of a PlainLoginModule or ScramLoginModule."},
		{"sasl.oauthbearer.config", text(&a.OAuthConfig), compatOnly | secret, "", "Passed on in OAuthBearerTokenRefresh."},
		{"sasl.oauthbearer.method", choice(&o.method, "default", "oidc"), 0, "", "`oidc` fetches tokens with client credentials. Otherwise the program sets them."},
		{"sasl.oauthbearer.token.endpoint.url", text(&o.config.TokenURL), secret, "", "For `oidc`."},
		{"sasl.oauthbearer.client.id sasl.oauthbearer.client.credentials.client.id", text(&o.config.ClientID), 0, "", "For `oidc`."},
		{"sasl.oauthbearer.client.secret sasl.oauthbearer.client.credentials.client.secret", text(&o.config.ClientSecret), secret, "", "For `oidc`."},
		{"sasl.oauthbearer.scope", text(&o.scope), 0, "", "For `oidc`."},
		{"sasl.oauthbearer.extensions", text(&o.extensions), secret, "", "For `oidc`: `name=value` pairs for the broker, with commas between them."},
		{"https.ca.location", text(&o.roots.path), 0, "", "As `ssl.ca.location`, for the token endpoint."},
		{"https.ca.pem", text(&o.roots.pem), 0, "", "As `ssl.ca.pem`, for the token endpoint."},
	}
}

func (s *Settings) producerKeys() []key {
	p, d := &s.Producer, &s.delivery
	return []key{
		{"acks request.required.acks", choice(&d.acks, "all", "-1", "0", "1"), topicLevel, "", "Default: all."},
		{"enable.idempotence", boolean(&d.idempotent), 0, "", "On, unless it is turned off or `acks`, `retries` or `max.in.flight` rule it out."},
		{"transactional.id", text(&s.TransactionalID), 0, "", "Turns transactions on."},
		{"transaction.timeout.ms", millis(&s.TransactionTimeout, 1000, maxInt), 0, "", "How long a transaction may stay open. Default: 60000, and 20 s more for its commit."},
		{"message.timeout.ms delivery.timeout.ms", millisOrNever(&p.DeliveryTimeout, 0, maxInt), topicLevel, "300000", "How long a message is retried. 0: no limit. With transactions, at most their timeout."},
		{"request.timeout.ms", millis(&s.Send.AckTimeout, 1, maxInt), topicLevel, "", "How long a leader waits for its replicas. In files it is also the default of `socket.timeout.ms`."},
		{"retries message.send.max.retries", scaled(0, maxInt, func(n int) { s.Send.MaxAttempts = min(n, maxInt-1) + 1 }), compatOnly, "", "How often a batch is sent again. Default: until the timeout."},
		{"max.in.flight.requests.per.connection max.in.flight", number(&s.Send.MaxInFlight, 1, 1_000_000), compatOnly, "", "Produce requests in flight to a broker. More than 5 are never sent."},
		{"partitioner", choice(&d.partitioner, "consistent_random", "consistent", "murmur2_random", "murmur2", "fnv1a_random", "fnv1a", "random"),
			topicLevel | inFiles, "consistent_random", "As in librdkafka. A Java file defaults to `murmur2_random`, which is Java's."},
		{"sticky.partitioning.linger.ms", number(&d.stickyMillis, 0, 900_000), 0, "", "How long keyless messages stay with one partition. Default: until a batch is sent."},
		{"linger.ms queue.buffering.max.ms", fractionalMillis(&p.Linger, 900_000), 0, "", "How long a batch waits for more. Default: only while the connection is busy."},
		{"batch.size", scaled(0, maxInt, func(n int) { p.BatchBytes = min(max(n, 1), 1<<30) }), 0, "", "Limits a batch, before compression."},
		{"batch.num.messages", number(&s.Send.BatchRecords, 1, 1_000_000), compatOnly, "", "Limits a batch's messages."},
		{"message.max.bytes", number(&s.MaxMessageBytes, 1000, 1_000_000_000), 0, "1000000", "Limits a batch. In compat/kafka, Produce refuses a larger message."},
		{"max.request.size", number(&s.MaxMessageBytes, 1, maxInt), javaOnly, "", "Limits a batch."},
		{"compression.type compression.codec", choice(&d.codec, "none", "gzip", "snappy", "lz4", "zstd", "inherit"), topicLevel, "", "Default: none."},
		{"compression.level", number(&d.level, -1, 22), topicLevel, "", "-1 or 0: the codec's default. A level above the codec's highest means that one."},
		{"compression.gzip.level", number(&d.gzipLevel, -1, 9), javaOnly, "", "For gzip."},
		{"compression.lz4.level", number(&d.lz4Level, 1, 17), javaOnly, "", "For lz4."},
		{"compression.zstd.level", number(&d.zstdLevel, -131072, 22), javaOnly, "", "For zstd."},
		{"queue.buffering.max.messages", number(&s.QueueMessages, 0, maxInt), compatOnly, "100000", "Beyond so many unreported messages, Produce gives ErrQueueFull. 0: no limit."},
		{"queue.buffering.max.kbytes", kilobytes(&p.BufferBytes, maxInt), 0, "1048576", "The same for their size."},
		{"buffer.memory", number(&p.BufferBytes, 1024, 1<<31-1), javaOnly, "", "The same, in bytes."},
	}
}

func (s *Settings) consumerKeys() []key {
	c, g := &s.Consumer, &s.group
	return []key{
		{"group.id", text(&c.Group), 0, "", "Required by NewConsumer."},
		{"group.instance.id", text(&c.InstanceID), 0, "", "Makes the member static."},
		{"group.protocol", choice(&g.protocol, "classic", "consumer"), 0, "", "`consumer` is KIP-848."},
		{"group.remote.assignor", text(&c.ServerAssignor), 0, "", "The broker's assignor under KIP-848."},
		{"partition.assignment.strategy", text(&g.strategy), 0, "range,roundrobin", "Of `range`, `roundrobin` and `cooperative-sticky`, or their Java classes. Only a Java file may mix the last with the others."},
		{"session.timeout.ms", millis(&c.SessionTimeout, 1, 3_600_000), 0, "", "Default: 45000."},
		{"heartbeat.interval.ms", millis(&c.HeartbeatInterval, 1, 3_600_000), 0, "", "Default: 1000."},
		{"max.poll.interval.ms", millis(&c.MaxPollInterval, 1, maxInt), 0, "", "Default: 300000."},
		{"auto.offset.reset", choice(&g.reset, "earliest", "smallest", "beginning", "latest", "largest", "end", "error", "none"),
			topicLevel | inFiles, "latest", "Where to start without a committed offset and, in compat/kafka, after one that is out of range."},
		{"enable.auto.commit", boolean(&s.AutoCommit), 0, "", "Default: true."},
		{"auto.commit.interval.ms", millisOrNever(&s.AutoCommitInterval, 0, day), topicLevel, "5000", "0: only on a revocation and on Close."},
		{"enable.auto.offset.store", boolean(&s.AutoStore), 0, "", "Default: true. In files, false selects manual commits."},
		{"isolation.level", choice(&g.isolation, "read_committed", "read_uncommitted"), 0, "", "Default: `read_committed`, in a Java file too."},
		{"enable.partition.eof", boolean(&s.PartitionEOF), compatOnly, "", "Sends PartitionEOF events."},
		{"fetch.min.bytes", number(&c.FetchMinBytes, 0, 100_000_000), 0, "", "A broker holds a fetch until it has so much."},
		{"fetch.wait.max.ms", millis(&c.FetchMaxWait, 0, 300_000), 0, "", "The longest that it holds one."},
		{"fetch.max.wait.ms", millis(&c.FetchMaxWait, 0, maxInt), javaOnly, "", "The same."},
		{"fetch.max.bytes", number(&c.FetchMaxBytes, 0, maxInt), 0, "", "Caps a fetch."},
		{"max.partition.fetch.bytes fetch.message.max.bytes", number(&c.PartitionMaxBytes, 1, maxInt), 0, "", "Caps one partition's share of it."},
		{"queued.max.messages.kbytes", kilobytes(&c.BufferBytes, 2_097_151), 0, "", "Bounds the memory for fetched records."},
		{"check.crcs", boolean(new(bool)), 0, "", "Checksums are always checked."},
	}
}

func (s *Settings) eventKeys() []key {
	g := &s.Go
	return []key{
		{"go.delivery.reports", boolean(&g.DeliveryReports), compatOnly, "true", "Producer. False keeps delivery reports off Events."},
		{"go.delivery.report.fields", value{"key, value, headers, all, none", g.setReportFields}, compatOnly, "key,value", "Producer. What a report carries; `none` saves a copy of each message."},
		{"go.produce.channel.size", number(&g.ProduceChannelSize, 0, 100_000_000), compatOnly, "1000000", "Producer. The capacity of ProduceChannel."},
		{"go.events.channel.size", number(&g.EventsChannelSize, 0, 100_000_000), compatOnly, "1000000", "The capacity of a producer's Events. A consumer's is unbuffered, so that no unread message is committed."},
		{"go.events.channel.enable", boolean(&g.EventsChannel), compatOnly, "", "Consumer. Delivers events on Events in place of Poll."},
		{"go.application.rebalance.enable", boolean(&g.ApplicationRebalance), compatOnly, "", "Consumer. Without a callback, sends rebalances to that channel."},
		{"go.logs.channel.enable", boolean(&g.LogsChannel), compatOnly, "", "Sends logs to Logs, or to the `chan LogEvent` given as `go.logs.channel`, in place of package slog."},
		{"statistics.interval.ms", scaled(0, day, func(n int) { s.StatsInterval = time.Duration(n) * time.Millisecond }), compatOnly, "", "How often a Stats event is sent. 0: never."},
		{"log_level", number(&s.LogLevel, 0, 7), compatOnly, "4", "The least severe syslog level that is logged."},
		{"debug", text(&s.Debug), compatOnly, "", "Any value turns on debug logs."},
	}
}
