package resolve

import (
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
)

// place is what a name in a chain turned out to be.
type place struct {
	kind placeKind
	// ours says that stock would not have answered this name as we do.
	ours bool
	// byHostName says that, inside, the Service is being called by its host name.
	byHostName bool
	// name is how a reply writes the place. A target that cannot be written has none.
	name string
	// domain is the one that name is in, if any.
	domain  *domain
	service *index.Service
	rule    *mapping
	// beneath is the labels of name before those of the service or the rule's source.
	// For inZone, it is all the labels before the zone.
	beneath string
	reason  Reason
}

type placeKind uint8

const (
	outside   placeKind = iota // not a name that we serve
	atService                  // a Service, or a name beneath one
	missing                    // a Service's name, but there is none
	mapped                     // the source of a map rule
	exposed                    // on the host, the virtual name of service
	inZone                     // in a zone, but not a Service's name
	unwatched                  // in a namespace that the index does not hold
	unsynced                   // in an index that is not complete yet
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
func (r *Resolver) locate(name string) place {
	d, labels := r.domains.closest(name)
	if rule, beneath := r.maps.match(name); rule != nil {
		return mappedPlace(name, d, rule, beneath)
	}
	return r.locateUnmapped(name, d, labels)
}

func (r *Resolver) locateUnmapped(name string, d *domain, labels string) place {
	at := place{kind: outside, name: name, domain: d, reason: ReasonOutside}
	if d == nil {
		return at
	}
	n := splitClusterName(labels)
	namespaced := !d.reverse && n.Namespace != "" && (n.kind == "svc" || n.kind == "pod")
	switch {
	case !d.zone && (n.Name == "" || !r.side.addsTo(n.Namespace, d)):
		return at
	case namespaced && !r.watches(n.Namespace):
		at.kind, at.reason = unwatched, ReasonUnwatched
		return at
	case !r.index.Synced() || namespaced && len(r.watched) > 0 && r.index.Unread(n.Namespace):
		at.kind, at.reason = unsynced, ReasonUnsynced
		return at
	case !namespaced || n.kind == "pod" || n.Name == "":
		at.kind, at.beneath, at.reason = inZone, labels, ReasonZone
		return at
	}

	at.beneath = n.beneath
	if at.service = r.index.Service(n.Ref); at.service != nil {
		if d.zone {
			at.kind, at.reason = atService, ReasonService
			return at
		}
		at.service = nil
	}
	if d.zone {
		at.kind, at.reason = missing, ReasonMissing
	}
	if r.side.addsTo(n.Namespace, d) {
		return r.side.added(at, n.Ref)
	}
	return at
}

func (r *Resolver) watches(namespace string) bool {
	return len(r.watched) == 0 || r.watched[namespace]
}

func mappedPlace(name string, d *domain, rule *mapping, beneath string) place {
	return place{kind: mapped, ours: true, name: name, domain: d, rule: rule, beneath: beneath, reason: ReasonMap}
}

// servicePlace writes a Service, or a pod beneath it, by the name that it has in the index.
func servicePlace(service *index.Service, pod string, d *domain, reason Reason) place {
	return place{kind: atService, name: d.serviceName(pod, service.Ref), domain: d, service: service, beneath: pod, reason: reason}
}

// nowhere is a target that a reply cannot name.
func nowhere(d *domain, reason Reason) place {
	return place{kind: missing, domain: d, reason: reason}
}
