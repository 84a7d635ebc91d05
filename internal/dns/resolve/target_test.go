package resolve_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

func someServices() []string {
	return []string{
		"own/web 10.0.0.1", "own/db db-0=10.1.0.1 twice=10.1.0.2", "n/web 10.0.0.2", "n/db db-0=10.1.0.3",
		"db/twice 10.0.0.3", "default/kubernetes 10.0.0.4",
		"a/pay-x-b 10.0.0.5", "b-x-a/pay 10.0.0.6",
		"replica n/copy 10.0.0.7", "host prod/billing 10.0.1.1", "host h/stranger 10.0.1.2", "host h/held-x-n-x-v 10.0.1.3",
	}
}

func TestReadingATarget(t *testing.T) {
	const ownWeb, nWeb = "found web-x-own-x-v.h~ 10.0.0.1", "found web-x-n-x-v.h~ 10.0.0.2"
	long := strings.Repeat("a", 64)
	for _, row := range []struct{ target, inside, host string }{
		{"web", "found web.own~ 10.0.0.1", ownWeb},
		{"web.svc", "found web.own~ 10.0.0.1", ownWeb},
		{"web~", "found web.own~ 10.0.0.1", ownWeb},
		{"web~.", "found web.own~ 10.0.0.1", ownWeb},
		{"gone", "outside gone. ?gone.", ""},
		{"link", "outside link. ?link.", ""},
		{"link.own", "outside link.own. ?link.own.", ""},
		{"link.svc", "loop", ""},
		{"gone.svc", "dangling gone.own~", "dangling gone-x-own-x-v.h~"},

		{"web.n", "found web.n~ 10.0.0.2", nWeb},
		{"web.n.svc", "found web.n~ 10.0.0.2", nWeb},
		{"web.n~", "found web.n~ 10.0.0.2", nWeb},
		{"web-x-n-x-v.h~", "found web.n~ 10.0.0.2", nWeb},
		{"web-x-n-x-v.h.svc", "found web.n~ 10.0.0.2", nWeb},
		{"gone.n~", "dangling gone.n~", "dangling gone-x-n-x-v.h~"},
		{"v.h~", "found kubernetes.default~ 10.0.0.4", "found v.h~ 10.0.0.4"},
		{"kubernetes.default", "found kubernetes.default~ 10.0.0.4", "found v.h~ 10.0.0.4"},

		// Both the pod own/twice and the Service db/twice exist.
		{"twice.db", "found twice.db.own~ 10.1.0.2", "found twice.db-x-own-x-v.h~ 10.1.0.2"},
		{"twice.db.svc", "found twice.db~ 10.0.0.3", "found twice-x-db-x-v.h~ 10.0.0.3"},
		{"db-0.db~", "found db-0.db.own~ 10.1.0.1", "found db-0.db-x-own-x-v.h~ 10.1.0.1"},
		{"db-0.db.n", "found db-0.db.n~ 10.1.0.3", "found db-0.db-x-n-x-v.h~ 10.1.0.3"},
		{"db-0.db-x-n-x-v.h~", "found db-0.db.n~ 10.1.0.3", "found db-0.db-x-n-x-v.h~ 10.1.0.3"},
		{"db-9.db.n~", "dangling db-9.db.n~", "dangling db-9.db-x-n-x-v.h~"},
		{"http.tcp.web.n~", "found http.tcp.web.n~ 10.0.0.2", "dangling"},

		{"example.org", "outside example.org. ?example.org.", ""},
		{"db-9.db.n", "outside db-9.db.n. ?db-9.db.n.", ""},
		{"web-x-n-x-v.h", "outside web-x-n-x-v.h. ?web-x-n-x-v.h.", ""},
		{"a.b.c.d.svc", "outside a.b.c.d.svc. ?a.b.c.d.svc.", ""},
		{"web.", "outside web. ?web.", ""},
		{"web.n.", "outside web.n. ?web.n.", ""},
		{"web.n.svc.", "outside web.n.svc. ?web.n.svc.", ""},
		{"1-2-3-4.n.pod.cluster.local", "outside 1-2-3-4.n.pod.cluster.local. ?1-2-3-4.n.pod.cluster.local.", ""},
		{"192.0.2.7", "dangling", ""},
		{"192.0.2.7.", "outside 192.0.2.7. ?192.0.2.7.", ""},
		{long + ".example", "dangling", ""},

		// What is not this vCluster's is out of reach, and a name that another holds is not written.
		{"billing.prod~", "dangling billing.prod~", "dangling billing-x-prod-x-v.h~"},
		{"stranger.h~", "dangling stranger.h~", "dangling stranger-x-h-x-v.h~"},
		{"held.n~", "dangling held.n~", "dangling"},
		{"copy.n~", "found copy.n~ 10.0.0.7", "dangling copy-x-n-x-v.h~"},
		{"copy-x-n-x-v.h~", "dangling copy-x-n-x-v.h~", "dangling copy-x-n-x-v-x-h-x-v.h~"},
		{"pay-x-b.a", "found pay-x-b.a~ 10.0.0.5", "found pay-x-b-x-a-x-v.h~ 10.0.0.5"},
		{"pay.b-x-a~", "found pay.b-x-a~ 10.0.0.6", "dangling"},
	} {
		t.Run(row.target, func(t *testing.T) {
			if row.host == "" {
				row.host = row.inside
			}
			w := newWorld(append(someServices(), "own/link -> "+row.target)...)
			check(t, w.resolver(t, "inside h/v"), "link.own~ A => "+row.inside, "link-x-own-x-v.h~ A => "+row.inside)
			check(t, w.resolver(t, "host"), "link-x-own-x-v.h~ A => "+row.host)
		})
	}
}

