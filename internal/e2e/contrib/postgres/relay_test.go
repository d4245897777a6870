package postgres_test

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/semel/semel"
	"github.com/semel/semel/contrib/postgres"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/protocol"
)

// runRelay's ID is the name of the test's topic.
func runRelay(ctx context.Context, schema *postgres.Schema, cluster semel.Cluster, id string) error {
	return schema.RunRelay(ctx, cluster, postgres.RelayConfig{ID: id, BatchRows: 10, Lease: 600 * time.Millisecond})
}

// runPatientRelay keeps its term however slow the machine, so that a trap counts the steps of one term.
func runPatientRelay(ctx context.Context, schema *postgres.Schema, cluster semel.Cluster, id string) error {
	return schema.RunRelay(ctx, cluster, postgres.RelayConfig{ID: id, BatchRows: 10, Lease: time.Hour})
}

func (s *site) relay(id string) (stop func()) {
	return s.background(func(ctx context.Context) error { return runRelay(ctx, s.Schema, s.cluster, id) })
}

func (s *site) enqueue(messages ...semel.Message) {
	require.NoError(s.t, pgx.BeginFunc(s.t.Context(), s.pool, func(tx pgx.Tx) error { return s.Enqueue(s.t.Context(), tx, messages...) }))
}

func message(topic, key, value string) semel.Message {
	return semel.Message{Topic: topic, Key: []byte(key), Value: []byte(value)}
}

const keys = 5

func (s *site) enqueueNumbers(topic string, from, to int) {
	var messages []semel.Message
	for i := from; i < to; i++ {
		messages = append(messages, message(topic, strconv.Itoa(i%keys), strconv.Itoa(i)))
	}
	s.enqueue(messages...)
}

func (s *site) awaitEmptyOutbox() { s.await(`SELECT count(*) = 0 FROM ` + table("semel_outbox")) }

func (s *site) published(topic string) map[string][]string {
	byKey := map[string][]string{}
	for _, r := range s.kafka.Read(s.t, topic, kafka.Committed) {
		byKey[string(r.Key)] = append(byKey[string(r.Key)], string(r.Value))
	}
	return byKey
}

func (s *site) publishedExactly(topic string, n int) {
	s.t.Helper()
	s.awaitEmptyOutbox()
	want := map[string][]string{}
	for i := range n {
		want[strconv.Itoa(i%keys)] = append(want[strconv.Itoa(i%keys)], strconv.Itoa(i))
	}
	assert.Equal(s.t, want, s.published(topic))
}

// The steps of a term. Those that skip some spring during a batch, past the term's recovery.
var (
	beforeFencing = trap{step: "after term = term + 1"}
	afterFencing  = trap{step: "before Fetch"}
	claimed       = trap{step: "after WITH oldest", skip: 1}
	written       = trap{step: "before EndTxn", skip: 3}
	committed     = trap{step: "after EndTxn", skip: 3}
	unsettled     = trap{step: "before WITH mine", skip: 2}
	recovering    = trap{step: "before WITH mine"}
)

func (s *site) killRelay(topic string, at trap) {
	at.signal = syscall.SIGKILL
	require.ErrorContains(s.t, s.startWorker("patient relay", topic, at).Wait(s.t), "killed", at.step)
	s.exec(`UPDATE ` + table("semel_relay") + ` SET lease_until = now()`)
}

func relayUnderKill(s *site) {
	topic := s.kafka.Topic(s.t, partitions)
	s.enqueueNumbers(topic, 0, 400)
	for _, at := range []trap{claimed, written, committed, afterFencing, unsettled, recovering} {
		s.killRelay(topic, at)
	}
	s.relay(topic)
	s.publishedExactly(topic, 400)
	assert.Greater(s.t, len(s.kafka.Read(s.t, topic, kafka.Uncommitted)), 400, "some transaction was aborted")
}

