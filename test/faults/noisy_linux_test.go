package faults

import (
	"fmt"
	"testing"

	"github.com/prometheus/procfs"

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
					process, err := procfs.NewProc(r.PID())
					lab.Check(b, err)
					status, err := process.NewStatus()
					lab.Check(b, err)
					b.ReportMetric(float64(status.VmHWM)/(1<<20), "peak-MiB")
					b.ReportMetric(float64(r.slowestAnswer.Milliseconds()), "slowest-answer-ms")
					b.ReportMetric(float64(r.slowestChange.Milliseconds()), "slowest-change-ms")
					lab.Check(b, r.Stop())
				}
			})
		}
	}
}
