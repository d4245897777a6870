package mutants

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	mutate = flag.Bool("mutate", false, "run the tests against each mutant")
	seeds  = flag.String("seeds", "10000", "the range of seeds in which the simulation may catch a mutant")
)

const root = "../../.."

// apply returns the path of m's file, and its broken text.
func (m mutant) apply(t *testing.T) (path, text string) {
	path, err := filepath.Abs(filepath.Join(root, m.file))
	require.NoError(t, err)
	source, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(source), m.from), "%s has changed: update the mutant %q", m.file, m.name)
	return path, strings.Replace(string(source), m.from, m.to, 1)
}

func TestEachMutantStillApplies(t *testing.T) {
	for _, m := range mutants {
		m.apply(t)
	}
}

func TestEachMutantIsCaught(t *testing.T) {
	if !*mutate {
		t.Skip("takes minutes: pass -mutate")
	}
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			overlay := m.overlay(t)
			unit := failure(t, overlay, "./"+filepath.Dir(m.file))
			sim := failure(t, overlay, "./internal/e2e/sim", "-seeds", *seeds, "-workload", m.workload)
			var scripted string
			if unit == "" && sim == "" {
				scripted = failure(t, overlay, "./internal/e2e/producing", "./internal/e2e/consuming", "./internal/e2e/processing")
			}
			fmt.Printf("%s\n    unit: %s\n    simulation: %s\n", m.name, orDash(unit), orDash(sim))
			if scripted != "" {
				fmt.Printf("    scripted: %s\n", scripted)
			}
			require.NotEmpty(t, unit+sim+scripted, "the mutant survives")
		})
	}
}

func orDash(s string) string {
	if s == "" {
		return "-"
	}
	return s
}

func (m mutant) overlay(t *testing.T) string {
	path, text := m.apply(t)
	broken, overlay := filepath.Join(t.TempDir(), "broken.go"), filepath.Join(t.TempDir(), "overlay.json")
	mapping, err := json.Marshal(map[string]map[string]string{"Replace": {path: broken}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(broken, []byte(text), 0o600))
	require.NoError(t, os.WriteFile(overlay, mapping, 0o600))
	return overlay
}

// verdicts find the gist of a failed run, best first.
var verdicts = []*regexp.Regexp{
	regexp.MustCompile(`(seed \d+ \([\w-]+\): [^:]+):`),
	regexp.MustCompile(`--- FAIL: (\w+)`),
	regexp.MustCompile(`(?m)^(panic: .*)`),
}

// failure runs go test and says what failed, or nothing. A mutant that does not compile proves nothing.
func failure(t *testing.T, overlay string, args ...string) string {
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"test", "-overlay", overlay, "-vet=off", "-failfast", "-p=1"}, args...)...)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "RAPID_NOFAILFILE=true") // these failures are no bugs to replay
	output, err := cmd.CombinedOutput()
	if err == nil {
		return ""
	}
	for _, verdict := range verdicts {
		if found := verdict.FindSubmatch(output); found != nil {
			return string(found[1])
		}
	}
	require.Failf(t, "no test ran", "%v: %s", err, output)
	return ""
}
