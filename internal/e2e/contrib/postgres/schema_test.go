package postgres_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/contrib/postgres"
	"github.com/semel/semel/internal/e2e/contrib/pgserver"
	"github.com/semel/semel/internal/e2e/kafka"
)

func schemaHasAVersion(s *site) {
	var together errgroup.Group
	for range 6 {
		together.Go(func() error {
			_, err := postgres.Open(s.t.Context(), s.pool, "public")
			return err
		})
	}
	require.NoError(s.t, together.Wait())
	assert.Equal(s.t, []int{1}, column[int](s, `TABLE semel_version`))

	s.exec(`UPDATE semel_version SET version = 2`)
	_, err := postgres.Open(s.t.Context(), s.pool, "public")
	assert.ErrorContains(s.t, err, "have version 2")
}

func badSettings(s *site) {
	ctx := s.patient()
	for _, name := range []string{"", "a\x00b", strings.Repeat("n", 64)} {
		_, err := postgres.Open(ctx, s.pool, name)
		assert.ErrorContains(s.t, err, "not a schema name")
	}
	assert.ErrorContains(s.t, s.RunRelay(ctx, s.cluster, postgres.RelayConfig{}), "RelayConfig.ID")
	assert.ErrorContains(s.t, s.RunRelay(ctx, s.cluster, postgres.RelayConfig{ID: "a", Lease: 10}), "Lease")
	assert.ErrorContains(s.t, s.RunRelay(ctx, semel.Cluster{}, postgres.RelayConfig{ID: "a"}), "Brokers")
	assert.ErrorContains(s.t, s.RunSink(ctx, s.cluster, postgres.SinkConfig{}, insert), "Group")
	assert.ErrorContains(s.t, s.RunSink(ctx, s.cluster,
		postgres.SinkConfig{Consumer: consumer.Config{Group: "a", Commits: consumer.InTransaction}}, insert), "Commits")
	for _, bad := range []semel.Message{{}, {Topic: "no spaces"}, {Topic: "a", Partition: semel.At(-1)}} {
		assert.ErrorContains(s.t, pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error { return s.Enqueue(ctx, tx, bad) }), "check constraint")
	}
}

// roundTrip runs a relay into a topic and a sink out of it.
func (s *site) roundTrip(relay, sink *postgres.Schema, topic string) {
	s.background(func(ctx context.Context) error { return runRelay(ctx, relay, s.cluster, topic) })
	s.background(func(ctx context.Context) error { return sink.RunSink(ctx, s.cluster, sinkConfig(topic), insert) })
}

func (s *site) receivedAll(n int) {
	s.await(fmt.Sprintf(`SELECT count(DISTINCT n) = %d FROM received`, n))
	assert.Len(s.t, column[int](s, `SELECT n FROM received`), n)
}

// leastPrivileges runs the manual's GRANT statements.
func leastPrivileges(s *site) {
	topic := s.numbers(0)
	manual, err := os.ReadFile("../../../../docs/postgres.md")
	require.NoError(s.t, err)
	_, err = postgres.Open(s.t.Context(), s.pool, "semel")
	require.NoError(s.t, err)
	s.exec(`CREATE USER writer; CREATE USER relay; CREATE USER sink; GRANT ALL ON received, received_arrival_seq TO sink`)
	for line := range strings.Lines(string(manual)) {
		if strings.HasPrefix(line, "GRANT ") {
			s.exec(line)
		}
	}
	as := func(user string) *site {
		limited := *s
		limited.pool = connect(s.t, s.url+"&user="+user)
		limited.Schema, err = postgres.Open(s.t.Context(), limited.pool, "semel")
		require.NoError(s.t, err)
		require.Equal(s.t, []string{user}, column[string](&limited, `SELECT current_user::text`))
		return &limited
	}
	as("writer").enqueueNumbers(topic, 0, 30)
	s.roundTrip(as("relay").Schema, as("sink").Schema, topic)
	s.receivedAll(30)
}

// Each crash also loses the transactions that the server had not yet flushed.
func serverCrashes(t *testing.T, db *pgserver.Server) {
	s := newSite(t, db)
	topic := s.numbers(0)
	s.enqueueNumbers(topic, 0, 2000)
	s.exec(`CHECKPOINT`)
	s.roundTrip(s.Schema, s.Schema, topic)
	for crash := range 3 {
		s.await(fmt.Sprintf(`SELECT count(*) > %d FROM received`, 100*(crash+1)))
		db.Crash()
		db.Restart(t)
	}
	s.publishedExactly(topic, 2000)
	s.receivedAll(2000)
}

func examples(s *site) {
	bin, topic := s.t.TempDir(), s.kafka.Topic(s.t, partitions)
	out, err := exec.Command("go", "build", "-C", "../../../../contrib/postgres", "-o", bin, "./examples/...").CombinedOutput()
	require.NoError(s.t, err, "%s", out)
	var running []*kafka.Process
	for _, name := range []string{"outbox", "sink"} {
		cmd := exec.Command(filepath.Join(bin, name), "-brokers", s.kafka.Bootstrap(), "-database", s.url, "-topic", topic)
		cmd.Stdin = strings.NewReader("alice 12\nbob 5\nalice nonsense\nalice 30\n")
		running = append(running, kafka.StartProcess(s.t, cmd))
	}
	s.await(`SELECT array_agg(account || ' ' || total ORDER BY account) = '{alice 42, bob 5}' FROM balances`)
	for _, p := range running {
		assert.NoError(s.t, p.Stop(s.t))
	}
}
