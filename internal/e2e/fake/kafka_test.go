package fake

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/e2e/faultnet"
	"github.com/semel/semel/internal/e2e/kafka"
)

var (
	scripts   = flag.Int("scripts", 40, "random scripts to play on the model and on Kafka, per transaction.version")
	rollovers = flag.Int("rollovers", 0, "further scripts that begin near the last epoch; each needs 32,764 requests first")
)

func TestMain(m *testing.M) { kafka.Main(m, nil) }

// The simulation is worth only as much as its broker. Random scripts of requests, with
// stale identities, both protocols mixed, and wrong sequences, must get the same answers
// from the model as from Kafka.
func TestModelAnswersAsKafkaDoes(t *testing.T) {
	broker := kafka.Start(t, kafka.Config{})
	for _, level := range []int16{2, 1} {
		broker.SetTransactionVersion(t, level)
		for seed := range *scripts + *rollovers {
			var firstEpoch int16
			if seed >= *scripts {
				firstEpoch = exhausted - 2
			}
			topic := broker.Topic(t, 2)
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", broker.Addrs()[0])
			require.NoError(t, err)
			want := newScript(t, conn, topic, seed).play(firstEpoch)

			var got []string
			Run(t, Config{Brokers: 1, Topics: map[string]int32{topic: 2}, Classic: level == 1, FirstEpoch: firstEpoch}, func(t *testing.T, c *Cluster) {
				cluster, _ := c.Connect()
				conn, err := cluster.Dial(t.Context(), "tcp", c.Addr(0))
				require.NoError(t, err)
				got = newScript(t, conn, topic, seed).play(firstEpoch)
			})
			require.Equal(t, strings.Join(want, "\n"), strings.Join(got, "\n"), "transaction.version %d, script %d", level, seed)
		}
	}
}

// script uses one name for its topic, group and transactional ID.
type script struct {
	t     *testing.T
	conn  net.Conn
	name  string
	rand  *rand.Rand
	held  []identity
	ids   []int64
	next  map[producerKey]int32
	epoch map[producerKey]int16
	brief bool // transactions time out at once
}

func newScript(t *testing.T, conn net.Conn, name string, seed int) *script {
	return &script{
		t: t, conn: conn, name: name, rand: rand.New(rand.NewPCG(uint64(seed), 0)),
		next: make(map[producerKey]int32), epoch: make(map[producerKey]int16), brief: seed%10 == 9,
	}
}

func (s *script) play(firstEpoch int16) (transcript []string) {
	defer func() { require.NoError(s.t, s.conn.Close()) }()
	for s.init(identity{-1, -1}); s.held[0].epoch < firstEpoch; s.init(identity{-1, -1}) {
		s.held = nil
	}
	steps := []func(identity) string{s.init, s.addPartition, s.addOffsets, s.produce, s.produce, s.produce, s.commitOffset, s.end, s.end}
	length := 60
	if s.brief {
		length = 15
	}
	for range length {
		who := s.held[max(0, len(s.held)-1-s.rand.IntN(9)/7*(1+s.rand.IntN(2)))]
		did := steps[s.rand.IntN(len(steps))](who)
		transcript = append(transcript, fmt.Sprintf("%s: %s; %s; %s", s.show(who), did, s.settled(), s.fetchOffset()))
	}
	return transcript
}

func ask[R kmsg.Response](s *script, req kmsg.Request) R {
	resp, err := faultnet.Exchange(s.conn, req)
	require.NoError(s.t, err)
	return resp.(R)
}

func result(code int16) string {
	if code == 0 {
		return "ok"
	}
	return kerr.TypedErrorForCode(code).Message
}

func (s *script) show(who identity) string {
	if !slices.Contains(s.ids, who.id) {
		s.ids = append(s.ids, who.id)
	}
	return fmt.Sprintf("%d/%d", slices.Index(s.ids, who.id), who.epoch)
}

func (s *script) granted(code int16, who identity) string {
	if code != 0 {
		return result(code)
	}
	s.held = append(s.held, who)
	return s.show(who)
}

func (s *script) version(classic, v2 int16) int16 { return []int16{classic, v2}[s.rand.IntN(2)] }

func (s *script) init(who identity) string {
	if who.id >= 0 && s.rand.IntN(2) == 0 {
		who = identity{-1, -1}
	}
	req := &kmsg.InitProducerIDRequest{Version: 4, TransactionalID: &s.name, TransactionTimeoutMillis: 600_000, ProducerID: who.id, ProducerEpoch: who.epoch}
	if s.brief {
		req.TransactionTimeoutMillis = 1
	}
	resp := ask[*kmsg.InitProducerIDResponse](s, req)
	return fmt.Sprintf("init from %d: %s", who.epoch, s.granted(resp.ErrorCode, identity{resp.ProducerID, resp.ProducerEpoch}))
}

