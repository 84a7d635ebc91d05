package dns_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// randomCluster is a seeded set of Services, and names to ask of it that do and do not exist.
type randomCluster struct {
	*rand.Rand
	seed      int
	manifests []string
	names     []string
	targets   map[string]string // by alias
	// answering holds the names of the Services that are sure to have an address.
	answering []string
	// repeating holds those that have an address twice in one slice.
	repeating []string
}

func newRandomCluster(seed int) *randomCluster {
	c := &randomCluster{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), seed: seed, targets: map[string]string{}}
	c.names = []string{
		"cluster.local.", "svc.cluster.local.", "pod.cluster.local.", "dns.cluster.local.", "ns.dns.cluster.local.", "other.cluster.local.",
		"dns-version.cluster.local.", "x.dns-version.cluster.local.", "absent.svc.cluster.local.", "absent.pod.cluster.local.",
		"s0.absent.svc.cluster.local.", "10-1-1-1.absent.pod.cluster.local.",
		"www.example.org.cluster.local.", "www.example.org.svc.cluster.local.",
		"in-addr.arpa.", "10.in-addr.arpa.", "9.9.9.10.in-addr.arpa.", "x.9.9.10.in-addr.arpa.", "ip6.arpa.", "d.f.ip6.arpa.",
	}
	for n := range 3 {
		ns := fmt.Sprintf("random-%d-%d", seed, n)
		c.manifests = append(c.manifests, namespace(ns))
		for _, labels := range []string{
			"%s.svc", "%s.pod", "%s.other", "absent.%s.svc", "*.%s.svc", "any.%s.svc", "a.b.c.d.%s.svc", "www.example.org.%s.svc",
			"10-1-2-3.%s.pod", "fd00--1.%s.pod", "10-1-2.%s.pod", "word.%s.pod", "x.10-1-2-3.%s.pod",
		} {
			c.names = append(c.names, fmt.Sprintf(labels, ns)+".cluster.local.")
		}
		for s := range 8 {
			c.addService(ns, fmt.Sprint("s", s), 8*n+s+1)
		}
	}
	return c
}

func (c *randomCluster) ports(field string) string {
	var ports []string
	for _, port := range []string{
		"{name: http, port: 80}", "{name: dns, port: 53, protocol: UDP}", "{name: sig, port: 2905, protocol: SCTP}",
	} {
		if c.IntN(2) == 0 {
			ports = append(ports, port)
		}
	}
	if len(ports) == 0 {
		ports = []string{"{port: 8080}"}
	}
	return field + ": [" + strings.Join(ports, ", ") + "]"
}

func (c *randomCluster) addService(ns, name string, number int) {
	ref, full := ns+"/"+name, name+"."+ns+".svc.cluster.local."
	for _, subdomain := range []string{
		"", "_http._tcp.", "_dns._udp.", "_dns._tcp.", "http.tcp.", "_absent._tcp.", "_tcp.", "absent.", "x._http._tcp.",
	} {
		c.names = append(c.names, subdomain+full)
	}
	v4, v6 := fmt.Sprintf("10.96.%d.%d", 100+c.seed, number), fmt.Sprintf("fd00:96::%x%02x", 100+c.seed, number)
	switch kind := c.IntN(8); {
	case kind == 0 && len(c.answering) > 0:
		target := pick(c.Rand, pick(c.Rand, c.answering...), pick(c.Rand, c.answering...),
			"www.example.org.", "absent."+ns+".svc.cluster.local.")
		c.manifests = append(c.manifests, alias(ref, target))
		c.targets[full] = target
		return
	case kind <= 3:
		addrs := pick(c.Rand, []string{v4}, []string{v6}, []string{v4, v6}, []string{v6, v4})
		policy := []string{1: "SingleStack", 2: "RequireDualStack"}[len(addrs)]
		c.manifests = append(c.manifests, service(ref, fmt.Sprintf(
			"clusterIP: %q, clusterIPs: ['%s'], ipFamilyPolicy: %s, %s", addrs[0], strings.Join(addrs, "', '"), policy, c.ports("ports"))))
		c.answering = append(c.answering, full)
		c.askAbout(v4, full)
		c.askAbout(v6, full)
	case kind <= 6:
		c.manifests = append(c.manifests, service(ref, pick(c.Rand, "clusterIP: None", "clusterIP: None, "+c.ports("ports"))))
	default: // slices that have outlived their Service
	}
	for i := range c.IntN(4) {
		c.addSlice(ns, name, i, full)
	}
}

// addSlice draws from few addresses and hostnames, so that slices and Services share some.
func (c *randomCluster) addSlice(ns, name string, index int, full string) {
	family := pick(c.Rand, "IPv4", "IPv4", "IPv6")
	var endpoints, addrs []string
	for range c.IntN(5) {
		addr := fmt.Sprintf("10.251.%d.%d", c.seed, 1+c.IntN(60))
		if family == "IPv6" {
			addr = fmt.Sprintf("fd00:251:%d::%x", c.seed, 1+c.IntN(60))
		}
		hostname := pick(c.Rand, "", "", "hostname: h0, ", "hostname: h1, ")
		conditions := pick(c.Rand, "", "ready: true", "ready: true", "ready: false", "ready: false, serving: true, terminating: true")
		endpoints = append(endpoints, fmt.Sprintf("{%saddresses: [%q], conditions: {%s}}", hostname, addr, conditions))
		c.askAbout(addr, full)
		if slices.Contains(addrs, addr) {
			c.repeating = append(c.repeating, full)
		}
		addrs = append(addrs, addr)
	}
	c.names = append(c.names, "h0."+full, "h1."+full)
	c.manifests = append(c.manifests, fmt.Sprintf(`kind: EndpointSlice
apiVersion: discovery.k8s.io/v1
metadata: {namespace: %s, name: %s-%d, labels: {kubernetes.io/service-name: %[2]s}}
addressType: %[4]s
endpoints: [%s]
%s`, ns, name, index, family, strings.Join(endpoints, ", "), pick(c.Rand, "", c.ports("ports"), c.ports("ports"), c.ports("ports"))))
}

