package resolve

import (
	"iter"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// host is the side of the host cluster. It reads a twin's target among the twins of the same
// vCluster, and it writes translated names.
type host struct{ *Resolver }

func (host) isVirtual(service *index.Service) bool { return service.Origin != nil }

// confined is true, because another plugin could lead a twin out of its vCluster.
func (host) confined() bool { return true }

// addsNames is true of the namespaces that expose lists.
func (h host) addsNames(namespace string, _ *domain) bool {
	_, ok := h.config.Expose[namespace]
	return ok
}

func (h host) addedName(name Step, ref kubename.Ref) (Step, bool) {
	name.kind, name.Reason, name.Service = exposed, ReasonExpose, h.exposedTwin(ref)
	if name.Service == nil || name.subdomain == "" {
		return name, name.Service != nil
	}
	onTwin := serviceStep(name.Service, name.subdomain, h.hostDomain, ReasonTwin)
	return name, fitsMessage(onTwin.Name) && query{Resolver: h.Resolver}.serviceRecords(onTwin).Outcome != NoName
}

func (h host) readTarget(from Step, name string, absolute bool) Step {
	if !h.isVirtual(from.Service) {
		return h.locate(name) // The target of a host's own alias is a full name, as it is to stock.
	}
	t := h.parseTarget(name, absolute, *from.Service.Origin, from.domain)
	for _, c := range t.candidates {
		if twin := h.findTwin(t.alias.VCluster, c); h.exists(twin, c.pod) {
			return serviceStep(twin, c.pod, t.zone, c.reason)
		}
	}
	for _, c := range t.candidates {
		if step, ok := h.findAllowed(t, c); ok {
			return step
		}
	}
	if t.internal {
		return missingStep(h.absentTwinName(t), t.zone, ReasonMissing)
	}
	return h.locate(t.name)
}

func (h host) findTwin(vc vcluster.ID, c candidate) *index.Service {
	if c.isTranslated() {
		return h.twinByTranslatedName(vc, c.Ref)
	}
	return h.twin(vc, c.Ref)
}

// findAllowed returns a host Service that allow_host opens to the alias's vCluster.
func (h host) findAllowed(t target, c candidate) (Step, bool) {
	vc := t.alias.VCluster
	allowed := h.config.AllowHost[Allowance{vc, c.Namespace}] || h.config.AllowHost[Allowance{Namespace: c.Namespace}]
	// Where the index cannot tell, example.org is not guessed to be the pod of a Service "org".
	plausible := c.reason != ReasonOwnPod
	switch {
	case !allowed || h.twin(vc, c.Ref) != nil:
		return Step{}, false
	case !h.watches(c.Namespace):
		return Step{kind: unwatched, Name: t.zone.serviceName(c.pod, c.Ref), Reason: ReasonAllowHost, domain: t.zone}, plausible
	case h.unread(c.Namespace):
		return Step{kind: unsynced, Reason: ReasonUnsynced, domain: t.zone}, plausible
	}
	service := h.services.Service(c.Ref)
	if !h.exists(service, c.pod) {
		return Step{}, false
	}
	return serviceStep(service, c.pod, t.zone, ReasonAllowHost), true
}

// absentTwinName returns the translated name that a missing target would have. A client may ask
// for that name by itself, so there is none if it would lead to anything but the target's twin.
func (h host) absentTwinName(t target) string {
	c, ok := t.likeliest()
	if !ok {
		return ""
	}
	translated := t.alias.VCluster.HostService(c.Ref)
	holder := h.services.Service(translated)
	if holder == nil {
		holder = h.exposedTwin(translated)
	}
	if holder != nil && holder != h.twin(t.alias.VCluster, c.Ref) {
		return ""
	}
	return t.zone.serviceName(c.pod, translated)
}

// exposedTwin returns the host Service that an exposed virtual name leads to, or nil.
func (h host) exposedTwin(ref kubename.Ref) *index.Service {
	vc, ok := h.config.Expose[ref.Namespace]
	if !ok || h.services.Service(ref) != nil {
		return nil
	}
	return h.twin(vc, ref)
}

// twin returns the host Service that stands for a virtual one, or nil.
func (h host) twin(vc vcluster.ID, virtual kubename.Ref) *index.Service {
	if virtual != vcluster.APIService() {
		return h.services.Twin(vcluster.Origin{VCluster: vc, Virtual: virtual})
	}
	if service := h.services.Service(vc.HostService(virtual)); service != nil && service.Origin == nil {
		return service
	}
	return nil
}

// twinByTranslatedName returns a host Service only if it stands for a Service of this vCluster.
func (h host) twinByTranslatedName(vc vcluster.ID, ref kubename.Ref) *index.Service {
	if ref == vc.HostService(vcluster.APIService()) {
		return h.twin(vc, vcluster.APIService())
	}
	if service := h.services.Service(ref); service != nil && service.Origin != nil && service.Origin.VCluster == vc {
		return service
	}
	return nil
}

// ForeignAliases yields each twin alias whose target, resolved on the host as it is written,
// leads through expose to another vCluster. With it comes the Service that it leads to.
func (r *Resolver) ForeignAliases() iter.Seq2[*index.Service, *index.Service] {
	h := host{r}
	return func(yield func(alias, reached *index.Service) bool) {
		if len(r.config.Expose) == 0 {
			return
		}
		for alias := range r.index.Services() {
			if !alias.IsAlias() || alias.Origin == nil {
				continue
			}
			reached := h.exposedTarget(alias)
			foreign := reached != nil && h.twinByTranslatedName(alias.Origin.VCluster, reached.Ref) == nil
			if foreign && !yield(alias, reached) {
				return
			}
		}
	}
}

// exposedTarget returns the exposed twin, if any, that a pod on the host reaches by an alias's target.
func (h host) exposedTarget(alias *index.Service) *index.Service {
	names := []string{alias.Target}
	if !alias.Absolute {
		labels := strings.TrimSuffix(alias.Target, ".")
		names = []string{prefix(labels, h.hostDomain.svc), prefix(labels, h.hostDomain.name), alias.Target}
	}
	for _, name := range names {
		if step := h.locate(name); step.kind == exposed {
			return step.Service
		}
	}
	return nil
}