// At each step a relay freezes, a second takes over, and the first wakes while the second has work.
func relayZombie(s *site) {
	topic, end := s.kafka.Topic(s.t, partitions), 0
	more := func(n int) {
		s.enqueueNumbers(topic, end, end+n)
		end += n
	}
	for _, at := range []trap{beforeFencing, afterFencing, claimed, written, unsettled} {
		more(60)
		at.signal = syscall.SIGSTOP
		zombie := s.startWorker("relay", topic, at)
		zombie.AwaitOutput(s.t, sprung)
		stop := s.relay(topic)
		s.awaitEmptyOutbox()
		more(200)
		zombie.Thaw()
		s.awaitEmptyOutbox()
		stop()
		more(5) // only the zombie is left to publish these
		s.publishedExactly(topic, end)
		require.NoError(s.t, zombie.Stop(s.t), at.step)
	}
}

// Kafka is away for all of the relay's first term, which is longer than a client tries to connect.
func relayOutage(s *site) {
	topic := s.kafka.Topic(s.t, partitions)
	s.enqueueNumbers(topic, 0, 20)
	s.cluster.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		var away bool
		if err := s.pool.QueryRow(ctx, `SELECT term = 1 FROM `+table("semel_relay")).Scan(&away); err != nil || away {
			return nil, assert.AnError
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	s.relay(topic)
	s.publishedExactly(topic, 20)
}

func relayCommitOrder(s *site) {
	topic, ctx := s.kafka.Topic(s.t, partitions), s.patient()
	s.relay(topic)
	s.relay(topic)

	// The lowest ID commits last, and one in between never does.
	slow, err := s.pool.Begin(ctx)
	require.NoError(s.t, err)
	defer slow.Rollback(ctx) //nolint:errcheck // it is committed below
	require.NoError(s.t, s.Enqueue(ctx, slow, message(topic, "slow", "1")))
	require.Error(s.t, pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		require.NoError(s.t, s.Enqueue(ctx, tx, message(topic, "never", "2")))
		return assert.AnError
	}))
	s.enqueue(message(topic, "quick", "3"))
	s.awaitEmptyOutbox()
	require.NoError(s.t, slow.Commit(ctx))
	want := map[string][]string{"slow": {"1"}, "quick": {"3"}}

	// Writers enqueue first and only then queue up for a row, which records their commit order.
	s.exec(`CREATE TABLE history AS SELECT '{}'::text[] AS commits`)
	var writers errgroup.Group
	for w := range 4 {
		writers.Go(func() (err error) {
			for i := 0; i < 40 && err == nil; i++ {
				name := fmt.Sprint(w, ".", i)
				both := []semel.Message{message(topic, "a", name), message(topic, "b", name)}
				err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
					if err := s.Enqueue(ctx, tx, both[w%2], both[1-w%2]); err != nil {
						return err
					}
					time.Sleep(time.Duration(w) * time.Millisecond)
					_, err := tx.Exec(ctx, `UPDATE history SET commits = commits || $1::text`, name)
					return err
				})
			}
			return err
		})
	}
	require.NoError(s.t, writers.Wait())
	s.awaitEmptyOutbox()
	want["a"] = column[string](s, `SELECT unnest(commits) FROM history`)
	want["b"] = want["a"]
	assert.Equal(s.t, want, s.published(topic))
	assert.Empty(s.t, column[[]byte](s, `SELECT hash FROM `+table("semel_outbox_keys")))
}

