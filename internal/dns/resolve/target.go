package resolve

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
	reason   Reason
	// written is the full name as the target spells it, if it does. It saves composing it again.
	written string
}

// target is an alias's externalName, read as a pod in the alias's namespace would read it.
type target struct {
	name       string
	candidates [3]candidate
	count      int
	// domain is the one that the target ends in, if any.
	domain *domain
	// internal says that the target dangles if no candidate exists. Otherwise it is an outside name.
	internal bool
}

func (t *target) add(c candidate) {
	// Host names are read under the host's domain only, and virtual names under a virtual one.
	if d := t.domain; d == nil || c.hostName && d.host || !c.hostName && d.virtual {
		t.candidates[t.count] = c
		t.count++
	}
}

// read fills in t for an alias in the namespace own.
func (t *target) read(alias *index.Service, own string, known domains) {
	t.name = alias.Target
	labels, written := strings.TrimSuffix(t.name, "."), ""
	for _, d := range known {
		if before, ok := cutDomain(t.name, d.svc); ok && before != "" && !d.reverse {
			labels, written, t.domain, t.internal = before, t.name, d, true
			break
		}
	}
	if t.domain == nil {
		if alias.Absolute {
			return
		}
		if before, ok := strings.CutSuffix(labels, ".svc"); ok && strings.Count(before, ".") < 3 {
			labels, t.internal = before, true
		}
	}

	labels, last := cutLast(labels)
	first, middle := cutLast(labels)
	ref := kubename.Ref{Namespace: last, Name: middle}
	ownPod := candidate{Ref: kubename.Ref{Namespace: own, Name: last}, pod: middle, reason: ReasonOwnPod}
	switch {
	case middle == "":
		t.internal = true
		t.add(candidate{Ref: ownPod.Ref, reason: ReasonOwnNamespace})
	case first == "" && t.internal:
		t.add(candidate{Ref: ref, reason: ReasonService, written: written})
		t.add(candidate{Ref: ref, hostName: true, reason: ReasonHostName})
		t.add(ownPod)
	case first == "":
		t.add(ownPod)
		t.add(candidate{Ref: ref, reason: ReasonService})
	case !strings.Contains(first, "."):
		t.add(candidate{Ref: ref, pod: first, reason: ReasonPod, written: written})
		if t.internal {
			t.add(candidate{Ref: ref, pod: first, hostName: true, reason: ReasonHostName})
		}
	}
}

// resolveTarget finds where the alias of a vCluster leads: to the first candidate that exists.
func (r *Resolver) resolveTarget(alias *index.Service, origin vcluster.Origin, from *domain) node {
	if !fitsMessage(alias.Target) {
		return unnamedNode(from, ReasonTooLong)
	}
	var t target
	t.read(alias, origin.Virtual.Namespace, r.domains)
	d := r.zoneFor(t.domain, from)
	for _, c := range t.candidates[:t.count] {
		if n, ok := r.side.findInVCluster(origin.VCluster, c, d); ok {
			return n
		}
	}
	return r.resolveAbsent(origin.VCluster, t, d)
}

func (r *Resolver) resolveAbsent(vc vcluster.ID, t target, d *domain) node {
	for _, c := range t.candidates[:t.count] {
		if n, ok := r.side.findOnHost(vc, c, d); ok {
			return n
		}
	}
	if !t.internal {
		return r.locate(t.name)
	}
	n := r.side.danglingNode(vc, &t, d)
	if !fitsMessage(n.name) {
		return unnamedNode(d, ReasonTooLong)
	}
	return n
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
