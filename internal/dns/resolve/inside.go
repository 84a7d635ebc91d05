package resolve

import (
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// inside is the side of a vCluster. It reads translated names and map rules as well as virtual
// names, and it writes virtual names.
type inside struct{ *Resolver }

func (inside) isVirtual(*index.Service) bool { return true }

func (inside) confined() bool { return false }

// addsNames is true of the vCluster's host namespace, which holds the translated names.
func (in inside) addsNames(namespace string, d *domain) bool {
	return d.host && namespace != "" && namespace == in.config.Inside.Namespace
}

func (in inside) addedName(name Step, ref kubename.Ref) (Step, bool) {
	if !in.addsNames(ref.Namespace, name.domain) {
		return Step{}, false
	}
	name.kind, name.Reason, name.translated = inService, ReasonHostName, true
	name.Service = in.index.ByHostLabel(ref.Name)
	return name, name.Service != nil
}

func (in inside) readTarget(from Step, name string, absolute bool) Step {
	if step, ok := in.fullVirtualName(name); ok {
		return step
	}
	t := in.parseTarget(name, absolute, vcluster.Origin{VCluster: in.config.Inside, Virtual: from.Service.Ref}, from.domain)
	for _, c := range t.candidates {
		if step, ok := in.find(t, c); ok {
			return step
		}
	}
	for _, c := range t.candidates {
		if step, ok := in.findMappedPod(t, c); ok {
			return step
		}
	}
	if t.internal {
		return in.absentTarget(t)
	}
	step := in.locate(t.name)
	if step.kind != outside {
		return step
	}
	if guess, ok := in.onSearchPath(t); ok {
		return guess
	}
	return step
}

// find returns a candidate that the index has, or that a rule maps.
func (in inside) find(t target, c candidate) (Step, bool) {
	var service *index.Service
	if !c.isTranslated() {
		service = in.services.Service(c.Ref)
	} else if c.Namespace == in.config.Inside.Namespace {
		service = in.index.ByHostLabel(c.Name)
	}
	exists := in.exists(service, c.pod)
	if step, ok := in.findMapped(t, c); ok {
		// A rule for a whole domain must not make every guess at a short target come true.
		return step, exists || c.pod == "" && countLabels(step.subdomain) <= 1
	}
	if !exists {
		return Step{}, false
	}
	step := serviceStep(service, c.pod, t.zone, c.reason)
	if c.isTranslated() {
		return in.avoidingRules(step), true
	}
	return step, true
}

// findMappedPod takes a pod of a mapped Service on trust, since only the host knows of it.
func (in inside) findMappedPod(t target, c candidate) (Step, bool) {
	maxLabels := 2
	if c.reason == ReasonOwnPod {
		// In a mapped namespace, example.org must not become the pod "example" of a Service "org".
		maxLabels = 1
	}
	step, ok := in.findMapped(t, c)
	return step, ok && c.pod != "" && countLabels(step.subdomain) <= maxLabels
}

func (in inside) findMapped(t target, c candidate) (Step, bool) {
	if len(in.config.Maps) == 0 {
		return Step{}, false
	}
	d := t.zone
	if c.isTranslated() {
		d = in.hostDomain
	}
	name := d.serviceName(c.pod, c.Ref)
	rule, subdomain := in.maps.match(name)
	return in.mappedStep(name, rule, subdomain), rule != nil
}

// absentTarget returns the name that an internal target would have.
func (in inside) absentTarget(t target) Step {
	name := t.name
	if c, ok := t.likeliest(); ok {
		name = t.zone.serviceName(c.pod, c.Ref)
	}
	step := in.locate(name)
	// A pod that is not there is no target. A port and a protocol are one, as they are to stock.
	if step.kind == inService && countLabels(step.subdomain) != 2 {
		return missingStep(name, step.domain, ReasonMissing)
	}
	return step
}

// onSearchPath returns what a pod's search path makes of a short target, if fallthrough lets the
// next plugins answer that name.
func (in inside) onSearchPath(t target) (Step, bool) {
	i := slices.IndexFunc(t.candidates, func(c candidate) bool { return c.reason != ReasonOwnPod })
	if i < 0 {
		return Step{}, false
	}
	zones := append([]*domain{t.zone}, in.zones...)
	j := slices.IndexFunc(zones, func(zone *domain) bool { return in.config.fallsThrough(zone.svc) })
	if j < 0 {
		return Step{}, false
	}
	name := zones[j].serviceName(t.candidates[i].pod, t.candidates[i].Ref)
	return Step{kind: searched, Name: name, Reason: ReasonSearch, domain: zones[j]}, fitsMessage(name)
}

// byTranslatedName returns a Service's step under its translated name. It returns the step as it
// is if the Service has no such name, or if that name means something else here.
func (r *Resolver) byTranslatedName(s Step) Step {
	if s.Service.HostLabel == "" {
		return s
	}
	twin := kubename.Ref{Namespace: r.config.Inside.Namespace, Name: s.Service.HostLabel}
	translated := r.locate(r.hostDomain.serviceName(s.subdomain, twin))
	if !translated.translated || translated.Service.Ref != s.Service.Ref {
		return s
	}
	translated.Reason = s.Reason
	return translated
}

// avoidingRules prefers a Service's translated name where a rule gives its own another meaning.
func (r *Resolver) avoidingRules(s Step) Step {
	if rule, _ := r.maps.match(s.Name); rule != nil {
		return r.byTranslatedName(s)
	}
	return s
}
