package resolve_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

// server is what the rest of a CoreDNS says of some names: an IPv4 address, an rcode, or "timeout".
// It denies all others.
type server map[string]string

func (s server) reply(lookup *resolve.Lookup) (resolve.Answer, *resolve.Lookup) {
	text, known := s[strings.TrimSuffix(strings.ReplaceAll(lookup.Name, suffix, "~"), ".")]
	addr, err := netip.ParseAddr(text)
	reply := &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: dns.StringToRcode[text]}}
	switch {
	case text == "timeout":
		return lookup.Fail(resolve.TimedOut)
	case !known:
		reply.Rcode = dns.RcodeNameError
	case err == nil && lookup.Type == dns.TypeA:
		reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: lookup.Name, Rrtype: dns.TypeA}, A: addr.AsSlice()}}
	}
	return lookup.Complete(reply)
}

// serve takes rows of "NAME TYPE => RCODE OUTCOME RECORDS...", and after "|" the names that are looked up.
func serve(t *testing.T, r *resolve.Resolver, s server, rows ...string) {
	t.Helper()
	for _, row := range rows {
		name, qtype, want := readRow(row)
		answer, lookup := r.Resolve(resolve.Question{Name: name, Type: qtype})
		asked := " |"
		for lookup != nil {
			asked += " " + strings.ReplaceAll(lookup.Name, suffix+".", "~")
			answer, lookup = s.reply(lookup)
		}
		got := dns.RcodeToString[answer.Rcode] + " " + describe(t, name, result{Answer: answer}) + strings.TrimSuffix(asked, " |")
		if got != want {
			t.Errorf("%s\n%*s but got %s", row, strings.Index(row, " => ")-5, "", got)
		}
	}
}

func TestASliceOfNames(t *testing.T) {
	w := newWorld("n/web 10.0.0.1", "n/one h0=a.example", "n/link -> one", "n/to-pod -> h0.one", "n/local h0=web.n~", "n/short h0=web.n",
		"n/addressed 10.0.0.2 h0=a.example", "n/several h0=a.example h1=b.example h2=web.n~ h3=10.1.0.1 h4=a.example",
		"n/ailing h0=dead.example h1=failing.example h2=gone.example h3=z.example", "n/failing h0=failing.example h1=gone.example",
		"n/gone h0=gone.example h1=gone.n~", "n/self h0=self.n~", "n/ping h0=ping.n~ h1=pong.n~", "n/pong h0=ping.n~ h1=pong.n~",
		"n/nested h0=nested.n~ h1=several.n~", "n/escape h0=billing.prod~", "n/mixed h0=billing.prod~ h1=web.n~", "host prod/billing 10.0.1.1")
	s := server{"a.example": "192.0.2.1", "b.example": "192.0.2.2", "z.example": "192.0.2.3", "dead.example": "timeout", "failing.example": "SERVFAIL"}
	for _, options := range []string{"inside h/v", "inside h/v; overlay"} {
		serve(t, w.resolver(t, options), s,
			"one.n~ A => NOERROR outside a.example. 192.0.2.1 | a.example.",
			"one.n~ CNAME => NOERROR found a.example.",
			"one.n~ SRV => NOERROR nodata",
			"one.n~ TXT => NOERROR nodata",
			"_http._tcp.one.n~ A => NOERROR outside a.example. 192.0.2.1 | a.example.",
			"link.n~ A => NOERROR outside one.n~ a.example. 192.0.2.1 | a.example.",
			"to-pod.n~ A => NOERROR outside h0.one.n~ a.example. 192.0.2.1 | a.example.",
			"local.n~ A => NOERROR found web.n~ 10.0.0.1",
			"short.n~ A => NXDOMAIN outside web.n. | web.n.",
			"h0.addressed.n~ A => NOERROR outside a.example. 192.0.2.1 | a.example.",

			"several.n~ A => NOERROR found 10.0.0.1 10.1.0.1 192.0.2.1 192.0.2.2 | a.example. b.example.",
			"several.n~ AAAA => NOERROR nodata | a.example. b.example.",
			"h1.several.n~ A => NOERROR outside b.example. 192.0.2.2 | b.example.",
			"nested.n~ A => NOERROR found 10.0.0.1 10.1.0.1 192.0.2.1 192.0.2.2 | a.example. b.example.",
			"ailing.n~ A => NOERROR found 192.0.2.3 | dead.example. failing.example. gone.example. z.example.",
			"failing.n~ A => SERVFAIL outside | failing.example. gone.example.",
			"gone.n~ A => NXDOMAIN dangling | gone.example.",
			"self.n~ A => SERVFAIL loop",
			"ping.n~ A => SERVFAIL loop")
	}
	serve(t, w.resolver(t, "inside h/v"), s,
		"addressed.n~ A => NOERROR found 10.0.0.2", "_other._tcp.one.n~ A => NXDOMAIN nxdomain", "h9.one.n~ A => NXDOMAIN nxdomain")
	for _, options := range []string{"host", "host; overlay", "host; fallthrough"} {
		serve(t, w.resolver(t, options), server{"billing.prod~": "10.0.1.1"},
			"local-x-n-x-v.h~ A => NOERROR found web-x-n-x-v.h~ 10.0.0.1",
			"escape-x-n-x-v.h~ A => NXDOMAIN dangling billing-x-prod-x-v.h~",
			"mixed-x-n-x-v.h~ A => NOERROR found 10.0.0.1")
	}
}

