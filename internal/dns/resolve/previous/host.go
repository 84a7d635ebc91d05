package previous

import (
	"iter"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// On the host, a twin's target is read among the twins of its own vCluster, and host names are
// written. Each find function moves n to a candidate if it reports true.

func (r *Resolver) findTwin(n *node, t *target, c *candidate) bool {
	var twin *index.Service
	if c.hostName {
		twin = r.twinByHostName(t.alias.VCluster, c.Ref)
	} else {
		twin = r.twin(t.alias.VCluster, c.Ref)
	}
	if !r.exists(twin, c.pod) {
		return false
	}
	n.setService(twin, c.pod, t.zone, c.reason)
	return true
}

// findAllowed finds a host Service that allow_host opens to the vCluster.
func (r *Resolver) findAllowed(n *node, t *target, c *candidate) bool {
	vc := t.alias.VCluster
	allowed := r.config.AllowHost[Allowance{vc, c.Namespace}] || r.config.AllowHost[Allowance{Namespace: c.Namespace}]
	switch {
	case !allowed || r.twin(vc, c.Ref) != nil:
		return false
	case !r.watches(c.Namespace):
		*n = node{kind: unwatched, name: t.zone.serviceName(c.pod, c.Ref), domain: t.zone, reason: ReasonAllowHost}
	case r.unread(c.Namespace):
		*n = node{kind: unsynced, domain: t.zone, reason: ReasonUnsynced}
	default:
		service := r.service(c.Ref)
		if !r.exists(service, c.pod) {
			return false
		}
		n.setService(service, c.pod, t.zone, ReasonAllowHost)
		return true
	}
	// The index cannot tell, so example.org is not guessed to be the pod of a Service org.
	return c.reason != ReasonOwnPod
}

// nameAbsentTwin names the twin that the target would have. A client may ask for that name by
// itself, so it is left out if it would lead to anything but that twin.
func (r *Resolver) nameAbsentTwin(n *node, t *target) {
	*n = node{kind: missing, domain: t.zone, reason: ReasonMissing}
	c := &t.candidates[0]
	if t.count == 0 || c.hostName {
		return
	}
	host := t.alias.VCluster.HostService(c.Ref)
	holder := r.service(host)
	if holder == nil {
		holder = r.exposedTwin(host)
	}
	if holder == nil || holder == r.twin(t.alias.VCluster, c.Ref) {
		n.name = t.zone.serviceName(c.pod, host)
	}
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
			var n node
			r.locateOnSearchPath(&n, alias)
			foreign := n.kind == exposed && r.twinByHostName(alias.Origin.VCluster, n.service.Ref) == nil
			if foreign && !yield(alias, n.service) {
				return
			}
		}
	}
}

// locateOnSearchPath reads a target as a host pod in some other namespace would.
func (r *Resolver) locateOnSearchPath(n *node, alias *index.Service) {
	if !alias.Absolute {
		for _, suffix := range [...]string{r.hostDomain.svc, r.hostDomain.name} {
			if r.locate(n, prefix(strings.TrimSuffix(alias.Target, "."), suffix)); n.kind == exposed {
				return
			}
		}
	}
	r.locate(n, alias.Target)
}
