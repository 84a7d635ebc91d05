package dns_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// anyCluster is a seeded cluster with every type of Service and of slice, whose aliases lead
// anywhere. Unlike randomCluster it does not know what its names should answer.
type anyCluster struct {
	*rand.Rand
	seed       int
	namespaces []string
	services   []anyService
	manifests  []string
	// names are what a pod in the first namespace looks up.
	names []string
	// outside are the further names that the upstream has.
	outside []string
	// shortNames are the targets that stock sends outside and that we read as a Service.
	shortNames []string
	// mixed are the Services that have a name among several backends.
	mixed     []string
	addresses int // how many have been given out
}

type anyService struct{ name, namespace, kind string }

func (s anyService) short() string { return s.name + "." + s.namespace }

func newAnyCluster(seed int) *anyCluster {
	c := &anyCluster{Rand: rand.New(rand.NewPCG(uint64(seed), 1)), seed: seed}
	kinds := []string{"ClusterIP", "NodePort", "LoadBalancer", "headless", "headless", "headless", "headless"}
	kinds = append(kinds, slices.Repeat([]string{"ExternalName"}, 13)...)
	for _, suffix := range []string{"a", "b"} {
		ns := fmt.Sprint("any", seed, suffix)
		c.namespaces, c.manifests = append(c.namespaces, ns), append(c.manifests, namespace(ns))
		for i, kind := range kinds {
			c.services = append(c.services, anyService{fmt.Sprint("s", i), ns, kind})
		}
	}
	for _, s := range c.services {
		c.addService(s)
	}

	// Stock's empty answer for these two sends glibc on along its search path, to the outside name.
	ns := c.namespaces[1]
	c.manifests = append(c.manifests, alias(ns+"/lost", "absent."+ns+"~"), alias(ns+"/ring", "ring."+ns+"~"))
	c.outside = append(c.outside, "lost."+ns, "ring."+ns, "db.corp.test", "api.legacy.svc.cluster.local", "db.on-host.svc.cluster.local")
	c.names = append(c.names, "lost."+ns, "ring."+ns, "old."+ns, "db.corp.test", "api.legacy", "db.on-host", "absent")
	return c
}

func (c *anyCluster) addService(s anyService) {
	ref := s.namespace + "/" + s.name
	switch s.kind {
	case "ExternalName":
		c.manifests = append(c.manifests, alias(ref, `"`+c.target(true)+`"`))
	case "headless":
		c.manifests = append(c.manifests, service(ref, "clusterIP: None, ports: [{name: http, port: 80}]"))
	default:
		v4, v6 := c.address("10.96", "fd00:96:")
		addrs := pick(c.Rand, []string{v4}, []string{v6}, []string{v4, v6})
		policy := []string{1: "SingleStack", 2: "RequireDualStack"}[len(addrs)]
		c.manifests = append(c.manifests, service(ref, fmt.Sprintf(
			"type: %s, clusterIP: %q, clusterIPs: ['%s'], ipFamilyPolicy: %s, ports: [{name: http, port: 80}]",
			s.kind, addrs[0], strings.Join(addrs, "', '"), policy)))
	}
	if s.kind != "ExternalName" || c.IntN(8) == 0 {
		backends, named := 0, false
		for i := range pick(c.Rand, 0, 1, 1, 1, 2, 3) {
			addressType, size := pick(c.Rand, "IPv4", "IPv6", "FQDN", "FQDN"), pick(c.Rand, 1, 1, 2)
			c.addSlice(s, i, addressType, size)
			backends, named = backends+size, named || addressType == "FQDN"
		}
		if named && backends > 1 {
			c.mixed = append(c.mixed, s.short())
		}
	}

	c.names = append(c.names, pick(c.Rand, s.short(), s.short()+".svc", s.short()+".svc.cluster.local", s.short()+".svc.cluster.local."))
	if s.namespace == c.namespaces[0] {
		c.names = append(c.names, s.name)
	}
	c.shortNames = append(c.shortNames, s.name+".", s.short()+".", s.short()+".svc.", "h0."+s.short()+".")
	if s.kind != "ExternalName" {
		c.names = append(c.names, "h0."+s.short(), "http.tcp."+s.short())
		c.outside = append(c.outside, s.name, s.short(), s.short()+".svc", "h0."+s.short())
	}
}

func (c *anyCluster) address(v4Network, v6Network string) (v4, v6 string) {
	c.addresses++
	block := 150 + c.seed
	return fmt.Sprintf("%s.%d.%d", v4Network, block, c.addresses), fmt.Sprintf("%s:%x%02x", v6Network, block, c.addresses)
}

