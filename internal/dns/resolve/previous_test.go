package resolve_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve/previous"
)

func previousOf(c resolve.Config, i *index.Index) *previous.Resolver {
	old := previous.Config{
		Zones: c.Zones, Fallthrough: c.Fallthrough, TTL: c.TTL, InsecurePods: c.InsecurePods, Overlay: c.Overlay, ServerAddrs: c.ServerAddrs,
		Inside: c.Inside, LearnInside: c.LearnInside, HostDomain: c.HostDomain, ShowHostNames: c.ShowHostNames,
		Namespaces: c.Namespaces, VirtualDomains: c.VirtualDomains, Expose: c.Expose, AllowHost: map[previous.Allowance]bool{},
	}
	for _, rule := range c.Maps {
		old.Maps = append(old.Maps, previous.MapRule(rule))
	}
	for allowance := range c.AllowHost {
		old.AllowHost[previous.Allowance(allowance)] = true
	}
	return previous.New(old, i)
}

type dice struct{ *rand.Rand }

func (d dice) pick(words ...string) string { return words[d.IntN(len(words))] }

func (d dice) some(options ...string) (chosen string) {
	for _, option := range options {
		if d.IntN(3) == 0 {
			chosen += "; " + option
		}
	}
	return chosen
}

func (d dice) name() string {
	service, namespace := d.pick("a", "b", "c", "d", "kubernetes"), d.pick("a", "b", "far", "prod", "default", "h")
	pod := d.pick("", "", "", "", "", "", "p.", "q.", "10-1-0-1.", "_http._tcp.", "http.tcp.", "_._udp.", "x.y.z.")
	suffix := d.pick("~", "~", "~", "~", "~", "", ".svc", ".svc.shop.example", ".svc.host.example")
	switch d.IntN(12) {
	case 0:
		return pod + service + suffix
	case 1, 2, 3:
		return pod + service + "-x-" + namespace + "-x-" + d.pick("v", "v", "v", "w") + ".h" + suffix
	case 4:
		return pod + d.pick("example.org", "db.example", "x.old.example", "x.apps.example", "ping.example", "192.0.2.7", "v.h~", "cluster.local",
			"ns.dns.cluster.local", "dns-version.cluster.local", "10-1-0-1.a.pod.cluster.local", "a.pod.cluster.local", "svc.cluster.local",
			"1.0.1.10.in-addr.arpa", "2.0.1.10.in-addr.arpa", "3.0.0.10.in-addr.arpa", "in-addr.arpa", strings.Repeat("a", 64)+".example")
	}
	return pod + service + "." + namespace + suffix
}

func (d dice) world() world {
	w := newWorld()
	for i := range 40 {
		line := d.pick("", "", "", "host ", "replica ") + d.pick("a", "b", "far", "prod", "default", "h") + "/" + d.pick("a", "b", "c", "d", "kubernetes")
		switch d.IntN(6) {
		case 0:
			line += fmt.Sprint(" 10.0.0.", i, d.pick("", fmt.Sprint(" fd00::", i), " p=10.1.0.1"))
		case 1:
			line += d.pick("", " p=10.1.0.1", " p=10.1.0.2 q=10.1.0.2 =10.1.0.1", " q=fd01::1")
		default:
			line += " -> " + d.name() + d.pick("", "", "", ".")
		}
		w.add(line)
	}
	for _, c := range []*index.Index{w.inside, w.host} {
		for _, s := range slices.Collect(c.Services()) {
			if d.IntN(4) == 0 {
				ports := [][]index.Port{nil, manyPorts(3), {{Name: "http", Protocol: "tcp", Number: index.NoPort}}}[d.IntN(3)]
				endpoints := []index.Endpoint{{Addr: netip.MustParseAddr("10.1.0.1"), Hostname: d.pick("", "p", "10-1-0-1")}, {Addr: podAddr(d.IntN(3), false)}}
				c.PutSlice(index.NewSlice(s.Ref, s.Name+"-more", ports, endpoints))
			}
		}
	}
	w.host.SetUnread("prod", d.IntN(4) == 0)
	if d.IntN(30) == 0 {
		return world{&index.Index{}, &index.Index{}}
	}
	return w
}

func (d dice) options() string {
	common := d.some("overlay", "pods insecure", d.pick("fallthrough", "fallthrough cluster.local", "fallthrough in-addr.arpa"),
		d.pick("zones shop.example cluster.local in-addr.arpa", "zones host.example", "zones ."))
	if d.IntN(2) == 0 {
		return d.pick("host", "host h", "host h prod", "host; expose h/v a b", "host; expose h/w a; expose h/v h far") + common +
			d.some("allow_host * prod", "allow_host h/v a h", "virtual_domain shop.example")
	}
	return d.pick("inside h/v", "inside h/v", "inside h/v", "inside") + "; host_dns 127.0.0.1" + common + d.some(
		"show_host_names", "host_domain host.example", "map service a/a ip 192.0.2.1 2001:db8::1", "map service a/b hostname c.b~",
		"map service b/a host-service prod/a", "map namespace far host-namespace prod", "map hostname *.old.example hostname *.a~",
		"map hostname *.apps.example host-service prod/b", "map hostname db.example host-service prod/db", "map hostname *.example ip 192.0.2.2",
		"map hostname ping.example hostname d.a~", "map hostname *.prod~ hostname example.org", "map hostname default~ host-service prod/c")
}

