package endpointsync

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// mappings is one version of the config, indexed by the names that it asks for.
type mappings struct {
	config.Config
	names     plan.Names
	replicas  map[kubename.Ref]config.Mapping
	twins     map[kubename.Ref]config.Mapping
	published map[kubename.Ref]config.HostMapping
	// vClustersReplicas has the targets that vCluster's own list gives each source.
	vClustersReplicas map[kubename.Ref][]kubename.Ref
}

func indexMappings(c config.Config, options Options) *mappings {
	if !options.ToHost {
		c.ToHost = nil
	}
	m := &mappings{
		Config:    c,
		names:     plan.NewNames(options.HostDomain, c.Mappings),
		replicas:  map[kubename.Ref]config.Mapping{},
		twins:     map[kubename.Ref]config.Mapping{},
		published: map[kubename.Ref]config.HostMapping{},

		vClustersReplicas: map[kubename.Ref][]kubename.Ref{},
	}
	for name, sources := range c.VCluster.FromHost {
		for _, source := range sources {
			m.vClustersReplicas[source] = append(m.vClustersReplicas[source], name)
		}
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

// has reports whether a mapping asks for the key's name.
func (m *mappings) has(k key) bool {
	if k.job == replicaJob {
		_, isReplica := m.replicas[k.name]
		return isReplica
	}
	_, isTwin := m.twins[k.name]
	_, isPublished := m.published[k.name]
	return isTwin || isPublished
}

// prunes reports whether the config has the list that a host Service of ours would be in. An absent
// list asks for nothing to be removed.
func (m *mappings) prunes(service *corev1.Service) bool {
	switch {
	case service == nil:
		// Otherwise the garbage collector removes the slices that the Service left.
		return m.ToHost != nil || len(m.twins) > 0
	case plan.IsTwin(service):
		return m.Mappings != nil
	}
	return m.ToHost != nil
}
