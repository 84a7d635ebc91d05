package resolve_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"strconv"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

func podAddr(i int, v6 bool) netip.Addr {
	if v6 {
		return netip.AddrFrom16([16]byte{0: 0xfd, 13: byte(i >> 16), 14: byte(i >> 8), 15: byte(i)})
	}
	return netip.AddrFrom4([4]byte{10, 128 | byte(i>>16), byte(i >> 8), byte(i)})
}

func manyPorts(count int) []index.Port {
	ports := make([]index.Port, count)
	for i := range ports {
		ports[i] = index.Port{Name: fmt.Sprint("p", i), Protocol: []string{"tcp", "udp", "sctp"}[i%3], Number: int32(1 + i)}
	}
	return ports
}

// oddWorld is the headless Service n/odd, with few or very many of each thing, often repeated.
// It returns the distinct IPv4 addresses, and the distinct names of the first.
func oddWorld(random *rand.Rand) (w world, addrs map[netip.Addr]bool, names map[string]bool) {
	pick := func(counts ...int) int { return counts[random.IntN(len(counts))] }
	w, addrs, names = newWorld("n/odd", "n/link -> odd", "n/to-pod -> h0.odd"), map[netip.Addr]bool{}, map[string]bool{}
	w.inside.PutService(&index.Service{Ref: ref("n/wide"), Addrs: []netip.Addr{netip.MustParseAddr("10.0.0.1")}, Ports: manyPorts(pick(1, 5000))})
	count, distinctAddrs, hostnames := pick(1, 3, 40, 400), pick(1, 20, 100_000), pick(0, 1, 10, 100_000)
	size, ports := min(pick(1, 100, 20_000), 8000/count), min(pick(0, 1, 3, 100, 20_000), 20_000/count)
	for i := range count {
		v6 := i%4 == 3
		endpoints := make([]index.Endpoint, size)
		for j := range endpoints {
			e := &endpoints[j]
			e.Addr, e.Pod = podAddr(random.IntN(distinctAddrs), v6), fmt.Sprint("pod-", random.IntN(1000))
			if hostnames > 0 {
				e.Hostname = fmt.Sprint("h", random.IntN(hostnames))
			}
			if !v6 {
				addrs[e.Addr] = true
			}
			if e.Addr == podAddr(0, false) {
				names[e.Hostname] = true
			}
		}
		w.inside.PutSlice(index.NewSlice(ref("n/odd"), fmt.Sprint("odd-", i), manyPorts(ports), endpoints))
	}
	return w, addrs, names
}

func TestNoAnswerCostsMoreThanItsReplyCanCarry(t *testing.T) {
	const reverse = "0.0.128.10.in-addr.arpa PTR"
	for seed := range uint64(16) {
		w, addrs, names := oddWorld(rand.New(rand.NewPCG(seed, 0)))
		r := resolve.New(resolve.Config{Zones: []string{"cluster.local.", "in-addr.arpa."}, Inside: vc(), ServerAddrs: []netip.Addr{podAddr(0, false)}}, w.inside)
		for _, row := range []string{
			"odd.n~ A", "odd.n~ AAAA", "odd.n~ SRV", "odd.n~ TXT", "_p0._tcp.odd.n~ SRV", "_._udp.odd.n~ SRV", "_p1._.odd.n~ A", "_none._tcp.odd.n~ SRV",
			"h0.odd.n~ A", "h0.odd.n~ SRV", "10-128-0-0.odd.n~ SRV", "none.odd.n~ A", "link.n~ SRV", "to-pod.n~ A", "wide.n~ SRV",
			reverse, "cluster.local NS", "ns.dns.cluster.local A",
		} {
			for _, size := range []uint16{512, 1232, dns.MaxMsgSize} {
				name, qtype, _ := readRow(row)
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				answer, _ := r.Resolve(resolve.Question{Name: name, Type: qtype, Size: size})
				runtime.ReadMemStats(&after)
				// The constants are for the runtime's own, and for the race detector's.
				if count, bytes := after.Mallocs-before.Mallocs, after.TotalAlloc-before.TotalAlloc; count > 64+uint64(size)/2 || bytes > 8192+100*uint64(size) {
					t.Errorf("seed %d, %s in %d bytes: %d allocations of %d bytes", seed, row, size, count, bytes)
				}

				distinct := map[string]bool{}
				for _, record := range answer.Records {
					distinct[rdata(record)] = true
				}
				want, known := map[string]int{"odd.n~ A": len(addrs), reverse: len(names)}[row]
				if len(distinct) != len(answer.Records) || known && !answer.Truncated && len(distinct) != want {
					t.Errorf("seed %d, %s in %d bytes: %d records, %d distinct, of %d", seed, row, size, len(answer.Records), len(distinct), want)
				}
				if known && size == dns.MaxMsgSize && want < 1000 && answer.Truncated {
					t.Errorf("seed %d, %s: %d records are cut to %d over TCP", seed, row, want, len(distinct))
				}
			}
		}
	}
}

