package resolve

import (
	"iter"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// hostSide reads a twin's target among the twins of its own vCluster, and writes host names.
type hostSide struct{ *Resolver }

func (s hostSide) addsTo(namespace string, _ *domain) bool {
	_, ok := s.config.Expose[namespace]
	return ok
}

func (s hostSide) added(at place, ref kubename.Ref) place {
	if twin := s.exposedTwin(ref); twin != nil && at.beneath == "" {
		at.kind, at.service, at.ours, at.reason = exposed, twin, true, ReasonExpose
	}
	return at
}

// exposedTwin returns the host Service that an exposed virtual name leads to, or nil.
func (r *Resolver) exposedTwin(ref kubename.Ref) *index.Service {
	vc, ok := r.config.Expose[ref.Namespace]
	if !ok || r.index.Service(ref) != nil {
		return nil
	}
	return r.twin(vc, ref)
}

// twin returns the host Service that stands for a virtual one, or nil.
func (r *Resolver) twin(vc vcluster.ID, virtual kubename.Ref) *index.Service {
	if virtual != vcluster.APIService() {
		return r.index.Twin(vcluster.Origin{VCluster: vc, Virtual: virtual})
	}
	if service := r.index.Service(vc.HostService(virtual)); service != nil && service.Origin == nil {
		return service
	}
	return nil
}

// twinByHostName returns a host Service only if it stands for a Service of this vCluster.
func (r *Resolver) twinByHostName(vc vcluster.ID, host kubename.Ref) *index.Service {
	if host == vc.HostService(vcluster.APIService()) {
		return r.twin(vc, vcluster.APIService())
	}
	if service := r.index.Service(host); service != nil && service.Origin != nil && service.Origin.VCluster == vc {
		return service
	}
	return nil
}

func (s hostSide) home(alias *index.Service) (vcluster.Origin, bool) {
	if alias.Origin == nil {
		return vcluster.Origin{}, false
	}
	return *alias.Origin, true
}

func (s hostSide) find(vc vcluster.ID, read reading) *index.Service {
	if read.hostName {
		return s.twinByHostName(vc, read.Ref)
	}
	return s.twin(vc, read.Ref)
}

func (s hostSide) reach(vc vcluster.ID, read reading, d *domain) (place, bool) {
	if twin := s.find(vc, read); s.exists(twin, read.pod) {
		return servicePlace(twin, read.pod, d, read.reason), true
	}
	return place{}, false
}

func (s hostSide) reachAcross(vc vcluster.ID, read reading, d *domain) (place, bool) {
	allowed := s.config.AllowHost[Allowance{vc, read.Namespace}] || s.config.AllowHost[Allowance{Namespace: read.Namespace}]
	if !allowed || s.twin(vc, read.Ref) != nil {
		return place{}, false
	}
	if !s.watches(read.Namespace) {
		// Only the next plugins know, so example.org is not guessed to be the pod of a Service org.
		at := place{kind: unwatched, name: d.serviceName(read.pod, read.Ref), domain: d, reason: ReasonAllowHost}
		return at, read.reason != ReasonOwnPod
	}
	if service := s.index.Service(read.Ref); s.exists(service, read.pod) {
		return servicePlace(service, read.pod, d, ReasonAllowHost), true
	}
	return place{}, false
}

// dangle names the twin that the target would have. A client may ask for that name by itself,
// so it is left out if it would lead to anything but that twin.
func (s hostSide) dangle(vc vcluster.ID, t *target, d *domain) place {
	if t.count == 0 || t.readings[0].hostName {
		return nowhere(d, ReasonMissing)
	}
	read := t.readings[0]
	host := vc.HostService(read.Ref)
	holder := s.index.Service(host)
	if holder == nil {
		holder = s.exposedTwin(host)
	}
	if holder != nil && holder != s.twin(vc, read.Ref) {
		return nowhere(d, ReasonMissing)
	}
	return place{kind: missing, name: d.serviceName(read.pod, host), domain: d, reason: ReasonMissing}
}

// ForeignAliases yields each twin alias whose target, resolved on the host as it is written,
// leads through expose to another vCluster. With it comes the Service that it leads to.
func (r *Resolver) ForeignAliases() iter.Seq2[*index.Service, *index.Service] {
	return func(yield func(alias, reached *index.Service) bool) {
		if len(r.config.Expose) == 0 {
			return
		}
		for alias := range r.index.Services() {
			if !alias.IsAlias() || alias.Origin == nil {
				continue
			}
			at := r.locateOnSearchPath(alias)
			foreign := at.kind == exposed && r.twinByHostName(alias.Origin.VCluster, at.service.Ref) == nil
			if foreign && !yield(alias, at.service) {
				return
			}
		}
	}
}

// locateOnSearchPath reads a target as a host pod in some other namespace would.
func (r *Resolver) locateOnSearchPath(alias *index.Service) place {
	if !alias.Absolute {
		for _, suffix := range [...]string{r.hostDomain.svc, r.hostDomain.name} {
			if at := r.locate(prefix(strings.TrimSuffix(alias.Target, "."), suffix)); at.kind == exposed {
				return at
			}
		}
	}
	return r.locate(alias.Target)
}
