package resolve

import (
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// insideSide reads host names and map rules as well as virtual names, and writes virtual names.
type insideSide struct{ *Resolver }

func (s insideSide) synthesizesIn(namespace string, d *domain) bool {
	return d.host && namespace != "" && namespace == s.config.Inside.Namespace
}

func (s insideSide) synthesize(n node, ref kubename.Ref) node {
	if service := s.index.ByHostLabel(ref.Name); service != nil {
		n.kind, n.service, n.synthesized, n.byHostName, n.reason = inService, service, true, true, ReasonHostName
	}
	return n
}

func (s insideSide) origin(alias *index.Service) (vcluster.Origin, bool) {
	return vcluster.Origin{VCluster: s.config.Inside, Virtual: alias.Ref}, true
}

func (s insideSide) findInVCluster(vc vcluster.ID, c candidate, d *domain) (node, bool) {
	var service *index.Service
	if !c.hostName {
		service = s.service(c.Ref)
	} else if c.Namespace == vc.Namespace {
		service = s.index.ByHostLabel(c.Name)
	}
	exists := s.exists(service, c.pod)

	// A rule that covers far more than this Service does not make every guess at a short target true.
	if n, ok := s.mappedCandidate(c, d); ok {
		return n, exists || c.pod == "" && countLabels(n.subdomain) <= 1
	}
	if !exists {
		return node{}, false
	}
	n := node{kind: inService, name: c.written, domain: d, service: service, subdomain: c.pod, reason: c.reason}
	if n.name == "" {
		n.name = d.serviceName(c.pod, service.Ref)
	}
	if c.hostName && s.maps.covers(n.name) {
		s.showHostName(&n)
	}
	return n, true
}

// findOnHost takes a pod under a mapped Service on trust, since only the host knows of it.
func (s insideSide) findOnHost(_ vcluster.ID, c candidate, d *domain) (node, bool) {
	n, ok := s.mappedCandidate(c, d)
	// In a mapped namespace, example.org must not become the pod example of a Service org.
	labels := 2
	if c.reason == ReasonOwnPod {
		labels = 1
	}
	return n, ok && c.pod != "" && countLabels(n.subdomain) <= labels
}

func (s insideSide) mappedCandidate(c candidate, d *domain) (node, bool) {
	if s.maps.empty() {
		return node{}, false
	}
	if c.hostName {
		d = s.hostDomain
	}
	name := d.serviceName(c.pod, c.Ref)
	rule, subdomain := s.maps.match(name)
	return mappedNode(name, d, rule, subdomain), rule != nil
}

func (s insideSide) danglingNode(_ vcluster.ID, t *target, d *domain) node {
	name := t.name
	if t.count > 0 && !t.candidates[0].hostName {
		name = d.serviceName(t.candidates[0].pod, t.candidates[0].Ref)
	}
	n := s.locate(name)
	// The name is a pod that is not there, or reads as a port and a protocol: neither is a target.
	if n.kind == inService {
		return node{kind: missing, name: name, domain: n.domain, reason: ReasonMissing}
	}
	return n
}

// showHostName rewrites a Service's node with its host name, unless that means something else.
func (r *Resolver) showHostName(n *node) bool {
	if n.service.HostLabel == "" {
		return false
	}
	host := kubename.Ref{Namespace: r.config.Inside.Namespace, Name: n.service.HostLabel}
	shown := r.locate(r.hostDomain.serviceName(n.subdomain, host))
	if !shown.byHostName || shown.service.Ref != n.service.Ref {
		return false
	}
	shown.reason = n.reason
	*n = shown
	return true
}

// hasAddressName reports whether a node is a Service or one of its pods, and not an SRV name.
func (r *Resolver) hasAddressName(n *node) bool {
	return n.subdomain == "" || countLabels(n.subdomain) == 1 && r.hasPod(n.service, n.subdomain)
}
