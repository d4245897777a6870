package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// invoke runs the command, and returns its exit code and all that it printed.
func invoke(t *testing.T, args string) (int, string) {
	t.Helper()
	t.Setenv("SEMEL_BROKERS", "")
	t.Setenv("SEMEL_CONFIG", "")
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	require.NoError(t, err)
	code := run(t.Context(), &app{in: out, out: out, log: out}, strings.Fields(args))
	require.NoError(t, out.Close())
	printed, err := os.ReadFile(out.Name())
	require.NoError(t, err)
	return code, string(printed)
}

// None of these gets as far as dialling.
func TestWrongUsageExitsWithTwoAndNamesTheCause(t *testing.T) {
	for args, cause := range map[string]string{
		"txn lst":                            `unknown command "lst"`,
		"txn list --nope":                    "--nope",
		"txn list":                           "no brokers",
		"txn describe":                       "transactional-id",
		"txn abort -t a --partition 0":       "start-offset",
		"lag":                                "group",
		"lag -g a --timeout 0s":              "--timeout",
		"topic list -c x --config-format go": `"go"`,
		"topic delete":                       "at least 1",
		"consume -b x -t a --from 5":         "--partition",
		"consume -b x -t a --from yesterday": `"yesterday"`,
		"consume -b x -t a --isolation-level committed": `"committed"`,
		"produce -b x -t a --compression brotli":        `"brotli"`,
		"produce -b x -t a --header trace":              "name=value",
	} {
		code, printed := invoke(t, args)
		assert.Equal(t, exitUsage, code, args)
		assert.Contains(t, printed, cause, args)
	}
}

func TestHelpAndCompletionNeedNoCluster(t *testing.T) {
	for args, want := range map[string]string{"--help": "Exit codes", "completion bash": "__start_semel", "__complete txn find": "find-hanging"} {
		code, printed := invoke(t, args)
		assert.Zero(t, code, args)
		assert.Contains(t, printed, want, args)
	}
}
