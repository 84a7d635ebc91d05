package vclusterdns

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/test"
	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/hostdns"
	"github.com/vclusterdns/vclusterdns/test/bubble"
)

// forwardGivesUp is how long forward tries a silent server.
const forwardGivesUp = 6 * time.Second

// familyServer answers a name A-AAAA.example by its first label. Each half is an rcode, "address" or "silent".
type familyServer struct {
	questions atomic.Int64
	delay     time.Duration
}

func (*familyServer) Name() string { return "upstream" }

func (s *familyServer) ServeDNS(_ context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	s.questions.Add(1)
	time.Sleep(s.delay)
	question := r.Question[0]
	behaviour, forAAAA, _ := strings.Cut(dns.SplitDomainName(question.Name)[0], "-")
	record := dns.RR(test.A(question.Name + " A 192.0.2.1"))
	if question.Qtype == dns.TypeAAAA {
		behaviour, record = forAAAA, test.AAAA(question.Name+" AAAA 2001:db8::1")
	}
	reply := new(dns.Msg).SetRcode(r, dns.StringToRcode[strings.ToUpper(behaviour)])
	switch behaviour {
	case "silent":
		time.Sleep(forwardGivesUp)
		return dns.RcodeServerFailure, nil
	case "address":
		reply.Answer = []dns.RR{record}
	}
	return dns.RcodeSuccess, w.WriteMsg(reply)
}

// serverOf puts a handler, and the plugins before it, into a server that listens nowhere.
func serverOf(t *testing.T, h *handler, next plugin.Handler, before ...plugin.Plugin) *dnsserver.Server {
	t.Helper()
	h.next = next
	plugins := append([]plugin.Plugin{}, before...)
	plugins = append(plugins, func(plugin.Handler) plugin.Handler { return h })
	server, err := dnsserver.NewServer("dns://127.0.0.1:0", []*dnsserver.Config{{Zone: ".", Plugin: plugins}})
	if err != nil {
		t.Fatal(err)
	}
	return server
}

// askAlias returns the rcode and the types of the records for the alias n/to-<label>.
func askAlias(server *dnsserver.Server, label string, qtype uint16) string {
	w := &lastReply{}
	question := new(dns.Msg).SetQuestion("to-"+label+".n.svc.cluster.local.", qtype)
	server.ServeDNS(context.WithValue(context.Background(), dnsserver.Key{}, server), w, question)
	summary := dns.RcodeToString[w.msg.Rcode]
	for _, record := range w.msg.Answer {
		summary += " " + dns.TypeToString[record.Header().Rrtype]
	}
	return summary
}

func TestAFailureForOneFamilyHidesNoAddressOfTheOther(t *testing.T) {
	for _, row := range []struct {
		target  string
		qtype   uint16
		want    string
		lookups int64
	}{
		{"address-noerror", dns.TypeA, "NOERROR CNAME A", 1},
		{"address-noerror", dns.TypeAAAA, "NOERROR CNAME", 1},
		{"address-nxdomain", dns.TypeA, "NOERROR CNAME A", 1},
		{"address-nxdomain", dns.TypeAAAA, "NOERROR CNAME", 2},
		{"address-servfail", dns.TypeAAAA, "NOERROR CNAME", 2},
		{"address-refused", dns.TypeAAAA, "NOERROR CNAME", 2},
		{"nxdomain-address", dns.TypeA, "NOERROR CNAME", 2},
		{"nxdomain-nxdomain", dns.TypeA, "NXDOMAIN CNAME", 2},
		{"noerror-nxdomain", dns.TypeAAAA, "NXDOMAIN CNAME", 2},
		{"servfail-nxdomain", dns.TypeA, "SERVFAIL CNAME", 2},
		{"nxdomain-address", dns.TypeTXT, "NXDOMAIN CNAME", 1},
	} {
		// The first is an outside name. The second is in the zone, and comes by fallthrough.
		for _, target := range []string{row.target + ".a.b.example.", row.target + ".prod.svc.cluster.local."} {
			upstream := &familyServer{}
			got := askAlias(serverOf(t, newTestHandler(t, "inside h/v\nfallthrough", target), upstream), row.target, row.qtype)
			if got != row.want || upstream.questions.Load() != row.lookups {
				t.Errorf("%s %s: got %s after %d lookups, want %s after %d",
					target, dns.TypeToString[row.qtype], got, upstream.questions.Load(), row.want, row.lookups)
			}
		}
	}
}

