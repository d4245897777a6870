package settings

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the key reference")

const (
	referencePath = "../../docs/properties.md"
	generatedMark = "<!-- The rest is generated: go test ./internal/settings -update -->\n"
)

func TestReferenceIsCurrent(t *testing.T) {
	page, err := os.ReadFile(referencePath)
	require.NoError(t, err)
	introduction, _, found := strings.Cut(strings.ReplaceAll(string(page), "\r\n", "\n"), generatedMark)
	require.True(t, found)
	want := introduction + generatedMark + reference()
	if *update {
		require.NoError(t, os.WriteFile(referencePath, []byte(want), 0o644))
		return
	}
	assert.Equal(t, want, strings.ReplaceAll(string(page), "\r\n", "\n"), "run: go test ./internal/settings -update")
}

func reference() string {
	var page strings.Builder
	for _, sec := range new(Settings).table() {
		header := [...]string{
			honoured: "| Key | Values | Preset | Effect |\n|---|---|---|---|",
			ignored:  "| Keys | Why |\n|---|---|",
			refused:  "| Keys | Except | Reason and remedy |\n|---|---|---|",
		}[sec.class]
		fmt.Fprintf(&page, "\n## %s\n\n%s\n", sec.title, header)
		for _, k := range sec.keys {
			names := "`" + strings.Join(strings.Fields(k.names), "`, `") + "`"
			if k.flags&javaOnly != 0 {
				names += " (Java)"
			}
			if k.flags&compatOnly != 0 {
				names += " (compat)"
			}
			accepts := strings.ReplaceAll(k.value.accepts, serialization, "")
			cells := [...][]string{honoured: {names, accepts, k.preset, k.doc}, ignored: {names, k.doc}, refused: {names, accepts, k.doc}}[sec.class]
			fmt.Fprintf(&page, "| %s |\n", strings.Join(cells, " | "))
		}
	}
	fmt.Fprintf(&page, "\n## Set aside for other tools\n\n`%s`\n", strings.Join(foreignKeys, "`, `"))
	return page.String()
}

func TestEveryRowIsReachableAndItsPresetValid(t *testing.T) {
	table := new(Settings).table()
	for _, sec := range table {
		for _, k := range sec.keys {
			for _, name := range strings.Fields(k.names) {
				_, found := find(table, strings.ReplaceAll(name, "*", "x"))
				require.NotNil(t, found, name)
				assert.Equal(t, k.names, found.names, "an earlier row hides %s", name)
			}
			if k.preset != "" {
				assert.NoError(t, k.value.set(k.preset), k.names)
			}
		}
	}
}
