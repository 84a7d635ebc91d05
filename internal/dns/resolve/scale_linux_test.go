package resolve_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"syscall"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

func BenchmarkResolve(b *testing.B) {
	w := costWorld()
	for label, c := range costCases() {
		r := w.resolver(b, c.options)
		name, qtype, _ := readRow(c.question)
		b.Run(label, func(b *testing.B) {
			b.ReportAllocs()
			began := cpuTime(b)
			for b.Loop() {
				r.Resolve(resolve.Question{Name: name, Type: qtype})
			}
			b.ReportMetric(float64(cpuTime(b)-began)/float64(b.N), "cpu-ns/op")
		})
	}
}

// BenchmarkScale asks for random Services, so that a large index misses the CPU's caches as it
// does in use. It also reports what an index costs in memory, and to collect.
func BenchmarkScale(b *testing.B) {
	for _, count := range []int{1000, 100_000} {
		before := heapObjects()
		w := newWorld()
		for i := range count {
			w.add(fmt.Sprintf("namespace-%03d/service-%06d %s =%s", i%100, i, podAddr(i, false), podAddr(count+i, false)))
		}
		w.host = nil
		after := heapObjects()
		r := w.resolver(b, "inside h/v")
		// The names lie in the order that they are asked in, as they would come off the wire.
		random, names := rand.New(rand.NewPCG(1, 1)), make([]byte, 0, 1<<24)
		size := 0
		for range 1 << 18 {
			i := random.IntN(count)
			start := len(names)
			names = fmt.Appendf(names, "service-%06d.namespace-%03d%s.", i, i%100, suffix)
			size = len(names) - start
		}
		text := string(names)
		b.Run(fmt.Sprint(count, "/hit"), func(b *testing.B) {
			began := cpuTime(b)
			for next := 0; b.Loop(); next = (next + size) % len(text) {
				if answer, _ := r.Resolve(resolve.Question{Name: text[next : next+size], Type: dns.TypeA}); answer.Outcome != resolve.Found {
					b.Fatal(answer)
				}
			}
			b.ReportMetric(float64(cpuTime(b)-began)/float64(b.N), "cpu-ns/op")
			b.ReportMetric(float64(after[0].Value.Uint64()-before[0].Value.Uint64())/float64(count), "objects/service")
			b.ReportMetric(float64(after[1].Value.Uint64()-before[1].Value.Uint64())/float64(count), "B/service")
		})
		b.Run(fmt.Sprint(count, "/collect"), func(b *testing.B) {
			began := cpuTime(b)
			for b.Loop() {
				runtime.GC()
			}
			b.ReportMetric(float64(cpuTime(b)-began)/float64(b.N), "cpu-ns/op")
		})
		runtime.KeepAlive(w)
	}
}

func cpuTime(b *testing.B) int64 {
	b.Helper()
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return usage.Utime.Nano() + usage.Stime.Nano()
}

func heapObjects() []metrics.Sample {
	runtime.GC()
	samples := []metrics.Sample{{Name: "/gc/heap/objects:objects"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	return samples
}
