package consuming

import (
	"bytes"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/fake"
	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/protocol"
)

// in is the topic of every fake cluster.
const in = "in"

// A stage is a fake cluster, and the network of the consumer under test.
type stage struct {
	*fake.Cluster
	to      semel.Cluster
	network *faultnet.Network
	writer  *kgo.Client
}

var uncompressed = kgo.ProducerBatchCompression(kgo.NoCompression())

func onStage(t *testing.T, partitions int32, test func(*testing.T, *stage)) {
	fake.Run(t, fake.Config{Topics: map[string]int32{in: partitions}}, func(t *testing.T, c *fake.Cluster) {
		s := &stage{Cluster: c, writer: c.Franz(manual, uncompressed)}
		s.to, s.network = c.Connect()
		test(t, s)
	})
}

func (s *stage) open(t *testing.T, config consumer.Config) *consumer.Consumer {
	t.Helper()
	config.Topics = []string{in}
	return open(t, s.to, config)
}

// write writes one batch.
func (s *stage) write(t *testing.T, partition int32, values ...string) {
	t.Helper()
	produce(t, s.writer, records(in, partition, values...)...)
}

// onRecords edits every partition of a fetch response that has records.
func onRecords(edit func(*kmsg.FetchResponseTopicPartition)) faultnet.Rule {
	return faultnet.Rewrite(func(resp *kmsg.FetchResponse) {
		for _, topic := range resp.Topics {
			for i := range topic.Partitions {
				if len(topic.Partitions[i].RecordBatches) > 0 {
					edit(&topic.Partitions[i])
				}
			}
		}
	})
}

// Brokers owe us no order in the list of aborted transactions, and a producer's first marker may be a commit.
func TestD2_AbortedListInAnyOrder(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		writer := s.Franz(manual, kgo.TransactionalID("w"))
		for i, value := range []string{"kept 1", "aborted 1", "kept 2", "aborted 2", "kept 3"} {
			transact(t, writer, i%2 == 0, records(in, 0, value)...)
		}
		s.Settle()
		var longest atomic.Int64
		s.network.On(kmsg.Fetch, onRecords(func(p *kmsg.FetchResponseTopicPartition) {
			slices.SortFunc(p.AbortedTransactions, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
				return int(b.FirstOffset - a.FirstOffset)
			})
			longest.Store(int64(len(p.AbortedTransactions)))
		}))
		require.Equal(t, []string{"kept 1", "kept 2", "kept 3"}, drain(t, s.open(t, consumer.Config{StopAtEnd: true})))
		require.Equal(t, int64(2), longest.Load())
	})
}

// A full response normally ends inside a batch. That must cost neither a record nor a pause.
func TestD6_CutBatchIsFetchedAgainAtOnce(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		for i := range 100 {
			s.write(t, 0, numbers(100+3*i, 103+3*i)...)
		}
		var cuts atomic.Int64
		s.network.On(kmsg.Fetch, onRecords(func(p *kmsg.FetchResponseTopicPartition) {
			_, size, _ := protocol.NextBatch(p.RecordBatches)
			p.RecordBatches = p.RecordBatches[:min(len(p.RecordBatches), size+int(cuts.Add(1))%size)]
		}))
		reader := s.open(t, consumer.Config{StopAtEnd: true})
		began := time.Now()
		require.NoError(t, reader.Seek(at(in, 0, 1)))
		require.Equal(t, numbers(101, 400), drain(t, reader))
		require.Zero(t, time.Since(began), "in fake time, only a backoff takes any")
		require.GreaterOrEqual(t, cuts.Load(), int64(100))
	})
}

// Bad data must stop its partition, loudly and after the good records before it, and no other.
func TestD7_BadBatchStopsOnlyItsPartition(t *testing.T) {
	reseal := func(batch []byte, edit func(*protocol.Batch)) {
		b, size, _ := protocol.NextBatch(batch)
		edit(&b)
		b.Seal(batch[:size])
	}
	for name, spoil := range map[string]func([]byte){
		"checksum":    func(batch []byte) { batch[protocol.BatchHeaderSize] ^= 1 },
		"compression": func(batch []byte) { reseal(batch, func(b *protocol.Batch) { b.Compression = protocol.Zstd }) },
		"count": func(batch []byte) {
			reseal(batch, func(b *protocol.Batch) { b.Count, b.LastOffsetDelta = 1<<30, 1<<30 })
		},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, 2, func(t *testing.T, s *stage) {
				s.write(t, 0, "good")
				s.write(t, 0, "spoilt")
				fault := s.network.On(kmsg.Fetch, onRecords(func(p *kmsg.FetchResponseTopicPartition) {
					p.RecordBatches = bytes.Clone(p.RecordBatches)
					for data := p.RecordBatches; len(data) > 0; {
						b, size, _ := protocol.NextBatch(data)
						if p.Partition == 0 && b.BaseOffset == 1 {
							spoil(data)
						}
						data = data[size:]
					}
				}))
				reader := s.open(t, consumer.Config{})
				values, err := untilError(t, reader)
				require.Equal(t, []string{"good"}, values)
				require.ErrorIs(t, err, protocol.ErrMalformed)
				require.ErrorContains(t, err, "in-0: batch at offset 1")

				s.write(t, 1, "other")
				values, err = untilError(t, reader)
				require.Equal(t, []string{"other"}, values)
				require.ErrorIs(t, err, protocol.ErrMalformed)
				fault.Remove()
				require.Equal(t, []string{"spoilt"}, take(t, reader, 1))
			})
		})
	}
}

