package previous

import (
	"net/netip"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// candidate is one thing that an alias's target may mean: a Service, or a pod of one.
type candidate struct {
	kubename.Ref
	pod string
	// hostName says that Ref is the name of a host Service, and not of a virtual one.
	hostName bool
	// spelled says that the target is this very name in full, which saves composing it again.
	spelled bool
	reason  Reason
}

// target is an alias's externalName, read as a pod in the alias's namespace would read it.
type target struct {
	name       string
	alias      vcluster.Origin
	candidates [3]candidate
	count      int
	// domain is the one that the target ends in, if any, and zone the one to write names in.
	domain, zone *domain
	// internal says that the target dangles if no candidate exists. Otherwise it is an outside name.
	internal bool
}

// readTarget moves n from the alias of a vCluster to the first candidate of its target that exists.
func (r *Resolver) readTarget(n *node, alias *index.Service) {
	if !fitsMessage(alias.Target) {
		n.setUnnamed(ReasonTooLong)
		return
	}
	t := target{name: alias.Target, alias: vcluster.Origin{VCluster: r.config.Inside, Virtual: alias.Ref}}
	if r.onHost {
		t.alias = *alias.Origin
	}
	t.parse(alias.Absolute, r.domains)
	t.zone = r.zoneFor(t.domain, n.domain)
	for i := range t.count {
		if r.onHost && r.findTwin(n, &t, &t.candidates[i]) || !r.onHost && r.findVirtual(n, &t, &t.candidates[i]) {
			return
		}
	}
	r.readAbsentTarget(n, &t)
}

// readAbsentTarget is for a target that names nothing in the vCluster.
func (r *Resolver) readAbsentTarget(n *node, t *target) {
	for i := range t.count {
		if r.onHost && r.findAllowed(n, t, &t.candidates[i]) || !r.onHost && r.findMappedPod(n, t, &t.candidates[i]) {
			return
		}
	}
	switch {
	case !t.internal:
		if r.locate(n, t.name); !r.onHost && n.kind == outside {
			r.searchNextPlugins(n, t)
		}
	case r.onHost:
		r.nameAbsentTwin(n, t)
	default:
		r.nameAbsentVirtual(n, t)
	}
	if !fitsMessage(n.name) {
		n.setUnnamed(ReasonTooLong)
	}
}

// parse fills in the candidates, the likeliest first.
func (t *target) parse(absolute bool, known domains) {
	labels := strings.TrimSuffix(t.name, ".")
	for _, d := range known {
		if before, ok := cutDomain(t.name, d.svc); ok && before != "" && !d.reverse {
			labels, t.domain, t.internal = before, d, true
			break
		}
	}
	spelled := t.domain != nil
	if !spelled {
		if absolute {
			return
		}
		if before, ok := strings.CutSuffix(labels, ".svc"); ok && strings.Count(before, ".") < 3 {
			labels, t.internal = before, true
		}
	}

	labels, last := cutLast(labels)
	first, middle := cutLast(labels)
	own := t.alias.Virtual.Namespace
	switch {
	case middle == "":
		t.add("", last, own, ReasonOwnNamespace, false)
	case first == "" && t.internal:
		t.add("", middle, last, ReasonService, spelled)
		t.add("", middle, last, ReasonHostName, false)
		t.add(middle, last, own, ReasonOwnPod, false)
	case first == "":
		t.add(middle, last, own, ReasonOwnPod, false)
		t.add("", middle, last, ReasonService, false)
	case !strings.Contains(first, "."):
		t.add(first, middle, last, ReasonPod, spelled)
		if t.internal {
			t.add(first, middle, last, ReasonHostName, false)
		}
	}
}

func (t *target) add(pod, name, namespace string, reason Reason, spelled bool) {
	ref, hostName := kubename.Ref{Namespace: namespace, Name: name}, reason == ReasonHostName
	// The alias files with the target files means an outside name, not itself.
	if !t.internal && pod == "" && ref == t.alias.Virtual {
		return
	}
	// Host names are read under the host's domain only, and virtual names under a virtual one.
	if d := t.domain; d == nil || hostName && d.host || !hostName && d.virtual {
		t.candidates[t.count] = candidate{Ref: ref, pod: pod, hostName: hostName, spelled: spelled, reason: reason}
		t.count++
	}
}

// locateTarget moves n to a target that is a full name as it stands.
func (r *Resolver) locateTarget(n *node, name string) {
	switch {
	case name == "":
		n.setUnnamed(ReasonMissing)
	case !fitsMessage(name):
		n.setUnnamed(ReasonTooLong)
	default:
		r.locate(n, name)
	}
}

// zoneFor picks the zone to write a name in: the one it was spelled with, else the one in use.
func (r *Resolver) zoneFor(spelled, inUse *domain) *domain {
	for _, d := range [...]*domain{spelled, inUse} {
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
	if len(target) < 2 || target[len(target)-2] > '9' {
		return false
	}
	_, err := netip.ParseAddr(target[:len(target)-1])
	return err == nil
}
