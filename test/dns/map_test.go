package dns_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestMapReachesTheHostAndOtherVClusters(t *testing.T) {
	t.Parallel()
	host.apply(t, headless("prod/ledger"),
		statefulPod("prod/ledger", "ledger-0", "10.244.5.1"), statefulPod("prod/ledger", "ledger-1", "10.244.5.2"))
	// A rule wins over the virtual shared/billing.
	one.apply(t, namespace("shared"),
		addressed("shared/billing", "10.96.5.1"), alias("shared/link", "billing"), alias("shared/to-pod", "ledger-1.ledger.finance~"),
		alias("shared/reach", "private-x-shop-x-two.team-b~"))
	hostDNS := host.start(t, readyMade(t, "host-builtin"))
	server := one.startWith(t, lab.CoreDNSOptions{Corefile: readyMade(t, "inside-map"), HostDNS: hostDNS.Addr})

	check(t, server,
		"billing.shared~ A => NOERROR 10.96.2.1",
		"billing.shared~ AAAA => NOERROR -",
		"_http._tcp.billing.shared~ SRV => NOERROR 80:billing.shared~",
		"link.shared~ A => NOERROR billing.shared~ 10.96.2.1",
		"invoices.finance~ A => NOERROR 10.96.2.1",
		"ledger.finance~ A => NOERROR 10.244.5.1 10.244.5.2",
		"ledger-0.ledger.finance~ A => NOERROR 10.244.5.1",
		"_pg._tcp.ledger.finance~ SRV => NOERROR 5432:ledger-0.ledger.finance~ 5432:ledger-1.ledger.finance~",
		"to-pod.shared~ A => NOERROR ledger-1.ledger.finance~ 10.244.5.2",
		"absent.finance~ A => NXDOMAIN -",
		"www.shop.example. A => NOERROR svc-a.a~ 10.96.235.165",
		"www.old.example. A => NOERROR www.example.org. 192.0.2.80",
		"printer.office.example. A => NOERROR 192.0.2.9",

		"search.shared~ A => NOERROR 10.96.3.1",
		"private.shared~ A => NXDOMAIN -",
		"private.shop~ A => NXDOMAIN -",
		"private-x-shop-x-two.team-b~ A => NXDOMAIN -",
		"reach.shared~ A => NXDOMAIN private-x-shop-x-two.team-b~")

	for _, record := range query(t, server, "_pg._tcp.ledger.finance.svc.cluster.local.", dns.TypeSRV).Extra {
		header := record.Header()
		if header.Rrtype != dns.TypeOPT && !strings.HasSuffix(header.Name, ".ledger.finance.svc.cluster.local.") {
			t.Errorf("an additional record is under a translated name: %s", record)
		}
	}
}

func TestTheHostsNameInAReplyIsNotReadAsAVirtualName(t *testing.T) {
	t.Parallel()
	host.apply(t, namespace("books"), addressed("books/billing", "10.96.5.11"), alias("books/invoices", "billing.books~"))
	two.apply(t, namespace("books"), addressed("books/billing", "10.96.5.10"))
	hostDNS := host.start(t, serverWith(stock))
	check(t, two.start(t, serverWith(ours(insideTwo, "host_dns "+hostDNS.Addr, "map service shop/invoices host-service books/invoices"))),
		"invoices.shop~ A => NOERROR 10.96.5.11",
		"billing.books~ A => NOERROR 10.96.5.10")
}

func TestOnlyMappedNamesGoToTheHostAndItsFailureIsSERVFAIL(t *testing.T) {
	t.Parallel()
	hostDNS := host.start(t, serverWith(stock))
	dead, err := lab.FreeAddr()
	lab.Check(t, err)
	server := two.start(t, serverWith(ours(insideTwo, "host_dns "+dead+" "+hostDNS.Addr, "map namespace finance host-namespace prod")))
	check(t, server,
		"billing.finance~ A => NOERROR 10.96.2.1",
		"search.shop~ A => NOERROR 10.96.3.1",
		"invoices.prod~ A => NXDOMAIN -",
		"www.example.org. A => NOERROR 192.0.2.80")
	lab.Check(t, expectMetric(t, hostDNS, "coredns_dns_requests_total", 1))

	lab.Check(t, hostDNS.Stop())
	check(t, server, "invoices.finance~ A => SERVFAIL -")
}

func TestLongALoopThroughTheHostsDNSEnds(t *testing.T) {
	t.Parallel()
	host.apply(t, alias("prod/back", "front.tenant.example"))
	two.apply(t, alias("shop/round", "front.tenant.example"), alias("shop/away", "away.stub.example"))
	withAndWithoutUDPBatch(t, testALoopThroughTheHostsDNS)
}

func testALoopThroughTheHostsDNS(t *testing.T, batch bool) {
	port := lab.Port(t)
	// The host sends the tenant's domain to the tenant's DNS, and stub.example leads back as well.
	hostDNS := host.start(t, serverWith(stock)+fmt.Sprintf(`
tenant.example:53 {
	forward . 127.0.0.1:%d
}
stub.example:53 {
	rewrite name away.stub.example away.shop.svc.cluster.local
	forward . 127.0.0.1:%[1]d
}`, port))
	server := two.startWith(t, lab.CoreDNSOptions{
		Port: port, Upstream: hostDNS.Addr, MemoryLimit: 1 << 30, NoUDPBatch: !batch,
		Corefile: serverWith(ours(insideTwo, "host_dns "+hostDNS.Addr, "map hostname front.tenant.example host-service prod/back")),
	})
	idle := map[*lab.DNSServer]float64{server: metric(t, server, "go_goroutines"), hostDNS: metric(t, hostDNS, "go_goroutines")}

	var asking sync.WaitGroup
	for range 5 {
		asking.Go(func() {
			check(t, server, "front.tenant.example. A => SERVFAIL -", "round.shop~ A => SERVFAIL -", "away.shop~ A => SERVFAIL -")
		})
	}
	asking.Wait()

	for s, before := range idle {
		lab.Eventually(t, func() error {
			// A forwarder's health check and the scrape's own connection come and go.
			if now := metric(t, s, "go_goroutines"); now > before+3 {
				return fmt.Errorf("%v goroutines are left, after %v at the start", now, before)
			}
			return nil
		})
	}
	if asked := metric(t, server, "coredns_dns_requests_total"); asked > 2000 {
		t.Errorf("15 questions turned into %v", asked)
	}
	check(t, server, "search.shop~ A => NOERROR 10.96.3.1")
}
