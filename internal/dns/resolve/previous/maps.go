package previous

import (
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// mapping is a MapRule, for one of the names that its source has.
type mapping struct {
	*MapRule
	// source is that name, without a wildcard's "*.".
	source   string
	wildcard bool
}

// mappings finds a name's rule with one look-up for each of its labels, however many rules there are.
type mappings struct {
	exact map[string]*mapping
	// subtrees holds the rules for all names under a source: wildcards and namespaces.
	subtrees map[string]*mapping
	// namespaces have a mapped name in them.
	namespaces map[string]bool
}

// MapError says which rule is wrong, and why.
type MapError struct {
	// Rule is an index into Config.Maps, as is Other: the rule that it clashes with, or -1.
	Rule, Other int
	Problem     string
}

// CheckMaps finds the first rule that shares its source with another, or leads to itself.
func CheckMaps(config *Config) *MapError {
	_, err := compileMaps(config)
	return err
}

func compileMaps(config *Config) (mappings, *MapError) {
	m := mappings{exact: map[string]*mapping{}, subtrees: map[string]*mapping{}, namespaces: map[string]bool{}}
	forward := slices.DeleteFunc(slices.Clone(config.Zones), IsReverse)
	position := map[*MapRule]int{}
	for i := range config.Maps {
		rule := &config.Maps[i]
		position[rule] = i
		for _, compiled := range sourcesOf(rule, forward) {
			table := m.exact
			if compiled.wildcard || rule.FromNamespace != "" {
				table = m.subtrees
			}
			if other := table[compiled.source]; other != nil && other.MapRule != rule {
				return m, &MapError{Rule: i, Other: position[other.MapRule], Problem: "has the same source as the rule"}
			}
			table[compiled.source] = compiled
		}
		m.namespaces[rule.FromService.Namespace+rule.FromNamespace] = true
	}
	for i := range config.Maps {
		if rule := &config.Maps[i]; m.leadsToItself(rule, config.Inside) {
			return m, &MapError{Rule: i, Other: -1, Problem: fmt.Sprintf("%q maps a name to itself", rule.Text)}
		}
	}
	return m, nil
}

func sourcesOf(rule *MapRule, zones []string) []*mapping {
	if rule.FromHostname != "" {
		source, wildcard := strings.CutPrefix(rule.FromHostname, "*.")
		return []*mapping{{MapRule: rule, source: source, wildcard: wildcard}}
	}
	labels := rule.FromNamespace
	if labels == "" {
		labels = rule.FromService.Name + "." + rule.FromService.Namespace
	}
	sources := make([]*mapping, len(zones))
	for i, zone := range zones {
		sources[i] = &mapping{MapRule: rule, source: prefix(labels+".svc", zone)}
	}
	return sources
}

func (m *mappings) leadsToItself(rule *MapRule, inside vcluster.ID) bool {
	if rule.ToHostname == "" {
		return rule.FromService.Name != "" && rule.ToHostService == inside.HostService(rule.FromService)
	}
	// A wildcard target keeps its "*", which stands for any label that no other rule names.
	next, _ := m.match(rule.ToHostname)
	return next != nil && next.MapRule == rule
}

func (m *mappings) empty() bool { return len(m.exact)+len(m.subtrees) == 0 }

func (m *mappings) covers(name string) bool {
	rule, _ := m.match(name)
	return rule != nil
}

// match returns the most specific rule for a name, or nil, and the labels before the rule's source.
func (m *mappings) match(name string) (*mapping, string) {
	if m.empty() {
		return nil, ""
	}
	if rule := m.exact[name]; rule != nil {
		return rule, ""
	}
	return m.matchAbove(name, name)
}

// matchAbove is match, among the rules that are less specific than one for exactly this suffix.
func (m *mappings) matchAbove(name, suffix string) (*mapping, string) {
	for start, end := dns.NextLabel(name, len(name)-len(suffix)); !end; start, end = dns.NextLabel(name, start) {
		subdomain := name[:start-1]
		if rule := m.subtrees[name[start:]]; rule != nil {
			return rule, subdomain
		}
		if rule := m.exact[name[start:]]; rule != nil && rule.owns(subdomain) {
			return rule, subdomain
		}
	}
	return nil, ""
}

// owns reports whether a rule for one name also decides a name under it. A Service's name owns
// all of them. A hostname owns only what the Service that it leads to can have: pods and ports.
func (m *mapping) owns(subdomain string) bool {
	if m.FromHostname == "" {
		return true
	}
	return m.NeedsHostDNS() && (countLabels(subdomain) == 1 || subdomain == srvLabels(subdomain))
}

// srvLabels returns the _port._protocol that labels start with, if they do.
func srvLabels(labels string) string {
	port, rest, _ := strings.Cut(labels, ".")
	protocol, _, _ := strings.Cut(rest, ".")
	if !strings.HasPrefix(port, "_") || !strings.HasPrefix(protocol, "_") || strings.Contains(port+protocol, `\`) {
		return ""
	}
	return labels[:len(port)+1+len(protocol)]
}

// mappedHostname returns the name that a rule with a hostname target leads to, if there is one.
func (r *Resolver) mappedHostname(n *node) string {
	target, wildcard := strings.CutPrefix(n.rule.ToHostname, "*.")
	switch {
	case wildcard:
		return prefix(n.subdomain, target)
	case n.rule.wildcard || n.subdomain == "":
		return target
	case n.subdomain == srvLabels(n.subdomain):
		return prefix(n.subdomain, target)
	}
	// Only a Service has pods. A search path puts all sorts of names here, which must not go outside.
	var end node
	if r.locate(&end, target); countLabels(n.subdomain) == 1 && (end.kind == inService || end.kind == mapped) {
		return prefix(n.subdomain, target)
	}
	return ""
}