func TestAChainMayHaveSixteenAliases(t *testing.T) {
	services, inside, host := []string{"n/s0 10.0.0.1"}, "", ""
	for i := range 17 {
		services = append(services, fmt.Sprintf("n/s%d -> s%d", i+1, i))
		if i < 16 {
			inside, host = fmt.Sprintf("s%d.n~ %s", i, inside), fmt.Sprintf("s%d-x-n-x-v.h~ %s", i, host)
		}
	}
	w := newWorld(services...)
	check(t, w.resolver(t, "inside h/v"), "s16.n~ A => found "+inside+"10.0.0.1", "s17.n~ A => loop", "s17.n~ CNAME => found s16.n~")
	check(t, w.resolver(t, "inside h/v; show_host_names"), "s16.n~ A => found s16-x-n-x-v.h~ "+host+"10.0.0.1", "s17.n~ A => loop")
	check(t, w.resolver(t, "host; expose h/v n"), "s16.n~ A => found s16-x-n-x-v.h~ "+host+"10.0.0.1", "s17-x-n-x-v.h~ A => loop")
}

func TestOtherDomains(t *testing.T) {
	w := newWorld("n/web 10.0.0.1", "n/custom -> web.n.svc.shop.example", "n/usual -> web.n~",
		"n/twin -> web-x-n-x-v.h.svc.host.example", "n/foreign -> billing.prod.svc.host.example", "host prod/billing 10.0.1.1")
	check(t, w.resolver(t, "zones shop.example cluster.local; inside h/v; host_domain host.example"),
		"custom.n~ A => found web.n.svc.shop.example. 10.0.0.1",
		"usual.n.svc.shop.example A => found web.n~ 10.0.0.1",
		"twin.n~ A => found web.n~ 10.0.0.1",
		"web-x-n-x-v.h.svc.host.example A => found 10.0.0.1",
		"web-x-n-x-v.h~ A => nxdomain",
		"web.n.svc.host.example A => passed_on",
		"www.host.example A => passed_on")
	const web = "found web-x-n-x-v.h.svc.host.example. 10.0.0.1"
	check(t, w.resolver(t, "zones host.example; host; virtual_domain shop.example"),
		"custom-x-n-x-v.h.svc.host.example A => "+web,
		"usual-x-n-x-v.h.svc.host.example A => "+web,
		"twin-x-n-x-v.h.svc.host.example A => "+web,
		"foreign-x-n-x-v.h.svc.host.example A => dangling",
		"web.n~ A => passed_on")
}

