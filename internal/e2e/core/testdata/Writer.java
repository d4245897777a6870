import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Writes, with each codec, a committed, an aborted and a committed transaction, as java_test.go does. */
public class Writer {
    public static void main(String[] args) {
        String brokers = args[0], topic = args[1];
        int keys = Integer.parseInt(args[2]);
        for (String codec : args[3].split(",")) {
            Map<String, Object> config = Map.of("bootstrap.servers", brokers, "transactional.id", topic + codec,
                    "compression.type", codec, "batch.size", 1 << 19, "linger.ms", 60_000, "retry.backoff.ms", 10);
            try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
                producer.initTransactions();
                for (String phase : new String[] {"before", "aborted", "after"}) {
                    producer.beginTransaction();
                    for (int i = 0; i < keys; i++) {
                        String key = i == 0 ? "" : "k\u00e9y-" + i;
                        String value = i == 1 ? null : (codec + " " + phase + " " + i + ";").repeat(i == 2 ? 10_000 : 1);
                        var record = new ProducerRecord<>(topic, null, 1_700_000_000_000L - i, key, value);
                        record.headers().add("codec", codec.getBytes()).add("null", null).add("codec", new byte[0]);
                        producer.send(record);
                    }
                    producer.flush();
                    if (phase.equals("aborted")) {
                        producer.abortTransaction();
                    } else {
                        producer.commitTransaction();
                    }
                }
            }
        }
    }
}
