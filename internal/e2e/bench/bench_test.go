package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/semel/semel/internal/e2e/bench/job"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var tiny = options{rounds: 1, scale: 0.002, clients: []string{semel, franzGo}}

func picked(t *testing.T, pattern string) []workload {
	workloads, err := tiny.pick(pattern)
	require.NoError(t, err)
	return workloads
}

func TestOnKafka(t *testing.T) {
	b := newBench(t, tiny)

	t.Run("rows are verified and merged into one file", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "results.json")
		b.measureAll(picked(t, "^(produce|consume)$"), file)
		b.measureAll(picked(t, "^processor$"), file)
		saved := loadResults(t, file)
		for _, name := range []string{"produce", "consume", "processor"} {
			for _, client := range tiny.clients {
				assert.Positive(t, rate.median(saved[name][client]), "%s, %s", name, client)
				assert.Positive(t, memory.median(saved[name][client]), "%s, %s", name, client)
			}
		}
	})

	t.Run("a lost, repeated or altered record fails verification", func(t *testing.T) {
		r := b.begin(picked(t, "^produce$")[0])
		defer r.end()
		check := func(claimed int, written ...[2]int) error {
			j, from := r.prepare(cell{})
			w := r.newWriter(j.Out)
			defer w.Close()
			for _, span := range written {
				w.write(span[0], span[1])
			}
			require.NoError(t, w.flush())
			return r.verify(j, from, &job.Result{Counts: []int{claimed}})
		}
		assert.NoError(t, check(100, [2]int{0, 100}))
		assert.ErrorContains(t, check(100, [2]int{0, 99}), "wrong count")
		assert.ErrorContains(t, check(100, [2]int{0, 100}, [2]int{5, 6}), "wrong count")
		assert.ErrorContains(t, check(100, [2]int{0, 99}, [2]int{5, 6}), "wrong checksum")
		assert.ErrorContains(t, check(0), "only 0")
	})
}

func TestDigestDependsOnEveryByte(t *testing.T) {
	shape := job.Shape{Size: 100, Keys: 12, Span: 1024}
	key, value := job.NewData(shape, shape.Pool()).Record(7)
	want := job.Digest(key, value)
	for _, part := range [][]byte{key, value} {
		for i := range part {
			part[i] ^= 0x80
			assert.NotEqual(t, want, job.Digest(key, value), "byte %d", i)
			part[i] ^= 0x80
		}
	}
}

func TestPageJudgesMediansAndKeepsItsProse(t *testing.T) {
	rounds := func(cpuEach time.Duration, rates ...int) *series {
		s := &series{Machine: "a machine", Scale: 1}
		for _, n := range rates {
			s.add(job.Result{Timed: n, Peak: 1 << 20, Usage: job.Usage{Wall: time.Second, CPU: cpuEach * time.Duration(n)}})
		}
		return s
	}
	measured := results{"produce": {semel: rounds(100, 900, 300, 290), franzGo: rounds(400, 100), java: rounds(900, 200)}}
	file := filepath.Join(t.TempDir(), "page.md")
	require.NoError(t, os.WriteFile(file, []byte("Before.\n<!-- bench:targets -->stale<!-- /bench -->\nAfter.\n"), 0o644))
	require.NoError(t, renderPage(measured, file))

	page, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Regexp(t, `(?s)^Before\..*After\.`, string(page))
	assert.NotContains(t, string(page), "stale")
	assert.Regexp(t, `\*\*4.00×\*\*: 100 ns; franz-go 400 +\| met`, string(page))
	assert.Regexp(t, `\*\*1.50×\*\*: 300 records/s; java 200 \(not every peer ran\) +\| \*\*missed`, string(page))

	svg, err := os.ReadFile(strings.TrimSuffix(file, ".md") + ".svg")
	require.NoError(t, err)
	var drawn struct {
		Texts []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal(svg, &drawn))
	assert.Contains(t, drawn.Texts, "300 records/s")
}

func TestTargetsNameCellsOfTheirRow(t *testing.T) {
	for _, w := range workloads() {
		for _, target := range w.targets {
			for _, name := range []string{target.of, target.against} {
				named := slices.ContainsFunc(w.cells, func(c cell) bool { return c.name() == name })
				assert.True(t, named || name == "" || groups[name] != nil, "%s has no %s", w.name, name)
			}
		}
	}
}