func TestInside(t *testing.T) {
	w := newWorld(append(someServices(), "h/web-x-own-x-v 10.0.0.9", "own/link -> web.n", "own/broken -> gone.svc")...)
	check(t, w.resolver(t, "inside h/v"),
		"LINK.Own~ A => found web.n~ 10.0.0.2",
		"link.own~ AAAA => nodata web.n~",
		"link.own~ SRV => found web.n~ 80:web.n~",
		"_http._tcp.link.own~ SRV => nxdomain",
		"broken.own~ CNAME => found gone.own~",
		"_http._tcp.db-x-n-x-v.h~ SRV => found 80:db-0.db.n~",
		"web-x-own-x-v.h~ A => found 10.0.0.9",
		"pay-x-b-x-a-x-v.h~ A => found 10.0.0.5",
		"cluster.local AXFR => refused",
		"example.org AXFR => passed_on")
	check(t, w.resolver(t, "inside h/v; show_host_names"),
		"link.own~ A => found link-x-own-x-v.h~ web-x-n-x-v.h~ 10.0.0.2",
		"web.n~ CNAME => found web-x-n-x-v.h~",
		"web.n~ TXT => nodata",
		"kubernetes.default~ A => found v.h~ 10.0.0.4",
		// These have no translated name, or theirs means another Service here.
		"copy.n~ A => found 10.0.0.7",
		"web.own~ A => found 10.0.0.1",
		"pay.b-x-a~ A => found 10.0.0.6")
	check(t, w.resolver(t, "inside h/v; fallthrough cluster.local"),
		"gone.own~ A => passed_on",
		"broken.own~ A => next_plugin gone.own~ ?gone.own~",
		"9.9.9.9.in-addr.arpa PTR => nxdomain")
	check(t, w.resolver(t, "inside h/v; overlay"),
		"link.own~ A => found web.n~ 10.0.0.2",
		"web-x-n-x-v.h~ A => found 10.0.0.2",
		"web.n~ A => passed_on",
		"gone.n~ A => passed_on")
}

func TestOnTheHost(t *testing.T) {
	w := newWorld(append(someServices(), "own/link -> web.n", "own/out -> billing.prod~", "own/shadowed -> web.n~", "host n/web 10.0.1.9",
		"host prod/short -> billing.prod", "host prod/own -> billing.prod~", "host prod/into -> link-x-own-x-v.h~")...)
	check(t, w.resolver(t, "host"),
		"short.prod~ A => outside billing.prod. ?billing.prod.",
		"into.prod~ A => found link-x-own-x-v.h~ web-x-n-x-v.h~ 10.0.0.2",
		"db-0.db-x-n-x-v.h~ A => found 10.1.0.3",
		"10-1-0-3.db-x-n-x-v.h~ A => found 10.1.0.3",
		"_http._tcp.db-x-n-x-v.h~ SRV => found 80:db-0.db-x-n-x-v.h~",
		"3.0.1.10.in-addr.arpa PTR => found 10-1-0-3.db-x-n-x-v.h~")
	check(t, w.resolver(t, "host; overlay"),
		"into.prod~ A => found link-x-own-x-v.h~ web-x-n-x-v.h~ 10.0.0.2",
		"db-0.db-x-n-x-v.h~ A => found 10.1.0.3",
		"10-1-0-3.db-x-n-x-v.h~ A => passed_on",
		"_http._tcp.db-x-n-x-v.h~ SRV => found 80:db-0.db-x-n-x-v.h~",
		"web-x-n-x-v.h~ A => passed_on",
		"own.prod~ A => passed_on")
	check(t, w.resolver(t, "host; allow_host * prod n"),
		"out-x-own-x-v.h~ A => found billing.prod~ 10.0.1.1",
		"shadowed-x-own-x-v.h~ A => found web-x-n-x-v.h~ 10.0.0.2")
	check(t, w.resolver(t, "host; allow_host h/other prod"), "out-x-own-x-v.h~ A => dangling billing-x-prod-x-v.h~")
	check(t, w.resolver(t, "host h; allow_host h/v prod"),
		"billing.prod~ A => passed_on",
		"gone.h~ A => nxdomain",
		"out-x-own-x-v.h~ A => next_plugin billing.prod~ ?billing.prod~")
	check(t, w.resolver(t, "host; expose h/v own n"),
		"link.own~ A => found link-x-own-x-v.h~ web-x-n-x-v.h~ 10.0.0.2",
		"link.own~ CNAME => found link-x-own-x-v.h~",
		"web.n~ A => found 10.0.1.9",
		"own~ A => nodata",
		"db-0.db.n~ A => found db-0.db-x-n-x-v.h~ 10.1.0.3",
		"db-9.db.n~ A => nxdomain",
		"_http._tcp.db.n~ SRV => found _http._tcp.db-x-n-x-v.h~ 80:db-0.db-x-n-x-v.h~",
		"_http._tcp.web.own~ SRV => found _http._tcp.web-x-own-x-v.h~ 80:web-x-own-x-v.h~",
		"_smtp._tcp.web.own~ SRV => nxdomain",
		"www.example.org.own~ A => nxdomain",
		"twice.db~ A => nxdomain")
}

