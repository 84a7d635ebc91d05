package previous

import (
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// node is what a name in a chain turned out to be.
type node struct {
	kind nodeKind
	// synthesized says that stock would not have answered this name as we do.
	synthesized bool
	// byHostName says that, inside, the Service is being called by its host name.
	byHostName bool
	// name is how a reply writes the node. A target that cannot be written has none.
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
	searched                  // a short target under svc, which the next plugins may know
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
	ReasonSearch       Reason = "a name on a pod's search path, by fallthrough"
	ReasonOutside      Reason = "an outside name"
	ReasonZone         Reason = "a name of the zone itself"
	ReasonUnwatched    Reason = "in a namespace that is not watched"
	ReasonUnsynced     Reason = "the cluster has not been read yet"
)

// locate moves n to a name, read as a question means it.
func (r *Resolver) locate(n *node, name string) {
	d, labels := r.domains.closest(name)
	if rule, subdomain := r.maps.match(name); rule != nil {
		n.setMapped(name, d, rule, subdomain)
		return
	}
	r.locateUnmapped(n, name, d, labels)
}

func (r *Resolver) locateUnmapped(n *node, name string, d *domain, labels string) {
	*n = node{kind: outside, name: name, domain: d, reason: ReasonOutside}
	if d == nil {
		return
	}
	parts := splitClusterName(labels)
	namespaced := !d.reverse && parts.Namespace != "" && (parts.kind == "svc" || parts.kind == "pod")
	switch {
	case !d.zone && (parts.Name == "" || !r.synthesizesIn(parts.Namespace, d)):
	case namespaced && !r.watches(parts.Namespace):
		n.kind, n.reason = unwatched, ReasonUnwatched
	case !r.index.Synced() || namespaced && r.unread(parts.Namespace):
		n.kind, n.reason = unsynced, ReasonUnsynced
	case !namespaced || parts.kind == "pod" || parts.Name == "":
		n.kind, n.subdomain, n.reason = inZone, labels, ReasonZone
	default:
		n.subdomain = parts.subdomain
		r.locateService(n, parts.Ref)
	}
}

// locateService completes a node whose name has the form of a Service's.
func (r *Resolver) locateService(n *node, ref kubename.Ref) {
	if n.domain.zone {
		if n.service = r.service(ref); n.service != nil {
			n.kind, n.reason = inService, ReasonService
			return
		}
		n.kind, n.reason = missing, ReasonMissing
	}
	switch {
	case !r.synthesizesIn(ref.Namespace, n.domain):
	case r.onHost:
		if twin := r.exposedTwin(ref); twin != nil && n.subdomain == "" {
			n.kind, n.service, n.synthesized, n.reason = exposed, twin, true, ReasonExpose
		}
	default:
		if service := r.index.ByHostLabel(ref.Name); service != nil {
			n.kind, n.service, n.synthesized, n.byHostName, n.reason = inService, service, true, true, ReasonHostName
		}
	}
}

// synthesizesIn reports whether a namespace has names besides the index's Services: exposed
// virtual names on the host, and host names inside.
func (r *Resolver) synthesizesIn(namespace string, d *domain) bool {
	if r.onHost {
		_, ok := r.config.Expose[namespace]
		return ok
	}
	return d.host && namespace != "" && namespace == r.config.Inside.Namespace
}

func (r *Resolver) watches(namespace string) bool {
	return len(r.watched) == 0 || r.watched[namespace]
}

func (r *Resolver) unread(namespace string) bool {
	return len(r.watched) > 0 && r.index.Unread(namespace)
}

func (n *node) setMapped(name string, d *domain, rule *mapping, subdomain string) {
	*n = node{kind: mapped, synthesized: true, name: name, domain: d, rule: rule, subdomain: subdomain, reason: ReasonMap}
}

// setService writes a Service, or a pod of it, by the name that it has in the index.
func (n *node) setService(service *index.Service, pod string, d *domain, reason Reason) {
	*n = node{kind: inService, name: d.serviceName(pod, service.Ref), domain: d, service: service, subdomain: pod, reason: reason}
}

// setUnnamed moves to a target that a reply cannot name.
func (n *node) setUnnamed(reason Reason) { *n = node{kind: missing, domain: n.domain, reason: reason} }
