package config

import (
	"cmp"
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// lists has the entries of replicateServices. A list that is absent is nil.
type lists struct{ fromHost, toHost []*entry }

// parser reads entries, and knows the line that has taken each name inside and on the host.
type parser struct {
	vc             vcluster.ID
	inside, onHost map[kubename.Ref]int
}

// parse checks the values of the entries, and that the mappings fit together. It leaves out each entry
// that has a mistake, and returns the first of those.
func (l lists) parse(vc vcluster.ID) (Config, error) {
	p := parser{vc: vc, inside: map[kubename.Ref]int{}, onHost: map[kubename.Ref]int{}}
	var c Config
	var first error
	if l.toHost != nil {
		c.ToHost = []HostMapping{}
	}
	for _, e := range l.toHost {
		m := p.hostMapping(e)
		if e.mistake != nil {
			c.Mistakes = append(c.Mistakes, Mistake{Problem: e.mistake.Error()})
			first = cmp.Or(first, e.mistake)
			continue
		}
		c.ToHost = append(c.ToHost, m)
	}

	if l.fromHost != nil {
		c.Mappings = []Mapping{}
	}
	var mappings []Mapping
	for _, e := range l.fromHost {
		mappings = append(mappings, p.mapping(e))
	}
	for i, m := range mappings {
		e := l.fromHost[i]
		// That Service could take its backends from the replica's twin, and the twin from that Service.
		if line, made := p.onHost[m.From]; made && m.Routable {
			e.fail(e.node, "%s is made by the mapping at line %d, so a replica of it cannot be routable", m.From, line)
		}
		if e.mistake != nil {
			c.Mistakes = append(c.Mistakes, Mistake{Problem: e.mistake.Error(), From: m.From, To: m.To})
			first = cmp.Or(first, e.mistake)
			continue
		}
		c.Mappings = append(c.Mappings, m)
	}
	return c, first
}

func (p parser) mapping(e *entry) Mapping {
	m := Mapping{
		From:      e.ref("from", p.vc.Namespace),
		To:        e.ref("to", ""),
		Type:      oneOf(e, "type", Headless, Headless, ClusterIP, LoadBalancer),
		Endpoints: oneOf(e, "endpoints", Service, Service, Backends),
		Routable:  e.boolean("routable"),
	}
	if m.Routable && m.To == vcluster.APIService() {
		e.fail(e.node, "%s cannot be routable, since it has no twin", m.To)
	}
	e.claim(p.inside, m.To)
	if m.Routable {
		e.claim(p.onHost, p.vc.HostService(m.To))
	}
	return m
}

func (p parser) hostMapping(e *entry) HostMapping {
	m := HostMapping{
		From:                     e.ref("from", ""),
		To:                       e.ref("to", p.vc.Namespace),
		Type:                     oneOf(e, "type", "", ClusterIP, Headless, NodePort, LoadBalancer),
		Endpoints:                oneOf(e, "endpoints", Pods, Pods, Backends),
		Annotations:              e.annotations(),
		LoadBalancerSourceRanges: e.ranges("loadBalancerSourceRanges"),
		LoadBalancerClass:        e.qualifiedName("loadBalancerClass"),
		ExternalTrafficPolicy:    oneOf(e, "externalTrafficPolicy", "", "Cluster", "Local"),
	}
	switch {
	case m.To.Namespace != p.vc.Namespace:
		e.fail(e.get("to"), "to wants a NAME in the vCluster's host namespace %s, got %s", p.vc.Namespace, m.To)
	case m.To == p.vc.HostService(m.From):
		e.fail(e.get("to"), "%s is vCluster's own copy of %s; choose another name", m.To, m.From)
	case m.LoadBalancerSourceRanges != nil && m.Type != LoadBalancer:
		e.fail(e.get("loadBalancerSourceRanges"), "loadBalancerSourceRanges needs type: LoadBalancer")
	case m.LoadBalancerClass != "" && m.Type != LoadBalancer:
		e.fail(e.get("loadBalancerClass"), "loadBalancerClass needs type: LoadBalancer")
	case m.ExternalTrafficPolicy != "" && !slices.Contains([]Type{NodePort, LoadBalancer}, m.Type):
		e.fail(e.get("externalTrafficPolicy"), "externalTrafficPolicy needs type: LoadBalancer or NodePort")
	}
	e.claim(p.onHost, m.To)
	return m
}

// claim records that a good entry writes target, and fails if an earlier one does.
func (e *entry) claim(lines map[kubename.Ref]int, target kubename.Ref) {
	if line, taken := lines[target]; taken {
		e.fail(e.node, "%s is already the target of the mapping at line %d; a target has one source", target, line)
	}
	if e.mistake == nil {
		lines[target] = e.node.Line
	}
}
