package consuming

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/kafka"
)

// A peer is a member of a group, of any make, that reads the topic of the group's name.
// Other clients keep their default assignors and commits, and only heartbeat sooner.
type peer struct {
	share func() int
	seen  func() []string
	leave func()
}

type makePeer func(t *testing.T, c *kafka.Cluster, topic string) peer

func semelPeer(t *testing.T, c *kafka.Cluster, topic string) peer {
	var seen diary
	m := join(t, reach(c), consumer.Config{Group: topic, Topics: []string{topic}}, &seen)
	return peer{func() int { return len(m.Assignment()) }, seen.list, m.leave}
}

// loop runs step until the returned function is called, and then last.
func loop(t *testing.T, step func(context.Context), last func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			step(ctx)
		}
		last()
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func franzPeer(t *testing.T, c *kafka.Cluster, topic string) peer {
	var seen diary
	var share atomic.Int64
	add := func(sign int) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(ctx context.Context, client *kgo.Client, partitions map[string][]int32) {
			if share.Add(int64(sign * len(partitions[topic]))); sign < 0 {
				_ = client.CommitUncommittedOffsets(ctx) // as its own callback does
			}
		}
	}
	client := c.Client(t, kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic), kgo.HeartbeatInterval(200*time.Millisecond),
		kgo.FetchMaxWait(200*time.Millisecond), kgo.OnPartitionsAssigned(add(1)), kgo.OnPartitionsRevoked(add(-1)))
	step := func(ctx context.Context) { seen.add(kafka.Values(client.PollFetches(ctx).Records())...) }
	return peer{func() int { return int(share.Load()) }, seen.list, loop(t, step, client.LeaveGroup)}
}

func librdkafkaPeer(t *testing.T, c *kafka.Cluster, topic string) peer {
	client, err := confluent.NewConsumer(&confluent.ConfigMap{
		"bootstrap.servers": c.Bootstrap(), "group.id": topic, "auto.offset.reset": "earliest", "heartbeat.interval.ms": 200,
	})
	require.NoError(t, err)
	require.NoError(t, client.Subscribe(topic, nil))
	var seen diary
	var share atomic.Int64
	step := func(context.Context) {
		if m, ok := client.Poll(20).(*confluent.Message); ok {
			seen.add(string(m.Value))
		}
		partitions, _ := client.Assignment()
		share.Store(int64(len(partitions)))
	}
	return peer{func() int { return int(share.Load()) }, seen.list, loop(t, step, func() { assert.NoError(t, client.Close()) })}
}

const javaMember = `
import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

public class Member {
    static volatile boolean stop;

    public static void main(String[] args) {
        Thread main = Thread.currentThread();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            stop = true;
            try { main.join(); } catch (InterruptedException e) { }
            Runtime.getRuntime().halt(0);
        }));
        Map<String, Object> config = Map.of("bootstrap.servers", args[0], "group.id", args[1],
            "auto.offset.reset", "earliest", "heartbeat.interval.ms", "200");
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(args[1]));
            while (!stop) {
                consumer.poll(Duration.ofMillis(50)).forEach(r -> System.out.println("value " + r.value()));
                System.out.println("share " + consumer.assignment().size());
            }
        }
    }
}`

func javaPeer(t *testing.T, c *kafka.Cluster, topic string) peer {
	p := kafka.StartProcess(t, c.Java(kafka.JavaSource(t, javaMember), c.Bootstrap(), topic))
	printed := func(prefix string) (rests []string) {
		for line := range strings.Lines(p.Stdout()) {
			if rest, ok := strings.CutPrefix(line, prefix); ok && strings.HasSuffix(rest, "\n") {
				rests = append(rests, strings.TrimSpace(rest))
			}
		}
		return rests
	}
	share := func() (n int) {
		if shares := printed("share "); len(shares) > 0 {
			_, _ = fmt.Sscan(shares[len(shares)-1], &n)
		}
		return n
	}
	return peer{share, func() []string { return printed("value ") }, func() { require.NoError(t, p.Stop(t)) }}
}

// The first member leads. Whoever does, and whichever assignor the vote picks as members come
// and go, the shares must be even and each record be read once.
func TestMixedGroups(t *testing.T) {
	t.Parallel()
	for name, other := range map[string]makePeer{"Java": javaPeer, "librdkafka": librdkafkaPeer, "franz-go": franzPeer} {
		for role, makers := range map[string][]makePeer{"leads": {other, semelPeer, semelPeer}, "follows": {semelPeer, other, semelPeer}} {
			t.Run(name+" "+role, func(t *testing.T) {
				c := shared(t)
				topic, written := c.Topic(t, 6), 0
				var everyone, present []peer
				settle := func() {
					eventually(t, fmt.Sprint(len(present), " members have even shares"), func() bool {
						for _, p := range present {
							if p.share() != 6/len(present) {
								return false
							}
						}
						return true
					})
					c.Write(t, spread(topic, 6, numbers(written, written+30))...)
					written += 30
					var seen []string
					eventually(t, "all is read", func() bool {
						seen = nil
						for _, p := range everyone {
							seen = append(seen, p.seen()...)
						}
						return len(seen) >= written
					})
					require.ElementsMatch(t, numbers(0, written), seen)
				}
				for _, start := range makers {
					everyone = append(everyone, start(t, c, topic))
					present = everyone
					settle()
				}
				for len(present) > 1 {
					last := len(present) - 1
					present[last].leave()
					present = present[:last]
					settle()
				}
			})
		}
	}
}
