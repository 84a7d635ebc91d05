//go:build linux

package main

import (
	"fmt"
	"math"
)

// target is a figure beside its bound. A figure that was not measured is NaN.
type target struct {
	name    string
	figure  float64
	bound   float64
	unit    string
	atLeast bool
}

func (t target) row() []string {
	relation, met := "at most", t.figure <= t.bound
	if t.atLeast {
		relation, met = "at least", t.figure >= t.bound
	}
	figure, verdict := number(t.figure, 2)+t.unit, "**missed**"
	switch {
	case math.IsNaN(t.figure):
		figure, verdict = "–", "not measured"
	case met:
		verdict = "met"
	}
	return []string{t.name, figure, fmt.Sprintf("%s %g%s", relation, t.bound, t.unit), verdict}
}

func (r *results) targets() []target {
	m, small, middle, large := r.main(), r.at(smallSize), r.at(targetSize), r.at(largeSize)
	atMost := func(name string, figure, bound float64) target {
		return target{name: name, figure: figure, bound: bound, unit: "×"}
	}
	growth := func(name string, at *atSize, churn bool) target {
		// The worst workload stands for all.
		worst, figure := "", math.NaN()
		for _, row := range at.queries {
			ratio := row.cpu(ours).median() / small.runs(row.workload, false).cpu(ours).median()
			if row.churn == churn && (math.IsNaN(figure) || ratio > figure) {
				worst, figure = " (worst: "+row.workload+")", ratio
			}
		}
		return atMost("CPU per query "+name+", to quiet at 1,000"+worst, figure, 1.2)
	}
	return []target{
		atMost("CPU per query, hits, to the floor's", m.runs(hits, false).ratio(ours, floor).median(), 1.1),
		atMost("CPU per query, chains, to the floor's", m.runs(chains, false).ratio(ours, floor).median(), 1.1),
		{name: "Queries per CPU second, misses, to stock's", figure: m.runs(misses, false).ratio(stock, ours).median(), bound: 1.4, unit: "×", atLeast: true},
		atMost("Resident memory, steady, to stock's", m.resident(ours).median()/m.resident(stock).median(), 0.5),
		atMost("Resident memory, peak of a relist, to stock's", m.peak(ours)/m.peak(stock), 0.5),
		{name: "API write to changed answer, p99", figure: m.freshness[ours].percentile(99), bound: 50, unit: " ms"},
		growth("at 100,000", large, false),
		growth("under churn", m, true),
		growth("at 100,000 under churn", large, true),
		atMost("Steady memory at 100,000, to 10,000", large.resident(ours).median()/middle.resident(ours).median(), 10),
		atMost("Peak memory at 100,000, to 10,000", large.peak(ours)/middle.peak(ours), 10),
		atMost("Start-up time at 100,000, to 10,000", large.startup[ours].median()/middle.startup[ours].median(), 10),
	}
}
