// Package floor is a CoreDNS plugin that looks nothing up: it gives every question the same
// address. What it costs is what CoreDNS's server costs, which no plugin can go below.
package floor

import (
	"context"
	"net"
	"slices"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	"github.com/miekg/dns"
)

const name = "floor"

func init() {
	dnsserver.Directives = slices.Insert(dnsserver.Directives, slices.Index(dnsserver.Directives, "kubernetes"), name)
	plugin.Register(name, setup)
}

// setup reads `floor ZONE ADDRESS`.
func setup(c *caddy.Controller) error {
	var zone, addr string
	if !c.Next() || !c.Args(&zone, &addr) || net.ParseIP(addr).To4() == nil {
		return plugin.Error(name, c.Err("floor wants ZONE ADDRESS"))
	}
	dnsserver.GetConfig(c).AddPlugin(func(plugin.Handler) plugin.Handler {
		return &handler{zone: dns.CanonicalName(zone), addr: net.ParseIP(addr).To4()}
	})
	return nil
}

type handler struct {
	zone string
	addr net.IP
}

func (*handler) Name() string { return name }

// CacheBypassZones keeps the cache plugin from answering in the floor's place.
func (h *handler) CacheBypassZones() []string { return []string{h.zone} }

func (h *handler) ServeDNS(_ context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	m := new(dns.Msg).SetReply(r)
	m.Authoritative = true
	m.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: r.Question[0].Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 5}, A: h.addr}}
	return dns.RcodeSuccess, w.WriteMsg(m)
}
