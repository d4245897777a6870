// Package postgres_test runs contrib/postgres against a real PostgreSQL server and a real broker.
package postgres_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel"
	"github.com/semel/semel/contrib/postgres"
	"github.com/semel/semel/internal/e2e/kafka"
)

// server is a PostgreSQL server with its data in a temporary directory.
type server struct {
	dir, addr string
	owner     *syscall.Credential // nil unless the tests run as root, which PostgreSQL refuses to be
	process   *kafka.Process
}

func startServer(t *testing.T) *server {
	dir, err := os.MkdirTemp("", "semel-postgres-") // t.TempDir's parent is closed to other users
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s := &server{dir: dir, addr: kafka.FreeAddr(t)}
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		require.NoError(t, err)
		id, err := strconv.Atoi(nobody.Uid)
		require.NoError(t, err)
		require.NoError(t, os.Chown(dir, id, id))
		s.owner = &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}
	}
	out, err := s.command(t, "initdb", "--username=postgres", "--auth=trust", "--no-sync", "--locale=C", "--encoding=UTF8").CombinedOutput()
	require.NoError(t, err, "%s", out)
	s.start(t)
	return s
}

func (s *server) command(t *testing.T, program string, args ...string) *exec.Cmd {
	if _, err := exec.LookPath(program); err != nil {
		debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program)
		require.NotEmpty(t, debian, "%s is missing: install PostgreSQL", program)
		program = debian[len(debian)-1]
	}
	cmd := exec.Command(program, append([]string{"-D", s.dir}, args...)...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

// start leaves commits unflushed by default, so that a crash loses whatever is not insisted on.
func (s *server) start(t *testing.T) {
	host, port, _ := net.SplitHostPort(s.addr)
	s.process = kafka.StartProcess(t, s.command(t, "postgres", "-h", host, "-p", port, "-k", "",
		"-c", "fsync=off", "-c", "synchronous_commit=off", "-c", "wal_writer_delay=10s", "-c", "shared_buffers=32MB"))
	t.Cleanup(s.crash) // unlike SIGKILL, this frees its shared memory
	kafka.Await(t, "PostgreSQL", func(ctx context.Context) error {
		require.True(t, s.process.Running(), s.process.Stderr())
		conn, err := pgx.Connect(ctx, s.url("postgres"))
		if err == nil {
			err = conn.Close(ctx)
		}
		return err
	})
}

// crash is an immediate shutdown: nothing more is written, and the next start has to recover.
func (s *server) crash() {
	if s.process.Running() {
		_ = syscall.Kill(s.process.Pid(), syscall.SIGQUIT)
		<-s.process.Exited()
	}
}

func (s *server) url(database string) string {
	return fmt.Sprintf("postgres://postgres@%s/%s?sslmode=disable", s.addr, database)
}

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

func (s *server) site(t *testing.T) *site {
	name := kafka.Name(t)
	name = name[max(0, len(name)-60):]
	_, err := connect(t, s.url("postgres")).Exec(t.Context(), "CREATE DATABASE "+pgx.Identifier{name}.Sanitize())
	require.NoError(t, err)
	c := kafka.Shared(t, kafka.Config{})
	pool := connect(t, s.url(name))
	schema, err := postgres.Open(t.Context(), pool, schemaName)
	require.NoError(t, err)
	return &site{schema, t, s.url(name), pool, c, semel.Cluster{Brokers: c.Addrs()}}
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
	db := startServer(t)
	for name, test := range map[string]func(*site){
		"SchemaIsCreatedOnceAndHasAVersion": schemaHasAVersion,
		"BadSettingsAreRefused":             badSettings,
		"SinkIsExactUnderSIGKILL":           sinkUnderKill,
		"SinkFencesAZombie":                 sinkZombie,
		"SinkIsExactAmongRivals":            sinkRivals,
		"SinkStopsAtAnErrorAndRetriesNoise": sinkErrors,
		"RelayIsExactUnderSIGKILL":          relayUnderKill,
		"RelayFencesAZombie":                relayZombie,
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
			test(db.site(t))
		})
	}
	t.Run("BothSurviveCrashesOfTheServer", func(t *testing.T) {
		t.Parallel()
		serverCrashes(t, startServer(t))
	})
}