// rdata is far quicker than String, for the types that there can be many of.
func rdata(record dns.RR) string {
	switch record := record.(type) {
	case *dns.A:
		return string(record.A)
	case *dns.AAAA:
		return string(record.AAAA)
	case *dns.SRV:
		return record.Target + strconv.Itoa(int(record.Port))
	}
	return record.String()
}

func headlessWorld(backends, inFirstSlice, ports int) world {
	w := newWorld("n/many")
	for first, size := 0, inFirstSlice; first < backends; first, size = first+size, 100 {
		var endpoints []index.Endpoint
		for i := first; i < min(first+size, backends); i++ {
			endpoints = append(endpoints, index.Endpoint{Addr: podAddr(i, false)})
		}
		w.inside.PutSlice(index.NewSlice(ref("n/many"), fmt.Sprint("many-", first), manyPorts(ports), endpoints))
	}
	return w
}

func TestACutAnswerSpreadsOverAllBackends(t *testing.T) {
	// The server cuts the first of these, and the resolver the others.
	for _, c := range []struct{ backends, inFirstSlice int }{{31, 3}, {33, 3}, {120, 3}, {31, 31}, {60, 60}} {
		backends := c.backends
		r := headlessWorld(backends, c.inFirstSlice, 1).resolver(t, "inside h/v")
		for _, qtype := range []uint16{dns.TypeA, dns.TypeSRV} {
			sent, total := map[string]int{}, 0
			for range 12 * backends {
				answer, _ := r.Resolve(resolve.Question{Name: "many.n" + suffix + ".", Type: qtype, Size: 512})
				reply := new(dns.Msg).SetQuestion("many.n"+suffix+".", qtype)
				reply.Answer, reply.Truncated = answer.Records, answer.Truncated
				if reply.Truncate(512); !reply.Truncated {
					t.Fatalf("%d of %d backends come without TC", len(reply.Answer), backends)
				}
				for _, record := range reply.Answer {
					sent[rdata(record)]++
					total++
				}
			}
			for backend, count := range sent {
				// The fair share is over 90, so a third of it is six deviations away.
				if fair := total / backends; len(sent) != backends || count < fair/3 || count > 2*fair {
					t.Fatalf("%s: %d of %d backends were sent, %q %d times where %d is fair", dns.TypeToString[qtype], len(sent), backends, backend, count, fair)
				}
			}
		}
	}
}

func BenchmarkHeadless(b *testing.B) {
	for _, backends := range []int{100, 5000, 50_000} {
		r := headlessWorld(backends, 100, 3).resolver(b, "inside h/v")
		for _, row := range []string{"many.n~ A", "many.n~ SRV", "10-128-0-50.many.n~ A"} {
			name, qtype, _ := readRow(row)
			b.Run(fmt.Sprint(backends, " ", row), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					r.Resolve(resolve.Question{Name: name, Type: qtype, Size: 1232})
				}
			})
		}
	}
}
