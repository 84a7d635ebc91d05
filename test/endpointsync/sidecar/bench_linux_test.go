package sidecar_test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// BenchmarkIdleSidecar measures the release binary after a minute with nothing to do. It serves 20
// mappings, in a vCluster that has 200 other Services. own-MiB is anonymous memory. resident-MiB adds
// the program's file, which the sidecars of a node share. Run it with -benchtime 1x.
func BenchmarkIdleSidecar(b *testing.B) {
	const mappings, otherServices = 20, 200
	f := newFixture(b)
	binary, err := lab.ReleaseBinary(b.Context(), "endpoint-sync")
	lab.Check(b, err)
	f.binary = binary
	var list []mapping
	for i := range mappings {
		name := fmt.Sprint("source-", i)
		f.source(b, name, "type: LoadBalancer")
		list = append(list, mapping{name, name})
	}
	for i := range otherServices {
		f.apply(b, f.v.Cluster, service(fmt.Sprint("other-", i), "selector: {app: web}"))
	}
	f.apply(b, f.v.Cluster, backend("web", "10.244.9.4"))
	lab.Check(b, shared.Get(b).Settle(b.Context()))
	f.configure(b, vclusterYAML(list...))
	s := f.start(b, f.pod(b, "0", "a"))
	s.awaitMetric(b, mappings, "mappings", "state=ready")

	before := len(f.writes(b))
	for b.Loop() {
		time.Sleep(time.Minute)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID()))
	lab.Check(b, err)
	for field, unit := range map[string]string{"RssAnon": "own-MiB", "VmRSS": "resident-MiB"} {
		kibibytes, err := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]), 64)
		lab.Check(b, err)
		b.ReportMetric(kibibytes/1024, unit)
	}
	b.ReportMetric(float64(len(f.writes(b))-before), "writes")
	b.ReportMetric(0, "ns/op")
}
