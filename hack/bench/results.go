//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
)

// series is one figure, measured again and again. Whatever is worked out from an empty one is NaN.
type series []float64

func (s series) median() float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// percentile is by nearest rank.
func (s series) percentile(percent int) float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(s))[max((percent*len(s)+99)/100-1, 0)]
}

// spread gives the median, and then the lowest and the highest.
func (s series) spread(decimals int) string {
	if len(s) < 2 {
		return number(s.median(), decimals)
	}
	return fmt.Sprintf("%s (%s–%s)", number(s.median(), decimals), number(slices.Min(s), decimals), number(slices.Max(s), decimals))
}

type results struct {
	setting string
	sizes   []*atSize
}

// at returns an empty atSize for a size that was not measured.
func (r *results) at(size int) *atSize {
	for _, m := range r.sizes {
		if m.size == size {
			return m
		}
	}
	return &atSize{size: size}
}

// main is the size that the targets are set for or, if that was left out, the largest.
func (r *results) main() *atSize {
	if m := r.at(targetSize); slices.Contains(r.sizes, m) {
		return m
	}
	return r.sizes[len(r.sizes)-1]
}

// atSize is all that was measured with one number of Services.
type atSize struct {
	size       int
	queries    []*queryRuns
	churnRate  float64
	startup    [contenders]series  // seconds
	freshness  [contenders]series  // milliseconds
	relistPeak [contenders]float64 // MiB
}

// runs returns an empty queryRuns for a workload that was not measured.
func (m *atSize) runs(workload string, churn bool) *queryRuns {
	for _, row := range m.queries {
		if row.workload == workload && row.churn == churn {
			return row
		}
	}
	return &queryRuns{}
}

// each returns a figure of every run of one server.
func (m *atSize) each(c contender, figure func(sample) float64) series {
	var all series
	for _, row := range m.queries {
		all = append(all, row.each(c, figure)...)
	}
	return all
}

func (m *atSize) resident(c contender) series {
	return m.each(c, func(s sample) float64 { return s.memory.resident })
}

func (m *atSize) peak(c contender) float64 {
	if m.relistPeak[c] == 0 {
		return math.NaN()
	}
	return m.relistPeak[c]
}

// queryRuns is every round of one workload.
type queryRuns struct {
	workload string
	churn    bool
	samples  [contenders][]sample
}

func (q *queryRuns) condition() string {
	if q.churn {
		return partChurn
	}
	return partQuiet
}

func (q *queryRuns) each(c contender, figure func(sample) float64) series {
	var all series
	for _, s := range q.samples[c] {
		all = append(all, figure(s))
	}
	return all
}

func (q *queryRuns) cpu(c contender) series {
	return q.each(c, func(s sample) float64 { return s.cpuPerQuery })
}

// ratio divides one server's CPU per query by another's round by round, so slow drift cancels.
func (q *queryRuns) ratio(of, to contender) series {
	ratios := q.cpu(of)
	for round, cpu := range q.cpu(to) {
		ratios[round] /= cpu
	}
	return ratios
}
