package dns_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/test/lab"
)

// hostWays starts the ready-made Corefiles, with more namespaces exposed to the first vCluster.
// It returns the servers that a client asks.
func hostWays(t *testing.T, exposed string) map[string]*lab.DNSServer {
	t.Helper()
	widen := strings.NewReplacer("vcluster/vcluster a b", "vcluster/vcluster a b "+exposed,
		"b.svc.cluster.local:53", "b.svc.cluster.local:53 "+exposed+".svc.cluster.local:53",
		"cache 30", "cache 1")
	separate := host.start(t, widen.Replace(readyMade(t, "host-separate")))
	forward := strings.ReplaceAll(widen.Replace(readyMade(t, "host-separate-forward")), "10.96.0.53", separate.Addr)
	return map[string]*lab.DNSServer{
		"compiled in":      host.start(t, widen.Replace(readyMade(t, "host-builtin"))),
		"forwarded to":     host.start(t, serverWith(stock)+forward),
		"ingress pods own": host.start(t, widen.Replace(readyMade(t, "host-ingress"))),
	}
}

func TestExposeInEachWayOfRunningOnTheHost(t *testing.T) {
	t.Parallel()
	one.apply(t, namespace("front"), addressed("front/web", "10.96.6.1"))
	ways := hostWays(t, "front")
	for way, server := range ways {
		t.Run(way, func(t *testing.T) {
			check(t, server,
				"svc-a.a~ A => NOERROR svc-a-x-a-x-vcluster.vcluster~ 10.96.235.165",
				"svc-b.b~ A => NOERROR svc-b-x-b-x-vcluster.vcluster~ svc-a-x-a-x-vcluster.vcluster~ 10.96.235.165",
				"dual.a~ AAAA => NOERROR dual-x-a-x-vcluster.vcluster~ fd00:96::102",
				"svc-b-x-b-x-vcluster.vcluster~ A => NOERROR svc-a-x-a-x-vcluster.vcluster~ 10.96.235.165",
				"outside.b~ A => NOERROR outside-x-b-x-vcluster.vcluster~ www.example.org. 192.0.2.80",
				"web.front~ A => NOERROR web-x-front-x-vcluster.vcluster~ 10.96.6.1",
				"db-0.db.a~ A => NOERROR db-0.db-x-a-x-vcluster.vcluster~ 10.244.0.20", "db-9.db.a~ A => NXDOMAIN -",
				"_http._tcp.svc-a.a~ SRV => NOERROR _http._tcp.svc-a-x-a-x-vcluster.vcluster~ 80:svc-a-x-a-x-vcluster.vcluster~",
				"gone.a~ A => NXDOMAIN -",
				"kube-dns.kube-system~ A => NXDOMAIN -",
				"search.shop~ A => NXDOMAIN -",
				"billing.prod~ A => NOERROR 10.96.2.1")
		})
	}

	host.apply(t, namespace("front"), addressed("front/web", "10.96.6.2"))
	for _, server := range ways {
		await(t, server, "web.front~ A => NOERROR 10.96.6.2")
	}
}

func TestAllowHostOpensANamespaceToOneVCluster(t *testing.T) {
	t.Parallel()
	two.apply(t, alias("shop/to-host", "invoices.prod~"))
	check(t, host.start(t, serverWith(ours("host", "allow_host vcluster/vcluster prod"))),
		"escape-x-b-x-vcluster.vcluster~ A => NOERROR billing.prod~ 10.96.2.1",
		"to-host-x-shop-x-two.team-b~ A => NXDOMAIN invoices-x-prod-x-two.team-b~")
}

func TestAMetricCountsOtherTenantsAliasesToAnExposedName(t *testing.T) {
	t.Parallel()
	one.apply(t, namespace("counted"), addressed("counted/web", "10.96.6.10"), alias("counted/own", "web.counted~"))
	server := host.start(t, serverWith(ours("host", "expose vcluster/vcluster counted")))
	const name = "coredns_vclusterdns_exposed_foreign_aliases"
	lab.Check(t, expectMetric(t, server, name, 0))

	two.apply(t, alias("shop/foreign", "web.counted~"))
	lab.Eventually(t, func() error { return expectMetric(t, server, name, 1) })
	check(t, server, "foreign-x-shop-x-two.team-b~ A => NXDOMAIN web-x-counted-x-two.team-b~")
}

func TestATenantCannotChangeAnAnswerThatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	host.apply(t, namespace("lent"), addressed("lent/real", "10.96.7.1"))
	corefile := serverWith(ours("host", "pods insecure", "expose vcluster/vcluster a b", "expose team-b/two lent"))
	names := []string{
		"billing.prod~", "invoices.prod~", "absent.prod~", "real.lent~", "kubernetes.default~", "two.team-b~", "vcluster.vcluster~",
		"svc-a.a~", "svc-b.b~", "gone.a~", "svc-a-x-a-x-vcluster.vcluster~", "svc-b-x-b-x-vcluster.vcluster~",
		"gone-x-a-x-vcluster.vcluster~",
		"dangling-x-b-x-vcluster.vcluster~", "to-api-x-b-x-vcluster.vcluster~", "to-pod-x-b-x-vcluster.vcluster~",
		"escape-x-b-x-vcluster.vcluster~",
		"example.com~", "com~", "www.example.org~", "example.com.", "www.example.org.",
	}
	answers := func(server *lab.DNSServer) (all []string) {
		for _, name := range names {
			all = append(all, canonical(exchange(t, server, strings.Replace(name, "~", ".svc.cluster.local.", 1), dns.TypeA)))
		}
		return all
	}
	uncached := strings.Replace(corefile, "cache 30", "", 1)
	servers := []*lab.DNSServer{host.start(t, uncached), host.start(t, strings.Replace(uncached, "forward", stock+"\nforward", 1))}
	before := [][]string{answers(servers[0]), answers(servers[1])}

	var attempts []string
	for _, ns := range []string{"prod", "lent", "a", "b", "com", "org", "vcluster", "team-b", "a-x-vcluster"} {
		attempts = append(attempts, namespace(ns))
	}
	for i, ref := range []string{
		"prod/absent", "lent/real", "a/svc-a", "a/gone", "b/svc-b", "com/example", "org/example", "vcluster/vcluster", "team-b/two",
		"vcluster/gone-x-a-x-vcluster", "a-x-vcluster/gone",
	} {
		ns, name, _ := strings.Cut(ref, "/")
		own, claim := kubename.Ref{Namespace: ns, Name: name}, kubename.Ref{Namespace: "a", Name: "gone"}
		attempts = append(attempts, forged(own, fmt.Sprint("10.96.7.", 10+i), env.VClusters[0].ID, claim))
	}
	two.apply(t, append(attempts, alias("a/db", "private.shop"), alias("lent/last", "private.shop"))...)

	for i, server := range servers {
		await(t, server, "last.lent~ A => NOERROR last-x-lent-x-two.team-b~ private-x-shop-x-two.team-b~ 10.96.3.2")
		for j, after := range answers(server) {
			if after != before[i][j] {
				t.Errorf("%s was\n%s\nand is now\n%s", names[j], before[i][j], after)
			}
		}
	}
}
