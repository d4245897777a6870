// Package pgserver runs a real PostgreSQL server for a test.
package pgserver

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
	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/e2e/kafka"
)

// Server is a PostgreSQL server with its data in a temporary directory.
type Server struct {
	dir, addr string
	owner     *syscall.Credential // nil unless the tests run as root, which PostgreSQL refuses to be
	process   *kafka.Process
}

// Start starts a server that lasts until t ends.
func Start(t *testing.T) *Server {
	dir, err := os.MkdirTemp("", "semel-postgres-") // t.TempDir's parent is closed to other users
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s := &Server{dir: dir, addr: kafka.FreeAddr(t)}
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
	s.Restart(t)
	return s
}

func (s *Server) command(t *testing.T, program string, args ...string) *exec.Cmd {
	if _, err := exec.LookPath(program); err != nil {
		debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program)
		require.NotEmpty(t, debian, "%s is missing: install PostgreSQL", program)
		program = debian[len(debian)-1]
	}
	cmd := exec.Command(program, append([]string{"-D", s.dir}, args...)...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

// Restart starts a server that is down. It leaves commits unflushed by default, so that
// a crash loses whatever is not insisted on.
func (s *Server) Restart(t *testing.T) {
	host, port, _ := net.SplitHostPort(s.addr)
	s.process = kafka.StartProcess(t, s.command(t, "postgres", "-h", host, "-p", port, "-k", "",
		"-c", "fsync=off", "-c", "synchronous_commit=off", "-c", "wal_writer_delay=10s", "-c", "shared_buffers=32MB"))
	t.Cleanup(s.Crash) // unlike SIGKILL, this frees its shared memory
	kafka.Await(t, "PostgreSQL", func(ctx context.Context) error {
		require.True(t, s.process.Running(), s.process.Stderr())
		conn, err := pgx.Connect(ctx, s.URL("postgres"))
		if err == nil {
			err = conn.Close(ctx)
		}
		return err
	})
}

// Crash is an immediate shutdown: nothing more is written, and the next start has to recover.
func (s *Server) Crash() {
	if s.process.Running() {
		_ = syscall.Kill(s.process.Pid(), syscall.SIGQUIT)
		<-s.process.Exited()
	}
}

// URL connects to a database as the superuser.
func (s *Server) URL(database string) string {
	return fmt.Sprintf("postgres://postgres@%s/%s?sslmode=disable", s.addr, database)
}
