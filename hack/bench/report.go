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

func (r *results) markdown() string {
	parts := []string{"Measured on " + r.setting + ".\n"}
	add := func(heading, intro string, rows [][]string) {
		if len(rows) > 1 {
			parts = append(parts, "### "+heading+"\n", intro+"\n", table(rows))
		}
	}
	add("The drop-in beside stock", "By number of Services.", r.ratioRows())
	add("CPU per query", "Microseconds of the server's CPU time, under as much load as it takes. "+r.checks(),
		r.queryRows(partQuiet, r.contenders, cpuCell))
	add("At 2,000 queries a second", "Microseconds of CPU time per query, then of latency at the 50th and the 99th percentile.",
		r.queryRows(partPaced, []contender{dropIn, stock, alone}, pacedCell))
	churnRate := number(r.sizes[len(r.sizes)-1].churnRate, 0)
	add("Under churn", "Microseconds of CPU time per query, while "+churnRate+" EndpointSlices changed each second.",
		r.queryRows(partChurn, []contender{dropIn, stock}, cpuCell))
	add("Memory, start-up and freshness",
		"Memory is resident, in MiB. What is not anonymous is the binary's own pages, which pods on one node share.", r.serverRows())
	return strings.Join(parts, "\n")
}

func cpuCell(q *queryRuns, c contender) string { return number(q.cpu(c), 1) }

func pacedCell(q *queryRuns, c contender) string {
	return number(q.cpu(c), 0) + " / " + number(q.latency(c, 50), 0) + " / " + number(q.latency(c, 99), 0)
}

// ratioRows leaves out a figure that was measured at no size.
func (r *results) ratioRows() [][]string {
	rows := [][]string{{"figure"}}
	for _, m := range r.sizes {
		rows[0] = append(rows[0], m.label())
	}
	add := func(name string, ratio func(*atSize) float64) {
		row := []string{name}
		for _, m := range r.sizes {
			row = append(row, number(ratio(m), 2))
		}
		if slices.ContainsFunc(r.sizes, func(m *atSize) bool { return !math.IsNaN(ratio(m)) }) {
			rows = append(rows, row)
		}
	}
	addCPU := func(name string, of, to contender) {
		for _, workload := range []string{hits, chains, misses, headless, mix} {
			add(workload+": "+name, func(m *atSize) float64 {
				runs := m.runs(workload, partQuiet)
				return runs.cpu(of) / runs.cpu(to)
			})
		}
	}
	addCPU("queries per CPU second ÷ stock's", stock, dropIn)
	addCPU("CPU per query ÷ the floor's", dropIn, floor)
	add("resident memory ÷ stock's", func(m *atSize) float64 { return m.resident(dropIn) / m.resident(stock) })
	return rows
}

func (r *results) queryRows(part string, columns []contender, cell func(*queryRuns, contender) string) [][]string {
	rows := [][]string{{"Services", "workload"}}
	for _, c := range columns {
		rows[0] = append(rows[0], c.name)
	}
	for _, m := range r.sizes {
		for _, q := range m.queries {
			if q.part != part {
				continue
			}
			row := []string{m.label(), q.workload}
			for _, c := range columns {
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
			if c != dropIn && c != stock && c != baselineDropIn {
				continue
			}
			anonymous := m.memory(c, func(used memory) float64 { return used.anonymous })
			rows = append(rows, []string{
				m.label(), c.name, number(m.resident(c), 0), number(anonymous, 0),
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
	return os.WriteFile(path, []byte(before+beginMarker+"\n"+r.markdown()+"\n"+endMarker+after), readable)
}
