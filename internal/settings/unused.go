package settings

var ignoredKeys = []key{
	{names: "api.version.* broker.version.fallback broker.address.ttl client.dns.lookup enable.sparse.connections", doc: "Versions are negotiated, and names resolved, for each connection."},
	{names: "socket.nagle.disable socket.send.buffer.bytes socket.receive.buffer.bytes socket.max.fails socket.blocking.max.ms", doc: "The system tunes the sockets."},
	{names: "reconnect.backoff.jitter.ms topic.metadata.refresh.fast.* topic.metadata.refresh.sparse metadata.request.timeout.ms " +
		"metadata.recovery.rebootstrap.trigger.ms coordinator.query.interval.ms fetch.error.backoff.ms", doc: "One backoff paces every retry."},
	{names: "queued.min.messages fetch.queue.backoff.ms message.copy.max.bytes queue.buffering.backpressure.threshold " +
		"consume.callback.max.messages produce.offset.report go.batch.producer", flags: topicLevel, doc: "They tune librdkafka's queues."},
	{names: "log.* enable.random.seed internal.termination.signal enable.metrics.push enabled_events", doc: "They tune librdkafka's runtime."},
	{names: "auto.commit.enable offset.store.path offset.store.sync.interval.ms", flags: topicLevel,
		doc: "Left over from an older consumer. The first does not turn automatic commits off, and draws a warning."},
	{names: "sasl.kerberos.* sasl.oauthbearer.sub.claim.name", doc: "GSSAPI is refused, and tokens are passed on unread."},
	{names: "send.buffer.bytes receive.buffer.bytes max.poll.records max.block.ms default.api.timeout.ms metadata.max.idle.ms " +
		"socket.connection.setup.timeout.max.ms partitioner.adaptive.partitioning.enable partitioner.availability.timeout.ms " +
		"sasl.login.refresh.* sasl.login.retry.* sasl.login.*.timeout.ms metrics.* metric.reporters auto.include.jmx.reporter",
		flags: javaOnly, doc: "They tune the Java client."},
}

const (
	serialization = "org.apache.kafka.common.serialization."
	toPEM         = "JKS and PKCS#12 stores are not read. Convert the store with `openssl pkcs12 -in store.p12 -nodes -out store.pem` " +
		"(a JKS store first with `keytool -importkeystore -deststoretype PKCS12`), and use `ssl.ca.location`, `ssl.certificate.location` and `ssl.key.location`."
)

// An empty value unsets a refused key, and so is accepted.
var refusedKeys = []key{
	{names: "enable.sasl.oauthbearer.unsecure.jwt", value: only("false"), doc: "Unsigned tokens are not made. Set a token from the program, or use `sasl.oauthbearer.method=oidc`."},
	{names: "sasl.oauthbearer.grant.type", value: only("client_credentials"), doc: "No other grant is built in. Set tokens from the program."},
	{names: "sasl.oauthbearer.metadata.authentication.type", value: only("none"), doc: "Cloud metadata services are not asked. Set tokens from the program."},
	{names: "sasl.oauthbearer.assertion.*", doc: "Assertions are not built in. Set tokens from the program."},
	{names: "ssl.crl.location ssl.cipher.suites ssl.curves.list ssl.sigalgs.list ssl.providers ssl.provider ssl.engine.* ssl.ca.certificate.stores " +
		"ssl.keymanager.algorithm ssl.trustmanager.algorithm ssl.secure.random.implementation security.providers",
		doc: "This TLS policy would not be enforced. Remove it to take Go's, or set `Cluster.TLS` in the native API."},
	{names: "ssl.keystore.* ssl.truststore.*", doc: toPEM},
	{names: "plugin.library.paths interceptors *_cb opaque default_topic_conf msg_order_cmp ssl_* test.mock.*", doc: "C code cannot be loaded. Remove the key, and do its work in Go."},
	{names: "interceptor.classes partitioner.class sasl.*.class config.providers config.providers.*", doc: "Java code cannot be loaded. Remove the key, and do its work in Go."},
	{names: "key.serializer value.serializer", value: only(serialization+"StringSerializer", serialization+"ByteArraySerializer"), flags: javaOnly,
		doc: "Keys and values are bytes. Remove the key, and encode them in the program."},
	{names: "key.deserializer value.deserializer", value: only(serialization+"StringDeserializer", serialization+"ByteArrayDeserializer"), flags: javaOnly,
		doc: "Keys and values are bytes. Remove the key, and decode them in the program."},
	{names: "builtin.features", value: value{"any but sasl_gssapi and plugins", hasFeatures}, doc: "It asks for a feature that semel lacks. Remove that one."},
	{names: "group.protocol.type", value: only("consumer"), doc: "Only consumer groups can be joined. Remove the key."},
	{names: "enable.gapless.guarantee", value: only("false"), doc: "A failed message does not stop the producer. Use a transaction for all or nothing."},
	{names: "queuing.strategy", value: only("fifo"), flags: topicLevel, doc: "Messages are always sent in order. Remove the key."},
	{names: "offset.store.method", value: only("broker"), flags: topicLevel, doc: "Offsets are not kept in files. Commit them, or use `LoadOffsets` in the native API."},
	{names: "topic.blacklist", doc: "Topics are not hidden. Narrow the subscription."},
	{names: "exclude.internal.topics", value: only("true"), flags: javaOnly, doc: "Patterns never match internal topics. Subscribe to them by name."},
	{names: "delivery.report.only.error", value: only("false"), doc: "Every message is reported. Skip the successes, or set `go.delivery.reports=false`."},
	{names: "partitioner.ignore.keys", value: only("false"), flags: javaOnly, doc: "Use `partitioner=random`."},
}

func hasFeatures(v string) error {
	for _, feature := range list(v) {
		if err := only("gzip", "snappy", "lz4", "zstd", "ssl", "sasl", "regex", "sasl_plain", "sasl_scram", "sasl_oauthbearer", "http", "oidc").set(feature); err != nil {
			return err
		}
	}
	return nil
}