func (c *anyCluster) addSlice(s anyService, index int, addressType string, size int) {
	var endpoints []string
	for range size {
		addr, v6 := c.address("10.252", "fd00:252:")
		switch {
		case addressType == "IPv6":
			addr = v6
		case addressType == "FQDN" && c.IntN(8) > 0: // an IPv4 address passes for a name too
			addr = c.target(false)
		}
		endpoints = append(endpoints, fmt.Sprintf("{%saddresses: [%q], conditions: {%s}}",
			pick(c.Rand, "", "hostname: h0, "), addr, pick(c.Rand, "", "ready: true", "ready: true", "ready: false")))
		if dashed := strings.NewReplacer(".", "-", ":", "-").Replace(addr); len(dashed) < 64 && !dns.IsFqdn(addr) {
			c.names = append(c.names, dashed+"."+s.short())
		}
	}
	c.manifests = append(c.manifests, endpointSlice(s.namespace+"/"+s.name, index, addressType, endpoints...))
}

// target is a name for an alias, or for a slice, which takes none without a dot.
func (c *anyCluster) target(forAlias bool) string {
	s := pick(c.Rand, c.services...)
	full := s.short() + ".svc.cluster.local"
	broken := pick(c.Rand, outsideReplies...)
	var target string
	switch c.IntN(10) {
	case 0, 1, 2:
		target = pick(c.Rand, "", "", "via.") + pick(c.Rand, outsideName("address", broken), outsideName(broken, "address"))
	case 3:
		target = outsideName(broken, pick(c.Rand, outsideReplies...))
	case 4, 5, 6:
		target = pick(c.Rand, full, full, full, full, "h0."+full, "http.tcp."+full, s.short()+".svc.second.test")
	case 7:
		target = pick(c.Rand, s.short(), s.short()+".svc", "h0."+s.short())
		if forAlias && c.IntN(4) == 0 {
			target = s.name
		}
	default:
		target = pick(c.Rand, "old."+c.namespaces[1]+".svc.cluster.local", "front.rewritten.test", "node-1.nodes.vcluster.com",
			"db.corp.test", "api.legacy.svc.cluster.local", "db.on-host.svc.cluster.local", "printer.office.test",
			"10-1-2-3."+s.namespace+".pod.cluster.local", "absent."+s.namespace+".svc.cluster.local", "192.0.2.7")
	}
	return target + pick(c.Rand, "", "", "", ".")
}

// stockCorefile has the plugins of vCluster's own, with what users add to it: rewrite rules that
// lead to a Service, and stub zones in and outside the cluster's domain.
func stockCorefile(kubernetes, oldName, newName, stub string) string {
	return serverWith(
		`rewrite name regex .*\.nodes\.vcluster\.com kubernetes.default.svc.cluster.local`,
		"rewrite name exact "+oldName+" "+newName, "rewrite name exact front.rewritten.test "+newName,
		kubernetes, "hosts /dev/null {\n192.0.2.9 printer.office.test\nfallthrough\n}", "loop", "loadbalance",
	) + "legacy.svc.cluster.local:53 corp.test:53 {\nforward . " + stub + "\n}\n"
}

// stockBlocks are the kubernetes blocks that the drop-in meets.
var stockBlocks = map[string]string{
	"default":             kubernetesWith("pods insecure", "fallthrough in-addr.arpa ip6.arpa"),
	"fallbackHostCluster": kubernetesWith("pods insecure", "fallthrough cluster.local in-addr.arpa ip6.arpa"),
	"a second domain":     "kubernetes second.test cluster.local in-addr.arpa ip6.arpa {\npods insecure\n}",
	"an overlay":          kubernetesWith("pods verified"),
}

// startBoth runs one Corefile as stock CoreDNS does, and as the drop-in image does.
func (c *anyCluster) startBoth(t *testing.T, kubernetes string) (stock, dropIn *lab.DNSServer) {
	t.Helper()
	outside, domain := startOutside(t, c.outside...), "."+c.namespaces[1]+".svc.cluster.local"
	options := lab.CoreDNSOptions{Corefile: stockCorefile(kubernetes, "old"+domain, "s0"+domain, outside), Upstream: outside}
	stock = two.startWith(t, options)
	options.Args = []string{"-drop-in"}
	dropIn = two.startWith(t, options)
	lab.Eventually(t, func() error { return expectMetric(t, dropIn, "coredns_vclusterdns_synced", 1) })
	return stock, dropIn
}

