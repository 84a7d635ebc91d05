package resolve

import (
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Step is one name in a chain, and what that name turned out to be.
type Step struct {
	// Name is empty for a target that a reply cannot name.
	Name   string
	Reason Reason
	// Service is the Service that Name is, or is under, if there is one.
	Service *index.Service
	// Rule is the map rule that applied, if one did.
	Rule *MapRule

	// domain is the one that Name is in, if any.
	domain *domain
	// subdomain holds the labels before the name of the Service, the rule's source or the zone.
	subdomain string
	kind      kind
	// translated says that, inside a vCluster, Name is the Service's translated name.
	translated bool
}

type kind uint8

const (
	outside   kind = iota // a name that we do not serve
	inService             // a Service, or a pod or a port of one
	missing               // a name of that form, with no such Service
	mapped                // the source of a map rule
	exposed               // on the host, a twin's virtual name
	searched              // a short target completed with svc.DOMAIN, which the next plugins may know
	inZone                // any other name in a zone
	unwatched             // a name in a namespace that the index does not hold
	unsynced              // a name that the index has not been filled with yet
)

// Reason is the rule by which a name got its meaning.
type Reason string

// The reasons.
const (
	ReasonService      Reason = "the Service of that name"
	ReasonOwnNamespace Reason = "a Service in the alias's own namespace"
	ReasonHostName     Reason = "the Service whose translated name this is"
	ReasonPod          Reason = "a pod of the named Service"
	ReasonOwnPod       Reason = "a pod of a Service in the alias's own namespace"
	ReasonShown        Reason = "show_host_names"
	ReasonMap          Reason = "map"
	ReasonAllowHost    Reason = "a host Service, by allow_host"
	ReasonExpose       Reason = "a virtual name, by expose"
	ReasonTwin         Reason = "the exposed Service's translated name"
	ReasonMissing      Reason = "no such Service or pod"
	ReasonAddress      Reason = "the target is an IP address, not a name"
	ReasonTooLong      Reason = "the target is too long for a DNS name"
	ReasonSearch       Reason = "a name on a pod's search path, by fallthrough"
	ReasonOutside      Reason = "an outside name"
	ReasonZone         Reason = "a name of the zone itself"
	ReasonUnwatched    Reason = "in a namespace that is not watched"
	ReasonUnsynced     Reason = "the cluster has not been read yet"
)

// serviceStep is a Service, or a pod of it, by the name that it has in the index.
func serviceStep(service *index.Service, pod string, d *domain, reason Reason) Step {
	name := d.serviceName(pod, service.Ref)
	return Step{kind: inService, Name: name, Reason: reason, Service: service, domain: d, subdomain: pod}
}

// missingStep is a target that does not exist. Its name is empty if a reply cannot give it.
func missingStep(name string, d *domain, reason Reason) Step {
	return Step{kind: missing, Name: name, Reason: reason, domain: d}
}

func (r *Resolver) mappedStep(name string, rule *MapRule, subdomain string) Step {
	d, _ := r.domains.closest(name)
	return Step{kind: mapped, Name: name, Reason: ReasonMap, Rule: rule, domain: d, subdomain: subdomain}
}

func (s Step) isAlias() bool { return s.kind == inService && s.subdomain == "" && s.Service.IsAlias() }

// isAdded reports whether the name is one that the kubernetes plugin does not have.
func (s Step) isAdded() bool { return s.kind == mapped || s.kind == exposed || s.translated }

// hasCNAME reports whether a reply leads to the step with a CNAME. A searched name gets one only
// once it is known to exist.
func (s Step) hasCNAME() bool { return s.Name != "" && s.kind != searched }

// locate says what a full name in lower case is.
func (r *Resolver) locate(name string) Step {
	if rule, subdomain := r.maps.match(name); rule != nil {
		return r.mappedStep(name, rule, subdomain)
	}
	return r.locateUnmapped(name)
}

func (r *Resolver) locateUnmapped(name string) Step {
	d, labels := r.domains.closest(name)
	step := func(k kind, reason Reason, subdomain string) Step {
		return Step{kind: k, Name: name, Reason: reason, domain: d, subdomain: subdomain}
	}
	if d == nil {
		return step(outside, ReasonOutside, "")
	}
	parts := splitClusterName(labels)
	namespaced := !d.reverse && parts.Namespace != "" && (parts.kind == "svc" || parts.kind == "pod")
	switch {
	case !d.zone && (parts.Name == "" || !r.side.addsNames(parts.Namespace, d)):
		return step(outside, ReasonOutside, "")
	case namespaced && !r.watches(parts.Namespace):
		return step(unwatched, ReasonUnwatched, "")
	case !r.index.Synced() || namespaced && r.unread(parts.Namespace):
		return step(unsynced, ReasonUnsynced, "")
	case !namespaced || parts.kind == "pod" || parts.Name == "":
		return step(inZone, ReasonZone, labels)
	case !d.zone:
		return r.orAddedName(step(outside, ReasonOutside, parts.subdomain), parts.Ref)
	}
	service := r.services.Service(parts.Ref)
	if service == nil {
		return r.orAddedName(step(missing, ReasonMissing, parts.subdomain), parts.Ref)
	}
	return Step{kind: inService, Name: name, Reason: ReasonService, Service: service, domain: d, subdomain: parts.subdomain}
}

func (r *Resolver) orAddedName(name Step, ref kubename.Ref) Step {
	if added, ok := r.side.addedName(name, ref); ok {
		return added
	}
	return name
}

func (r *Resolver) watches(namespace string) bool {
	return len(r.watched) == 0 || r.watched[namespace]
}

func (r *Resolver) unread(namespace string) bool {
	return len(r.watched) > 0 && r.index.Unread(namespace)
}
