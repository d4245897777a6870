package main

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"io/fs"
	"maps"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
)

// figure writes a number to three digits.
func figure(x float64) string {
	switch {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return "–"
	case x >= 999.5e3:
		return fmt.Sprintf("%.3g M", x/1e6)
	case x >= 1e4:
		return fmt.Sprintf("%.3g k", x/1e3)
	case x >= 100:
		return fmt.Sprintf("%.0f", x)
	case x < 0.1:
		return fmt.Sprintf("%.3f", x)
	}
	return fmt.Sprintf("%.3g", x)
}

func quantity(x float64, unit string) string { return figure(x) + " " + unit }

func times(ratio float64) string {
	if math.IsNaN(ratio) || math.IsInf(ratio, 0) {
		return "–"
	}
	return fmt.Sprintf("%.2f×", ratio)
}

func (m *metric) withSpread(s *series) string {
	median, spread := m.summary(s)
	if spread > 0 {
		return fmt.Sprintf("%s ±%.0f%%", figure(median), 100*spread)
	}
	return figure(median)
}

// table writes Markdown whose columns also line up in a terminal. It is empty without a row below the heading.
func table(rows [][]string) string {
	if len(rows) < 2 {
		return ""
	}
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, text := range row {
			widths[i] = min(60, max(widths[i], len([]rune(text))))
		}
	}
	var text, rule strings.Builder
	for n, row := range rows {
		for i, width := range widths {
			fmt.Fprintf(&text, "| %-*s ", width, row[i])
			rule.WriteString("|" + strings.Repeat("-", width+2))
		}
		if text.WriteString("|\n"); n == 0 {
			text.WriteString(rule.String() + "|\n")
		}
	}
	return text.String() + "\n"
}

// detail shows every figure of a workload, with each client's advantage over franz-go and the best peer.
func detail(w workload, row rowResults) string {
	metrics := []*metric{rate, cpu, allocs, memory, core, brokers}
	if w.headline() == p99 {
		metrics = append(metrics, p50, p99)
	}
	heading := []string{"Client"}
	for _, m := range metrics {
		heading = append(heading, strings.TrimSuffix(m.name+", "+m.unit, ", "))
	}
	rows := [][]string{append(heading, w.headline().name+" vs franz-go", "vs best peer", "CPU vs franz-go")}
	for _, c := range w.cells {
		s, line := row[c.name()], []string{c.name()}
		if s == nil {
			continue
		} else if s.Error != "" {
			line[0] += " (failed)"
		}
		for _, m := range metrics {
			switch {
			case m == allocs && programNamed(c.program).onJVM():
				line = append(line, "–")
			case m == allocs || m == core || m == brokers:
				line = append(line, figure(m.median(s)))
			default:
				line = append(line, m.withSpread(s))
			}
		}
		versus := func(m *metric, against string) string {
			rival, _ := m.best(w, row, against)
			return times(m.advantage(m.median(s), m.median(row[rival])))
		}
		rows = append(rows, append(line, versus(w.headline(), franzGo), versus(w.headline(), peers), versus(cpu, franzGo)))
	}
	return fmt.Sprintf("### %s (`%s`)\n\n%s", w.title, w.name, table(rows))
}

// headline is the figure that a workload is about.
func (w workload) headline() *metric {
	if slices.ContainsFunc(w.targets, func(t target) bool { return t.metric == p99 }) {
		return p99
	}
	return rate
}

func (v verdict) mark() string {
	switch {
	case v.met:
		return "met"
	case math.IsNaN(v.ratio):
		return "not measured"
	}
	return "**missed**"
}

func targetTable(workloads []workload, measured results) string {
	rows := [][]string{{"Workload", "Target", "Measured", "Result"}}
	for _, w := range workloads {
		title := w.title
		for _, t := range w.targets {
			if v := t.judge(w, measured[w.name]); measured[w.name][cmp.Or(t.of, semel)] != nil {
				rows, title = append(rows, []string{title, v.goal, v.found, v.mark()}), ""
			}
		}
	}
	return table(rows)
}

