import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.management.ManagementFactory;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * Runs benchmark jobs, one for each line of input, with the Java client or, given the argument "streams",
 * with Kafka Streams. It follows the Go package job. Its settings are listed in ../../clients.go.
 */
public final class Bench {
    static final VarHandle WORDS = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);

    final JsonNode job;
    final String id, in, out;
    final int count, perTxn, size, span;
    final long interval;
    final byte[] pool;
    final byte[][] keys;
    final Map<String, Object> result = new HashMap<>();
    long[] before;
    int timed;
    volatile boolean over;
    volatile Exception failure;

    public static void main(String[] args) {
        var json = new ObjectMapper();
        try (var lines = new BufferedReader(new InputStreamReader(System.in))) {
            for (String line; (line = lines.readLine()) != null; ) {
                System.out.println(json.writeValueAsString(new Bench(json.readTree(line)).run(args[0])));
            }
        } catch (Exception e) {
            e.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    Bench(JsonNode job) throws Exception {
        this.job = job;
        id = job.get("ID").asText();
        in = job.get("In").path(0).asText();
        out = job.get("Out").path(0).asText();
        count = job.get("Count").asInt();
        perTxn = job.get("PerTxn").asInt();
        size = job.get("Size").asInt();
        span = job.get("Span").asInt();
        interval = job.get("Interval").asLong();
        pool = Files.readAllBytes(Path.of(job.get("DataFile").asText()));
        keys = new byte[job.get("Keys").asInt()][];
        Arrays.setAll(keys, k -> ByteBuffer.allocate(8).putLong(k).array());
    }

    Map<String, Object> run(String client) throws Exception {
        switch (client.equals("streams") ? client : job.get("Kind").asText()) {
            case "produce" -> produce();
            case "consume" -> consume();
            case "pipe" -> loop();
            case "streams" -> streams();
            default -> throw new IllegalArgumentException("cannot run " + job);
        }
        if (failure != null) throw failure;
        String status = Files.readString(Path.of("/proc/self/status"));
        result.put("Peak", Long.parseLong(status.split("VmHWM:\\s*")[1].split(" ")[0]) << 10);
        result.put("Timed", timed);
        return result;
    }

    long[] usage() {
        long wall = System.nanoTime(), brokers = 0;
        for (JsonNode pid : job.get("BrokerPIDs")) brokers += cpu(ProcessHandle.of(pid.asLong()).orElseThrow());
        return new long[] {wall, cpu(ProcessHandle.current()), brokers,
            ManagementFactory.getCompilationMXBean().getTotalCompilationTime() * 1_000_000};
    }

    static long cpu(ProcessHandle process) {
        return process.info().totalCpuDuration().orElseThrow().toNanos();
    }

    void start() {
        before = usage();
        before[0] = System.nanoTime();
        long limit = job.get("Limit").asLong();
        if (limit > 0) CompletableFuture.delayedExecutor(limit, java.util.concurrent.TimeUnit.NANOSECONDS).execute(() -> over = true);
    }

    void stop() {
        long[] now = usage();
        String[] names = {"Wall", "CPU", "BrokerCPU", "Compiling"};
        for (int i = 0; i < now.length; i++) result.put(names[i], now[i] - before[i]);
    }

    boolean more() {
        return timed < count && !over;
    }

    Map<String, Object> config(Map<String, Object> settings) {
        var config = new HashMap<>(settings);
        var brokers = new ArrayList<String>();
        job.get("Brokers").forEach(broker -> brokers.add(broker.asText()));
        config.putAll(Map.of("bootstrap.servers", brokers, "enable.metrics.push", false, "retry.backoff.ms", 1,
            "send.buffer.bytes", -1, "receive.buffer.bytes", -1));
        return config;
    }

    /** Batches are allocated whole, so they are large only where they fill. */
    Map<String, Object> batching() {
        boolean sync = job.get("Call").asText().equals("SendSync");
        boolean small = sync || perTxn > 0 || interval > 0 && interval < 100_000_000;
        return Map.of("linger.ms", sync ? 0 : 10, "batch.size", small ? 16 << 10 : 256 << 10);
    }

    Producer<byte[], byte[]> producer(boolean transactional) {
        var config = config(batching());
        if (transactional) config.put("transactional.id", id);
        var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
        if (transactional) producer.initTransactions();
        return producer;
    }

    Consumer<byte[], byte[]> consumer() {
        var config = config(Map.of("group.id", id, "isolation.level", "read_committed", "enable.auto.commit", false,
            "auto.offset.reset", "earliest", "max.poll.records", perTxn > 0 ? perTxn : 5000));
        return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    ProducerRecord<byte[], byte[]> record(int i) {
        int v = i * (size | 1) & (span - 1);
        return new ProducerRecord<>(out, keys[i % keys.length], Arrays.copyOfRange(pool, v, v + size));
    }

    void produce() throws Exception {
        try (var producer = producer(perTxn > 0)) {
            int first = send(producer, 0, Math.min(count, 20));
            start();
            int last = send(producer, first, first + count);
            stop();
            timed = last - first;
            result.put("Counts", List.of(last));
        }
    }

    int send(Producer<byte[], byte[]> producer, int i, int last) throws Exception {
        boolean sync = job.get("Call").asText().equals("SendSync");
        var latencies = new ArrayList<Long>();
        Callback callback = (metadata, e) -> {
            if (e != null) failure = e;
        };
        do {
            if (perTxn > 0) {
                producer.beginTransaction();
                for (int n = 0; n < perTxn; n++) producer.send(record(i++));
                producer.commitTransaction();
            } else if (sync) {
                long began = System.nanoTime();
                producer.send(record(i++)).get();
                latencies.add(System.nanoTime() - began);
            } else {
                producer.send(record(i++), callback);
            }
        } while (i < last && !over);
        producer.flush();
        if (sync) {
            Collections.sort(latencies);
            result.put("P50", latencies.get(latencies.size() / 2));
            result.put("P99", latencies.get(latencies.size() * 99 / 100));
        }
        return i;
    }

    static long fold(long h, byte[] b) {
        int i = 0;
        for (; i + 8 <= b.length; i += 8) h = Long.rotateLeft(h, 5) + (long) WORDS.get(b, i);
        for (; i < b.length; i++) h = Long.rotateLeft(h, 5) + (b[i] & 0xff);
        return h;
    }

    void consume() {
        int[] counts = new int[job.get("Partitions").asInt()];
        long sum = 0;
        var consumer = consumer();
        consumer.assign(java.util.stream.IntStream.range(0, counts.length).mapToObj(p -> new TopicPartition(in, p)).toList());
        while (more()) {
            for (var r : consumer.poll(Duration.ofMillis(100))) {
                if (timed++ == 0) start();
                counts[r.partition()]++;
                long h = fold(fold(r.value().length, r.key()), r.value()) * 0x9e3779b97f4a7c15L;
                sum += h ^ h >>> 32;
            }
        }
        stop();
        consumer.close(org.apache.kafka.clients.consumer.CloseOptions.timeout(Duration.ZERO));
        result.put("Counts", counts);
        result.put("Sum", new BigInteger(Long.toUnsignedString(sum)));
    }

    void loop() {
        try (var producer = producer(true); var consumer = consumer()) {
            consumer.subscribe(List.of(in));
            while (more()) {
                var records = consumer.poll(Duration.ofMillis(100));
                if (records.isEmpty()) continue;
                if (timed == 0) start();
                long due = System.nanoTime() + interval;
                var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
                producer.beginTransaction();
                while (true) {
                    for (var r : records) producer.send(new ProducerRecord<>(out, r.key(), r.value()));
                    timed += records.count();
                    offsets.putAll(records.nextOffsets());
                    long left = due - System.nanoTime();
                    if (left <= 0 || !more()) break;
                    records = consumer.poll(Duration.ofNanos(left + 999_999));
                }
                producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
                producer.commitTransaction();
            }
            stop();
        }
    }

    Topology topology() {
        boolean totals = job.get("Totals").asBoolean();
        var topology = new Topology().addSource("in", in).addProcessor("handle", () -> new ContextualProcessor<byte[], byte[], byte[], byte[]>() {
            KeyValueStore<byte[], byte[]> store;

            @Override
            public void init(ProcessorContext<byte[], byte[]> context) {
                super.init(context);
                if (totals) store = context.getStateStore("totals");
            }

            @Override
            public void process(Record<byte[], byte[]> r) {
                if (timed++ == 0) start();
                if (timed == count) over = true;
                if (totals) {
                    byte[] old = store.get(r.key());
                    long total = (old == null ? 0 : ByteBuffer.wrap(old).getLong()) + (r.value()[0] & 0xff);
                    r = r.withValue(ByteBuffer.allocate(8).putLong(total).array());
                    store.put(r.key(), r.value());
                }
                if (timed == count) context().commit();
                context().forward(r);
            }
        }, "in").addSink("out", out, "handle");
        if (totals) {
            topology.addStateStore(Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("totals"),
                Serdes.ByteArray(), Serdes.ByteArray()).withCachingEnabled(), "handle");
        }
        return topology;
    }

    /** The clock stops at the last commit, which leaves out the time that Streams takes to close. */
    void streams() throws Exception {
        var config = config(Map.of("application.id", id, "processing.guarantee", "exactly_once_v2",
            "commit.interval.ms", interval / 1_000_000, "poll.ms", Math.min(100, interval / 1_000_000), "max.poll.records", 5000,
            "default.key.serde", Serdes.ByteArraySerde.class, "default.value.serde", Serdes.ByteArraySerde.class,
            "state.dir", job.get("DataFile").asText() + ".state"));
        config.putAll(batching());
        var streams = new KafkaStreams(topology(), new StreamsConfig(config), new Clients());
        streams.setUncaughtExceptionHandler(e -> {
            failure = new Exception(e);
            over = true;
            return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
        streams.start();
        while (!over) Thread.sleep(10);
        streams.close();
    }

    final class Clients implements KafkaClientSupplier {
        public Producer<byte[], byte[]> getProducer(Map<String, Object> config) {
            return new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer()) {
                @Override
                public void commitTransaction() {
                    super.commitTransaction();
                    if (over) stop();
                }
            };
        }

        public Consumer<byte[], byte[]> getConsumer(Map<String, Object> config) {
            return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        }

        public Consumer<byte[], byte[]> getRestoreConsumer(Map<String, Object> config) {
            return getConsumer(config);
        }

        public Consumer<byte[], byte[]> getGlobalConsumer(Map<String, Object> config) {
            return getConsumer(config);
        }

        public Admin getAdmin(Map<String, Object> config) {
            return Admin.create(config);
        }
    }
}
