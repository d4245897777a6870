package postgres_test

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/contrib/postgres"
	"github.com/semel/semel/internal/e2e/contrib/pgserver"
)

const partitions = 3

// numbers makes a topic of 0 to n-1, and a table with no constraint that could hide a duplicate.
func (s *site) numbers(n int) (topic string) {
	topic = s.kafka.Topic(s.t, partitions)
	s.exec(`CREATE TABLE received (arrival serial, n integer)`)
	s.writeNumbers(topic, 0, n)
	return topic
}

func (s *site) writeNumbers(topic string, from, to int) {
	var records []*kgo.Record
	for i := from; i < to; i++ {
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(i % partitions), Value: []byte(strconv.Itoa(i))})
	}
	s.kafka.Write(s.t, records...)
}

func insert(ctx context.Context, tx pgx.Tx, records []semel.Record) error {
	for _, r := range records {
		if _, err := tx.Exec(ctx, `INSERT INTO received (n) VALUES ($1::text::integer)`, string(r.Value)); err != nil {
			return err
		}
	}
	return nil
}

func sinkConfig(topic string) postgres.SinkConfig {
	return postgres.SinkConfig{Timeout: 2 * time.Second, Consumer: consumer.Config{
		Group: topic, Topics: []string{topic}, MaxPollRecords: 10,
		SessionTimeout: 2 * time.Second, HeartbeatInterval: 200 * time.Millisecond,
	}}
}

func sinkWithTimeout(timeout time.Duration) job {
	return func(ctx context.Context, schema *postgres.Schema, cluster semel.Cluster, topic string) error {
		config := sinkConfig(topic)
		config.Timeout, config.Consumer.InstanceID = timeout, "worker"
		return schema.RunSink(ctx, cluster, config, insert)
	}
}

func (s *site) awaitStored(n int) {
	s.await(fmt.Sprintf(`SELECT coalesce(sum(next_offset), 0) = %d FROM %s`, n, table("semel_offsets")))
}

func (s *site) receivedExactly(n int) {
	want := []int{}
	for p := range partitions {
		for i := p; i < n; i += partitions {
			want = append(want, i)
		}
	}
	assert.Equal(s.t, want, column[int](s, fmt.Sprintf(`SELECT n FROM received ORDER BY n %% %d, arrival`, partitions)))
}

func sinkUnderKill(s *site) {
	topic := s.numbers(600)
	for _, at := range []trap{
		{step: "after INSERT INTO received", skip: 14}, {step: "before commit", skip: 3}, {step: "after commit", skip: 3},
		{step: "after OffsetCommit", skip: 2}, {step: "after SELECT topic"},
	} {
		at.signal = syscall.SIGKILL
		p := s.startWorker("sink", topic, at)
		require.ErrorContains(s.t, p.Wait(s.t), "killed", at.step)
	}
	require.NotEmpty(s.t, column[int](s, `SELECT n FROM received`))
	last := s.startWorker("sink", topic, trap{})
	s.awaitStored(600)
	require.NoError(s.t, last.Stop(s.t))
	s.receivedExactly(600)
	assert.NotEmpty(s.t, s.kafka.CommittedOffsets(s.t, topic, topic), "tools can see the lag")
}

// The zombie freezes with a batch in hand: once before its transaction, once inside, with the
// locks. It wakes after a successor has stored that batch, and must go on from there.
func sinkZombie(s *site) {
	topic, end := s.numbers(0), 0
	more := func(n int) {
		s.writeNumbers(topic, end, end+n)
		end += n
	}
	// The first has no timeout to save it, so only the database can.
	for kind, step := range map[string]string{"patient sink": "before begin", "sink": "before commit"} {
		more(150)
		zombie := s.startWorker(kind, topic, trap{step, syscall.SIGSTOP, 3})
		zombie.AwaitOutput(s.t, sprung)
		stop := s.background(func(ctx context.Context) error { return s.RunSink(ctx, s.cluster, sinkConfig(topic), insert) })
		s.awaitStored(end)
		stop()
		zombie.Thaw()
		more(30)
		s.awaitStored(end)
		require.NoError(s.t, zombie.Stop(s.t))
		s.receivedExactly(end)
	}
}

