package resolve

import (
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
)

// node is what a name in a chain turned out to be.
type node struct {
	kind nodeKind
	// synthesized says that stock would not have answered this name as we do.
	synthesized bool
	// byHostName says that, inside, the Service is being called by its host name.
	byHostName bool
	// name is how a reply writes the place. A target that cannot be written has none.
	name string
	// domain is the one that name is in, if any.
	domain  *domain
	service *index.Service
	rule    *mapping
	// subdomain is the labels of name before those of the service or the rule's source.
	// For inZone, it is all the labels before the zone.
	subdomain string
	reason    Reason
}

type nodeKind uint8

const (
	outside   nodeKind = iota // not a name that we serve
	inService                 // a Service, or a name subdomain one
	missing                   // a Service's name, but there is none
	mapped                    // the source of a map rule
	exposed                   // on the host, the virtual name of service
	inZone                    // in a zone, but not a Service's name
	unwatched                 // in a namespace that the index does not hold
	unsynced                  // in an index that is not complete yet
)

// Reason is the rule by which a name got its meaning.
type Reason string

// The reasons.
const (
	ReasonService      Reason = "the Service of that name"
	ReasonOwnNamespace Reason = "a Service in the alias's own namespace"
	ReasonHostName     Reason = "the Service whose host name this is"
	ReasonPod          Reason = "a pod of the named Service"
	ReasonOwnPod       Reason = "a pod of a Service in the alias's own namespace"
	ReasonShown        Reason = "show_host_names"
	ReasonMap          Reason = "map"
	ReasonAllowHost    Reason = "a host Service, by allow_host"
	ReasonExpose       Reason = "a virtual name, by expose"
	ReasonTwin         Reason = "the exposed Service's host name"
	ReasonMissing      Reason = "no such Service or pod"
	ReasonAddress      Reason = "the target is an IP address, not a name"
	ReasonTooLong      Reason = "the target is too long for a DNS name"
	ReasonOutside      Reason = "an outside name"
	ReasonZone         Reason = "a name of the zone itself"
	ReasonUnwatched    Reason = "in a namespace that is not watched"
	ReasonUnsynced     Reason = "the cluster has not been read yet"
)

// locate reads a name as a question means it.
func (r *Resolver) locate(name string) node {
	d, labels := r.domains.closest(name)
	if rule, subdomain := r.maps.match(name); rule != nil {
		return mappedNode(name, d, rule, subdomain)
	}
	return r.locateUnmapped(name, d, labels)
}

func (r *Resolver) locateUnmapped(name string, d *domain, labels string) node {
	n := node{kind: outside, name: name, domain: d, reason: ReasonOutside}
	if d == nil {
		return n
	}
	parts := splitClusterName(labels)
	namespaced := !d.reverse && parts.Namespace != "" && (parts.kind == "svc" || parts.kind == "pod")
	switch {
	case !d.zone && (parts.Name == "" || !r.side.synthesizesIn(parts.Namespace, d)):
		return n
	case namespaced && !r.watches(parts.Namespace):
		n.kind, n.reason = unwatched, ReasonUnwatched
		return n
	case !r.index.Synced() || namespaced && len(r.watched) > 0 && r.index.Unread(parts.Namespace):
		n.kind, n.reason = unsynced, ReasonUnsynced
		return n
	case !namespaced || parts.kind == "pod" || parts.Name == "":
		n.kind, n.subdomain, n.reason = inZone, labels, ReasonZone
		return n
	}

	n.subdomain = parts.subdomain
	if n.service = r.service(parts.Ref); n.service != nil {
		if d.zone {
			n.kind, n.reason = inService, ReasonService
			return n
		}
		n.service = nil
	}
	if d.zone {
		n.kind, n.reason = missing, ReasonMissing
	}
	if r.side.synthesizesIn(parts.Namespace, d) {
		return r.side.synthesize(n, parts.Ref)
	}
	return n
}

func (r *Resolver) watches(namespace string) bool {
	return len(r.watched) == 0 || r.watched[namespace]
}

func mappedNode(name string, d *domain, rule *mapping, subdomain string) node {
	return node{kind: mapped, synthesized: true, name: name, domain: d, rule: rule, subdomain: subdomain, reason: ReasonMap}
}

// serviceNode writes a Service, or a pod under it, by the name that it has in the index.
func serviceNode(service *index.Service, pod string, d *domain, reason Reason) node {
	return node{kind: inService, name: d.serviceName(pod, service.Ref), domain: d, service: service, subdomain: pod, reason: reason}
}

// unnamedNode is a target that a reply cannot name.
func unnamedNode(d *domain, reason Reason) node {
	return node{kind: missing, domain: d, reason: reason}
}
