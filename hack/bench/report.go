//go:build linux

package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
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

// markdown shows the chart if it is given the file's name.
func (r *results) markdown(chartFile string) string {
	parts := []string{"Measured on " + r.setting + ".\n"}
	if chartFile != "" {
		parts = append(parts, "![CPU per query of each server on each workload, and resident memory]("+chartFile+")\n")
	}
	add := func(heading, intro string, rows [][]string) {
		if len(rows) > 1 {
			parts = append(parts, "### "+heading+"\n", intro+"\n", table(rows))
		}
	}
	add("Targets", "By number of Services. A row that names no workload gives the worst of them.", r.targetRows())
	add("CPU per query", "Microseconds of the server's CPU time, under as much load as it takes. "+r.checks(),
		r.queryRows(partQuiet, cpuCell))
	add("At 2,000 queries a second", "Microseconds of CPU time per query, and of latency at the 99th percentile.",
		r.queryRows(partPaced, func(q *queryRuns, c contender) string { return cpuCell(q, c) + " / " + number(q.p99(c), 0) }))
	if last := r.sizes[len(r.sizes)-1]; last.size > smallSize {
		add("Growth", "Microseconds of CPU time per query at "+last.label()+" Services, and at 1,000 quiet ones in the same rounds. Churn reached "+
			number(last.churnRate, 0)+" changes a second.", last.growthRows())
	}
	add("Memory, start-up and freshness", "Memory is resident, in MiB. What is not anonymous is the binary's own pages, which pods on one node share.", r.serverRows())
	return strings.Join(parts, "\n")
}

func cpuCell(q *queryRuns, c contender) string { return number(q.cpu(c), 1) }

func (r *results) targetRows() [][]string {
	rows := [][]string{{"figure", "target"}}
	for _, m := range r.sizes {
		rows[0] = append(rows[0], m.label())
	}
	for _, t := range targets() {
		if row := t.row(r.sizes); row != nil {
			rows = append(rows, row)
		}
	}
	return rows
}

func (r *results) queryRows(part string, cell func(*queryRuns, contender) string) [][]string {
	rows := [][]string{{"Services", "workload"}}
	for _, c := range compared {
		rows[0] = append(rows[0], c.String())
	}
	for _, m := range r.sizes {
		for _, q := range m.queries {
			if q.part != part {
				continue
			}
			row := []string{m.label(), q.workload}
			for _, c := range compared {
				row = append(row, cell(q, c))
			}
			rows = append(rows, row)
		}
	}
	return rows
}

func (m *atSize) growthRows() [][]string {
	rows := [][]string{{"workload", "cluster", ours.String(), "at 1,000", oursBatched.String(), "at 1,000"}}
	for _, q := range m.queries {
		if q.part != partPaced {
			rows = append(rows, []string{q.workload, q.part, cpuCell(q, ours), cpuCell(q, oursSmall), cpuCell(q, oursBatched), cpuCell(q, oursSmallBatched)})
		}
	}
	return rows
}

func (r *results) checks() string {
	checked := 0
	for _, m := range r.sizes {
		for _, q := range m.queries {
			for _, s := range slices.Concat(q.samples[:]...) {
				checked += s.checked
			}
		}
	}
	return "Every response code was counted, and " + number(float64(checked), 0) + " whole answers were checked."
}

func (r *results) serverRows() [][]string {
	rows := [][]string{{"Services", "server", "memory", "of it anonymous", "peak of a relist", "start-up, s", "write to answer p50, ms", "p99, ms"}}
	for _, m := range r.sizes {
		for _, c := range compared {
			rows = append(rows, []string{
				m.label(), c.String(), number(m.resident(c), 0), number(m.memory(c, func(used memory) float64 { return used.anonymous }), 0),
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

// publish replaces the text between a page's markers, and writes the chart beside the page.
func (r *results) publish(path string) error {
	before, after, err := readPage(path)
	if err != nil {
		return err
	}
	const readable = 0o644
	chartPath := strings.TrimSuffix(path, filepath.Ext(path)) + ".svg"
	if err := os.WriteFile(chartPath, []byte(r.chart()), readable); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(before+beginMarker+"\n"+r.markdown(filepath.Base(chartPath))+"\n"+endMarker+after), readable)
}
