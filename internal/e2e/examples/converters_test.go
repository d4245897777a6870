package examples

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/e2e/kafka"
)

// The README's first command: the crashes must really leave duplicates, and read_committed must hide them.
func TestConverterDemonstratesItself(t *testing.T) {
	demo := kafka.StartProcess(t, exec.Command(string(build(t, "fxconverter"))))
	require.NoError(t, demo.Wait(t))
	assert.Empty(t, demo.Stderr())

	seen := regexp.MustCompile(`sent +(7000 payments, 0 duplicates, .*)\nread_uncommitted .* (\d+) duplicates.*\nread_committed +(.*)`).
		FindStringSubmatch(demo.Stdout())
	require.NotNil(t, seen, demo.Stdout())
	assert.NotEqual(t, "0", seen[2])
	assert.Equal(t, seen[1], seen[3])
}

// The producer feeds each converter while it is being killed, and the report adds up the result.
func TestConvertersAreExact(t *testing.T) {
	producer, report := build(t, "producer"), build(t, "report")
	for name, group := range map[string]string{"fxconverter": "fx-converter", "loop": "fx-loop", "workers": "fx-workers"} {
		t.Run(name, func(t *testing.T) {
			c := withTopics(t, "payments", "payments-eur")
			killRepeatedly(t, c, build(t, name), group, "payments", func(first, count int) {
				producer.run(t, c, "-first", strconv.Itoa(first), "-count", strconv.Itoa(count))
			})

			want := inEuros(t, c.Read(t, "payments", kafka.Committed))
			require.Equal(t, want, payments(t, c.Read(t, "payments-eur", kafka.Committed)))
			var cents int64
			for _, p := range want {
				cents += p.Cents
			}
			assert.Equal(t, fmt.Sprintf("5000 payments, 0 duplicates, EUR %d.%02d\n", cents/100, cents%100), report.run(t, c))
		})
	}
}