func wideTable(workloads []workload, measured results) string {
	rows := [][]string{{"Workload", "semel, records/s", "franz-go", "Rate", "CPU per record", "Peak MiB", "Broker, % of a core", "Result"}}
	for _, w := range workloads {
		own, theirs := measured[w.name][semel], measured[w.name][franzGo]
		v := w.targets[0].judge(w, measured[w.name])
		rows = append(rows, []string{
			w.title, rate.withSpread(own), rate.withSpread(theirs), times(v.ratio), times(cpu.advantage(cpu.median(own), cpu.median(theirs))),
			figure(memory.median(own)) + " / " + figure(memory.median(theirs)), figure(brokers.median(own)), v.mark(),
		})
	}
	return table(rows)
}

func settingsTable() string {
	rows := [][]string{{"Client", "Settings"}}
	for _, p := range programs {
		rows = append(rows, []string{p.name, p.settings})
	}
	return table(rows)
}

// conditions lists the machines and sizes that the figures come from.
func conditions(measured results) string {
	lines := map[string]bool{}
	for _, row := range measured {
		for _, s := range row {
			line := "- " + s.Machine
			if s.Scale != 1 {
				line += fmt.Sprintf("; **at %g of the full size**", s.Scale)
			}
			lines[line+".\n"] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(lines)), "") + "\n"
}

// renderPage fills each <!-- bench:NAME --> … <!-- /bench --> of a page, appends those that it lacks,
// and writes the chart beside it.
func renderPage(measured results, file string) error {
	var main, wide, growth []workload
	var details strings.Builder
	for _, w := range workloads() {
		switch {
		case measured[w.name] == nil:
		case strings.HasSuffix(w.name, "/growth"):
			growth = append(growth, w)
		case strings.HasPrefix(w.name, "wide/"):
			wide = append(wide, w)
		default:
			main = append(main, w)
			details.WriteString(detail(w, measured[w.name]))
		}
	}
	page, err := os.ReadFile(file)
	if len(measured) == 0 {
		return errors.New("-out has no results to render")
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, part := range [][2]string{
		{"targets", targetTable(main, measured)}, {"details", details.String()}, {"wide", wideTable(wide, measured) + targetTable(growth, measured)},
		{"settings", settingsTable()}, {"machine", conditions(measured)},
	} {
		filled := fmt.Appendf(nil, "<!-- bench:%s -->\n\n%s<!-- /bench -->", part[0], part[1])
		if marked := regexp.MustCompile(`(?s)<!-- bench:` + part[0] + ` -->.*?<!-- /bench -->`); marked.Match(page) {
			page = marked.ReplaceAllLiteral(page, filled)
		} else {
			page = fmt.Appendf(page, "\n%s\n", filled)
		}
	}
	return errors.Join(os.WriteFile(file, page, 0o644), os.WriteFile(strings.TrimSuffix(file, ".md")+".svg", chart(main, measured), 0o644))
}

// chart draws the headline figure of each workload that has peers, scaled to that workload's longest bar.
func chart(workloads []workload, measured results) []byte {
	const left, longest, line = 150, 480, 17
	var body []byte
	y := 0
	for _, w := range workloads {
		m, row, largest := w.headline(), measured[w.name], 0.0
		if rival, _ := m.best(w, row, peers); rival == "" {
			continue
		}
		shown := slices.DeleteFunc(w.cells, func(c cell) bool { return math.IsNaN(m.median(row[c.name()])) })
		for _, c := range shown {
			largest = max(largest, m.median(row[c.name()]))
		}
		y += 2 * line
		better := map[bool]string{true: "longer", false: "shorter"}[m.moreIsBetter]
		body = fmt.Appendf(body, `<text x="12" y="%d"><tspan font-weight="bold">%s</tspan> (%s; %s is better)</text>`+"\n", y, html.EscapeString(w.title), m.name, better)
		for _, c := range shown {
			y += line
			value, colour := m.median(row[c.name()]), "#0969da"
			if slices.Contains(groups[peers], c.program) {
				colour = "#afb8c1"
			}
			width := longest * value / largest
			body = fmt.Appendf(body, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.1f" height="13" fill="%s"/><text x="%.1f" y="%[2]d">%[9]s</text>`+"\n",
				left-8, y, c.name(), left, y-11, width, colour, left+width+6, quantity(value, m.unit))
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="780" height="%d" font-family="sans-serif" font-size="12" fill="#1f2328">`+
		"\n"+`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n%s</svg>\n", y+line, body)
}
