package snapshot

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/coredns/coredns/plugin"
	"github.com/expr-lang/expr"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
)

// Forward is a server block of the host's own CoreDNS that hands Services' names to another server.
type Forward struct {
	File File
	// Block names it for a reader.
	Block string
	To    []netip.AddrPort
	// Unknown is set for a view that takes more than the question into account. It counts as matching.
	Unknown error

	zones      []string
	conditions []string
}

// readForwards returns the blocks that forward all or a part of svc.DOMAIN.
func readForwards(server *Server, domain string) []Forward {
	var forwards []Forward
	for _, file := range server.Files() {
		parsed, err := corefile.Parse(file.Text)
		if err != nil {
			continue
		}
		for _, block := range parsed.Blocks {
			directive := block.Find("forward", ".")
			if directive == nil || block.Find(corefile.Stock) != nil || block.Find(config.Name) != nil {
				continue
			}
			f := Forward{File: file, Block: "the block " + strings.Join(block.Words, " ")}
			for _, key := range block.Words {
				f.zones = append(f.zones, plugin.Host(strings.TrimSuffix(key, ",")).NormalizeExact()...)
			}
			f.zones = slices.DeleteFunc(f.zones, func(zone string) bool { return !plugin.Name("svc." + domain).Matches(zone) })
			for _, word := range directive.Args()[1:] {
				if address, ok := config.ParseServer(strings.TrimPrefix(word, "dns://")); ok {
					f.To = append(f.To, address)
				}
			}
			if view := block.Find("view"); view != nil {
				f.Block = "the " + strings.Join(view.Words, " ")
				for _, condition := range view.Body {
					f.conditions = append(f.conditions, strings.Join(condition.Args(), " "))
				}
			}
			if len(f.zones) > 0 && len(f.To) > 0 {
				forwards = append(forwards, f)
			}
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

func (f *Forward) admits(name string) bool {
	question := struct {
		Name func() string `expr:"name"`
		Type func() string `expr:"type"`
	}{func() string { return name }, func() string { return "A" }}
	for _, condition := range f.conditions {
		program, err := expr.Compile(condition, expr.Env(question), expr.DisableBuiltin("type"), expr.AsBool())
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
