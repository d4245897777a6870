package examples

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/e2e/kafka"
)

// sink is one file to copy, in three transactions of ten lines.
type sink struct {
	program
	c     *kafka.Cluster
	topic string
	file  string
	lines []string
	args  []string
}

func newSink(t *testing.T, filesink program, c *kafka.Cluster, args ...string) sink {
	s := sink{program: filesink, c: c, topic: c.Topic(t, 2)}
	for i := range 30 {
		s.lines = append(s.lines, fmt.Sprintf("line %04d", i))
	}
	s.file = filepath.Join(t.TempDir(), "lines")
	require.NoError(t, os.WriteFile(s.file, []byte(strings.Join(s.lines, "\n")), 0o644))
	s.args = append(args, "-id", s.topic, "-topic", s.topic, "-file", s.file, "-checkpoint", s.file+".json", "-lines", "10")
	return s
}

// pauseAt lets the sink take some steps, and returns once it has reported the next. Closing its keyboard lets it go on.
func (s sink) pauseAt(t *testing.T, steps int, report string) (*kafka.Process, io.Closer) {
	t.Helper()
	cmd := s.command(s.c, append(s.args, "-step")...)
	keyboard, err := cmd.StdinPipe()
	require.NoError(t, err)
	process := kafka.StartProcess(t, cmd)
	_, err = keyboard.Write([]byte(strings.Repeat("\n", steps)))
	require.NoError(t, err)
	process.AwaitOutput(t, report)
	return process, keyboard
}

func (s sink) killAt(t *testing.T, steps int, report string) {
	t.Helper()
	process, _ := s.pauseAt(t, steps, report)
	process.Kill()
}

// The sink is killed after each step of its first and second transactions, and again as soon as it has
// recovered, so that its token is replayed twice. Every line must arrive once, in order.
func TestFileSinkSurvivesAKillAtEveryStep(t *testing.T) {
	filesink := build(t, "filesink")
	for protocol, level := range map[string]int{"v2": 0, "classic": 1} {
		for i := range 8 {
			step, transaction := []string{"sent", "prepared", "stored", "committed"}[i%4], i/4+1
			t.Run(fmt.Sprint(protocol, "/", step, transaction), func(t *testing.T) {
				t.Parallel()
				s := newSink(t, filesink, kafka.Shared(t, kafka.Config{TransactionVersion: level}))
				s.killAt(t, i+1, fmt.Sprintf("%s up to byte %d\n", step, 100*transaction))
				s.killAt(t, 0, "recovered")
				decided := 10 * ((i + 2) / 4) // storing the checkpoint is what decides
				assert.Equal(t, s.lines[:decided], kafka.Values(s.c.Read(t, s.topic, kafka.Committed)))

				s.run(t, s.c, s.args...)
				assert.Equal(t, s.lines, kafka.Values(s.c.Read(t, s.topic, kafka.Committed)))
			})
		}
	}
}

// The sink stays down until the broker aborts its stored transaction. Going on would skip those lines in
// silence, so every restart must fail.
func TestFileSinkReportsAnExpiredTransaction(t *testing.T) {
	filesink := build(t, "filesink")
	for protocol, level := range map[string]int{"v2": 0, "classic": 1} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			s := newSink(t, filesink, kafka.Shared(t, kafka.Config{TransactionVersion: level}), "-timeout", "10s")
			s.killAt(t, 3, "stored")
			s.c.AwaitStable(t, s.topic)
			for range 2 {
				assert.ErrorContains(t, s.start(t, s.c, s.args...).Wait(t), "lost")
			}
			assert.Empty(t, s.c.Read(t, s.topic, kafka.Committed))
		})
	}
}

// A second copy would abort the first's transaction, whose token would then replace its own checkpoint.
func TestFileSinkRefusesASecondCopy(t *testing.T) {
	s := newSink(t, build(t, "filesink"), kafka.Shared(t, kafka.Config{}))
	first, keyboard := s.pauseAt(t, 2, "prepared")
	assert.ErrorContains(t, s.start(t, s.c, s.args...).Wait(t), "in use")
	require.NoError(t, keyboard.Close())
	require.NoError(t, first.Wait(t))
	assert.Equal(t, s.lines, kafka.Values(s.c.Read(t, s.topic, kafka.Committed)))
}

// Whoever stops the sink may not start it again before the stored transaction has expired.
func TestFileSinkCommitsWhatItHasStoredWhenInterrupted(t *testing.T) {
	s := newSink(t, build(t, "filesink"), kafka.Shared(t, kafka.Config{}))
	process, keyboard := s.pauseAt(t, 3, "stored")
	require.NoError(t, syscall.Kill(process.Pid(), syscall.SIGINT))
	time.Sleep(100 * time.Millisecond) // a later signal only makes the test easier
	require.NoError(t, keyboard.Close())
	_ = process.Wait(t) // it fails if it was interrupted before the end
	require.Contains(t, process.Stdout(), "committed up to byte 100")
	assert.Subset(t, kafka.Values(s.c.Read(t, s.topic, kafka.Committed)), s.lines[:10])
}

// The stored transaction is committed whatever has become of the file, and a shorter file is not taken for copied.
func TestFileSinkReportsAFileThatWasReplaced(t *testing.T) {
	s := newSink(t, build(t, "filesink"), kafka.Shared(t, kafka.Config{}))
	s.killAt(t, 3, "stored")
	require.NoError(t, os.WriteFile(s.file, []byte("new\n"), 0o644))
	assert.ErrorContains(t, s.start(t, s.c, s.args...).Wait(t), "shorter")
	assert.Equal(t, s.lines[:10], kafka.Values(s.c.Read(t, s.topic, kafka.Committed)))
}
