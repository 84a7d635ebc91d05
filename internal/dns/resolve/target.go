package resolve

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// target is an alias's externalName, read as a pod in the alias's namespace would read it.
type target struct {
	name  string
	alias vcluster.Origin
	// candidates are what the name may mean, the likeliest first.
	candidates []candidate
	// internal says that the target dangles if no candidate exists. Otherwise it is an outside name.
	internal bool
	// zone is the one to write the candidates' names in.
	zone *domain
}

// candidate is a Service, or a pod of one.
type candidate struct {
	kubename.Ref
	pod    string
	reason Reason
}

// isTranslated reports whether the candidate is the name of a host Service, and not of a virtual one.
func (c candidate) isTranslated() bool { return c.reason == ReasonHostName }

// targetOf returns the step that a target of the Service at from leads to.
func (r *Resolver) targetOf(from Step, name string, absolute bool) Step {
	if !absolute && isAddress(name) {
		return missingStep("", from.domain, ReasonAddress)
	}
	if !fitsMessage(name) {
		return missingStep("", from.domain, ReasonTooLong)
	}
	step := r.side.readTarget(from, name, absolute)
	if !fitsMessage(step.Name) {
		return missingStep("", step.domain, ReasonTooLong)
	}
	return step
}

func (r *Resolver) parseTarget(name string, absolute bool, alias vcluster.Origin, inUse *domain) target {
	d, labels := r.domains.cutServiceSuffix(name)
	t := target{name: name, alias: alias, internal: d != nil, zone: r.zoneFor(d, inUse)}
	if d == nil && absolute {
		return t
	}
	if d == nil {
		labels = strings.TrimSuffix(name, ".")
		if before, ok := strings.CutSuffix(labels, ".svc"); ok && strings.Count(before, ".") < 3 {
			labels, t.internal = before, true
		}
	}
	t.candidates = slices.DeleteFunc(candidates(labels, alias.Virtual.Namespace, t.internal), func(c candidate) bool {
		switch {
		case d == nil:
			// An alias named files with the target files means an outside name, and not itself.
			return !t.internal && c.pod == "" && c.Ref == alias.Virtual
		case c.isTranslated():
			return !d.host
		}
		return !d.virtual
	})
	return t
}

// candidates is the table "Reading a target" of the plugin's README.
func candidates(labels, ownNamespace string, internal bool) []candidate {
	rest, last := cutLast(labels)
	first, middle := cutLast(rest)
	own := kubename.Ref{Namespace: ownNamespace, Name: last}
	named := kubename.Ref{Namespace: last, Name: middle}
	switch {
	case middle == "":
		return []candidate{{own, "", ReasonOwnNamespace}}
	case first == "" && internal:
		return []candidate{{named, "", ReasonService}, {named, "", ReasonHostName}, {own, middle, ReasonOwnPod}}
	case first == "":
		return []candidate{{own, middle, ReasonOwnPod}, {named, "", ReasonService}}
	case strings.Contains(first, "."):
		return nil
	case internal:
		return []candidate{{named, first, ReasonPod}, {named, first, ReasonHostName}}
	}
	return []candidate{{named, first, ReasonPod}}
}

// likeliest returns the virtual name that an internal target would have if it existed.
func (t target) likeliest() (candidate, bool) {
	if len(t.candidates) == 0 || t.candidates[0].isTranslated() {
		return candidate{}, false
	}
	return t.candidates[0], true
}

// zoneFor returns the first of these domains that is a forward zone, or else the primary zone.
func (r *Resolver) zoneFor(preferred ...*domain) *domain {
	for _, d := range preferred {
		if d != nil && d.zone && !d.reverse {
			return d
		}
	}
	return r.primary
}

// exists reports whether a candidate's Service was found and has the candidate's pod.
func (r *Resolver) exists(service *index.Service, pod string) bool {
	return service != nil && (pod == "" || r.hasPod(service, pod))
}

// isAddress reports whether a target is an IPv4 address. The API server refuses IPv6 ones.
func isAddress(target string) bool {
	if strings.TrimRight(target, "0123456789.") != "" {
		return false
	}
	_, err := netip.ParseAddr(strings.TrimSuffix(target, "."))
	return err == nil
}

// isInternal reports whether an alias's target is written as the name of a Service, with svc in it.
func (r *Resolver) isInternal(alias *index.Service) bool {
	return r.parseTarget(alias.Target, alias.Absolute, vcluster.Origin{}, nil).internal
}