func (d dice) reply(name string, qtype uint16) *dns.Msg {
	reply := &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: []int{0, 0, 0, 3, 3, 2, 5, 16}[d.IntN(8)], Truncated: d.IntN(10) == 0}}
	header := func(name string, rrtype uint16) dns.RR_Header {
		return dns.RR_Header{Name: name, Rrtype: rrtype, Class: dns.ClassINET, Ttl: uint32(d.IntN(60))}
	}
	if d.IntN(3) == 0 {
		target := strings.ReplaceAll(d.name(), "~", suffix) + "."
		reply.Answer = append(reply.Answer, &dns.CNAME{Hdr: header(name, dns.TypeCNAME), Target: target})
		name = target
	}
	for i := range d.IntN(3) {
		address := &dns.A{Hdr: header(name, dns.TypeA), A: podAddr(i, false).AsSlice()}
		if qtype != dns.TypeSRV {
			reply.Answer = append(reply.Answer, address)
			continue
		}
		address.Hdr.Name = d.pick("p."+strings.TrimPrefix(name, "_http._tcp."), "other.prod"+suffix+".", "example.org.")
		reply.Answer = append(reply.Answer, &dns.SRV{Hdr: header(name, dns.TypeSRV), Target: address.Hdr.Name})
		reply.Extra = append(reply.Extra, address)
	}
	return reply
}

func TestTheRewriteRepliesAsThePreviousResolverDid(t *testing.T) {
	qtypes := []uint16{dns.TypeA, dns.TypeA, dns.TypeA, dns.TypeAAAA, dns.TypeSRV, dns.TypeSRV, dns.TypeCNAME, dns.TypePTR, dns.TypeTXT, dns.TypeNS, dns.TypeSOA, dns.TypeAXFR}
	seen, failures := map[string]int{}, 0
	for seed := range uint64(800) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		w, options := d.world(), d.options()
		config, c := w.config(t, options)
		config.ServerAddrs = []netip.Addr{netip.MustParseAddr(d.pick("10.1.0.1", "10.9.9.9"))}
		now, then := resolve.New(config, c), previousOf(config, c)
		same := func(what string, got, want any) {
			if fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("seed %d, %s, %s:\n got %v\nwant %v", seed, options, what, got, want)
				if failures++; failures > 8 {
					t.FailNow()
				}
			}
		}
		same("foreign aliases", maps.Equal(maps.Collect(now.ForeignAliases()), maps.Collect(then.ForeignAliases())), true)
		for service := range c.Services() {
			got, want := now.Follow(service.Ref), then.Follow(service.Ref)
			if got.End == resolve.EndOutside { // It may now look past a host Service before it stops there.
				got.Consulted = got.Consulted[:min(len(got.Consulted), len(want.Consulted))]
			}
			same("Follow "+service.String(), got, want)
		}
		for range 400 {
			name, qtype := strings.ReplaceAll(d.name(), "~", suffix)+".", qtypes[d.IntN(len(qtypes))]
			if d.IntN(8) == 0 {
				name = strings.ToUpper(name)
			}
			what := name + " " + dns.TypeToString[qtype]
			answer, lookup, steps := now.Explain(name, qtype)
			oldAnswer, oldLookup, oldSteps := then.Explain(name, qtype)
			if len(oldSteps) > 0 { // It now gives steps for a refusal too.
				same(what+", steps", len(steps), len(oldSteps))
			}
			for i := range min(len(steps), len(oldSteps)) {
				got, want := steps[i], oldSteps[i]
				same(what+", step", []any{got.Name, got.Reason, got.Service, fmt.Sprint(got.Rule)}, []any{want.Name, want.Reason, want.Service, fmt.Sprint(want.Rule)})
				seen[string(got.Reason)]++
			}
			for lookup != nil && oldLookup != nil {
				same(what+", lookup", []any{lookup.Via, lookup.Name, lookup.Type, lookup.Tenant, lookup.CNAMEs()},
					[]any{oldLookup.Via, oldLookup.Name, oldLookup.Type, oldLookup.Tenant, oldLookup.CNAMEs()})
				reply := d.reply(lookup.Name, lookup.Type)
				answer, lookup = lookup.Complete(reply)
				oldAnswer, oldLookup = oldLookup.Complete(reply)
			}
			if oldAnswer.Outcome == previous.Loop {
				oldAnswer.Truncated = false // A failure no longer repeats the host's TC bit.
			}
			same(what, []any{answer, lookup == nil}, []any{oldAnswer, oldLookup == nil})
			seen[answer.Outcome.String()]++
		}
	}
	if t.Log(seen); len(seen) < 11+18 {
		t.Errorf("only %d outcomes and reasons were met", len(seen))
	}
}

func BenchmarkPrevious(b *testing.B) {
	w := costWorld()
	for label, c := range costCases() {
		r := previousOf(w.config(b, c.options))
		name, qtype, _ := readRow(c.question)
		b.Run(label, func(b *testing.B) {
			b.ReportAllocs()
			began := cpuTime(b)
			for b.Loop() {
				r.Resolve(previous.Question{Name: name, Type: qtype})
			}
			b.ReportMetric(float64(cpuTime(b)-began)/float64(b.N), "cpu-ns/op")
		})
	}
}
