//go:build linux

package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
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
	targets := [][]string{{"figure", "measured", "target", "verdict"}}
	for _, t := range r.targets() {
		targets = append(targets, t.row())
	}
	parts := []string{
		"Measured on " + r.setting + ".\n",
		"## Targets\n", "At " + r.main().label() + " Services, unless stated.\n", table(targets),
		"## CPU per query\n",
	}
	if chartFile != "" {
		parts = append(parts, "![CPU per query of each server on each workload, and resident memory]("+chartFile+")\n")
	}
	parts = append(parts, "Microseconds of the server's CPU time: the median, then the lowest and the highest round.\n")
	for _, m := range r.sizes {
		if len(m.queries) > 0 {
			parts = append(parts, "### "+m.label()+" Services\n", m.queryTable(), m.queryNotes())
		}
	}
	return strings.Join(append(parts, "## Memory, start-up and freshness\n", r.serverTable()), "\n")
}

func (m *atSize) queryTable() string {
	rows := [][]string{{"workload", "cluster", ours.String(), stock.String(), floor.String(), "vclusterdns ÷ floor", "stock ÷ vclusterdns", "vclusterdns, queries/s"}}
	for _, q := range m.queries {
		rows = append(rows, []string{
			q.workload, q.condition(), q.cpu(ours).spread(1), q.cpu(stock).spread(1), q.cpu(floor).spread(1),
			q.ratio(ours, floor).spread(2), q.ratio(stock, ours).spread(2),
			number(q.each(ours, func(s sample) float64 { return s.perSecond }).median(), 0),
		})
	}
	return table(rows)
}

func (m *atSize) queryNotes() string {
	checked := 0.0
	for c := range floor {
		for _, answers := range m.each(c, func(s sample) float64 { return float64(s.checked) }) {
			checked += answers
		}
	}
	notes := "Every response code was counted, and " + number(checked, 0) + " whole answers were checked."
	if m.churnRate > 0 {
		notes += " Churn reached " + number(m.churnRate, 0) + " changes a second."
	}
	return notes + "\n"
}

func (r *results) serverTable() string {
	rows := [][]string{{"Services", "server", "steady, MiB", "of it anonymous", "relist peak, MiB", "start-up, s", "write to answer p50, ms", "p99, ms"}}
	for _, m := range r.sizes {
		for c := range contenders {
			rows = append(rows, []string{
				m.label(), c.String(), m.resident(c).spread(0),
				number(m.each(c, func(s sample) float64 { return s.memory.anonymous }).median(), 0), number(m.peak(c), 0),
				m.startup[c].spread(2), number(m.freshness[c].median(), 1), number(m.freshness[c].percentile(99), 1),
			})
		}
	}
	return table(rows)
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
	if err := os.WriteFile(chartPath, []byte(r.main().chart()), readable); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(before+beginMarker+"\n"+r.markdown(filepath.Base(chartPath))+"\n"+endMarker+after), readable)
}
