package previous

import (
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Inside a vCluster, host names and map rules are read as well as virtual names, and virtual
// names are written. Each find function moves n to a candidate if it reports true.

func (r *Resolver) findVirtual(n *node, t *target, c *candidate) bool {
	var service *index.Service
	if !c.hostName {
		service = r.service(c.Ref)
	} else if c.Namespace == r.config.Inside.Namespace {
		service = r.index.ByHostLabel(c.Name)
	}
	exists := r.exists(service, c.pod)

	// A rule that covers far more than this Service does not make every guess at a short target true.
	if r.findMapped(n, t, c) {
		return exists || c.pod == "" && countLabels(n.subdomain) <= 1
	}
	if !exists {
		return false
	}
	if c.spelled {
		*n = node{kind: inService, name: t.name, domain: t.zone, service: service, subdomain: c.pod, reason: c.reason}
	} else {
		n.setService(service, c.pod, t.zone, c.reason)
	}
	if c.hostName && r.maps.covers(n.name) {
		r.showHostName(n)
	}
	return true
}

// findMappedPod takes a pod of a mapped Service on trust, since only the host knows of it.
func (r *Resolver) findMappedPod(n *node, t *target, c *candidate) bool {
	// In a mapped namespace, example.org must not become the pod example of a Service org.
	labels := 2
	if c.reason == ReasonOwnPod {
		labels = 1
	}
	return c.pod != "" && r.findMapped(n, t, c) && countLabels(n.subdomain) <= labels
}

func (r *Resolver) findMapped(n *node, t *target, c *candidate) bool {
	if r.maps.empty() {
		return false
	}
	d := t.zone
	if c.hostName {
		d = r.hostDomain
	}
	name := d.serviceName(c.pod, c.Ref)
	rule, subdomain := r.maps.match(name)
	if rule != nil {
		n.setMapped(name, d, rule, subdomain)
	}
	return rule != nil
}

// searchNextPlugins moves n from an outside name to what a pod's search path would make of it,
// if fallthrough lets the next plugins answer that.
func (r *Resolver) searchNextPlugins(n *node, t *target) {
	i := slices.IndexFunc(t.candidates[:t.count], func(c candidate) bool { return c.reason != ReasonOwnPod })
	if i < 0 {
		return
	}
	zone := t.zone
	if !r.config.fallsThrough(zone.svc) {
		zone = r.fallingThrough
	}
	if zone == nil {
		return
	}
	if name := zone.serviceName(t.candidates[i].pod, t.candidates[i].Ref); fitsMessage(name) {
		*n = node{kind: searched, name: name, domain: zone, reason: ReasonSearch}
	}
}

// nameAbsentVirtual moves n to the name that an internal target would have.
func (r *Resolver) nameAbsentVirtual(n *node, t *target) {
	name := t.name
	if c := &t.candidates[0]; t.count > 0 && !c.hostName {
		name = t.zone.serviceName(c.pod, c.Ref)
	}
	// A pod that is not there is no target. A port and a protocol are, as they are to stock.
	if r.locate(n, name); n.kind == inService && countLabels(n.subdomain) != 2 {
		*n = node{kind: missing, name: name, domain: n.domain, reason: ReasonMissing}
	}
}

// showHostName rewrites a Service's node with its host name, unless that means something else.
func (r *Resolver) showHostName(n *node) bool {
	if n.service.HostLabel == "" {
		return false
	}
	var shown node
	r.locate(&shown, r.hostDomain.serviceName(n.subdomain, kubename.Ref{Namespace: r.config.Inside.Namespace, Name: n.service.HostLabel}))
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
