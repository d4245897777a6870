package producing

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/protocol"
)

func TestEveryGuaranteeAndCodecStoresEachRecordOnceInOrder(t *testing.T) {
	configs := map[string]producer.Config{"small buffer": {BufferBytes: 4 << 10}, "small batches": {BatchBytes: 300}}
	for _, g := range []producer.Guarantee{producer.Idempotent, producer.AtLeastOnce, producer.LeaderAck, producer.NoAck} {
		configs[g.String()] = producer.Config{Guarantee: g}
	}
	for name, config := range configs {
		t.Run(name, func(t *testing.T) { onBoth(t, 6, func(w *world) { flood(w, config) }) })
	}
	for _, codec := range []producer.Compression{producer.Gzip, producer.Snappy, producer.LZ4, producer.Zstd} {
		t.Run(codec.String(), func(t *testing.T) {
			onKafka(t, 6, func(w *world) {
				wire := w.watch()
				flood(w, producer.Config{Compression: codec})
				largest := slices.MaxFunc(wire.batches(), func(a, b sighting) int { return int(a.NumRecords - b.NumRecords) })
				require.EqualValues(w, codec, largest.Attributes&7)
			})
		})
	}
}

func flood(w *world, config producer.Config) {
	const writers, each = 4, 1000
	p := w.producer(config)
	var group sync.WaitGroup
	for writer := range writers {
		group.Go(func() {
			key := fmt.Append(nil, writer)
			for i := range each {
				_, err := p.Send(w.ctx, semel.Message{Topic: w.out, Key: key, Value: fmt.Appendf(nil, "%d %d %080d", writer, i, 0)})
				assert.NoError(w, err)
			}
		})
	}
	group.Wait()
	require.NoError(w, p.Flush(w.ctx))
	require.EqualValues(w, writers*each, p.Stats().Records)

	next := map[string]int{}
	for _, value := range w.awaitValues(writers * each) {
		fields := strings.Fields(value)
		require.Equal(w, fmt.Sprint(next[fields[0]]), fields[1])
		next[fields[0]]++
	}
}

func TestFieldsArriveAsSent(t *testing.T) {
	onKafka(t, 3, func(w *world) {
		p, then := w.producer(producer.Config{Linger: time.Minute}), time.Now().Add(-time.Hour).Truncate(time.Millisecond)
		sent := []semel.Message{
			{Time: then},
			{Key: []byte{}, Value: []byte{}, Time: then.Add(-time.Hour)},
			{Key: []byte("k"), Time: then.Add(time.Second), Headers: []semel.Header{
				{Key: "null"}, {Key: "", Value: []byte{}}, {Key: "twice", Value: []byte("1")}, {Key: "twice", Value: []byte("2")},
			}},
		}
		for _, msg := range sent {
			msg.Topic, msg.Partition = w.out, semel.At(2)
			w.send(p, msg)
		}
		before := time.Now()
		now := w.send(p, w.messageAt(2, "now"))
		after := time.Now()
		require.NoError(w, p.Flush(w.ctx))

		read := w.real.Read(w.T, w.out, kafka.Committed)
		require.Len(w, read, 4)
		for i, msg := range sent {
			got := semel.Message{Key: read[i].Key, Value: read[i].Value, Time: read[i].Timestamp}
			for _, h := range read[i].Headers {
				got.Headers = append(got.Headers, semel.Header(h))
			}
			require.Equal(w, msg, got)
			require.EqualValues(w, 2, read[i].Partition)
		}
		require.Equal(w, producer.Receipt{Topic: w.out, Partition: 2, Offset: 3, Time: read[3].Timestamp}, w.stored(now))
		require.WithinRange(w, read[3].Timestamp, before.Add(-time.Second), after.Add(time.Second))
	})
}

// A broker answers a retry with the newest timestamp of the batch, in the field that otherwise means LogAppendTime.
func TestReceiptHasTheStoredTimeEvenAfterARetry(t *testing.T) {
	for _, kind := range []string{"CreateTime", "LogAppendTime"} {
		for lost := range 2 {
			t.Run(fmt.Sprintf("%s, %d replies lost", kind, lost), func(t *testing.T) {
				onKafka(t, 1, func(w *world) {
					topic, p := w.topic(1, "message.timestamp.type="+kind), w.producer(producer.Config{Linger: time.Minute})
					if lost > 0 {
						w.net.Once(kmsg.Produce, faultnet.DropReply)
					}
					older := w.send(p, semel.Message{Topic: topic, Time: time.Now().Add(-time.Hour)})
					newer := w.send(p, semel.Message{Topic: topic, Time: time.Now().Add(-time.Minute)})
					require.NoError(w, p.Flush(w.ctx))
					read := w.real.Read(w.T, topic, kafka.Committed)
					require.Len(w, read, 2)
					require.Equal(w, read[0].Timestamp, w.stored(older).Time)
					require.Equal(w, read[1].Timestamp, w.stored(newer).Time)
				})
			})
		}
	}
}

func TestLingerGathersRecords(t *testing.T) {
	onFake(t, 1, func(w *world) {
		p := w.producer(producer.Config{Linger: time.Second, BatchBytes: 1000})
		began := time.Now()
		first := w.send(p, w.message("a"))
		w.sendSpaced(p, 0, "b", "c")
		w.stored(first)
		require.Equal(w, time.Second, time.Since(began))
		require.EqualValues(w, 1, p.Stats().Batches)

		began = time.Now()
		full := w.send(p, w.message(strings.Repeat("d", 600)))
		w.send(p, w.message(strings.Repeat("e", 600)))
		w.stored(full)
		require.NoError(w, p.Flush(w.ctx))
		require.Zero(w, time.Since(began), "a full batch and Flush do not linger")
	})
}

