package processing

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/txn"
)

func newCountingJob(t *testing.T, partitions int32) (j *job, changelog string) {
	j = newJob(t, partitions)
	j.config.Stores = []string{"counts"}
	return j, j.config.Group + "-counts-changelog"
}

func pairs(records []*kgo.Record) (pairs []string) {
	for _, r := range records {
		pairs = append(pairs, fmt.Sprintf("%s=%q/%t", r.Key, r.Value, r.Value == nil))
	}
	return pairs
}

// This is the stored format: a change to what this test expects needs a migration.
func TestChangelogHoldsTheLastWriteOfEachKey(t *testing.T) {
	j, changelog := newCountingJob(t, 1)
	j.feed(0, "only")
	require.NoError(t, j.run(func(_ context.Context, _ semel.Record, out *txn.Output) error {
		s := out.Store("counts")
		for _, kv := range [][2]string{{"a", "1"}, {"a", "2"}, {"gone", "1"}, {"empty", ""}, {"", "no key"}} {
			assert.NoError(t, s.Put([]byte(kv[0]), []byte(kv[1])))
		}
		return s.Delete([]byte("gone"))
	}))
	assert.ElementsMatch(t, []string{`a="2"/false`, `gone=""/true`, `empty=""/false`, `="no key"/false`}, pairs(j.Read(t, changelog, kafka.Committed)))

	j.feed(0, "again")
	var mu sync.Mutex
	var last txn.Restore
	j.config.OnRestore = func(r txn.Restore) {
		mu.Lock()
		defer mu.Unlock()
		last = r
	}
	restored := map[string][]byte{}
	require.NoError(t, j.run(func(_ context.Context, _ semel.Record, out *txn.Output) (err error) {
		for _, key := range []string{"a", "gone", "empty", ""} {
			restored[key], err = out.Store("counts").Get([]byte(key))
		}
		return err
	}))
	assert.Equal(t, map[string][]byte{"a": []byte("2"), "gone": nil, "empty": {}, "": []byte("no key")}, restored)
	assert.Equal(t, txn.Restore{Store: "counts", Offset: 5, End: 5, Records: 4, Done: true}, last)
}

// A zombie's open transaction holds the changelog's stable offset back below committed state.
func TestRestoreReadsPastAnOpenTransaction(t *testing.T) {
	j, changelog := newCountingJob(t, 1)
	j.CreateTopic(t, changelog, 1, "cleanup.policy=compact")
	zombie := j.Client(t, kgo.TransactionalID(kafka.Name(t)))
	require.NoError(t, zombie.BeginTransaction())
	require.NoError(t, zombie.ProduceSync(t.Context(), &kgo.Record{Topic: changelog, Key: []byte("z"), Value: []byte("99")}).FirstErr())
	j.Write(t, &kgo.Record{Topic: changelog, Key: []byte("k"), Value: []byte("41")})
	j.feed(0, "k", "z")

	j.config.Consumer.StopAtEnd = false
	began := make(chan txn.Restore, 100)
	j.config.OnRestore = func(r txn.Restore) { began <- r }
	r := start(t, j.cluster(), j.config, count(j.out))
	assert.Equal(t, txn.Restore{Store: "counts", End: 2}, <-began)
	assert.Equal(t, 1, r.Stats().Restoring)
	require.NoError(t, zombie.EndTransaction(t.Context(), kgo.TryAbort))
	await(t, "both are processed", func() bool { return r.Stats().Processed == 2 })
	assert.Equal(t, []string{"k=42", "z=1"}, j.outputs())
}

