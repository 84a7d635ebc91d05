//go:build linux

package main

import (
	"fmt"
	"math"
	"strings"
)

const (
	chartWidth = 720
	barsLeft   = 110
	barsWidth  = 540
	barPitch   = 16
)

// barGroup is one figure of each server.
type barGroup struct {
	label  string
	values [contenders]series
}

// drawing is an SVG image that grows downwards.
type drawing struct {
	strings.Builder
	height int
}

func (c contender) colour() string { return [...]string{"#0072b2", "#e69f00", "#b0b0b0"}[c] }

// chart draws the quiet workloads and the memory.
func (m *atSize) chart() string {
	var cpu []barGroup
	for _, q := range m.queries {
		if !q.churn {
			cpu = append(cpu, barGroup{q.workload, [contenders]series{q.cpu(ours), q.cpu(stock), q.cpu(floor)}})
		}
	}
	d := &drawing{height: 30}
	for c := range contenders {
		x := barsLeft + 130*int(c)
		fmt.Fprintf(d, `<rect x="%d" y="12" width="12" height="12" fill="%s"/><text x="%d" y="22">%s</text>`+"\n", x, c.colour(), x+18, c)
	}
	d.panel("CPU per query at "+m.label()+" Services, µs (median and range; shorter is better)", 1, cpu)
	d.panel("Resident memory, MiB", 0, []barGroup{
		{"steady", [contenders]series{m.resident(ours), m.resident(stock), m.resident(floor)}},
		{"relist peak", [contenders]series{{m.peak(ours)}, {m.peak(stock)}}},
	})
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">`+"\n"+
		`<rect width="100%%" height="100%%" fill="white"/>`+"\n%s</svg>\n", chartWidth, d.height, d.String())
}

func (d *drawing) panel(title string, decimals int, groups []barGroup) {
	longest := 0.0
	for _, group := range groups {
		for _, values := range group.values {
			if highest := values.percentile(100); highest > longest {
				longest = highest
			}
		}
	}
	x := func(value float64) float64 { return barsLeft + barsWidth*value/longest }
	fmt.Fprintf(d, `<text x="12" y="%d" font-weight="bold">%s</text>`+"\n", d.height+20, title)
	d.height += 32
	for _, group := range groups {
		fmt.Fprintf(d, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", barsLeft-8, d.height+11, group.label)
		for c, values := range group.values {
			median, lowest, highest := values.median(), values.percentile(0), values.percentile(100)
			if math.IsNaN(median) {
				continue
			}
			fmt.Fprintf(d, `<rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>`, barsLeft, d.height, x(median)-barsLeft, contender(c).colour())
			fmt.Fprintf(d, `<path d="M%.1f %dH%.1f" stroke="black"/>`, x(lowest), d.height+7, x(highest))
			fmt.Fprintf(d, `<text x="%.1f" y="%d">%s</text>`+"\n", x(highest)+6, d.height+11, number(median, decimals))
			d.height += barPitch
		}
		d.height += 10
	}
}