func TestD7_RepeatedAndUnrequestedPartitionsAreIgnored(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		s.write(t, 0, "once")
		s.network.On(kmsg.Fetch, faultnet.Rewrite(func(resp *kmsg.FetchResponse) {
			for _, topic := range resp.Topics {
				stray := topic.Partitions[0]
				stray.Partition = 9
				topic.Partitions = append(slices.Clone(topic.Partitions), stray)
				resp.Topics = append(resp.Topics, topic)
			}
		}))
		require.Equal(t, []string{"once"}, pollFor(t, s.open(t, consumer.Config{}), time.Minute))
	})
}

func TestD7_UselessResponsesDoNotSpin(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		s.write(t, 0, "a")
		cut := s.network.On(kmsg.Fetch, onRecords(func(p *kmsg.FetchResponseTopicPartition) { p.RecordBatches = p.RecordBatches[:20] }))
		reader := s.open(t, consumer.Config{})
		_, err := untilError(t, reader)
		require.ErrorContains(t, err, "no whole batch")
		cut.Remove()

		empty := s.network.On(kmsg.Fetch, onRecords(func(p *kmsg.FetchResponseTopicPartition) { p.RecordBatches = nil }))
		require.Empty(t, pollFor(t, reader, 10*time.Second))
		require.Less(t, empty.Hits(), 200)
	})
}

func TestD8_BatchThatExpandsTooFarIsRefused(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		big := strings.Repeat("x", 900_000)
		produce(t, s.Franz(manual, kgo.ProducerBatchCompression(kgo.ZstdCompression())), records(in, 0, big)...)
		_, err := untilError(t, s.open(t, consumer.Config{MaxBatchBytes: 100_000}))
		require.ErrorIs(t, err, protocol.ErrTooLarge)
		require.ErrorContains(t, err, "MaxBatchBytes")
		require.Equal(t, []string{big}, take(t, s.open(t, consumer.Config{BufferBytes: 1000}), 1), "one allowed batch always gets through")
	})
}

// A reply that was asked for before a seek must not overwrite the new position.
func TestC3_LateRepliesLoseToASeek(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetFetch, kmsg.OffsetForLeaderEpoch} {
		t.Run(key.Name(), func(t *testing.T) {
			onStage(t, 1, func(t *testing.T, s *stage) {
				s.write(t, 0, numbers(0, 10)...)
				hold := faultnet.NewHold()
				s.network.Once(key, hold.Reply)
				reader := s.open(t, consumer.Config{Group: "g"})
				if key == kmsg.OffsetForLeaderEpoch {
					take(t, reader, 10)
					require.NoError(t, s.MoveTopicPartition(in, 0, 2))
				}
				<-hold.Caught()
				require.NoError(t, reader.Seek(at(in, 0, 7)))
				require.NoError(t, s.MoveTopicPartition(in, 0, 1))
				hold.Release()
				require.Equal(t, numbers(7, 10), pollFor(t, reader, time.Minute))
			})
		})
	}
}

func TestD10_LeaderChangesRaiseNoFalseAlarm(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		s.write(t, 0, "a")
		reader := s.open(t, consumer.Config{})
		take(t, reader, 1)
		hold := faultnet.NewHold()
		s.network.Once(kmsg.OffsetForLeaderEpoch, hold.Request)
		require.NoError(t, s.MoveTopicPartition(in, 0, 1))
		<-hold.Caught()
		require.NoError(t, s.MoveTopicPartition(in, 0, 2))
		hold.Release()
		s.write(t, 0, "b")
		require.Equal(t, []string{"b"}, pollFor(t, reader, time.Minute))
	})
}

func TestD10_TruncationOfUndeliveredRecordsIsNoLoss(t *testing.T) {
	onStage(t, 1, func(t *testing.T, s *stage) {
		s.write(t, 0, "a")
		reader := s.open(t, consumer.Config{})
		take(t, reader, 1)
		s.write(t, 0, "b")
		synctest.Wait()
		checks := s.network.On(kmsg.OffsetForLeaderEpoch, faultnet.Rewrite(func(resp *kmsg.OffsetForLeaderEpochResponse) {
			resp.Topics[0].Partitions[0].EndOffset = 1
		}))
		require.NoError(t, s.MoveTopicPartition(in, 0, 1))
		time.Sleep(time.Minute)
		require.Equal(t, 2, checks.Hits(), "once for what was fetched, and once for what was delivered")
		require.Equal(t, []string{"b"}, take(t, reader, 1))
	})
}

// A follower may lack an offset that the leader has, or be out of reach. Neither is a loss, and only leaders are asked for offsets.
func TestD10_FollowerTroubleGoesBackToTheLeader(t *testing.T) {
	for name, trouble := range map[string]faultnet.Rule{"behind": faultnet.Fail(kerr.OffsetOutOfRange), "unreachable": faultnet.DropRequest} {
		t.Run(name, func(t *testing.T) {
			onStage(t, 1, func(t *testing.T, s *stage) {
				s.write(t, 0, "a")
				var followerCalls diary
				s.network.On(faultnet.Any, func(call *faultnet.Call) {
					if call.Addr == s.ListenAddrs()[1] && (call.Key == kmsg.Fetch || call.Key == kmsg.ListOffsets) {
						followerCalls.add(call.Key.Name())
						trouble(call)
					} else if fetch, ok := call.Request.(*kmsg.FetchRequest); ok && fetch.Rack != "" {
						onRecords(func(p *kmsg.FetchResponseTopicPartition) { p.RecordBatches, p.PreferredReadReplica = nil, 1 })(call)
					}
				})
				require.Equal(t, []string{"a"}, take(t, s.open(t, consumer.Config{Rack: "b"}), 1))
				require.Equal(t, []string{"Fetch"}, slices.Compact(followerCalls.list()))
			})
		})
	}
}