func TestInputsShareStateByPartitionNumber(t *testing.T) {
	j, _ := newCountingJob(t, 4)
	other := j.Topic(t, 4)
	j.config.Topics, j.config.Consumer.StopAtEnd, j.config.Workers = []string{j.in, other}, false, 2
	j.config.Consumer.HeartbeatInterval = 50 * time.Millisecond
	var want []string
	feed := func(round int) {
		for p := range int32(4) {
			j.feed(p, "k")
			j.Write(t, &kgo.Record{Topic: other, Partition: p, Key: []byte("k")})
			want = append(want, fmt.Sprint("k=", 2*round+1), fmt.Sprint("k=", 2*round+2))
		}
	}
	first := start(t, j.cluster(), j.config, count(j.out))
	feed(0)
	await(t, "the first round is done", func() bool { return first.Stats().Processed == 8 })
	j.config.ID = kafka.Name(t)
	second := start(t, j.cluster(), j.config, count(j.out))
	await(t, "the second has its share", func() bool { return len(second.Stats().Consumer.Partitions) == 4 })
	feed(1)
	await(t, "the second round is done", func() bool { return first.Stats().Processed == 12 && second.Stats().Processed == 4 })
	assert.ElementsMatch(t, want, j.outputs())
}

func TestUnfitTopicsAreRefused(t *testing.T) {
	t.Run("unequal inputs", func(t *testing.T) {
		j, _ := newCountingJob(t, 2)
		j.config.Topics = append(j.config.Topics, j.Topic(t, 3))
		assert.ErrorContains(t, j.run(j.copy), "must be co-partitioned")
	})
	t.Run("changelog of another size", func(t *testing.T) {
		j, changelog := newCountingJob(t, 2)
		j.CreateTopic(t, changelog, 3, "cleanup.policy=compact")
		assert.ErrorContains(t, j.run(j.copy), changelog+`" has 3`)
	})
	t.Run("changelog with retention", func(t *testing.T) {
		j, changelog := newCountingJob(t, 1)
		j.CreateTopic(t, changelog, 1, "cleanup.policy=compact,delete")
		assert.ErrorContains(t, j.run(j.copy), "retention would delete state")
	})
}

// streamsCounter is count, and a delete for the value "delete", as a Kafka Streams application.
const streamsCounter = `
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.processor.api.*;
import org.apache.kafka.streams.state.*;

public class Counter {
    public static void main(String[] args) throws Exception {
        var done = new CountDownLatch(Integer.parseInt(args[4]));
        ProcessorSupplier<String, String, Void, Void> counter = () -> new Processor<>() {
            KeyValueStore<String, String> counts;
            public void init(ProcessorContext<Void, Void> context) { counts = context.getStateStore("counts"); }
            public void process(org.apache.kafka.streams.processor.api.Record<String, String> r) {
                String old = counts.get(r.key());
                if (r.value().equals("delete")) counts.delete(r.key());
                else counts.put(r.key(), "" + (old == null ? 1 : Integer.parseInt(old) + 1));
                done.countDown();
            }
        };
        var topology = new Topology()
            .addSource("in", Serdes.String().deserializer(), Serdes.String().deserializer(), args[2])
            .addProcessor("count", counter, "in")
            .addStateStore(Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("counts"), Serdes.String(), Serdes.String()), "count");
        var config = new Properties();
        config.put("bootstrap.servers", args[0]);
        config.put("application.id", args[1]);
        config.put("state.dir", args[3]);
        config.put("processing.guarantee", "exactly_once_v2");
        var streams = new KafkaStreams(topology, config);
        streams.start();
        done.await();
        streams.close(CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP));
    }
}`

func TestTakesOverTheStateOfKafkaStreams(t *testing.T) {
	j, _ := newCountingJob(t, 2)
	j.feed(0, "a", "a", "b")
	j.feed(1, "c")
	j.Write(t, &kgo.Record{Topic: j.in, Key: []byte("b"), Value: []byte("delete")})
	j.RunJava(t, "", kafka.JavaSource(t, streamsCounter), j.Bootstrap(), j.config.Group, j.in, t.TempDir(), "5")
	j.feed(0, "a", "b")
	j.feed(1, "c")
	require.NoError(t, j.run(count(j.out)))
	assert.Equal(t, []string{"a=3", "b=1", "c=2"}, j.outputs())
}
