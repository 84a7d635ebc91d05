package config

import (
	"iter"
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Index is a Config, by the names that it asks for.
type Index struct {
	Config
	// Replicas are by their name in the vCluster. Twins, of the routable ones, and Published are by theirs on the host.
	Replicas, Twins ByName[Mapping]
	Published       ByName[HostMapping]
	// Readers has, for each source, the replicas that it bears on, in the config's order.
	Readers map[kubename.Ref][]Mapping
	// OnHost has each host Service that a mapping reads or writes.
	OnHost sets.Set[kubename.Ref]
}

// Index indexes the mappings of a vCluster.
func (c Config) Index(vc vcluster.ID) *Index {
	i := &Index{
		Config: c, Replicas: ByName[Mapping]{}, Twins: ByName[Mapping]{}, Published: ByName[HostMapping]{},
		Readers: map[kubename.Ref][]Mapping{}, OnHost: sets.New[kubename.Ref](),
	}
	for _, m := range c.Mappings {
		i.Replicas[m.To] = m
		if m.Routable {
			i.Twins[vc.HostService(m.To)] = m
			i.OnHost.Insert(vc.HostService(m.To))
		}
		for source := range sets.New(m.From).Insert(c.VCluster.FromHost[m.To]...) {
			if kubename.IsLabel(source.Namespace) {
				i.Readers[source] = append(i.Readers[source], m)
				i.OnHost.Insert(source)
			}
		}
	}
	for _, m := range c.ToHost {
		i.Published[m.To] = m
		i.OnHost.Insert(vc.HostService(m.From), m.To)
	}
	return i
}

// ByName holds mappings by the Service that they write.
type ByName[M Mapping | HostMapping] map[kubename.Ref]M

// Has reports whether a mapping writes a Service.
func (b ByName[M]) Has(name kubename.Ref) bool {
	_, found := b[name]
	return found
}

// All yields the names.
func (b ByName[M]) All() iter.Seq[kubename.Ref] { return maps.Keys(b) }
