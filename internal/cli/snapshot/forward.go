package snapshot

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/coredns/coredns/plugin"
	"github.com/expr-lang/expr"
	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Forward is a server block of the host's own CoreDNS that hands Services' names to another server.
type Forward struct {
	File File
	// Block names it for a reader.
	Block string
	To    []netip.AddrPort
	// Unknown is set for a view that takes more than the question into account. It counts as matching.
	Unknown error

	zones []string
	view  []*corefile.Statement
}

// readForwards returns the blocks that forward all or a part of svc.DOMAIN.
func readForwards(server *Server, domain string) []Forward {
	var forwards []Forward
	for _, block := range server.Blocks {
		directive := block.Find("forward", ".")
		if directive == nil || block.ServesCluster() {
			continue
		}
		f := Forward{File: server.FileNamed(block.At.File), Block: "the block " + strings.Join(block.Words, " ")}
		f.To = corefile.Upstreams(directive)
		f.zones = filter(block.Zones(), plugin.Name("svc."+domain).Matches)
		if view := block.Find("view"); view != nil {
			f.Block, f.view = "the "+strings.Join(view.Words, " "), view.Body
		}
		if len(f.zones) > 0 && len(f.To) > 0 {
			forwards = append(forwards, f)
		}
	}
	return forwards
}

// ForwardOf returns the block by which the host's own CoreDNS hands on a full name, or nil. As in
// CoreDNS, the longest zone wins, and then the first block whose view lets the name through.
func (s *Snapshot) ForwardOf(name string) *Forward {
	var best *Forward
	longest := 0
	for _, f := range s.Forwards {
		if zone := plugin.Zones(f.zones).Matches(name); len(zone) > longest && f.admits(name) {
			best, longest = &f, len(zone)
		}
	}
	return best
}

// TwinsForward is ForwardOf for the translated name of a Service that every vCluster has.
func (s *Snapshot) TwinsForward() *Forward {
	return s.ForwardOf(s.Host.Settings.Name(s.VCluster.HostService(vcluster.DNSService())))
}

func (f *Forward) admits(name string) bool {
	question := struct {
		Name func() string `expr:"name"`
		Type func() string `expr:"type"`
	}{func() string { return name }, func() string { return "A" }}
	for _, condition := range f.view {
		program, err := expr.Compile(strings.Join(condition.Args(), " "), expr.Env(question), expr.DisableBuiltin("type"), expr.AsBool())
		if err != nil {
			f.Unknown = fmt.Errorf("%s in %s depends on more than a question's name and type", f.Block, f.File.Name)
			continue
		}
		if result, err := expr.Run(program, question); err != nil || result != true {
			return false
		}
	}
	return true
}

// DNSPort is where the vCluster's DNS Service sends questions, which vcluster.yaml may change.
func (s *Snapshot) DNSPort() int32 {
	if service := s.Inside.Service(vcluster.DNSService()); service != nil {
		for _, p := range service.Spec.Ports {
			if p.Port == 53 && p.TargetPort.IntVal != 0 {
				return p.TargetPort.IntVal
			}
		}
	}
	return vcluster.DNSPort
}

// Unreached returns the server blocks of the vCluster's DNS that get no question.
func (s *Snapshot) Unreached() []corefile.ServerBlock {
	port := fmt.Sprint(s.DNSPort())
	return slices.DeleteFunc(s.DNS.Unreached(), func(block corefile.ServerBlock) bool {
		return slices.ContainsFunc(block.Addresses, func(a corefile.Address) bool { return a.Port == port })
	})
}

// Diverts reports whether the vCluster's Corefile does something of its own with a full name: a stub
// zone that gets questions has it, or a rewrite rule matches it.
func (s *Snapshot) Diverts(name string) bool {
	return slices.ContainsFunc(s.DNS.Blocks, func(block corefile.ServerBlock) bool {
		if block.ServesCluster() {
			return slices.ContainsFunc(block.Body, func(directive *corefile.Statement) bool { return rewrites(directive, name) })
		}
		zone := plugin.Zones(block.Zones()).Matches(name)
		isBlock := func(other corefile.ServerBlock) bool { return other.Statement == block.Statement }
		return zone != "" && zone != "." && !slices.ContainsFunc(s.Unreached(), isBlock)
	})
}

// rewrites reads `rewrite [stop|continue] name [MATCH] FROM TO`, which may have its rule in a block.
func rewrites(directive *corefile.Statement, name string) bool {
	if directive.Name() != "rewrite" {
		return false
	}
	words := directive.Words
	if rule := directive.Find("name"); rule != nil {
		words = rule.Words
	}
	at := slices.Index(words, "name")
	if at < 0 || len(words) < at+3 {
		return false
	}
	switch match, from := words[at+1], strings.ToLower(words[at+2]); match {
	case "exact":
		return name == dns.Fqdn(from)
	case "prefix":
		return strings.HasPrefix(name, from)
	case "suffix":
		return strings.HasSuffix(name, dns.Fqdn(from))
	case "substring":
		return strings.Contains(name, from)
	case "regex":
		matches, _ := regexp.MatchString(words[at+2], name)
		return matches
	default:
		return name == dns.CanonicalName(match)
	}
}
