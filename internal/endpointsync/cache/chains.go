package cache

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/controller"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	dnswatch "github.com/vclusterdns/vclusterdns/internal/dns/watch"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Chains follows a virtual Service to the twin at the end of its aliases, as DNS on the host does.
// It reads twins alone, so a tenant can lead it only to what vCluster has synced.
type Chains struct {
	// Dependencies says which published Services each host Service matters to.
	controller.Dependencies[kubename.Ref]

	vc       vcluster.ID
	index    *index.Index
	resolver *resolve.Resolver
}

// NewChains takes the host's cluster domain and the vCluster's own, which may be empty.
func NewChains(vc vcluster.ID, hostDomain, virtualDomain string) *Chains {
	c := &Chains{vc: vc, index: new(index.Index)}
	config := resolve.Config{Zones: []string{hostDomain + "."}}
	if virtualDomain != "" {
		config.VirtualDomains = []string{virtualDomain + "."}
	}
	c.index.MarkSynced() // Its users wait for the Scope instead.
	c.resolver = resolve.New(config, c.index)
	return c
}

func (c *Chains) setService(ref kubename.Ref, service *corev1.Service) {
	if service == nil {
		c.index.DeleteService(ref)
		return
	}
	dnswatch.Scope{}.Put(c.index, service)
}

func (c *Chains) setSlice(ref kubename.Ref, slice *discoveryv1.EndpointSlice) {
	if slice == nil {
		c.index.DeleteSlice(ref)
		return
	}
	dnswatch.Scope{}.Put(c.index, slice)
}

// Follow returns the twin at the end of a source's chain or, if there is none that may be published,
// why. It records the Services along the chain as the dependencies of published.
func (c *Chains) Follow(published, source kubename.Ref) (twin kubename.Ref, problem plan.Event) {
	c.Track(published, func() (consulted []kubename.Ref) {
		twin, consulted, problem = c.follow(source)
		return consulted
	})
	return twin, problem
}

func (c *Chains) follow(source kubename.Ref) (twin kubename.Ref, consulted []kubename.Ref, problem plan.Event) {
	start := c.vc.HostService(source)
	// The origin is checked, because two virtual names can have the same translated name.
	if c.index.Twin(vcluster.Origin{VCluster: c.vc, Virtual: source}) == nil {
		return twin, []kubename.Ref{start}, plan.Eventf(plan.SourceMissing, "the vCluster has no Service %s that is synced to the host", source)
	}
	chain := c.resolver.Follow(start)
	if chain.Service == nil {
		return twin, chain.Consulted, plan.Eventf(plan.SourceMissing, "the vCluster's %s is an alias whose chain %s", source, chain.End)
	}
	if missing := chain.MissingGrants(); len(missing) > 0 {
		return twin, chain.Consulted, plan.Eventf(plan.GrantMissing,
			"the vCluster's %s is an alias into another namespace; to allow that, run in the vCluster: kubectl %s",
			source, missing[0].Arguments())
	}
	return chain.Service.Ref, chain.Consulted, plan.Event{}
}
