package resolve_test

import (
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

const mapRules = "inside h/v; host_dns 127.0.0.1" +
	"; map service n/web ip 192.0.2.1 2001:db8::1" +
	"; map service n/named hostname db.own~" +
	"; map service n/billing host-service prod/billing" +
	"; map service n/search vcluster-service t/two/shop/search" +
	"; map namespace far host-namespace prod" +
	"; map service far/near ip 192.0.2.2" +
	"; map hostname *.old.example hostname *.new.example" +
	"; map hostname *.deep.old.example ip 192.0.2.3" +
	"; map hostname one.deep.old.example hostname web.own~" +
	"; map hostname *.apps.example host-service ingress/nginx" +
	"; map hostname db.example host-service prod/db" +
	"; map hostname ping.example hostname pong.example; map hostname pong.example hostname ping.example"

func TestMapRules(t *testing.T) {
	w := newWorld(append(someServices(), "own/a -> web.n", "own/b -> billing.n~", "own/c -> x.old.example", "own/d -> db-0.db.far", "far/e -> example.org")...)
	check(t, w.resolver(t, mapRules),
		"web.n~ A => found 192.0.2.1",
		"web.n~ AAAA => found 2001:db8::1",
		"web.n~ SRV => nodata",
		"x.web.n~ A => nxdomain",
		"web-x-n-x-v.h~ A => found 10.0.0.2",
		"named.n~ A => found db.own~ 10.1.0.1 10.1.0.2",
		"db-0.named.n~ A => found db-0.db.own~ 10.1.0.1",
		"_http._tcp.named.n~ SRV => found _http._tcp.db.own~ 80:db-0.db.own~ 80:twice.db.own~",
		"billing.n~ A => host ?billing.prod~",
		"_http._tcp.billing.n~ SRV => host ?_http._tcp.billing.prod~",
		"a.b.c.billing.n~ A => nxdomain",
		"search.n~ A => host ?search-x-shop-x-two.t~",
		"p.any.far~ A => host ?p.any.prod~",
		"near.far~ A => found 192.0.2.2",
		"far~ A => nodata",

		"a.B.old.example A => outside a.b.new.example. ?a.b.new.example.",
		"old.example A => passed_on",
		"x.deep.old.example A => found 192.0.2.3",
		"one.deep.old.example A => found web.own~ 10.0.0.1",
		"a.b.apps.example A => host ?nginx.ingress~",
		"ping.example A => loop",

		"a.own~ A => found web.n~ 192.0.2.1",
		"b.own~ A => host billing.n~ ?billing.prod~",
		"c.own~ A => outside x.old.example. x.new.example. ?x.new.example.",
		"d.own~ A => host db-0.db.far~ ?db-0.db.prod~",
		"e-x-far-x-v.h~ A => outside example.org. ?example.org.")
}

func TestTheHostsReplyComesBackUnderTheNameThatWasAsked(t *testing.T) {
	r := newWorld("prod/real 10.0.0.66", "own/link -> billing.n~").resolver(t, mapRules)
	for _, row := range []struct {
		row     string
		rcode   int
		records []string
	}{
		{"Billing.n~ A => found 10.0.1.1", dns.RcodeSuccess, []string{"billing.prod~ A 10.0.1.1"}},
		{"link.own~ A => found billing.n~ 10.0.1.2", dns.RcodeSuccess, []string{"billing.prod~ CNAME real.prod~", "real.prod~ A 10.0.1.2", "other.prod~ A 10.0.1.3"}},
		{"billing.n~ A => nodata", dns.RcodeSuccess, []string{"billing.prod~ CNAME real.prod~"}},
		{"billing.n~ CNAME => nodata", dns.RcodeSuccess, []string{"billing.prod~ CNAME real.prod~", "real.prod~ A 10.0.1.2"}},
		{"_http._tcp.billing.n~ SRV => found 80:p.billing.n~", dns.RcodeSuccess, []string{"_http._tcp.billing.prod~ SRV 0 1 80 p.billing.prod~", "_http._tcp.billing.prod~ SRV 0 1 80 real.prod~"}},
		{"billing.n~ A => loop", dns.RcodeSuccess, []string{"billing.prod~ CNAME real.prod~", "real.prod~ CNAME billing.prod~"}},
		{"billing.n~ A => nxdomain", dns.RcodeNameError, nil},
		{"link.own~ A => dangling billing.n~", dns.RcodeNameError, nil},
		{"link.own~ A => host_failed", dns.RcodeServerFailure, nil},
		{"db-0.db.example A => found 10.1.1.1", dns.RcodeSuccess, []string{"db-0.db.prod~ A 10.1.1.1"}},
		{"www.db.example A => passed_on", dns.RcodeNameError, nil},
	} {
		reply := &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: row.rcode}}
		for _, text := range row.records {
			record, err := dns.NewRR(strings.ReplaceAll(text, "~", suffix+"."))
			if err != nil {
				t.Fatal(err)
			}
			reply.Answer = append(reply.Answer, record)
		}
		name, qtype, want := readRow(row.row)
		pending := ask(r, name, qtype).lookup
		if pending == nil || pending.Via != resolve.ViaHostDNS {
			t.Fatalf("%s is not asked of the host", name)
		}
		if got := describe(t, name, resultOf(pending.Complete(reply))); got != want {
			t.Errorf("%s: got %s", row.row, got)
		}
	}
}