// Outside a group's care, three instances read the same partitions. Only the database stands between them.
func sinkRivals(s *site) {
	topic := s.numbers(900)
	config := sinkConfig(topic)
	config.Consumer = consumer.Config{Group: topic, MaxPollRecords: 7}
	for p := range int32(partitions) {
		config.Consumer.Partitions = append(config.Consumer.Partitions, semel.TopicPartition{Topic: topic, Partition: p})
	}
	for range 3 {
		defer s.background(func(ctx context.Context) error { return s.RunSink(ctx, s.cluster, config, insert) })()
	}
	s.awaitStored(900)
	s.receivedExactly(900)
}

func sinkErrors(s *site) {
	topic := s.numbers(60)
	config := sinkConfig(topic)
	config.Consumer.StopAtEnd = true
	after := func(then func(context.Context, pgx.Tx) error) error {
		return s.RunSink(s.patient(), s.cluster, config, func(ctx context.Context, tx pgx.Tx, records []semel.Record) error {
			if err := insert(ctx, tx, records); err != nil {
				return err
			}
			return then(ctx, tx)
		})
	}
	run := func(ctx context.Context, tx pgx.Tx, statement string) error {
		_, err := tx.Exec(ctx, statement)
		return err
	}
	err := after(func(context.Context, pgx.Tx) error { return io.EOF })
	assert.ErrorIs(s.t, err, io.EOF)
	assert.ErrorContains(s.t, err, topic+"-")
	assert.ErrorContains(s.t, after(func(ctx context.Context, tx pgx.Tx) error { return tx.Commit(ctx) }), "ends its transactions itself")
	assert.ErrorIs(s.t, after(func(ctx context.Context, tx pgx.Tx) error {
		_ = run(ctx, tx, `SELECT 1/0`)
		return nil
	}), pgx.ErrTxCommitRollback)
	s.receivedExactly(0)

	noise := []string{`DO $$ BEGIN RAISE serialization_failure; END $$`, `SELECT pg_terminate_backend(pg_backend_pid())`, `SELECT pg_sleep(3)`}
	require.NoError(s.t, after(func(ctx context.Context, tx pgx.Tx) error {
		if len(noise) == 0 {
			return nil
		}
		defer func() { noise = noise[1:] }()
		return run(ctx, tx, noise[0])
	}))
	assert.Empty(s.t, noise)
	s.receivedExactly(60)
}

// A failover to a replica that was behind loses a sink's first transactions, and so even its
// rows of offsets. Going on from where it was would skip those records for good.
func sinkLostOffsets(s *site) {
	topic := s.numbers(30)
	s.background(func(ctx context.Context) error { return s.RunSink(ctx, s.cluster, sinkConfig(topic), insert) })
	s.awaitStored(30)
	s.exec(`DELETE FROM received; DELETE FROM ` + table("semel_offsets"))
	s.writeNumbers(topic, 30, 60)
	s.awaitStored(60)
	s.receivedExactly(60)
}

// The stored offsets lie within the new topic too, whose first records they would skip.
func sinkNewTopic(s *site) {
	topic := s.numbers(30)
	config := sinkConfig(topic)
	config.Consumer.StopAtEnd = true
	require.NoError(s.t, s.RunSink(s.patient(), s.cluster, config, insert))
	s.deleteTopic(topic)
	s.kafka.CreateTopic(s.t, topic, partitions)
	s.writeNumbers(topic, 30, 90)
	require.ErrorContains(s.t, s.RunSink(s.patient(), s.cluster, config, insert), "made again")
	s.receivedExactly(30)

	s.exec(`DELETE FROM ` + table("semel_offsets"))
	require.NoError(s.t, s.RunSink(s.patient(), s.cluster, config, insert))
	s.receivedExactly(90)
}

// No further record comes to make the sink look again, so what it has stored must outlast a crash.
func sinkDurability(t *testing.T, db *pgserver.Server) {
	s := newSite(t, db)
	topic := s.numbers(30)
	s.exec(`CHECKPOINT`)
	config := sinkConfig(topic)
	config.Consumer.StopAtEnd = true
	require.NoError(t, s.RunSink(s.patient(), s.cluster, config, insert))
	db.Crash()
	db.Restart(t)
	s.pool.Reset()
	s.receivedExactly(30)
}
