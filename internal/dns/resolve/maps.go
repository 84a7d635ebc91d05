package resolve

import (
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// mappings finds a name's rule with one look-up for each of its labels, however many rules there are.
type mappings struct {
	exact map[string]*MapRule
	// subtrees holds the rules for all names under a source: wildcards and namespaces.
	subtrees map[string]*MapRule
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
	m := mappings{exact: map[string]*MapRule{}, subtrees: map[string]*MapRule{}, namespaces: map[string]bool{}}
	forward := slices.DeleteFunc(slices.Clone(config.Zones), IsReverse)
	position := map[*MapRule]int{}
	for i := range config.Maps {
		rule := &config.Maps[i]
		position[rule] = i
		table := m.exact
		if rule.isWildcard() || rule.FromNamespace != "" {
			table = m.subtrees
		}
		for _, source := range sourcesOf(rule, forward) {
			if other := table[source]; other != nil && other != rule {
				return m, &MapError{Rule: i, Other: position[other], Problem: "has the same source as the rule"}
			}
			table[source] = rule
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

// sourcesOf returns the names that a rule's source has, without a wildcard's "*.".
func sourcesOf(rule *MapRule, zones []string) []string {
	if rule.FromHostname != "" {
		return []string{strings.TrimPrefix(rule.FromHostname, "*.")}
	}
	labels := rule.FromNamespace
	if labels == "" {
		labels = rule.FromService.Name + "." + rule.FromService.Namespace
	}
	sources := make([]string, len(zones))
	for i, zone := range zones {
		sources[i] = prefix(labels+".svc", zone)
	}
	return sources
}

func (m *mappings) leadsToItself(rule *MapRule, inside vcluster.ID) bool {
	if rule.ToHostname == "" {
		return rule.FromService.Name != "" && rule.ToHostService == inside.HostService(rule.FromService)
	}
	// A wildcard target keeps its "*", which stands for any label that no other rule names.
	next, _ := m.match(rule.ToHostname)
	return next == rule
}

// match returns the most specific rule for a name, or nil, and the labels before the rule's source.
func (m *mappings) match(name string) (*MapRule, string) {
	if len(m.exact)+len(m.subtrees) == 0 {
		return nil, ""
	}
	if rule := m.exact[name]; rule != nil {
		return rule, ""
	}
	return m.matchAbove(name, name)
}

// matchAbove is match, among the rules that are less specific than one for exactly this suffix.
func (m *mappings) matchAbove(name, suffix string) (*MapRule, string) {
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
func (m *MapRule) owns(subdomain string) bool {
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

// mappedTarget returns the step that a rule with a hostname target leads to.
func (r *Resolver) mappedTarget(from Step) Step {
	target, keepsLabels := strings.CutPrefix(from.Rule.ToHostname, "*.")
	if from.Rule.isWildcard() && !keepsLabels {
		return r.locate(target)
	}
	// A search path puts all sorts of names under a mapped one, and those must not go outside.
	isPortOrNothing := from.subdomain == srvLabels(from.subdomain)
	if !keepsLabels && !isPortOrNothing && !r.mayBePod(from.subdomain, target) {
		return missingStep("", from.domain, ReasonMissing)
	}
	name := prefix(from.subdomain, target)
	if !fitsMessage(name) {
		return missingStep("", from.domain, ReasonTooLong)
	}
	return r.locate(name)
}

func (r *Resolver) mayBePod(labels, name string) bool {
	parent := r.locate(name).kind
	return countLabels(labels) == 1 && (parent == inService || parent == mapped)
}
