//go:build linux

package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const (
	beginMarker = "<!-- begin: written by make bench -->\n"
	endMarker   = "<!-- end: written by make bench -->\n"
)

func number(value float64, decimals int) string {
	if math.IsNaN(value) {
		return "–"
	}
	return message.NewPrinter(language.English).Sprintf(fmt.Sprintf("%%.%df", decimals), value)
}

func (m *atSize) label() string { return number(float64(m.size), 0) }

// table pads its columns, so that it reads in a terminal too. Its first row is the heading.
func table(rows [][]string) string {
	widths, rule := make([]int, len(rows[0])), make([]string, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len([]rune(cell)))
			rule[i] = strings.Repeat("-", widths[i])
		}
	}
	var text strings.Builder
	for _, row := range append([][]string{rows[0], rule}, rows[1:]...) {
		for i, cell := range row {
			fmt.Fprintf(&text, "| %-*s ", widths[i], cell)
		}
		text.WriteString("|\n")
	}
	return text.String()
}

// summary is what the docs show.
func (r *results) summary() string {
	return "Measured on " + r.setting + ".\n\n" + table(r.ratioRows()) + "\n" + table(r.memoryRows())
}

func (r *results) markdown() string {
	parts := []string{r.summary()}
	add := func(intro string, rows [][]string) {
		if len(rows) > 1 {
			parts = append(parts, intro+"\n", table(rows))
		}
	}
	add("Microseconds of CPU time per query, under as much load as it takes. "+r.checks(), r.queryRows(partQuiet, cpuCell))
	add("At 2,000 queries a second: microseconds of CPU time per query, then of latency at the 50th and the 99th percentile.",
		r.queryRows(partPaced, pacedCell))
	churnRate := number(r.sizes[len(r.sizes)-1].churnRate, 0)
	add("Microseconds of CPU time per query, while "+churnRate+" EndpointSlices changed each second.", r.queryRows(partChurn, cpuCell))
	add("Resident memory in MiB, start-up and freshness.", r.serverRows())
	return strings.Join(parts, "\n")
}

func cpuCell(q *queryRuns, c contender) string { return number(q.cpu(c), 1) }

func pacedCell(q *queryRuns, c contender) string {
	return number(q.cpu(c), 0) + " / " + number(q.latency(c, 50), 0) + " / " + number(q.latency(c, 99), 0)
}

// bySize returns a row of a figure at each size, or none if it was measured at no size.
func (r *results) bySize(name string, decimals int, figure func(*atSize) float64) [][]string {
	row := []string{name}
	for _, m := range r.sizes {
		row = append(row, number(figure(m), decimals))
	}
	if !slices.ContainsFunc(r.sizes, func(m *atSize) bool { return !math.IsNaN(figure(m)) }) {
		return nil
	}
	return [][]string{row}
}

func (r *results) heading(title string) [][]string {
	return r.bySize(title, 0, func(m *atSize) float64 { return float64(m.size) })
}

func (r *results) ratioRows() [][]string {
	rows := r.heading("times as fast as stock, by number of Services")
	for _, w := range workloads {
		rows = append(rows, r.bySize(w.about, 2, func(m *atSize) float64 {
			runs := m.runs(w, partQuiet)
			return runs.cpu(stock) / runs.cpu(ours)
		})...)
	}
	return append(rows, r.bySize("start-up", 2, func(m *atSize) float64 { return m.startup[stock].median() / m.startup[ours].median() })...)
}

func (r *results) memoryRows() [][]string {
	return slices.Concat(r.heading("resident MiB, by number of Services"),
		r.bySize("vclusterdns", 0, func(m *atSize) float64 { return m.resident(ours) }),
		r.bySize("stock", 0, func(m *atSize) float64 { return m.resident(stock) }))
}

func (r *results) queryRows(part string, cell func(*queryRuns, contender) string) [][]string {
	rows := [][]string{{"Services", "workload"}}
	for _, c := range r.contenders {
		rows[0] = append(rows[0], string(c))
	}
	for _, m := range r.sizes {
		for _, q := range m.queries {
			if q.part != part {
				continue
			}
			row := []string{m.label(), q.workload.name}
			for _, c := range r.contenders {
				row = append(row, cell(q, c))
			}
			rows = append(rows, row)
		}
	}
	return rows
}

func (r *results) checks() string {
	checked := 0
	for _, m := range r.sizes {
		for _, q := range m.queries {
			for _, samples := range q.samples {
				for _, s := range samples {
					checked += s.checked
				}
			}
		}
	}
	return "Every response code was counted, and " + number(float64(checked), 0) + " whole answers were checked."
}

func (r *results) serverRows() [][]string {
	rows := [][]string{{
		"Services", "server", "memory", "of it anonymous", "peak of a relist", "start-up, s", "write to answer p50, ms", "p99, ms",
	}}
	for _, m := range r.sizes {
		for _, c := range r.contenders {
			anonymous := m.memory(c, func(used memory) float64 { return used.anonymous })
			rows = append(rows, []string{
				m.label(), string(c), number(m.resident(c), 0), number(anonymous, 0),
				number(m.relistPeak[c].median(), 0), number(m.startup[c].median(), 2),
				number(m.freshness[c].median(), 1), number(m.freshness[c].percentile(99), 1),
			})
		}
	}
	return rows
}

// readPage returns a page's text before and after the markers.
func readPage(path string) (before, after string, err error) {
	page, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	before, rest, _ := strings.Cut(string(page), beginMarker)
	_, after, found := strings.Cut(rest, endMarker)
	if !found {
		return "", "", fmt.Errorf("%s wants the line %q and, later, %q", path, strings.TrimSpace(beginMarker), strings.TrimSpace(endMarker))
	}
	return before, after, nil
}

// publish replaces the text between a page's markers.
func (r *results) publish(path string) error {
	before, after, err := readPage(path)
	if err != nil {
		return err
	}
	const readable = 0o644
	return os.WriteFile(path, []byte(before+beginMarker+"\n"+r.summary()+"\n"+endMarker+after), readable)
}
