package faults

import (
	"fmt"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// BenchmarkLargeAnnotations starts CoreDNS, capped as in vCluster's pod, on Services with 250 KB of
// annotations each. For 4,000 of them etcd and the API server need some GiB.
func BenchmarkLargeAnnotations(b *testing.B) {
	const podLimit = 170 << 20
	account, err := api.CoreDNSAccount(b.Context())
	lab.Check(b, err)
	for _, count := range []int{400, 4000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			aliases := annotated(count, 250_000)
			for _, alias := range aliases {
				lab.Check(b, store.Put(b.Context(), alias))
			}
			for way, kubeconfig := range map[string]string{"streamed": account.Kubeconfig, "paged": withoutStreaming(b, account)} {
				b.Run(way, func(b *testing.B) {
					var peak uint64
					for b.Loop() {
						s, err := lab.StartCoreDNS(b.Context(), lab.CoreDNSOptions{
							Corefile: corefile(host, patient), Kubeconfig: kubeconfig, Upstream: lab.Upstream(b), MemoryLimit: podLimit,
						})
						lab.Check(b, err)
						lab.Check(b, s.WaitReady(b.Context()))
						metrics, err := s.Metrics(b.Context())
						lab.Check(b, err)
						if indexed, _ := metrics.Value(ourMetrics+"index_objects", "kind=services"); int(indexed) < count {
							b.Errorf("it has %g Services, want at least %d", indexed, count)
						}
						process, err := procfs.NewProc(s.PID())
						lab.Check(b, err)
						status, err := process.NewStatus()
						lab.Check(b, err)
						peak = max(peak, status.VmHWM)
						lab.Check(b, s.Stop())
					}
					b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
				})
			}
			for _, alias := range aliases {
				lab.Check(b, store.Delete(b.Context(), alias))
			}
		})
	}
}