func TestOneQuestionFollowsAtMostSixteenNames(t *testing.T) {
	var services []string
	for i := range 20 {
		line := fmt.Sprint("n/s", i)
		for j := range 50 {
			line += fmt.Sprintf(" a%d=%d.%d.example b%d=s%d.n~", j, i, j, j, j%20)
		}
		services = append(services, line)
	}
	_, lookup := newWorld(services...).resolver(t, "inside h/v").Resolve(resolve.Question{Name: "s0.n" + suffix + ".", Type: dns.TypeA})
	lookups := 0
	for ; lookup != nil; lookups++ {
		_, lookup = server{}.reply(lookup)
	}
	if lookups != resolve.MaxAliases {
		t.Errorf("there were %d lookups", lookups)
	}
}

func TestATargetThatIsNoVirtualNameIsAskedOfTheWholeServer(t *testing.T) {
	w := newWorld("n/renamed -> old.a~", "n/relative -> old.a.svc", "n/lost -> gone.a~", "n/down -> api.down~", "n/apex -> legacy~",
		"n/unserved -> api.refused~")
	s := server{"old.a~": "10.0.0.1", "api.down~": "SERVFAIL", "legacy~": "192.0.2.1", "api.refused~": "REFUSED"}
	serve(t, w.resolver(t, "inside h/v"), s,
		"renamed.n~ A => NOERROR outside old.a~ 10.0.0.1 | old.a~",
		"renamed.n~ AAAA => NOERROR outside old.a~ | old.a~",
		"relative.n~ A => NOERROR outside old.a~ 10.0.0.1 | old.a~",
		"apex.n~ A => NOERROR outside legacy~ 192.0.2.1 | legacy.n~ legacy~",
		"down.n~ A => SERVFAIL outside api.down~ | api.down~",
		"lost.n~ A => NXDOMAIN dangling gone.a~ | gone.a~",
		"lost.n~ SOA => NXDOMAIN dangling gone.a~",
		"unserved.n~ A => NXDOMAIN dangling api.refused~ | api.refused~",
		"old.a~ A => NXDOMAIN nxdomain")
	serve(t, w.resolver(t, "inside h/v; fallthrough"), s, "renamed.n~ A => NOERROR next_plugin old.a~ 10.0.0.1 | old.a~")
	serve(t, w.resolver(t, "host; fallthrough"), s,
		"renamed-x-n-x-v.h~ A => NXDOMAIN dangling old-x-a-x-v.h~",
		"relative-x-n-x-v.h~ A => NXDOMAIN dangling old-x-a-x-v.h~",
		"apex-x-n-x-v.h~ A => NXDOMAIN dangling legacy-x-n-x-v.h~")
	serve(t, w.resolver(t, "zones host.example; host"), s,
		"renamed-x-n-x-v.h.svc.host.example A => NXDOMAIN dangling old-x-a-x-v.h.svc.host.example.")
}

func TestAShortTargetWhoseServiceHasNoAddressIsAnOutsideName(t *testing.T) {
	w := newWorld("lan/web 10.0.0.1", "lan/empty", "lan/idle", "lan/ping -> ping.lan~", "lan/slow -> dead.example.",
		"n/to-web -> web.lan", "n/to-empty -> empty.lan", "n/to-idle -> idle.lan", "n/to-ping -> ping.lan", "n/to-slow -> slow.lan",
		"n/first -> to-empty.n~")
	s := server{"web.lan": "192.0.2.1", "empty.lan": "192.0.2.2", "ping.lan": "192.0.2.3", "dead.example": "timeout"}
	serve(t, w.resolver(t, "inside h/v"), s,
		"to-web.n~ A => NOERROR found web.lan~ 10.0.0.1",
		"to-web.n~ AAAA => NOERROR nodata web.lan~",
		"to-empty.n~ A => NOERROR outside empty.lan. 192.0.2.2 | empty.lan~ empty.lan.",
		"first.n~ A => NOERROR outside to-empty.n~ empty.lan. 192.0.2.2 | empty.lan~ empty.lan.",
		"to-ping.n~ A => NOERROR outside ping.lan. 192.0.2.3 | ping.lan.",
		"to-idle.n~ A => NXDOMAIN dangling idle.lan~ | idle.lan~ idle.lan.",
		"to-slow.n~ A => SERVFAIL timeout | dead.example.")
	serve(t, w.resolver(t, "inside h/v; show_host_names"), s,
		"to-empty.n~ A => NOERROR outside to-empty-x-n-x-v.h~ empty.lan. 192.0.2.2 | empty-x-lan-x-v.h~ empty.lan.",
		"slow.lan~ A => SERVFAIL timeout | dead.example.")
	serve(t, w.resolver(t, "host"), s, "to-empty-x-n-x-v.h~ A => NOERROR outside empty.lan. 192.0.2.2 | empty.lan.")
}
