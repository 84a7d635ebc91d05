package resolve_test

import (
	"strings"
	"testing"

	"github.com/miekg/dns"
)

func TestFallthroughSearchesForAShortTarget(t *testing.T) {
	w := newWorld("own/db -> db.prod", "own/pod -> db-0.db.prod", "own/near -> cache", "own/files -> files", "own/whole -> db.prod.",
		"own/long -> a.b.example.org", "own/known -> web.n", "n/web 10.0.0.2", "own/ruled -> x.example")
	r := w.resolver(t, "inside h/v; fallthrough cluster.local; map hostname x.example ip 192.0.2.1")
	check(t, r,
		"db.own~ A => next_plugin ?db.prod~",
		"pod.own~ A => next_plugin ?db-0.db.prod~",
		"near.own~ A => next_plugin ?cache.own~",
		"files.own~ A => outside files. ?files.",
		"whole.own~ A => outside db.prod. ?db.prod.",
		"long.own~ A => outside a.b.example.org. ?a.b.example.org.",
		"known.own~ A => found web.n~ 10.0.0.2",
		"ruled.own~ A => found x.example. 192.0.2.1")
	check(t, w.resolver(t, "inside h/v; fallthrough in-addr.arpa"), "db.own~ A => outside db.prod. ?db.prod.")
	check(t, w.resolver(t, "host; fallthrough"), "db-x-own-x-v.h~ A => outside db.prod. ?db.prod.")
	check(t, w.resolver(t, "zones shop.example cluster.local; inside h/v; fallthrough cluster.local"), "db.own.svc.shop.example A => next_plugin ?db.prod~")

	// Each reply is an rcode and perhaps an address.
	for _, row := range []struct{ row, replies, rcode string }{
		{"db.own~ A => next_plugin db.prod~ 10.0.1.1", "NOERROR 10.0.1.1", "NOERROR"},
		{"db.own~ AAAA => next_plugin db.prod~", "NOERROR", "NOERROR"},
		{"db.own~ CNAME => found db.prod~", "NOERROR 10.0.1.1", "NOERROR"},
		{"db.own~ CNAME => found db.prod.", "NXDOMAIN", "NOERROR"},
		{"db.own~ A => outside db.prod. 192.0.2.9", "NXDOMAIN, NOERROR 192.0.2.9", "NOERROR"},
		{"db.own~ A => outside db.prod. 192.0.2.9", "REFUSED, NOERROR 192.0.2.9", "NOERROR"},
		{"db.own~ A => outside db.prod.", "NXDOMAIN, NXDOMAIN", "NXDOMAIN"},
		{"db.own~ A => outside db.prod.", "SERVFAIL, NXDOMAIN", "SERVFAIL"},
	} {
		name, qtype, want := readRow(row.row)
		got := ask(r, name, qtype)
		for text := range strings.SplitSeq(row.replies, ", ") {
			rcode, addr, _ := strings.Cut(text, " ")
			reply := &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: dns.StringToRcode[rcode]}}
			if addr != "" {
				record, _ := dns.NewRR(got.lookup.Name + " A " + addr)
				reply.Answer = []dns.RR{record}
			}
			got = resultOf(got.lookup.Complete(reply))
		}
		if text := describe(t, name, got); text != want || dns.RcodeToString[got.Rcode] != row.rcode {
			t.Errorf("%+v: got %s, %s", row, text, dns.RcodeToString[got.Rcode])
		}
	}
}
