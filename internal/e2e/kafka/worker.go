package kafka

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const workerVariable = "SEMEL_TEST_WORKER"

// Workers are the programs, by name, that a test binary can run as. SIGTERM ends the context.
// An error is logged and makes the exit status 1.
type Workers map[string]func(ctx context.Context, args []string) error

func (w Workers) runIfAsked() {
	name := os.Getenv(workerVariable)
	if name == "" {
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := fmt.Errorf("kafka.Main was given no worker named %q", name)
	if run, ok := w[name]; ok {
		err = run(ctx, os.Args[1:])
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// StartWorker runs one of the [Workers] given to [Main] in a process of its own, until t ends at most.
// A data race or a crash in it fails t, even if the worker is killed later.
func StartWorker(t T, name string, args ...string) *Process {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.Command(self, args...)
	cmd.Env = append(os.Environ(), workerVariable+"="+name, "GORACE=atexit_sleep_ms=0")
	p := StartProcess(t, cmd)
	t.Cleanup(func() {
		p.Kill()
		log := "\n" + p.Stderr()
		for _, sign := range []string{"WARNING: DATA RACE", "\npanic: ", "\nfatal error: "} {
			if at := strings.Index(log, sign); at >= 0 {
				assert.Fail(t, "worker "+name+" broke", "%.8000s", log[at:])
			}
		}
	})
	return p
}
