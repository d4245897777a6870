// Package install_test installs semel as its users do: outside the checkout, where no
// replace directive or workspace can cover for a mistake, and without cgo.
package install_test

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/internal/e2e/kafka"
)

func TestMain(m *testing.M) { kafka.Main(m, nil) }

func TestInstalling(t *testing.T) {
	c := kafka.Shared(t, kafka.Config{})
	input := c.Topic(t, 1)
	c.Write(t, &kgo.Record{Topic: input, Value: []byte("100")}, &kgo.Record{Topic: input, Value: []byte("2500")})
	_, modules := checkout(t)

	for source, publish := range map[string]func(*testing.T) []string{"zip": fromZips, "git": fromGit} {
		t.Run(source, func(t *testing.T) {
			env := publish(t)
			for _, dir := range modules {
				t.Run(path.Base(path.Join(semel, dir)), func(t *testing.T) {
					output := c.Topic(t, 1)
					run(t, t.TempDir(), nil, buildConverter(t, env, path.Join(semel, dir)), c.Addr(1), input, output)
					assert.Equal(t, []string{"92", "2300"}, kafka.Values(c.Read(t, output, kafka.Committed)))
				})
			}
			t.Run("command", func(t *testing.T) {
				dir := t.TempDir()
				run(t, dir, env, "go", "install", semel+"/cmd/semel@"+version)
				command := filepath.Join(run(t, dir, env, "go", "env", "GOBIN"), "semel")
				assert.Contains(t, run(t, dir, nil, command, "--version"), version[1:])
				assert.Contains(t, run(t, dir, nil, command, "topic", "list", "--brokers", c.Addr(1)), input)
			})
		})
	}
}

// buildConverter starts in an empty directory, and links the converter with one of the modules.
func buildConverter(t *testing.T, env []string, module string) (program string) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "with.go"), fmt.Appendf(nil, "package main\n\nimport _ %q\n", module), 0o644))
	run(t, dir, env, "go", "mod", "init", "converter")
	run(t, dir, env, "go", "get", module+"@"+version)
	run(t, dir, env, "go", "build", "-mod=mod")

	linked := run(t, dir, env, "go", "version", "-m", "converter")
	assert.Contains(t, linked, module+"\t"+version)
	assert.NotContains(t, linked, "franz-go")
	return filepath.Join(dir, "converter")
}

// Two targets cover Windows, macOS, arm64 and 32 bits. Optimising would only cost time.
func TestCrossCompiling(t *testing.T) {
	root, _ := checkout(t)
	for system, processor := range map[string]string{"windows": "386", "darwin": "arm64"} {
		run(t, root, []string{"CGO_ENABLED=0", "GOWORK=off", "GOOS=" + system, "GOARCH=" + processor},
			"go", "build", "-trimpath", "-gcflags=all=-N -l -dwarf=false", "./...")
	}
}
