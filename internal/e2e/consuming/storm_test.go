package consuming

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/faultnet"
)

// Pauses from another goroutine, rewinds, leader moves and lost replies, in any order and under a
// tight budget: every batch must go on exactly where the last one that counts ended.
func TestStormKeepsEveryPartitionInOrder(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onStage(t, 5, func(t *testing.T, s *stage) { storm(t, s, seed) })
		})
	}
}

func storm(t *testing.T, s *stage, seed uint64) {
	const partitions, each = 5, 200
	random := rand.New(rand.NewPCG(seed, 0))
	writers := []*kgo.Client{s.writer, s.Franz(manual, kgo.ProducerBatchCompression(kgo.SnappyCompression()))}
	for p := range int32(partitions) {
		for from := 0; from < each; {
			list := records(in, p, numbers(from, min(each, from+1+random.IntN(20)))...)
			for _, r := range list {
				r.Key = make([]byte, 1000)
			}
			produce(t, writers[random.IntN(2)], list...)
			from += len(list)
		}
	}
	s.network.Delay(time.Duration(random.IntN(3)) * time.Millisecond)
	reader := s.open(t, consumer.Config{
		Group: "g", ReuseBuffers: seed%2 == 0, MaxPollRecords: random.IntN(30), BufferBytes: 50_000 << random.IntN(4),
	})
	ctx, cancel := context.WithCancel(t.Context())
	var meddler sync.WaitGroup
	meddler.Go(func() { meddle(ctx, s, reader, rand.New(rand.NewPCG(seed, 1))) })
	defer meddler.Wait()
	defer cancel()

	next := map[int32]int64{}
	for left := partitions * each; left > 0; time.Sleep(time.Duration(random.IntN(4)) * time.Millisecond) {
		b := poll(t, reader)
		if random.IntN(5) == 0 {
			b.Rewind()
			continue
		}
		for r := range b.All() {
			require.Equal(t, next[r.Partition], r.Offset)
			require.Equal(t, strconv.FormatInt(r.Offset, 10), string(r.Value))
			next[r.Partition]++
			left--
		}
	}
	cancel()
	require.Empty(t, pollFor(t, reader, time.Minute))
	require.Zero(t, reader.Stats().BufferedBytes)
	for p := range int32(partitions) {
		require.Equal(t, int64(each), committed(t, reader, p))
	}
}

func meddle(ctx context.Context, s *stage, reader *consumer.Consumer, random *rand.Rand) {
	for ; ctx.Err() == nil; time.Sleep(time.Duration(random.IntN(6)) * time.Millisecond) {
		switch p := random.Int32N(5); random.IntN(40) {
		case 0:
			_ = s.MoveTopicPartition(in, p, random.Int32N(3))
		case 1:
			s.network.Once(kmsg.Fetch, faultnet.DropReply)
		default:
			if reader.Resume(tp(in, p)); random.IntN(2) == 0 {
				reader.Pause(tp(in, p))
			}
		}
	}
}

// Members come and go in good order while records flow and replies get lost. That is no
// excuse for reading a record twice, even with automatic commits.
func TestChurnReadsEachRecordOnce(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inGroup(t, 7, func(t *testing.T, s *stage, config consumer.Config) { churn(t, s, config, seed) })
		})
	}
}

func churn(t *testing.T, s *stage, config consumer.Config, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	if config.Protocol == consumer.Classic && seed%3 == 0 {
		config.Assignors = []consumer.Assignor{consumer.RoundRobin}
	}
	s.network.Delay(2 * time.Millisecond)
	keys := []kmsg.Key{kmsg.Heartbeat, kmsg.ConsumerGroupHeartbeat, kmsg.SyncGroup, kmsg.OffsetFetch, kmsg.OffsetCommit, kmsg.Fetch}
	var seen diary
	members, written := []*member{join(t, s.to, config, &seen)}, 0
	for ; written < 60*7; written += 7 {
		produce(t, s.writer, spread(in, 7, numbers(written, written+7))...)
		time.Sleep(time.Duration(random.Int64N(1<<random.IntN(13))) * time.Millisecond)
		switch i := random.IntN(len(members)); random.IntN(4) {
		case 0:
			members = append(members, join(t, s.to, config, &seen))
		case 1:
			if len(members) > 1 {
				members[i].leave()
				members = slices.Delete(members, i, i+1)
			}
		case 2:
			s.network.Once(keys[random.IntN(len(keys))], faultnet.DropReply)
		}
	}
	time.Sleep(2 * time.Minute)
	require.ElementsMatch(t, numbers(0, written), seen.list())
}
