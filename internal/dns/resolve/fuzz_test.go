package resolve_test

import (
	"strings"
	"testing"

	"github.com/miekg/dns"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

func everyMode(tb testing.TB, w world) []*resolve.Resolver {
	tb.Helper()
	var resolvers []*resolve.Resolver
	for _, options := range []string{
		mapRules + "; pods insecure; show_host_names", "inside h/v; host_domain host.example; fallthrough", "inside h/v; overlay; zones .",
		"host; pods insecure; expose h/v own", "host; overlay", "host h; zones host.example; virtual_domain shop.example",
	} {
		resolvers = append(resolvers, w.resolver(tb, options))
	}
	return resolvers
}

// checkSendable fails unless the answer is well formed, survives the wire, and leads nowhere on the host.
func checkSendable(t *testing.T, name string, answer result) {
	t.Helper()
	if description := describe(t, name, answer); strings.Contains(description, " 10.0.1.") && strings.Contains(name, "link") {
		t.Errorf("%s reaches a host Service: %s", name, description)
	}
	if answer.lookup != nil {
		answer.Records = answer.lookup.CNAMEs()
	}
	wire, err := (&dns.Msg{Answer: answer.Records, Ns: answer.Authority, Extra: answer.Additional}).Pack()
	if err == nil {
		err = new(dns.Msg).Unpack(wire)
	}
	if err != nil {
		t.Errorf("the answer for %q cannot be sent: %v: %v", name, err, answer.Records)
	}
}

func FuzzQuestion(f *testing.F) {
	long := strings.Repeat("a", 63)
	for _, name := range []string{
		".", "svc.cluster.local", "web.n~", `a\.b.n~`, `web.n\.svc.cluster.local`, `\000.\\.web.n~`, "_._.web.n~", "*.n~", "db-0.db-x-n-x-v.h~",
		"--1.n.pod.cluster.local", "1.0.0.10.in-addr.arpa", "f.ip6.arpa", "_a._b.db.example", `_a\.._b.x.apps.example`, "ns.dns.cluster.local",
		strings.Repeat(long+".", 3) + long[:49] + ".old.example", strings.Repeat("a.", 110) + "named.n~", long + "." + long + "." + long + ".far~",
	} {
		for _, qtype := range []uint16{dns.TypeA, dns.TypeSRV, dns.TypePTR, dns.TypeCNAME} {
			f.Add(strings.ReplaceAll(name, "~", suffix), qtype)
		}
	}
	resolvers := everyMode(f, newWorld(someServices()...))
	f.Fuzz(func(t *testing.T, text string, qtype uint16) {
		// A server sees a name only as it comes off the wire.
		wire := make([]byte, 256)
		if _, err := dns.PackDomainName(dns.Fqdn(text), wire, 0, nil, false); err != nil {
			return
		}
		name, _, err := dns.UnpackDomainName(wire, 0)
		if err != nil {
			return
		}
		for _, r := range resolvers {
			checkSendable(t, name, resultOf(r.Resolve(resolve.Question{Name: name, Type: qtype})))
		}
	})
}

func FuzzTarget(f *testing.F) {
	long := strings.Repeat("a", 63)
	for _, target := range []string{
		"web", "svc", "svc.svc", "svc.cluster.local", "cluster.local", "link", "billing.prod", "billing.prod~", "stranger.h~.", "a.b.c.d~",
		"billing.prod.svc.host.example", "1.2.3.4", "1.2.3.4.", "1.0.0.10.in-addr.arpa", long + "a", long + "." + long + "." + long + ".svc",
		strings.Repeat(long+".", 3) + long[:49] + ".old.example",
	} {
		f.Add(strings.ReplaceAll(target, "~", suffix))
	}
	w := newWorld(someServices()...)
	resolvers := everyMode(f, w)
	f.Fuzz(func(t *testing.T, target string) {
		if len(validation.IsDNS1123Subdomain(strings.TrimSuffix(target, "."))) > 0 {
			return // the API server refuses it
		}
		w.add("own/link -> " + target)
		for _, r := range resolvers {
			for _, name := range []string{"link.own~ A", "link-x-own-x-v.h~ SRV", "link-x-own-x-v.h~ A", "link-x-own-x-v.h.svc.host.example A"} {
				name, qtype, _ := readRow(name)
				checkSendable(t, name, resultOf(r.Resolve(resolve.Question{Name: name, Type: qtype})))
			}
		}
	})
}