func TestTheHostsFailureForOneFamilyHidesNoAddressOfTheOther(t *testing.T) {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	answer := func(w dns.ResponseWriter, r *dns.Msg) { _, _ = new(familyServer).ServeDNS(context.Background(), w, r) }
	go func() { _ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(answer)) }()
	options := "inside h/v\nmap namespace far host-namespace prod\nhost_dns " + conn.LocalAddr().String()
	for label, want := range map[string]string{
		"address-nxdomain": "NOERROR CNAME", "address-servfail": "NOERROR CNAME",
		"nxdomain-nxdomain": "NXDOMAIN CNAME", "servfail-servfail": "SERVFAIL",
	} {
		h := newTestHandler(t, options, label+".far.svc.cluster.local.")
		h.hostDNS = hostdns.New("test", h.options().HostDNS)
		if got := askAlias(serverOf(t, h, nil), label, dns.TypeAAAA); got != want {
			t.Errorf("%s: got %s, want %s", label, got, want)
		}
	}
}

func TestTheLookupOfTheOtherFamilyIsShared(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		upstream := &familyServer{delay: time.Second}
		server := serverOf(t, newTestHandler(t, "inside h/v", "address-nxdomain.example."), upstream)
		var clients sync.WaitGroup
		for range 200 {
			clients.Go(func() {
				if got := askAlias(server, "address-nxdomain", dns.TypeAAAA); got != "NOERROR CNAME" {
					t.Errorf("got %s", got)
				}
			})
		}
		clients.Wait()
		if got := upstream.questions.Load(); got != 2 {
			t.Errorf("200 questions took %d lookups", got)
		}
	})
}

func TestASilentServerHoldsAQuestionOnce(t *testing.T) {
	for label, want := range map[string]string{"silent-silent": "SERVFAIL", "address-silent": "NOERROR CNAME"} {
		bubble.Test(t, func(t *testing.T) {
			server := serverOf(t, newTestHandler(t, "inside h/v", label+".example."), &familyServer{})
			began := time.Now()
			var forA sync.WaitGroup
			forA.Go(func() { askAlias(server, label, dns.TypeA) })
			got := askAlias(server, label, dns.TypeAAAA)
			forA.Wait()
			if got != want || time.Since(began) != forwardGivesUp {
				t.Errorf("%s: got %s after %s, want %s", label, got, time.Since(began), want)
			}
		})
	}
}

// rewriter is a rewrite rule that turns hopN.example into the alias n/to-hop<N+1>.
type rewriter struct {
	next      plugin.Handler
	questions int
}

func (*rewriter) Name() string { return "rewrite" }

func (p *rewriter) ServeDNS(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	p.questions++
	var hop int
	if _, err := fmt.Sscanf(r.Question[0].Name, "hop%d.example.", &hop); err == nil {
		r.Question[0].Name = fmt.Sprintf("to-hop%d.n.svc.cluster.local.", hop+1)
	}
	return p.next.ServeDNS(ctx, w, r)
}

func TestAFailureDeepInAPathIsNotAskedAgainAtEachLevel(t *testing.T) {
	const depth = 12
	var targets []string
	for hop := range depth {
		targets = append(targets, fmt.Sprintf("hop%d.example.", hop))
	}
	rule := &rewriter{}
	server := serverOf(t, newTestHandler(t, "inside h/v", targets...), nil, func(next plugin.Handler) plugin.Handler {
		rule.next = next
		return rule
	})
	if got := askAlias(server, "hop0", dns.TypeA); !strings.HasPrefix(got, "NXDOMAIN") || rule.questions != 1+2*depth {
		t.Errorf("got %s after %d questions", got, rule.questions)
	}
}

func TestAPathThatBranchesIsBounded(t *testing.T) {
	root, _ := pathOf(t.Context()).extend(lookupTarget{name: "root."}, 1)
	for i := range maxPathLookups + 1 {
		if _, err := root.extend(lookupTarget{name: fmt.Sprint(i, ".")}, 1); (err != nil) != (i == maxPathLookups) {
			t.Errorf("lookup %d: got %v", i, err)
		}
	}
}
