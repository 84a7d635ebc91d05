package resolve

import (
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// insideSide reads host names and map rules as well as virtual names, and writes virtual names.
type insideSide struct{ *Resolver }

func (s insideSide) addsTo(namespace string, d *domain) bool {
	return d.host && namespace == s.config.Inside.Namespace
}

func (s insideSide) added(at place, ref kubename.Ref) place {
	if service := s.index.ByHostLabel(ref.Name); service != nil {
		at.kind, at.service, at.ours, at.byHostName, at.reason = atService, service, true, true, ReasonHostName
	}
	return at
}

func (s insideSide) home(alias *index.Service) (vcluster.Origin, bool) {
	return vcluster.Origin{VCluster: s.config.Inside, Virtual: alias.Ref}, true
}

func (s insideSide) reach(vc vcluster.ID, read reading, d *domain) (place, bool) {
	var service *index.Service
	if !read.hostName {
		service = s.index.Service(read.Ref)
	} else if read.Namespace == vc.Namespace {
		service = s.index.ByHostLabel(read.Name)
	}
	exists := s.exists(service, read.pod)

	// A rule that covers far more than this Service does not make every guess at a short target true.
	if at, ok := s.mappedReading(read, d); ok {
		return at, exists || read.pod == "" && countLabels(at.beneath) <= 1
	}
	if !exists {
		return place{}, false
	}
	at := place{kind: atService, name: read.written, domain: d, service: service, beneath: read.pod, reason: read.reason}
	if at.name == "" {
		at.name = d.serviceName(read.pod, service.Ref)
	}
	if read.hostName && s.maps.covers(at.name) {
		s.showHostName(&at)
	}
	return at, true
}

// reachAcross takes a pod beneath a mapped Service on trust, since only the host knows of it.
func (s insideSide) reachAcross(_ vcluster.ID, read reading, d *domain) (place, bool) {
	at, ok := s.mappedReading(read, d)
	// In a mapped namespace, example.org must not become the pod example of a Service org.
	labels := 2
	if read.reason == ReasonOwnPod {
		labels = 1
	}
	return at, ok && read.pod != "" && countLabels(at.beneath) <= labels
}

func (s insideSide) mappedReading(read reading, d *domain) (place, bool) {
	if s.maps.empty() {
		return place{}, false
	}
	if read.hostName {
		d = s.hostDomain
	}
	name := d.serviceName(read.pod, read.Ref)
	rule, beneath := s.maps.match(name)
	return mappedPlace(name, d, rule, beneath), rule != nil
}

func (s insideSide) dangle(_ vcluster.ID, t *target, d *domain) place {
	name := t.name
	if t.count > 0 && !t.readings[0].hostName {
		name = d.serviceName(t.readings[0].pod, t.readings[0].Ref)
	}
	at := s.locate(name)
	// The name is a pod that is not there, or reads as a port and a protocol: neither is a target.
	if at.kind == atService {
		return place{kind: missing, name: name, domain: at.domain, reason: ReasonMissing}
	}
	return at
}

// showHostName rewrites a Service's place with its host name, unless that means something else.
func (r *Resolver) showHostName(at *place) bool {
	if at.service.HostLabel == "" {
		return false
	}
	host := kubename.Ref{Namespace: r.config.Inside.Namespace, Name: at.service.HostLabel}
	shown := r.locate(r.hostDomain.serviceName(at.beneath, host))
	if !shown.byHostName || shown.service.Ref != at.service.Ref {
		return false
	}
	shown.reason = at.reason
	*at = shown
	return true
}

// hasAddressName reports whether a place is a Service or one of its pods, and not an SRV name.
func (r *Resolver) hasAddressName(at *place) bool {
	return at.beneath == "" || countLabels(at.beneath) == 1 && r.hasPod(at.service, at.beneath)
}
