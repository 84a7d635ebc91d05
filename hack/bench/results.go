//go:build linux

package main

import (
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

type results struct {
	setting    string
	contenders []contender
	sizes      []*atSize
}

// atSize is all that was measured with one number of Services.
type atSize struct {
	size       int
	queries    []*queryRuns
	churnRate  float64
	startup    map[contender]series // seconds
	freshness  map[contender]series // milliseconds
	relistPeak map[contender]series // MiB
}

func newAtSize(size int) *atSize {
	return &atSize{size: size, startup: map[contender]series{}, freshness: map[contender]series{}, relistPeak: map[contender]series{}}
}

// runs returns an empty queryRuns for a workload that was not measured.
func (m *atSize) runs(w *workload, part string) *queryRuns {
	for _, row := range m.queries {
		if row.workload == w && row.part == part {
			return row
		}
	}
	return &queryRuns{}
}

// memory is the median of a server's memory at the ends of its runs, when the cluster was quiet.
func (m *atSize) memory(c contender, figure func(memory) float64) float64 {
	var all series
	for _, row := range m.queries {
		for _, s := range row.samples[c] {
			if row.part == partQuiet && row.workload.setup == inside {
				all = append(all, figure(s.memory))
			}
		}
	}
	return all.median()
}

func (m *atSize) resident(c contender) float64 {
	return m.memory(c, func(used memory) float64 { return used.resident })
}

// queryRuns is every round of one workload.
type queryRuns struct {
	workload *workload
	part     string
	samples  map[contender][]sample
}

// cpu is the microseconds for each query over all rounds. A median would leave out a large heap's
// collections, which come in only some rounds.
func (q *queryRuns) cpu(c contender) float64 {
	var microseconds, queries float64
	for _, s := range q.samples[c] {
		microseconds += float64(s.cpu.Microseconds())
		queries += float64(s.queries)
	}
	return microseconds / queries
}

// latency is a percentile in microseconds: the median of the rounds' own, so that one stall of the
// machine does not decide it.
func (q *queryRuns) latency(c contender, percent int) float64 {
	var rounds series
	for _, s := range q.samples[c] {
		rounds = append(rounds, s.latencies.percentile(percent))
	}
	return rounds.median()
}
