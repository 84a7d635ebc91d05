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

func (s hostSide) synthesizesIn(namespace string, _ *domain) bool {
	_, ok := s.config.Expose[namespace]
	return ok
}

func (s hostSide) synthesize(n node, ref kubename.Ref) node {
	if twin := s.exposedTwin(ref); twin != nil && n.subdomain == "" {
		n.kind, n.service, n.synthesized, n.reason = exposed, twin, true, ReasonExpose
	}
	return n
}

// exposedTwin returns the host Service that an exposed virtual name leads to, or nil.
func (r *Resolver) exposedTwin(ref kubename.Ref) *index.Service {
	vc, ok := r.config.Expose[ref.Namespace]
	if !ok || r.service(ref) != nil {
		return nil
	}
	return r.twin(vc, ref)
}

// twin returns the host Service that stands for a virtual one, or nil.
func (r *Resolver) twin(vc vcluster.ID, virtual kubename.Ref) *index.Service {
	if virtual != vcluster.APIService() {
		if r.consulted != nil {
			r.consult(vc.HostService(virtual))
		}
		return r.index.Twin(vcluster.Origin{VCluster: vc, Virtual: virtual})
	}
	if service := r.service(vc.HostService(virtual)); service != nil && service.Origin == nil {
		return service
	}
	return nil
}

// twinByHostName returns a host Service only if it stands for a Service of this vCluster.
func (r *Resolver) twinByHostName(vc vcluster.ID, host kubename.Ref) *index.Service {
	if host == vc.HostService(vcluster.APIService()) {
		return r.twin(vc, vcluster.APIService())
	}
	if service := r.service(host); service != nil && service.Origin != nil && service.Origin.VCluster == vc {
		return service
	}
	return nil
}

func (s hostSide) origin(alias *index.Service) (vcluster.Origin, bool) {
	if alias.Origin == nil {
		return vcluster.Origin{}, false
	}
	return *alias.Origin, true
}

func (s hostSide) find(vc vcluster.ID, c candidate) *index.Service {
	if c.hostName {
		return s.twinByHostName(vc, c.Ref)
	}
	return s.twin(vc, c.Ref)
}

func (s hostSide) findInVCluster(vc vcluster.ID, c candidate, d *domain) (node, bool) {
	if twin := s.find(vc, c); s.exists(twin, c.pod) {
		return serviceNode(twin, c.pod, d, c.reason), true
	}
	return node{}, false
}

func (s hostSide) findOnHost(vc vcluster.ID, c candidate, d *domain) (node, bool) {
	allowed := s.config.AllowHost[Allowance{vc, c.Namespace}] || s.config.AllowHost[Allowance{Namespace: c.Namespace}]
	if !allowed || s.twin(vc, c.Ref) != nil {
		return node{}, false
	}
	if !s.watches(c.Namespace) {
		// Only the next plugins know, so example.org is not guessed to be the pod of a Service org.
		n := node{kind: unwatched, name: d.serviceName(c.pod, c.Ref), domain: d, reason: ReasonAllowHost}
		return n, c.reason != ReasonOwnPod
	}
	if s.index.Unread(c.Namespace) {
		return node{kind: unsynced, domain: d, reason: ReasonUnsynced}, c.reason != ReasonOwnPod
	}
	if service := s.service(c.Ref); s.exists(service, c.pod) {
		return serviceNode(service, c.pod, d, ReasonAllowHost), true
	}
	return node{}, false
}

// danglingNode names the twin that the target would have. A client may ask for that name by itself,
// so it is left out if it would lead to anything but that twin.
func (s hostSide) danglingNode(vc vcluster.ID, t *target, d *domain) node {
	if t.count == 0 || t.candidates[0].hostName {
		return unnamedNode(d, ReasonMissing)
	}
	c := t.candidates[0]
	host := vc.HostService(c.Ref)
	holder := s.service(host)
	if holder == nil {
		holder = s.exposedTwin(host)
	}
	if holder != nil && holder != s.twin(vc, c.Ref) {
		return unnamedNode(d, ReasonMissing)
	}
	return node{kind: missing, name: d.serviceName(c.pod, host), domain: d, reason: ReasonMissing}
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
			n := r.locateOnSearchPath(alias)
			foreign := n.kind == exposed && r.twinByHostName(alias.Origin.VCluster, n.service.Ref) == nil
			if foreign && !yield(alias, n.service) {
				return
			}
		}
	}
}

// locateOnSearchPath reads a target as a host pod in some other namespace would.
func (r *Resolver) locateOnSearchPath(alias *index.Service) node {
	if !alias.Absolute {
		for _, suffix := range [...]string{r.hostDomain.svc, r.hostDomain.name} {
			if n := r.locate(prefix(strings.TrimSuffix(alias.Target, "."), suffix)); n.kind == exposed {
				return n
			}
		}
	}
	return r.locate(alias.Target)
}
