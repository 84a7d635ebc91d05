package faults

import (
	"fmt"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// BenchmarkNoisyTenant runs each case, and ten times its size, on a CoreDNS that is killed at the
// memory limit of vCluster's pod. It fails if the quiet tenant misses an answer.
func BenchmarkNoisyTenant(b *testing.B) {
	account, err := api.CoreDNSAccount(b.Context())
	lab.Check(b, err)
	for _, c := range noisyCases() {
		for _, scale := range []int{1, 10} {
			b.Run(fmt.Sprint(c.name, "/x", scale), func(b *testing.B) {
				for b.Loop() {
					r := c.run(b, account, scale, 170<<20)
					b.ReportMetric(peakMiB(b, r.PID()), "peak-MiB")
					b.ReportMetric(float64(r.slowestAnswer.Milliseconds()), "slowest-answer-ms")
					b.ReportMetric(float64(r.slowestChange.Milliseconds()), "slowest-change-ms")
					lab.Check(b, r.Stop())
				}
			})
		}
	}
}