func (c *randomCluster) askAbout(addr, full string) {
	reverse, _ := dns.ReverseAddr(addr)
	c.names = append(c.names, reverse, strings.NewReplacer(".", "-", ":", "-").Replace(netip.MustParseAddr(addr).String())+"."+full)
}

func (c *randomCluster) mixCase(name string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' && c.IntN(2) == 0 {
			return r - 'a' + 'A'
		}
		return r
	}, name)
}

// canonical gives all of a reply that does not depend on the order of records or on the time.
func canonical(reply *dns.Msg) string {
	lines := []string{fmt.Sprintf("%s aa=%v", dns.RcodeToString[reply.Rcode], reply.Authoritative)}
	for name, section := range map[string][]dns.RR{"answer": reply.Answer, "authority": reply.Ns, "additional": reply.Extra} {
		for _, record := range section {
			if soa, ok := record.(*dns.SOA); ok {
				soa.Serial = 0
			}
			if record.Header().Rrtype != dns.TypeOPT {
				lines = append(lines, name+" "+strings.ToLower(record.String()))
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// expected is stock's reply, but for the rows of "Differences from kubernetes" in the plugin's
// README that these clusters reach. Those too are worked out from what stock says.
func (c *randomCluster) expected(t *testing.T, oracle *lab.DNSServer, name string, qtype uint16) *dns.Msg {
	t.Helper()
	lower := strings.ToLower(name)
	if lower == "ns.dns.cluster.local." {
		name = lower
	}
	target, isAlias := c.targets[lower]
	if !isAlias || qtype == dns.TypeCNAME {
		return exchange(t, oracle, name, qtype)
	}
	reply := exchange(t, oracle, target, qtype)
	reply.Authoritative = true
	reply.Answer = append(reply.Answer, exchange(t, oracle, name, dns.TypeCNAME).Answer...)
	if strings.HasPrefix(target, "absent.") {
		reply.Rcode = dns.RcodeNameError
	}
	return reply
}

// dropWeightsOfRepeats is for the one difference that cannot be worked out from stock's reply.
func (c *randomCluster) dropWeightsOfRepeats(replies ...*dns.Msg) {
	for _, reply := range replies {
		for _, record := range reply.Answer {
			srv, ok := record.(*dns.SRV)
			if ok && slices.ContainsFunc(c.repeating, func(service string) bool { return dns.IsSubDomain(service, srv.Target) }) {
				srv.Weight = 0
			}
		}
	}
}

func TestLongAnswersAgreeWithStock(t *testing.T) {
	t.Parallel()
	var clusters []*randomCluster
	for seed := 1; seed <= 3; seed++ {
		clusters = append(clusters, newRandomCluster(seed))
		host.apply(t, clusters[seed-1].manifests...)
	}
	for _, pods := range []string{"pods insecure", "pods disabled"} {
		uncached := func(block string) *lab.DNSServer {
			return host.start(t, strings.Replace(serverWith(block), "cache 30", "", 1))
		}
		oracle := uncached(strings.Replace(stock, "pods insecure", pods, 1))
		mode := map[string]string{"pods insecure": "host", "pods disabled": "inside elsewhere/other"}[pods]
		server := uncached(ours(mode, pods))
		asked, found, failures := 0, 0, 0
		for _, c := range clusters {
			for _, name := range slices.Compact(slices.Sorted(slices.Values(c.names))) {
				other := pick(c.Rand,
					dns.TypeTXT, dns.TypeCNAME, dns.TypeMX, dns.TypeNS, dns.TypeSOA, dns.TypeANY, dns.TypeHTTPS, dns.TypePTR)
				types := []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeSRV, other}
				if strings.HasSuffix(name, ".arpa.") {
					types = []uint16{dns.TypePTR, other}
				}
				for _, qtype := range types {
					spelled := pick(c.Rand, name, name, c.mixCase(name))
					got, want := exchange(t, server, spelled, qtype), c.expected(t, oracle, spelled, qtype)
					c.dropWeightsOfRepeats(got, want)
					asked++
					if len(got.Answer) > 0 {
						found++
						if owner := got.Answer[0].Header().Name; owner != spelled {
							t.Errorf("%s is answered as %s", spelled, owner)
						}
					}
					if canonical(got) == canonical(want) {
						continue
					}
					t.Errorf("seed %d, %s, %s: %s %s\nours:\n%s\nstock:\n%s",
						c.seed, mode, pods, spelled, dns.TypeToString[qtype], canonical(got), canonical(want))
					if failures++; failures == 20 {
						t.FailNow()
					}
				}
			}
		}
		if t.Logf("%s: %d questions, %d with records", mode, asked, found); found < asked/20 {
			t.Error("too few questions have an answer for the comparison to mean much")
		}
	}
}

// exchange asks over UDP, with room for any answer of these tests.
func exchange(t *testing.T, server *lab.DNSServer, name string, qtype uint16) *dns.Msg {
	t.Helper()
	reply, err := lab.Exchange(t.Context(), "udp", server.Addr, new(dns.Msg).SetQuestion(name, qtype).SetEdns0(16384, false))
	lab.Check(t, err)
	return reply
}