func (s *script) addPartition(who identity) string {
	req := &kmsg.AddPartitionsToTxnRequest{Version: s.version(1, 3), TransactionalID: s.name, ProducerID: who.id, ProducerEpoch: who.epoch}
	req.Topics = []kmsg.AddPartitionsToTxnRequestTopic{{Topic: s.name, Partitions: []int32{s.rand.Int32N(2)}}}
	p := ask[*kmsg.AddPartitionsToTxnResponse](s, req).Topics[0].Partitions[0]
	return fmt.Sprintf("add v%d partition %d: %s", req.Version, p.Partition, result(p.ErrorCode))
}

func (s *script) addOffsets(who identity) string {
	req := &kmsg.AddOffsetsToTxnRequest{Version: 3, TransactionalID: s.name, ProducerID: who.id, ProducerEpoch: who.epoch, Group: s.name}
	return "add offsets: " + result(ask[*kmsg.AddOffsetsToTxnResponse](s, req).ErrorCode)
}

func (s *script) produce(who identity) string {
	if s.brief { // the write would race with the timeout
		return s.addPartition(who)
	}
	key := producerKey{who.id, participant{partition: s.rand.Int32N(2)}}
	sequence := s.next[key]
	if s.epoch[key] != who.epoch {
		sequence = 0
	}
	sequence = max(0, sequence+[]int32{0, 0, 0, 0, -1, 1}[s.rand.IntN(6)])
	req := &kmsg.ProduceRequest{Version: []int16{9, 11, 12, 12}[s.rand.IntN(4)], TransactionID: &s.name, Acks: -1, TimeoutMillis: 60_000}
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: s.name, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: key.at.partition, Records: encodeBatch(who, sequence, transactionalBit, "")}}}}
	p := ask[*kmsg.ProduceResponse](s, req).Topics[0].Partitions[0]
	if p.ErrorCode == 0 {
		s.next[key], s.epoch[key] = sequence+1, who.epoch
	}
	return fmt.Sprintf("produce v%d sequence %d to %d: %s at %d", req.Version, sequence, p.Partition, result(p.ErrorCode), p.BaseOffset)
}

func (s *script) commitOffset(who identity) string {
	if s.brief {
		return s.addOffsets(who)
	}
	offset := kmsg.TxnOffsetCommitRequestTopicPartition{Offset: s.rand.Int64N(100), LeaderEpoch: -1}
	req := &kmsg.TxnOffsetCommitRequest{Version: 3 + int16(s.rand.IntN(3)), TransactionalID: s.name, Group: s.name, ProducerID: who.id, ProducerEpoch: who.epoch, Generation: -1}
	req.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: s.name, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{offset}}}
	return fmt.Sprintf("commit v%d offset %d: %s", req.Version, offset.Offset, result(ask[*kmsg.TxnOffsetCommitResponse](s, req).Topics[0].Partitions[0].ErrorCode))
}

func (s *script) end(who identity) string {
	req := &kmsg.EndTxnRequest{Version: s.version(4, 5), TransactionalID: s.name, ProducerID: who.id, ProducerEpoch: who.epoch, Commit: s.rand.IntN(2) == 0}
	resp := ask[*kmsg.EndTxnResponse](s, req)
	if req.Version == 5 {
		who = identity{resp.ProducerID, resp.ProducerEpoch}
	}
	return fmt.Sprintf("end v%d, commit %t: %s", req.Version, req.Commit, s.granted(resp.ErrorCode, who))
}

// settled waits for the markers, and for the timeout if it is brief.
func (s *script) settled() string {
	for {
		state := ask[*kmsg.DescribeTransactionsResponse](s, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.name}}).TransactionStates[0]
		if !strings.HasPrefix(state.State, "Prepare") && (!s.brief || state.State != string(ongoing)) {
			return state.State + " " + s.show(identity{state.ProducerID, state.ProducerEpoch})
		}
		time.Sleep(time.Millisecond)
	}
}

func (s *script) fetchOffset() string {
	req := &kmsg.OffsetFetchRequest{Version: 7, Group: s.name, RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: s.name, Partitions: []int32{0}}}}
	p := ask[*kmsg.OffsetFetchResponse](s, req).Topics[0].Partitions[0]
	return fmt.Sprintf("offset %d %s", p.Offset, result(p.ErrorCode))
}
