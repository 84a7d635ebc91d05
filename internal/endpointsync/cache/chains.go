package cache

import (
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	dnswatch "github.com/vclusterdns/vclusterdns/internal/dns/watch"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Chains follows a virtual Service to the twin at the end of its aliases, as DNS on the host does.
// It reads twins alone, so a tenant can lead it only to what vCluster has synced.
type Chains struct {
	vc       vcluster.ID
	index    *index.Index
	resolver *resolve.Resolver

	mu        sync.Mutex
	consulted map[kubename.Ref][]kubename.Ref         // by follower
	followers map[kubename.Ref]sets.Set[kubename.Ref] // by host Service
}

// NewChains takes the host's cluster domain and the vCluster's own, which may be empty.
func NewChains(vc vcluster.ID, hostDomain, virtualDomain string) *Chains {
	c := &Chains{vc: vc, index: new(index.Index), consulted: map[kubename.Ref][]kubename.Ref{}, followers: map[kubename.Ref]sets.Set[kubename.Ref]{}}
	config := resolve.Config{Zones: []string{hostDomain + "."}}
	if virtualDomain != "" {
		config.VirtualDomains = []string{virtualDomain + "."}
	}
	c.index.MarkSynced() // its users wait for the Scope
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

// Follow returns the twin at the end of a source's chain or, if there is none, why. It remembers
// for Followers which Services that depends on.
func (c *Chains) Follow(follower, source kubename.Ref) (twin kubename.Ref, why string) {
	c.mu.Lock() // held throughout, so that a change is either seen here or finds the follower
	defer c.mu.Unlock()
	c.forget(follower)
	start := c.vc.HostService(source)
	chain := resolve.Chain{Consulted: []kubename.Ref{start}}
	why = fmt.Sprintf("the vCluster has no Service %s that is synced to the host", source)
	// Two virtual names can translate to one host name.
	if c.index.Twin(vcluster.Origin{VCluster: c.vc, Virtual: source}) != nil {
		chain = c.resolver.Follow(start)
		why = fmt.Sprintf("the vCluster's %s is an alias whose chain %s", source, chain.End)
	}
	c.consulted[follower] = chain.Consulted
	for _, ref := range chain.Consulted {
		if c.followers[ref] == nil {
			c.followers[ref] = sets.New[kubename.Ref]()
		}
		c.followers[ref].Insert(follower)
	}
	if chain.Service == nil {
		return kubename.Ref{}, why
	}
	return chain.Service.Ref, ""
}

// Followers returns those whose last Follow depends on a host Service.
func (c *Chains) Followers(service kubename.Ref) []kubename.Ref {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.followers[service].UnsortedList()
}

// Forget undoes Follow.
func (c *Chains) Forget(follower kubename.Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forget(follower)
}

func (c *Chains) forget(follower kubename.Ref) {
	for _, ref := range c.consulted[follower] {
		if c.followers[ref].Delete(follower).Len() == 0 {
			delete(c.followers, ref)
		}
	}
	delete(c.consulted, follower)
}
