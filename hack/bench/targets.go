//go:build linux

package main

import (
	"fmt"
	"math"
)

// target bounds a figure at each size. A figure that was not measured is NaN.
type target struct {
	name    string
	atLeast bool
	bound   float64
	figure  func(*atSize) float64
}

// row is nil if the figure was measured at no size.
func (t target) row(sizes []*atSize) []string {
	row, measured := []string{t.name, fmt.Sprintf("≤ %g", t.bound)}, false
	if t.atLeast {
		row[1] = fmt.Sprintf("≥ %g", t.bound)
	}
	for _, m := range sizes {
		figure := math.Round(t.figure(m)*100) / 100 // the verdict is on what is printed
		cell := number(figure, 2)
		if t.atLeast && figure < t.bound || !t.atLeast && figure > t.bound {
			cell = "**" + cell + " missed**"
		}
		row, measured = append(row, cell), measured || !math.IsNaN(figure)
	}
	if !measured {
		return nil
	}
	return row
}

func targets() (all []target) {
	forEachWorkload := func(name, part string, atLeast bool, bound float64, figure func(*queryRuns) float64) {
		for _, workload := range []string{hits, chains, misses, headless} {
			all = append(all, target{name + ", " + workload, atLeast, bound, func(m *atSize) float64 { return figure(m.runs(workload, part)) }})
		}
	}
	// The worst workload stands for all.
	atMost := func(name, part string, bound float64, figure func(*queryRuns) float64) {
		all = append(all, target{name, false, bound, func(m *atSize) float64 {
			var figures series
			for _, q := range m.queries {
				if q.part == part {
					figures = append(figures, figure(q))
				}
			}
			return figures.percentile(100)
		}})
	}
	cpuRatio := func(of, to contender) func(*queryRuns) float64 {
		return func(q *queryRuns) float64 { return q.cpu(of) / q.cpu(to) }
	}

	forEachWorkload("queries per CPU second with udpbatch ÷ stock's", partQuiet, true, 1.5, cpuRatio(stock, oursBatched))
	all[len(all)-1].bound = 1.3 // most of a headless answer's cost is in packing it
	forEachWorkload("the same without udpbatch", partQuiet, true, 1, cpuRatio(stock, ours))
	atMost("CPU at 2,000 queries/s with udpbatch ÷ stock's", partPaced, 1, cpuRatio(oursBatched, stock))
	atMost("p99 latency at 2,000 queries/s with udpbatch ÷ stock's", partPaced, 1, func(q *queryRuns) float64 { return q.p99(oursBatched) / q.p99(stock) })
	atMost("CPU per query with udpbatch ÷ that at 1,000 Services", partQuiet, 1.2, cpuRatio(oursBatched, oursSmallBatched))
	atMost("the same under churn", partChurn, 1.2, cpuRatio(oursBatched, oursSmallBatched))
	atMost("CPU per query without udpbatch ÷ that at 1,000 Services", partQuiet, 1.2, cpuRatio(ours, oursSmall))
	atMost("the same under churn", partChurn, 1.2, cpuRatio(ours, oursSmall))
	return append(all, target{"resident memory with udpbatch ÷ stock's", false, 0.4, func(m *atSize) float64 {
		return m.resident(oursBatched) / m.resident(stock)
	}})
}
