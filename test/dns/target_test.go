package dns_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// everyTarget spells a Service, a pod, a port, a missing name and outside names in every way.
func everyTarget() []string {
	targets := []string{
		"localhost", "storage", "nas.lan", "a.nas.lan", "www.example.org", "a.b.nas.lan", "192.0.2.7", "cluster.local", "svc.cluster.local",
		"ns.dns.cluster.local", "10-1-2-3.forms.pod.cluster.local", "v.elsewhere.svc.host.example",
	}
	for _, name := range []string{
		"web", "web.forms", "db.forms", "db-0.db", "db-0.db.forms", "10-244-7-1.db.forms", "http.tcp.web.forms", "pg.tcp.db.forms",
		"absent", "absent.forms", "db-9.db.forms", "t0.forms", "t1.forms",
	} {
		targets = append(targets, name, name+".svc", name+".svc.cluster.local")
	}
	for _, target := range slices.Clone(targets) {
		targets = append(targets, target+".")
	}
	return targets
}

func TestWhateverTargetStockResolvesInsideResolves(t *testing.T) {
	t.Parallel()
	manifests := []string{
		namespace("forms"), addressed("forms/web", "10.96.8.1"), headless("forms/db"), statefulPod("forms/db", "db-0", "10.244.7.1"),
	}
	targets := map[string]string{"files": "files", "intranet": "intranet.forms"} // these two seem to name themselves
	for i, target := range everyTarget() {
		targets[fmt.Sprint("t", i)] = target
	}
	for name, target := range targets {
		manifests = append(manifests, alias("forms/"+name, `"`+target+`"`))
	}
	one.apply(t, manifests...)
	upstream := lab.CoreDNS(t, lab.CoreDNSOptions{Upstream: upstreamAddress, Corefile: `.:53 {
hosts /dev/null {
127.0.0.1 localhost
192.0.2.1 storage files intranet.forms nas.lan a.nas.lan a.b.nas.lan 192.0.2.7 v.elsewhere.svc.host.example
192.0.2.2 absent absent.forms db-9.db.forms web. web.forms.svc.
fallthrough
}
forward . /etc/resolv.conf
}`})
	start := func(blocks ...string) *lab.DNSServer {
		return one.startWith(t, lab.CoreDNSOptions{Corefile: serverWith(blocks...), Upstream: upstream.Addr})
	}
	oracle, resolved := start(stock), 0
	servers := map[string]*lab.DNSServer{
		"alone":            start(ours(insideOne, "pods insecure", "host_domain host.example")),
		"with fallthrough": start(ours(insideOne, "pods insecure", "fallthrough")),
		"as an overlay":    start(ours(insideOne), stock),
	}
	for name, target := range targets {
		name += ".forms.svc.cluster.local."
		want := addresses(exchange(t, oracle, name, dns.TypeA))
		if len(want) == 0 {
			continue
		}
		if resolved++; target == "web" || target == "web.forms.svc" {
			want = []string{"10.96.8.1"} // the Service comes before an outside name, as for a pod
		}
		for mode, server := range servers {
			if reply := exchange(t, server, name, dns.TypeA); !slices.Equal(addresses(reply), want) {
				t.Errorf("%s, the target %s gives %s, want %v", mode, target, lab.Summary(reply), want)
			}
		}
	}
	if t.Logf("stock resolves %d of %d targets", resolved, len(targets)); resolved < 40 {
		t.Error("that is too few for the comparison to mean much")
	}
}

func TestAShortTargetFallsBackToTheHostsService(t *testing.T) {
	t.Parallel()
	host.apply(t, headless("prod/db"), statefulPod("prod/db", "db-0", "10.244.7.2"))
	two.apply(t, alias("shop/pay", "billing.prod"), alias("shop/primary", "db-0.db.prod"),
		alias("shop/site", "www.example.org"), alias("shop/lost", "absent.prod"))
	// This is what fallbackHostCluster makes of the Corefile.
	server := two.startWith(t, lab.CoreDNSOptions{
		Corefile: serverWith(ours(insideTwo, "fallthrough cluster.local in-addr.arpa ip6.arpa")),
		Upstream: host.start(t, serverWith(stock)).Addr,
	})
	check(t, server,
		"pay.shop~ A => NOERROR billing.prod~ 10.96.2.1",
		"pay.shop~ AAAA => NOERROR billing.prod~",
		"pay.shop~ CNAME => NOERROR billing.prod~",
		"primary.shop~ A => NOERROR db-0.db.prod~ 10.244.7.2",
		"site.shop~ A => NOERROR www.example.org. 192.0.2.80",
		"lost.shop~ A => NXDOMAIN absent.prod.")
}

func TestALoopThroughAnotherPluginIsKnownByItsPath(t *testing.T) {
	t.Parallel()
	two.apply(t, alias("shop/out", "back.example"))
	server := two.start(t, serverWith("rewrite name back.example out.shop.svc.cluster.local", ours(insideTwo)))
	reply := query(t, server, "out.shop.svc.cluster.local.", dns.TypeA)
	if reply.Rcode != dns.RcodeServerFailure || !strings.Contains(reply.String(), "alias loop") {
		t.Errorf("got %s", reply)
	}
	lab.Check(t, expectMetric(t, server, "coredns_vclusterdns_answers_total", 2, "outcome=loop"))
}

// The objects are written as vCluster's open code would write them. That mode itself is closed source.
func TestATwinInASyncedNamespaceIsConfined(t *testing.T) {
	t.Parallel()
	mapped := func(manifest, name string) string {
		return strings.Replace(manifest, "metadata: {", `metadata: {
  labels: {vcluster.loft.sh/managed-by: two, vcluster.loft.sh/namespace: app},
  annotations: {vcluster.loft.sh/object-name: `+name+`, vcluster.loft.sh/object-namespace: app}, `, 1)
	}
	host.apply(t,
		strings.Replace(namespace("two-app"), "{",
			"{labels: {vcluster.loft.sh/vcluster-name: two, vcluster.loft.sh/vcluster-namespace: team-b}, ", 1),
		mapped(addressed("two-app/web", "10.96.8.2"), "web"), mapped(alias("two-app/near", "web.app~"), "near"),
		mapped(alias("two-app/far", "search.shop"), "far"), mapped(alias("two-app/out", "billing.prod~"), "out"))
	for _, blocks := range [][]string{{ours("host")}, {ours("host"), stock}} {
		check(t, host.start(t, serverWith(blocks...)),
			"near.two-app~ A => NOERROR web.two-app~ 10.96.8.2",
			"far.two-app~ A => NOERROR search-x-shop-x-two.team-b~ 10.96.3.1",
			"out.two-app~ A => NXDOMAIN billing-x-prod-x-two.team-b~")
	}
}
