package vclusterdns

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/coredns/caddy/caddyfile"
	"github.com/coredns/coredns/plugin/test"
	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// newTestHandler serves n/web, its alias n/link, and for each target an alias n/to-<its first label>.
func newTestHandler(t *testing.T, options string, targets ...string) *handler {
	t.Helper()
	parsed, err := config.Parse(new(caddyfile.NewDispenser("Corefile", strings.NewReader("vclusterdns cluster.local in-addr.arpa {\n"+options+"\n}"))), nil)
	if err != nil {
		t.Fatal(err)
	}
	c := &index.Index{}
	c.PutService(&index.Service{Ref: kubename.Ref{Namespace: "n", Name: "web"}, Addrs: []netip.Addr{netip.MustParseAddr("10.0.0.1")}})
	c.PutService(&index.Service{Ref: kubename.Ref{Namespace: "n", Name: "link"}, Target: "web.n.svc.cluster.local."})
	for _, target := range targets {
		c.PutService(&index.Service{Ref: kubename.Ref{Namespace: "n", Name: "to-" + dns.SplitDomainName(target)[0]}, Target: target})
	}
	c.MarkSynced()
	b := &block{options: func() *config.Options { return parsed }, answers: newAnswerCounters("test"), guard: newLookupGuard()}
	b.replies = newReplyCache(replyCacheBytes)
	b.resolver.Store(resolve.New(parsed.Config, c))
	return &handler{block: b}
}

type lastReply struct {
	test.ResponseWriter
	msg    *dns.Msg
	client net.UDPAddr
}

func (w *lastReply) RemoteAddr() net.Addr { return &w.client }

func (w *lastReply) WriteMsg(msg *dns.Msg) error {
	w.msg = msg
	return nil
}

func TestAllocationsForAWholeQuestion(t *testing.T) {
	h, w := newTestHandler(t, "inside h/v"), &lastReply{}
	for name, want := range map[string]struct {
		records     int
		allocations float64
	}{
		"web.n.svc.cluster.local.":         {1, 6},
		"link.n.svc.cluster.local.":        {2, 10},
		"example.org.n.svc.cluster.local.": {0, 5},
	} {
		question := new(dns.Msg).SetQuestion(name, dns.TypeA)
		got := testing.AllocsPerRun(100, func() { _, _ = h.ServeDNS(context.Background(), w, question) })
		if got > want.allocations || len(w.msg.Answer) != want.records {
			t.Errorf("%s: %d records in %v allocations, want %+v", name, len(w.msg.Answer), got, want)
		}
	}
}

func TestZonesThatLeaveTheCache(t *testing.T) {
	for options, want := range map[string][]string{
		"inside h/v":                            {"cluster.local."},
		"inside h/v\nfallthrough in-addr.arpa":  {"cluster.local."},
		"inside h/v\nfallthrough cluster.local": nil,
		"inside h/v\nhost_domain host.example":  {"cluster.local.", "h.svc.host.example."},
		"host a b":                              {"a.svc.cluster.local.", "b.svc.cluster.local."},
	} {
		if got := newTestHandler(t, options).CacheBypassZones(); !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", options, got, want)
		}
	}
}
