// Package postgres_test runs contrib/postgres against a real PostgreSQL server and a real broker.
package postgres_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/contrib/postgres"
	"github.com/semel/semel/internal/e2e/contrib/pgserver"
	"github.com/semel/semel/internal/e2e/kafka"
)

// Every test uses this name, which must stay a name.
const schemaName = "x\"; DROP SCHEMA public; --\n$$ $1 {schema} é'"

// site is one test's database and the shared broker.
type site struct {
	*postgres.Schema
	t       *testing.T
	url     string
	pool    *pgxpool.Pool
	kafka   *kafka.Cluster
	cluster semel.Cluster
}

func newSite(t *testing.T, db *pgserver.Server) *site {
	name := kafka.Name(t)
	name = name[max(0, len(name)-60):]
	_, err := connect(t, db.URL("postgres")).Exec(t.Context(), "CREATE DATABASE "+pgx.Identifier{name}.Sanitize())
	require.NoError(t, err)
	c := kafka.Shared(t, kafka.Config{})
	pool := connect(t, db.URL(name))
	schema, err := postgres.Open(t.Context(), pool, schemaName)
	require.NoError(t, err)
	return &site{schema, t, db.URL(name), pool, c, semel.Cluster{Brokers: c.Addrs()}}
}

func connect(t *testing.T, url string) *pgxpool.Pool {
	pool, err := pgxpool.New(t.Context(), url+"&pool_max_conns=8")
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func table(name string) string { return pgx.Identifier{schemaName, name}.Sanitize() }

func (s *site) exec(statement string) {
	s.t.Helper()
	_, err := s.pool.Exec(s.t.Context(), statement)
	require.NoError(s.t, err)
}

func column[T any](s *site, query string) []T {
	s.t.Helper()
	rows, _ := s.pool.Query(s.t.Context(), query)
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	require.NoError(s.t, err)
	return values
}

func (s *site) deleteTopic(topic string) {
	_, err := s.kafka.Admin().DeleteTopic(s.t.Context(), topic)
	require.NoError(s.t, err)
	s.kafka.Topic(s.t, 1) // metadata is applied in order
}

// await waits until a query gives true.
func (s *site) await(query string) {
	s.t.Helper()
	kafka.Await(s.t, query, func(ctx context.Context) error {
		var ok bool
		if err := s.pool.QueryRow(ctx, query).Scan(&ok); err != nil || !ok {
			return fmt.Errorf("not yet: %w", err)
		}
		return nil
	})
}

// background runs work until the returned function stops it, and expects no error.
func (s *site) background(work func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := work(ctx); err != nil {
			s.t.Error(err)
		}
	}()
	stop = func() { cancel(); <-done }
	s.t.Cleanup(stop)
	return stop
}

func (s *site) patient() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), kafka.Patience)
	s.t.Cleanup(cancel)
	return ctx
}

func TestWithPostgreSQL(t *testing.T) {
	db := pgserver.Start(t)
	for name, test := range map[string]func(*site){
		"SchemaIsCreatedOnceAndHasAVersion": schemaHasAVersion,
		"BadSettingsAreRefused":             badSettings,
		"SinkIsExactUnderSIGKILL":           sinkUnderKill,
		"SinkFencesAZombie":                 sinkZombie,
		"SinkIsExactAmongRivals":            sinkRivals,
		"SinkStopsAtAnErrorAndRetriesNoise": sinkErrors,
		"SinkRereadsWhatTheDatabaseHasLost": sinkLostOffsets,
		"SinkNoticesATopicThatWasMadeAgain": sinkNewTopic,
		"RelayIsExactUnderSIGKILL":          relayUnderKill,
		"RelayFencesAZombie":                relayZombie,
		"RelayWaitsOutAnOutageAtATakeover":  relayOutage,
		"RelayKeepsCommitOrder":             relayCommitOrder,
		"RelayNeverGuessesWithoutItsMarker": relayLostMarker,
		"RelayNoticesARestoredDatabase":     relayRestoredDatabase,
		"RelayNamesARowThatKafkaRefuses":    relayRefusedRow,
		"RelayKeepsEveryPartOfAMessage":     relayFidelity,
		"TheDocumentedPrivilegesAreEnough":  leastPrivileges,
		"ExamplesCarryPaymentsThereAndBack": examples,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newSite(t, db))
		})
	}
	t.Run("SinkWaitsForTheDisk", func(t *testing.T) {
		t.Parallel()
		sinkDurability(t, pgserver.Start(t))
	})
	t.Run("BothSurviveCrashesOfTheServer", func(t *testing.T) {
		t.Parallel()
		serverCrashes(t, pgserver.Start(t))
	})
}