func relayLostMarker(s *site) {
	topic := s.kafka.Topic(s.t, partitions)
	s.enqueueNumbers(topic, 0, 100)
	for _, c := range []struct {
		at        trap
		published bool
	}{{unsettled, true}, {claimed, false}} {
		s.killRelay(topic, c.at)
		before := s.published(topic)
		s.deleteTopic(topic + "-marker")
		for range 2 {
			err := runRelay(s.patient(), s.Schema, s.cluster, topic)
			require.ErrorIs(s.t, err, postgres.ErrInDoubt)
			require.ErrorContains(s.t, err, "call Resolve")
		}
		require.Equal(s.t, before, s.published(topic))
		require.NoError(s.t, s.Resolve(s.t.Context(), c.published))
	}
	stop := s.relay(topic)
	s.publishedExactly(topic, 100)
	stop()

	s.deleteTopic(topic + "-marker") // with nothing pending, that is harmless
	s.enqueueNumbers(topic, 100, 120)
	s.relay(topic)
	s.publishedExactly(topic, 120)
}

func relayRestoredDatabase(s *site) {
	topic := s.kafka.Topic(s.t, partitions)
	s.enqueueNumbers(topic, 0, 30)
	s.exec(`CREATE TABLE backup AS TABLE ` + table("semel_outbox"))
	stop := s.relay(topic)
	s.awaitEmptyOutbox()
	stop()
	assert.ErrorContains(s.t, runRelay(s.patient(), s.Schema, s.cluster, topic+"-other"), "have the ID")

	s.exec(fmt.Sprintf(`INSERT INTO %s TABLE backup; UPDATE %s SET published = 0`, table("semel_outbox"), table("semel_relay")))
	err := runRelay(s.patient(), s.Schema, s.cluster, topic)
	assert.ErrorIs(s.t, err, postgres.ErrInDoubt)
	assert.ErrorContains(s.t, err, "gone back in time")
	assert.Len(s.t, s.kafka.Read(s.t, topic, kafka.Committed), 30)
}

func relayRefusedRow(s *site) {
	topic := s.kafka.Topic(s.t, partitions, "max.message.bytes=2000")
	s.enqueueNumbers(topic, 0, 13)
	s.enqueue(semel.Message{Topic: topic, Value: make([]byte, 3000)})
	s.enqueueNumbers(topic, 13, 20)
	err := runRelay(s.patient(), s.Schema, s.cluster, topic)
	require.ErrorContains(s.t, err, "row 14 ")
	assert.ErrorIs(s.t, err, protocol.ErrMessageTooLarge)
	assert.Len(s.t, s.kafka.Read(s.t, topic, kafka.Committed), 13)

	s.exec(`DELETE FROM ` + table("semel_outbox") + ` WHERE id = 14`)
	s.relay(topic)
	s.publishedExactly(topic, 20)
}

func relayFidelity(s *site) {
	topic, when := s.kafka.Topic(s.t, partitions), time.Now().Add(-time.Minute).Truncate(time.Millisecond)
	sql := []byte("'); DROP TABLE received; --\x00\xff")
	s.enqueue(
		semel.Message{Topic: topic, Partition: semel.At(0), Time: when},
		semel.Message{Topic: topic, Partition: semel.At(1), Key: []byte{}, Value: []byte{}},
		semel.Message{Topic: topic, Partition: semel.At(2), Key: sql, Value: sql,
			Headers: []semel.Header{{Key: `{"a",'`, Value: sql}, {Key: "NULL"}, {Key: "NULL", Value: []byte{}}}},
	)
	s.exec(fmt.Sprintf(`INSERT INTO %s (topic, partition, value) VALUES ('%s', 2, 'from SQL')`, table("semel_outbox"), topic))
	s.relay(topic)
	s.awaitEmptyOutbox()

	got := s.kafka.Read(s.t, topic, kafka.Committed)
	require.Len(s.t, got, 4)
	for i, want := range [][2][]byte{{nil, nil}, {{}, {}}, {sql, sql}, {nil, []byte("from SQL")}} {
		assert.Equal(s.t, want, [2][]byte{got[i].Key, got[i].Value})
	}
	assert.True(s.t, when.Equal(got[0].Timestamp))
	assert.Equal(s.t, []kgo.RecordHeader{{Key: `{"a",'`, Value: sql}, {Key: "NULL"}, {Key: "NULL", Value: []byte{}}}, got[2].Headers)
}
