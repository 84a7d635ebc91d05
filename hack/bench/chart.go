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
	figure func(contender) float64
}

// drawing is an SVG image that grows downwards.
type drawing struct {
	strings.Builder
	height int
}

// charted sets each plugin's two bars side by side.
var charted = []contender{oursBatched, ours, stockBatched, stock}

func (c contender) colour() string {
	return [...]string{ours: "#56b4e9", oursBatched: "#0072b2", stock: "#e69f00", stockBatched: "#d55e00"}[c]
}

// chart draws the workloads at the smallest size, where stock's cache helps it most, and the memory.
func (r *results) chart() string {
	var cpu, memory []barGroup
	for _, q := range r.sizes[0].queries {
		if q.part == partQuiet {
			cpu = append(cpu, barGroup{q.workload, q.cpu})
		}
	}
	for _, m := range r.sizes {
		memory = append(memory, barGroup{m.label(), m.resident})
	}
	d := &drawing{height: 30}
	x := barsLeft
	for _, c := range charted {
		fmt.Fprintf(d, `<rect x="%d" y="12" width="12" height="12" fill="%s"/><text x="%d" y="22">%s</text>`+"\n", x, c.colour(), x+18, c)
		x += 40 + 7*len(c.String())
	}
	d.panel("CPU per query at "+r.sizes[0].label()+" Services, µs (shorter is better)", 1, cpu)
	d.panel("Resident memory by number of Services, MiB", 0, memory)
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">`+"\n"+
		`<rect width="100%%" height="100%%" fill="white"/>`+"\n%s</svg>\n", chartWidth, d.height, d.String())
}

func (d *drawing) panel(title string, decimals int, groups []barGroup) {
	longest := 0.0
	for _, group := range groups {
		for _, c := range charted {
			if figure := group.figure(c); figure > longest {
				longest = figure
			}
		}
	}
	fmt.Fprintf(d, `<text x="12" y="%d" font-weight="bold">%s</text>`+"\n", d.height+20, title)
	d.height += 32
	for _, group := range groups {
		fmt.Fprintf(d, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", barsLeft-8, d.height+11, group.label)
		for _, c := range charted {
			if figure := group.figure(c); !math.IsNaN(figure) {
				width := barsWidth * figure / longest
				fmt.Fprintf(d, `<rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>`, barsLeft, d.height, width, c.colour())
				fmt.Fprintf(d, `<text x="%.1f" y="%d">%s</text>`+"\n", barsLeft+width+6, d.height+11, number(figure, decimals))
			}
			d.height += barPitch
		}
		d.height += 10
	}
}