// sameAddresses reports whether got is what stock gave in these replies.
func (c *anyCluster) sameAddresses(fromStock replies, want, got []string) bool {
	mixed := false
	for _, record := range slices.Concat(fromStock.a.Answer, fromStock.aaaa.Answer) {
		// The one exception: stock went outside for a short name that we read as a Service.
		if cname, ok := record.(*dns.CNAME); ok && slices.Contains(c.shortNames, cname.Target) {
			return true
		}
		owner := "." + record.Header().Name
		mixed = mixed || slices.ContainsFunc(c.mixed, func(service string) bool { return strings.Contains(owner, "."+service+".svc.") })
	}
	if mixed {
		// Beside those that stock gave, the Service may have backends that stock cannot resolve.
		return !slices.ContainsFunc(want, func(addr string) bool { return !slices.Contains(got, addr) })
	}
	return slices.Equal(got, want)
}

// foundSooner is the same exception for the name that a client asks: with stock its search path ran
// out and it went outside, and with the drop-in it stopped at the Service.
func (c *anyCluster) foundSooner(fromStock, fromDropIn replies) bool {
	asked := fromStock.a.Question[0].Name
	return slices.Contains(c.shortNames, asked) && strings.HasSuffix(fromDropIn.a.Question[0].Name, ".svc.cluster.local.")
}

// asker remembers a server's replies, so that all clients judge the same ones.
func asker(t *testing.T, server *lab.DNSServer) func(string) replies {
	known := map[string]replies{}
	return func(name string) replies {
		if _, ok := known[name]; !ok {
			known[name] = replies{exchange(t, server, name, dns.TypeA), exchange(t, server, name, dns.TypeAAAA)}
		}
		return known[name]
	}
}

func (r replies) String() string {
	if r.a == nil {
		return "no such name"
	}
	return fmt.Sprintf("%s A %s; AAAA %s", r.a.Question[0].Name, lab.Summary(r.a), lab.Summary(r.aaaa))
}

func TestWhereStockGivesAnAddressSoDoesTheDropIn(t *testing.T) {
	t.Parallel()
	checkNeverWorse(t, 1)
}

func TestLongWhereStockGivesAnAddressSoDoesTheDropIn(t *testing.T) {
	t.Parallel()
	for seed := 2; seed <= *lastSeed; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { checkNeverWorse(t, seed) })
	}
}

func checkNeverWorse(t *testing.T, seed int) {
	c := newAnyCluster(seed)
	two.apply(t, c.manifests...)
	for name, kubernetes := range stockBlocks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stock, dropIn := c.startBoth(t, kubernetes)
			askStock, askDropIn := asker(t, stock), asker(t, dropIn)
			for client, lookUp := range clientRules {
				resolved := 0
				for _, name := range c.names {
					wanted, fromStock := lookUp(askStock, c.namespaces[0], name)
					if len(wanted) == 0 {
						continue
					}
					resolved++
					got, fromDropIn := lookUp(askDropIn, c.namespaces[0], name)
					if len(got) > 0 && c.foundSooner(fromStock, fromDropIn) {
						continue
					}
					if len(got) == 0 || !c.sameAddresses(fromStock, fromStock.addresses(), fromDropIn.addresses()) {
						t.Errorf("%s gets %v for %s, and %v from stock\ndrop-in: %s\nstock:   %s",
							client, got, name, wanted, fromDropIn, fromStock)
					}
				}
				if t.Logf("%s: stock resolves %d of %d names", client, resolved, len(c.names)); resolved < len(c.names)/3 {
					t.Error("that is too few for the comparison to mean much")
				}
			}
		})
	}
}

// endpointSlice takes NS/NAME of its Service, and endpoints in YAML's flow style.
func endpointSlice(serviceRef string, index int, addressType string, endpoints ...string) string {
	ns, name, _ := strings.Cut(serviceRef, "/")
	return fmt.Sprintf(`kind: EndpointSlice
apiVersion: discovery.k8s.io/v1
metadata: {namespace: %s, name: %s-%d, labels: {kubernetes.io/service-name: %[2]s}}
addressType: %[4]s
ports: [{name: http, port: 80}]
endpoints: [%s]`, ns, name, index, addressType, strings.Join(endpoints, ", "))
}

