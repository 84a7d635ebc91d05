package endpointsync

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// mappings is one version of the config, indexed by target.
type mappings struct {
	config.Config
	names     plan.Names
	replicas  map[kubename.Ref]config.Mapping
	twins     map[kubename.Ref]config.Mapping
	published map[kubename.Ref]config.HostMapping
}

func indexMappings(c config.Config, options Options) *mappings {
	m := &mappings{
		Config: c, names: plan.NewNames(options.HostDomain, c.Mappings),
		replicas: map[kubename.Ref]config.Mapping{}, twins: map[kubename.Ref]config.Mapping{}, published: map[kubename.Ref]config.HostMapping{},
	}
	for _, mapping := range c.Mappings {
		m.replicas[mapping.To] = mapping
		if mapping.Routable {
			m.twins[options.VCluster.HostService(mapping.To)] = mapping
		}
	}
	for _, mapping := range c.ToHost {
		m.published[mapping.To] = mapping
	}
	return m
}

// unknown is the verdict on a mapping that needs a cache which is not synced.
func unknown(have plan.Objects, state cache.State) verdict {
	if state.Forbidden == "" {
		return verdict{Plan: plan.Plan{Waiting: true}, mapped: true}
	}
	return verdict{Plan: plan.Unreadable(have, state.Forbidden), mapped: true}
}

// planVirtual gathers from the caches what decides a name in the vCluster.
func (s *session) planVirtual(a attempt) verdict {
	all := s.mappings.Load()
	m, mapped := all.replicas[a.name]
	switch {
	case !a.state.Synced, all.Mappings == nil:
		return verdict{Plan: plan.Plan{Waiting: true}, mapped: mapped}
	case !mapped:
		return verdict{Plan: plan.Prune(a.have)}
	}
	source, state := s.host.Source(m.From, func(service *corev1.Service) bool { return plan.CopiesBackends(m, service) })
	if !state.Synced {
		return unknown(a.have, state)
	}
	return verdict{mapped: true, Plan: plan.Replica(plan.Input{
		Mapping: m, Source: source, Have: a.have, Names: all.names, Refusal: a.refusal, AskAgain: a.askAgain,
		Holder: s.virtual.Holder(a.name, plan.Addresses(source.Service)),
	})}
}

// planHost does the same for a name in the vCluster's host namespace.
func (s *session) planHost(a attempt) verdict {
	all, home := s.mappings.Load(), s.host.Home()
	published, isPublished := all.published[a.name]
	routable, isTwin := all.twins[a.name]
	if !isPublished && s.host.Chains != nil {
		s.host.Chains.Forget(a.name)
	}
	switch {
	case !isPublished && !isTwin:
		if !a.state.Synced || !all.prunes(a.have.Service) {
			return verdict{}
		}
		return verdict{Plan: plan.Prune(a.have)}
	case !a.state.Synced:
		return unknown(a.have, a.state)
	}

	in := plan.HostInput{VCluster: s.options.VCluster, Have: a.have, ControlPlane: home.Service(kubename.Ref(s.options.VCluster))}
	if isPublished {
		twin, why := s.host.Chains.Follow(a.name, published.From)
		if why == "" {
			in.Source = home.Objects(twin)
			if service := in.Source.Service; service == nil || service.Spec.Type == corev1.ServiceTypeExternalName {
				return unknown(a.have, cache.State{}) // it has just changed, and will be followed again
			}
		}
		return verdict{Plan: plan.Published(published, in, why), mapped: true}
	}
	var state cache.State
	if in.Source, state = s.host.Source(routable.From, func(*corev1.Service) bool { return true }); !state.Synced {
		return unknown(a.have, state)
	}
	var inside *plan.Objects
	if s.virtual.State().Synced {
		inside = new(s.virtual.Objects(routable.To))
	}
	return verdict{Plan: plan.Twin(routable, in, all.names, inside), mapped: true}
}

// prunes reports whether the config has the list that a host Service of ours would be in.
func (m *mappings) prunes(service *corev1.Service) bool {
	switch {
	case service == nil:
		return m.ToHost != nil || len(m.twins) > 0 // else its slices go with it by themselves
	case plan.IsTwin(service):
		return m.Mappings != nil
	}
	return m.ToHost != nil
}
