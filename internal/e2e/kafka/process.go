package kafka

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// Process is a child that cannot outlive this process. Its output is kept in files.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr string
	exited         chan struct{}
	err            error // set before exited closes
}

// StartProcess starts cmd, and kills it when t ends.
func StartProcess(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := spawn(cmd, tempDir(t))
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	return p
}

// spawn starts cmd, with its output appended to files in dir.
func spawn(cmd *exec.Cmd, dir string) (*Process, error) {
	p := &Process{cmd: cmd, stdout: filepath.Join(dir, "stdout"), stderr: filepath.Join(dir, "stderr"), exited: make(chan struct{})}
	const appending = os.O_CREATE | os.O_WRONLY | os.O_APPEND
	stdout, err := os.OpenFile(p.stdout, appending, 0o644)
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	stderr, err := os.OpenFile(p.stderr, appending, 0o644)
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	revoke, err := will(`kill -KILL "$1"`, fmt.Sprint(cmd.Process.Pid))
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	go func() {
		p.err = cmd.Wait()
		revoke()
		close(p.exited)
	}()
	return p, nil
}

// will leaves a shell waiting to run script if this process dies, however it dies, before revoke is called.
func will(script, arg string) (revoke func(), err error) {
	shell := exec.Command("/bin/sh", "-c", "read -r revoked || { "+script+"; }", "will", arg)
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of a signal to our group
	lifeline, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() {
		_, _ = fmt.Fprintln(lifeline)
		_ = shell.Wait()
	}, shell.Start()
}

// makeTempDir makes a directory that is removed by remove or, failing that, when this process dies.
func makeTempDir() (dir string, remove func(), err error) {
	if dir, err = os.MkdirTemp("", "semel-"); err != nil {
		return "", nil, err
	}
	revoke, err := will(`sleep 1; rm -rf "$1"`, dir) // the pause lets its writers be killed first
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	return dir, func() {
		_ = os.RemoveAll(dir)
		revoke()
	}, nil
}

func tempDir(t T) string {
	t.Helper()
	dir, remove, err := makeTempDir()
	require.NoError(t, err)
	t.Cleanup(remove)
	return dir
}

// signal ignores its only error: that the process has already ended.
func (p *Process) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// Freeze sends SIGSTOP.
func (p *Process) Freeze() { p.signal(syscall.SIGSTOP) }

// Thaw sends SIGCONT.
func (p *Process) Thaw() { p.signal(syscall.SIGCONT) }

// Stop sends SIGTERM and then does as Wait does.
func (p *Process) Stop(t T) error {
	t.Helper()
	p.signal(syscall.SIGTERM)
	p.Thaw()
	return p.Wait(t)
}

// Wait waits for the process to end. Unless its status was 0, the error quotes its last words.
func (p *Process) Wait(t T) error {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.signal(syscall.SIGQUIT) // Go and Java both print their stacks
		time.Sleep(time.Second)
		require.FailNow(t, "the process did not end", p.lastWords())
	}
	return p.failure()
}

func (p *Process) failure() error {
	if p.err == nil {
		return nil
	}
	return fmt.Errorf("%w\n%s", p.err, p.lastWords())
}

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// State has the exit code and the resources used. Call it after the process has ended.
func (p *Process) State() *os.ProcessState { return p.cmd.ProcessState }

// Pid returns the process ID.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Stdout returns what the process has printed so far.
func (p *Process) Stdout() string { return contents(p.stdout) }

// Stderr returns what the process has logged so far.
func (p *Process) Stderr() string { return contents(p.stderr) }

// AwaitOutput waits until the process has printed text on standard output.
func (p *Process) AwaitOutput(t T, text string) {
	t.Helper()
	err := retry(context.Background(), func(context.Context) error {
		if p.Running() && !strings.Contains(p.Stdout(), text) {
			return errors.New("still running")
		}
		return nil
	})
	require.True(t, strings.Contains(p.Stdout(), text), "the process never printed %q (%v)\n%s", text, err, p.lastWords())
}

func (p *Process) lastWords() string {
	tail := func(s string, n int) string { return s[max(0, len(s)-n):] }
	return tail(p.Stdout(), 2<<10) + tail(p.Stderr(), 24<<10)
}

func contents(path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