func TestAPodWhoseTranslatedNameIsHashedKeepsItsDashedNameInSRV(t *testing.T) {
	pod := strings.Repeat("p", 60)
	check(t, newWorld("n/db "+pod+"=10.1.0.3").resolver(t, "host"),
		"db-x-n-x-v.h~ SRV => found 80:10-1-0-3.db-x-n-x-v.h~",
		pod+".db-x-n-x-v.h~ A => found 10.1.0.3")
}

func TestAReverseLookupGivesAHostnameFirst(t *testing.T) {
	for _, others := range []int{1, 20} {
		services := []string{"z/m m-0=10.1.0.1"}
		for i := range others {
			services = append(services, fmt.Sprintf("z/client-%d 10.0.0.%[1]d =10.1.0.1", i+1))
		}
		answer, _ := newWorld(services...).resolver(t, "inside h/v").Resolve(resolve.Question{Name: "1.0.1.10.in-addr.arpa.", Type: dns.TypePTR, Size: 512})
		if len(answer.Records) != others+1 || !strings.HasSuffix(answer.Records[0].String(), "\tm-0.m.z"+suffix+".") {
			t.Errorf("got %v", answer.Records)
		}
	}
}

func TestBeforeTheFirstSyncNothingIsDenied(t *testing.T) {
	w := world{&index.Index{}, &index.Index{}}
	for _, mode := range []string{"inside h/v", "host"} {
		check(t, w.resolver(t, mode+"; fallthrough"),
			"web.n~ A => not_synced", "cluster.local SOA => not_synced", "1.0.0.10.in-addr.arpa PTR => not_synced", "example.org A => passed_on")
		check(t, w.resolver(t, mode+"; overlay"), "web.n~ A => passed_on")
	}
}

func TestAnUnreadNamespaceFailsOnlyItsOwnNames(t *testing.T) {
	w := newWorld("n/web 10.0.0.1", "host prod/billing 10.0.1.1", "host h/into -> billing.prod~", "n/out -> billing.prod~")
	w.host.SetUnread("prod", true)
	check(t, w.resolver(t, "host h prod; allow_host * prod"),
		"billing.prod~ A => not_synced", "into.h~ A => not_synced", "out-x-n-x-v.h~ A => not_synced", "web-x-n-x-v.h~ A => found 10.0.0.1")
	check(t, w.resolver(t, "host h prod; overlay"), "billing.prod~ A => passed_on")
	w.host.SetUnread("prod", false)
	check(t, w.resolver(t, "host h prod"), "billing.prod~ A => found 10.0.1.1")
}
