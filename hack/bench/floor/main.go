// Command floor is CoreDNS with a plugin that answers every question with one fixed record. No
// plugin can cost less, so the benchmark sets it beside the others.
package main

import (
	"context"
	"log"
	"net"
	"slices"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/coremain"
	"github.com/coredns/coredns/plugin"
	_ "github.com/coredns/coredns/plugin/bind"
	_ "github.com/coredns/coredns/plugin/cache"
	_ "github.com/coredns/coredns/plugin/errors"
	_ "github.com/coredns/coredns/plugin/forward"
	_ "github.com/coredns/coredns/plugin/health"
	_ "github.com/coredns/coredns/plugin/hosts"
	_ "github.com/coredns/coredns/plugin/loadbalance"
	_ "github.com/coredns/coredns/plugin/loop"
	_ "github.com/coredns/coredns/plugin/metrics"
	_ "github.com/coredns/coredns/plugin/pprof"
	_ "github.com/coredns/coredns/plugin/ready"
	_ "github.com/coredns/coredns/plugin/reload"
	_ "github.com/coredns/coredns/plugin/rewrite"
	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/plugin/udpbatch"
)

const name = "floor"

type floor struct{}

func (floor) Name() string { return name }

// CacheBypassZones leaves the cache, as vclusterdns does.
func (floor) CacheBypassZones() []string { return []string{"cluster.local."} }

func (floor) ServeDNS(_ context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	header := dns.RR_Header{Name: r.Question[0].Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 5}
	reply := new(dns.Msg).SetReply(r)
	reply.Authoritative = true
	reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IP{192, 0, 2, 1}}}
	return dns.RcodeSuccess, w.WriteMsg(reply)
}

func main() {
	plugin.Register(name, func(c *caddy.Controller) error {
		dnsserver.GetConfig(c).AddPlugin(func(plugin.Handler) plugin.Handler { return floor{} })
		return nil
	})
	order := slices.Clone(dnsserver.Directives)
	order = slices.Insert(order, slices.Index(order, "kubernetes"), name)
	if err := dnsserver.SetDirectives(append(order, udpbatch.Name)); err != nil {
		log.Fatal(err)
	}
	coremain.Run()
}