// startBesideStock serves, in a namespace of the second vCluster, one Service of each kind that
// the drop-in once answered worse than stock does.
func startBesideStock(t *testing.T, ns, clusterIP string) (dropIn *lab.DNSServer) {
	t.Helper()
	manifests := []string{
		namespace(ns), addressed(ns+"/web", clusterIP),
		service(ns+"/named", "clusterIP: None, ports: [{name: http, port: 80}]"),
		endpointSlice(ns+"/named", 0, "FQDN", "{addresses: [db.example.test]}"),
		service(ns+"/escaping", "clusterIP: None, ports: [{name: http, port: 80}]"),
		endpointSlice(ns+"/escaping", 0, "FQDN", "{addresses: [billing.prod.svc.cluster.local]}"),
		alias(ns+"/to-named", "named."+ns+"~"), alias(ns+"/to-escaping", "escaping."+ns+"~"),
		alias(ns+"/rewritten", "old."+ns+"~"), alias(ns+"/stub", "api.legacy~"), alias(ns+"/lost", "absent."+ns+"~"),
		alias(ns+"/ordinary", outsideName("address", "noerror")), alias(ns+"/neither", outsideName("nxdomain", "nxdomain")),
		alias(ns+"/failing", outsideName("servfail", "servfail")), alias(ns+"/only-v6", outsideName("nxdomain", "address")),
	}
	for _, rcode := range []string{"nxdomain", "servfail", "refused"} {
		manifests = append(manifests, alias(ns+"/"+rcode, outsideName("address", rcode)))
	}
	two.apply(t, manifests...)
	outside, domain := startOutside(t, "db.example.test", "api.legacy.svc.cluster.local"), "."+ns+".svc.cluster.local"
	corefile := stockCorefile(stockBlocks["default"], "old"+domain, "web"+domain, outside)
	return two.startWith(t, lab.CoreDNSOptions{Corefile: corefile, Upstream: outside, Args: []string{"-drop-in"}})
}

func outsideV4(name string) string {
	v4, _ := outsideAddresses(name)
	return v4
}

func TestTheDropInAnswersWhatStockDoes(t *testing.T) {
	t.Parallel()
	server := startBesideStock(t, "beside", "10.96.9.1")
	for _, rcode := range []string{"nxdomain", "servfail", "refused"} {
		target := outsideName("address", rcode)
		check(t, server,
			rcode+".beside~ AAAA => NOERROR "+target+".",
			rcode+".beside~ A => NOERROR "+target+". "+outsideV4(target))
	}
	check(t, server,
		"only-v6.beside~ A => NOERROR nxdomain.address.outside.test.",
		"neither.beside~ A => NXDOMAIN nxdomain.nxdomain.outside.test.",
		"neither.beside~ AAAA => NXDOMAIN nxdomain.nxdomain.outside.test.",
		"failing.beside~ A => SERVFAIL servfail.servfail.outside.test.",
		"named.beside~ A => NOERROR db.example.test. "+outsideV4("db.example.test"),
		"to-named.beside~ A => NOERROR named.beside~ db.example.test. "+outsideV4("db.example.test"),
		"rewritten.beside~ A => NOERROR old.beside~ 10.96.9.1",
		"stub.beside~ A => NOERROR api.legacy~ "+outsideV4("api.legacy.svc.cluster.local"),
		"lost.beside~ A => NXDOMAIN absent.beside~")

	t.Run("an ordinary alias costs no second lookup", func(t *testing.T) {
		const forwarded = "coredns_proxy_request_duration_seconds"
		before := metric(t, server, forwarded)
		check(t, server, "ordinary.beside~ AAAA => NOERROR address.noerror.outside.test.")
		lab.Check(t, expectMetric(t, server, forwarded, before+1))
	})

	t.Run("on the host, none of this leaves the vCluster", func(t *testing.T) {
		// Here the rewrite rule leads to a host Service, and the stub zone is the host's.
		outside := startOutside(t, "api.legacy.svc.cluster.local")
		for _, blocks := range []string{ours("host"), ours("host") + "\n" + stock} {
			corefile := stockCorefile(blocks, "old.beside.svc.cluster.local", "billing.prod.svc.cluster.local", outside)
			onHost := host.startWith(t, lab.CoreDNSOptions{Corefile: corefile, Upstream: outside})
			check(t, onHost, "web-x-beside-x-two.team-b~ A => NOERROR 10.96.9.1")
			for _, name := range []string{"escaping", "to-escaping", "rewritten", "stub"} {
				if reply := query(t, onHost, name+"-x-beside-x-two.team-b.svc.cluster.local.", dns.TypeA); len(addresses(reply)) > 0 {
					t.Errorf("the twin of %s gives %s, with\n%s", name, lab.Summary(reply), blocks)
				}
			}
		}
	})
}
