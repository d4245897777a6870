package examples

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/e2e/kafka"
)

// sink is one file to copy, in three transactions of ten lines.
type sink struct {
	program
	c     *kafka.Cluster
	topic string
	lines []string
	args  []string
}

func newSink(t *testing.T, filesink program, c *kafka.Cluster, args ...string) sink {
	s := sink{program: filesink, c: c, topic: c.Topic(t, 2)}
	for i := range 30 {
		s.lines = append(s.lines, fmt.Sprintf("line %04d", i))
	}
	file := filepath.Join(t.TempDir(), "lines")
	require.NoError(t, os.WriteFile(file, []byte(strings.Join(s.lines, "\n")), 0o644))
	s.args = append(args, "-id", s.topic, "-topic", s.topic, "-file", file, "-checkpoint", file+".json", "-lines", "10")
	return s
}

// killAt lets the sink take some steps, and kills it once it has reported the next.
func (s sink) killAt(t *testing.T, steps int, report string) {
	t.Helper()
	cmd := s.command(s.c, append(s.args, "-step")...)
	keyboard, err := cmd.StdinPipe()
	require.NoError(t, err)
	process := kafka.StartProcess(t, cmd)
	_, err = keyboard.Write([]byte(strings.Repeat("\n", steps)))
	require.NoError(t, err)
	process.AwaitOutput(t, report)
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
			s := newSink(t, filesink, kafka.Shared(t, kafka.Config{TransactionVersion: level}), "-timeout", "4s")
			s.killAt(t, 3, "stored")
			s.c.AwaitStable(t, s.topic)
			for range 2 {
				assert.ErrorContains(t, s.start(t, s.c, s.args...).Wait(t), "lost")
			}
			assert.Empty(t, s.c.Read(t, s.topic, kafka.Committed))
		})
	}
}
