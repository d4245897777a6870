// Package docs checks the README and the manual: their Go code compiles, and their links lead somewhere.
package docs

import (
	"encoding/json"
	"fmt"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	root   = "../../.."
	module = "github.com/semel/semel"
)

// packages are those that a block may use without importing them. The first of a name wins.
var packages = append(strings.Fields(`bytes context crypto/tls crypto/x509 errors fmt io log log/slog net/http os regexp
	strconv strings time github.com/jackc/pgx/v5 github.com/jackc/pgx/v5/pgxpool
	github.com/prometheus/client_golang/prometheus github.com/prometheus/client_golang/prometheus/promhttp `+module),
	prefixed(module+"/", `admin compat/kafka consumer producer properties protocol txn txn/txntest
	contrib/kerberos contrib/pebble contrib/postgres`)...)

func prefixed(prefix, names string) (paths []string) {
	for name := range strings.FieldsSeq(names) {
		paths = append(paths, prefix+name)
	}
	return paths
}

var (
	goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	fenced  = regexp.MustCompile("(?ms)^```.*?^```")
	link    = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	unused  = regexp.MustCompile(`^#|declared and not used|and not used$|function main is undeclared`)
)

func pages(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		names, err := filepath.Glob(filepath.Join(root, pattern))
		require.NoError(t, err)
		for _, name := range names {
			text, err := os.ReadFile(name)
			require.NoError(t, err)
			texts[name] = string(text)
		}
	}
	require.NotEmpty(t, texts)
	return texts
}

// source makes a file of a block, which is one already, or declarations, or statements.
func source(block, page string, line int) string {
	located := fmt.Sprintf("\n//line %s:%d\n%s", filepath.Base(page), line, block)
	if strings.HasPrefix(block, "package ") {
		return located
	}
	head := "package block\n"
	for _, imported := range packages {
		name := path.Base(strings.TrimSuffix(imported, "/v5"))
		if !strings.Contains(block, `"`+imported+`"`) && regexp.MustCompile(`\b`+name+`\.`).MatchString(block+" context. semel.") {
			head += fmt.Sprintf("import %q\n", imported)
		}
	}
	if _, err := parser.ParseFile(token.NewFileSet(), "", "package block\n"+block, 0); err != nil {
		located = "func _() error {" + located + "\nreturn nil\n}"
	}
	return head + located + "\nvar (ctx context.Context; cluster semel.Cluster)\n"
}

// compile returns the compiler's complaints about the blocks, except that something is not used.
func compile(t *testing.T, pages map[string]string) (complaints []string) {
	here, err := os.Getwd()
	require.NoError(t, err)
	dir, files := t.TempDir(), map[string]string{}
	var targets []string
	for page, text := range pages {
		for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			name := fmt.Sprint("block", len(targets))
			file := filepath.Join(dir, name+".go")
			require.NoError(t, os.WriteFile(file, []byte(source(text[at[2]:at[3]], page, 1+strings.Count(text[:at[2]], "\n"))), 0o600))
			files[filepath.Join(here, name, "block.go")], targets = file, append(targets, "./"+name)
		}
	}
	require.NotEmpty(t, targets)
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": files})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o600))
	args := append([]string{"build", "-gcflags=-e", "-overlay", filepath.Join(dir, "overlay.json")}, targets...)
	output, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	require.True(t, err == nil || len(output) > 0, "running go build: %v", err)
	for line := range strings.Lines(string(output)) {
		if line = strings.TrimSpace(line); !unused.MatchString(line) && !strings.HasPrefix(line, "go: downloading") {
			complaints = append(complaints, line)
		}
	}
	return complaints
}

func TestCodeCompiles(t *testing.T) {
	assert.Empty(t, compile(t, pages(t)))
}

func TestWrongCodeDoesNot(t *testing.T) {
	complaints := compile(t, map[string]string{"page.md": "Text\n```go\nx := 1\np, err := producer.Make(ctx, cluster)\n```\n"})
	require.Len(t, complaints, 1)
	assert.Contains(t, complaints[0], "page.md:4: undefined: producer.Make")
}

func TestLinksLeadSomewhere(t *testing.T) {
	texts := pages(t)
	for page, text := range texts {
		for _, match := range link.FindAllStringSubmatch(fenced.ReplaceAllString(text, ""), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, "in %s", page)
			if anchor != "" {
				assert.Contains(t, anchors(texts[target]), anchor, "in %s", page)
			}
		}
	}
}

func anchors(text string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		name := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(match[1]), "")
		names = append(names, strings.ReplaceAll(name, " ", "-"))
	}
	return names
}