func TestBatchIsSplitToFitTheTopic(t *testing.T) {
	for _, codec := range []producer.Compression{producer.NoCompression, producer.LZ4} {
		for name, before := range map[string]faultnet.Rule{"at once": func(*faultnet.Call) {}, "in doubt": faultnet.DropRequest} {
			t.Run(codec.String()+", "+name, func(t *testing.T) {
				onKafka(t, 1, func(w *world) {
					w.out = w.topic(1, "max.message.bytes=2000")
					p, values := w.producer(producer.Config{Linger: time.Minute, Compression: codec}), numbered("a value of some length, number ", 2000)
					w.net.Once(kmsg.Produce, before)
					var deliveries []producer.Delivery
					for _, value := range values {
						deliveries = append(deliveries, w.send(p, w.message(value)))
					}
					require.NoError(w, p.Flush(w.ctx))
					for i, d := range deliveries {
						require.EqualValues(w, i, w.stored(d).Offset)
					}
					w.wantValues(values...)
				})
			})
		}
	}
}

func TestRecordThatIsTooLargeFailsAlone(t *testing.T) {
	onBoth(t, 1, func(w *world) {
		w.out = w.topic(1, "max.message.bytes=2000")
		p := w.producer(producer.Config{Linger: time.Minute})
		w.send(p, w.message("a"))
		large := w.send(p, w.message(strings.Repeat("x", 3000)))
		w.send(p, w.message("b"))
		require.ErrorIs(w, p.Flush(w.ctx), protocol.ErrMessageTooLarge)
		err := w.failed(large)
		require.ErrorContains(w, err, "max.message.bytes")
		require.Equal(w, notStored, outcomeOf(err))
		w.wantValues("a", "b")
	})
}

func TestRecordThatTheBrokerBlames(t *testing.T) {
	onKafka(t, 1, func(w *world) {
		w.out = w.topic(1, "cleanup.policy=compact")
		p, keyed := w.producer(producer.Config{Linger: time.Minute}), semel.Message{Topic: w.out, Key: []byte("k"), Value: []byte("a")}
		innocent, keyless := w.send(p, keyed), w.send(p, w.message("no key"))
		require.ErrorIs(w, p.Flush(w.ctx), protocol.ErrInvalidRecord)
		require.Equal(w, notStored, outcomeOf(w.failed(keyless)))
		require.ErrorContains(w, w.failed(keyless), "without key")
		require.Equal(w, worthRetrying, outcomeOf(w.failed(innocent)))

		w.send(p, keyed)
		require.NoError(w, p.Flush(w.ctx))
		w.wantValues("a")
	})
}

func TestMissingTopicOrPartitionIsNamed(t *testing.T) {
	onBoth(t, 2, func(w *world) {
		w.cluster.TopicTimeout = 300 * time.Millisecond
		p := w.producer(producer.Config{Partitioner: func(_ string, _ []byte, partitions int32) (int32, bool) { return partitions, true }})
		for want, msg := range map[string]semel.Message{
			`topic "absent" does not exist`: {Topic: "absent"},
			"no partition 5, only 0 to 1":   w.messageAt(5, "pinned"),
			"no partition 2, only 0 to 1":   {Topic: w.out},
		} {
			_, err := p.Send(w.ctx, msg)
			require.ErrorContains(w, err, want)
			require.ErrorIs(w, err, protocol.ErrUnknownTopicOrPartition)
			require.Equal(w, notStored, outcomeOf(err))
		}
	})
}

func TestKeylessRecordsSpreadAndAvoidALeaderlessPartition(t *testing.T) {
	onFake(t, 4, func(w *world) {
		w.net.On(kmsg.Metadata, faultnet.Rewrite(func(resp *kmsg.MetadataResponse) {
			for _, topic := range resp.Topics {
				for i, partition := range topic.Partitions {
					if partition.Partition%2 == 0 {
						topic.Partitions[i].Leader = -1
					}
				}
			}
		}))
		counts := map[int32]int{}
		for range 10 { // each starts somewhere else
			p := w.producer(producer.Config{})
			for range 4 {
				counts[w.stored(w.send(p, semel.Message{Topic: w.out})).Partition]++
			}
		}
		require.Equal(w, map[int32]int{1: 20, 3: 20}, counts)
	})
}

// A change of client must not move keys to other partitions.
func TestH1_KeysLandWhereOtherClientsPutThem(t *testing.T) {
	onFake(t, 7, func(w *world) {
		java := kgo.StickyKeyPartitioner(nil).ForTopic(w.out)
		p := w.producer(producer.Config{})
		for _, key := range append(numbered("key-", 200), "", "\xff", "\x80\x81\x82", "\xff\xfe\xfd\xfc\xfb") {
			got := w.stored(w.send(p, semel.Message{Topic: w.out, Key: []byte(key)})).Partition
			require.EqualValues(w, java.Partition(&kgo.Record{Key: []byte(key)}, 7), got, "%q", key)
		}

		p = w.producer(producer.Config{Partitioner: producer.CRC32})
		const checkValue = 0xcbf43926 // of CRC-32, with the top bit set
		require.EqualValues(w, checkValue%7, w.stored(w.send(p, semel.Message{Topic: w.out, Key: []byte("123456789")})).Partition)
		scattered := map[int32]bool{}
		for range 7 {
			scattered[w.stored(w.send(p, semel.Message{Topic: w.out, Key: []byte{}})).Partition] = true
		}
		require.Len(w, scattered, 7)
	})
}
