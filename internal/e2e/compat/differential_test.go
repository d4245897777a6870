package compat

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/e2e/kafka"
)

// differences are the deliberate ones that the scenarios show. docs/migrating.md gives the reason for each.
var differences = map[string]map[side]string{
	"unit":              {binding: "<nil>", semel: "<Local: Invalid argument or configuration>"},
	"aliases":           {binding: "<nil>", semel: "<Local: Invalid argument or configuration>"},
	"close":             {binding: "0 0 <nil>", semel: "1 2 <nil>"},
	"commit after seek": {binding: "<nil>", semel: "<Local: No offset stored>"},
	"channel":           {binding: "<nil> [t[0]@10]", semel: "<nil> [t[0]@1]"},
	"unread at close":   {semel: "t[0]@0 <nil> [t[0]@1]"}, // the binding commits as far as it happens to get
	"crowd":             {semel: "[t[0]@10000]"},          // the binding's concurrent polls store their offsets in any order
	"revoked":           {binding: "<nil>", semel: "<Local: Group partition assignment lost +abort>"},
	"refused":           {binding: "<nil>", semel: "<Broker: Message size too large +abort>"},
	"aborted work":      {binding: "[in[0]@2]", semel: "[in[0]@unset]"},
}

// transcript returns what must be the same on both sides, and checks the rest.
func (s side) transcript(t *testing.T, p *kafka.Process) string {
	t.Helper()
	require.NoError(t, p.Wait(t), "the %s build", s)
	var common strings.Builder
	for line := range strings.Lines(p.Stdout()) {
		if rest, deliberate := strings.CutPrefix(line, "differs "); deliberate {
			label, seen, _ := strings.Cut(strings.TrimSpace(rest), ": ")
			if want, fixed := differences[label][s]; fixed || s == semel {
				assert.Equal(t, want, seen, "%s: %s", s, label)
			}
		} else {
			common.WriteString(line)
		}
	}
	require.NotEmpty(t, common.String())
	return common.String()
}

func compare(t *testing.T, theirs, ours *kafka.Process) {
	t.Helper()
	want := binding.transcript(t, theirs)
	assert.Equal(t, want, semel.transcript(t, ours))
}

func startBoth(t *testing.T, c *kafka.Cluster, scenario string, args ...string) (theirs, ours *kafka.Process) {
	return binding.start(t, c, scenario, kafka.Name(t)+".", args...), semel.start(t, c, scenario, kafka.Name(t)+".", args...)
}

func TestSameBehaviour(t *testing.T) {
	t.Parallel()
	for scenario := range strings.FieldsSeq(`overrun values configuration admin tokens reports partitioners refusals queue closing
		offsets seek subscriptions channels eager cooperative transactions loop crowd`) {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			theirs, ours := startBoth(t, shared(t), scenario)
			compare(t, theirs, ours)
		})
	}
}

func TestSameAuthentication(t *testing.T) {
	t.Parallel()
	c := shared(t)
	theirs, ours := startBoth(t, c, "authentication", c.ListenerAddrs("SASL")[0])
	compare(t, theirs, ours)
}

func TestSameBehaviourWhenTheBrokerGoesDown(t *testing.T) {
	t.Parallel()
	c := kafka.Start(t, kafka.Config{Version: kafka.V4_0}) // 4.4 can drop the marker of a partition without a leader
	theirs, ours := startBoth(t, c, "outage")
	theirs.AwaitOutput(t, "stop:")
	ours.AwaitOutput(t, "stop:")
	c.Kill(1)
	theirs.AwaitOutput(t, "start:")
	ours.AwaitOutput(t, "start:")
	c.Restart(t, 1)
	compare(t, theirs, ours)
}
