// Package index is a compact index of one cluster's Services, endpoints and namespaces.
//
// Reads take no lock. A write costs what the one object costs.
package index

import (
	"iter"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Index is safe for concurrent use. Its zero value is empty and not synced.
type Index struct {
	services       table[kubename.Ref, Service]
	servicesByAddr table[[16]byte, Service]
	byHostLabel    table[string, Service]
	byOrigin       table[vcluster.Origin, Service]
	slices         table[kubename.Ref, Slice]
	sliceSets      table[kubename.Ref, sliceSet]
	slicesByAddr   reverseIndex
	namespaces     table[string, namespace]
	// unread has the namespaces that have yet to be listed as its keys.
	unread sync.Map
	// mislabelled counts, for each Service, the tenants' slices that have it as label or as owner, but not as both.
	mislabelled sync.Map

	synced   atomic.Bool
	modified atomic.Int64

	writer sync.Mutex
	epoch  uint32
	shared sharedValues
	// mapped holds the names of each namespace's mapped twins.
	mapped groups[string]
	// claims holds, for each Service, the names of the tenants' slices that could belong to it.
	claims groups[kubename.Ref]
}

// Synced reports whether the index has held the whole cluster at least once.
func (c *Index) Synced() bool { return c.synced.Load() }

// Unread reports whether a namespace is left out of what Synced says.
func (c *Index) Unread(namespace string) bool {
	_, unread := c.unread.Load(namespace)
	return unread
}

// Modified is the time of the last change, in Unix seconds.
func (c *Index) Modified() int64 { return c.modified.Load() }

// Service returns the Service of that name, or nil.
func (c *Index) Service(ref kubename.Ref) *Service {
	return c.services.find(ref, func(s *Service) bool { return s.Ref == ref })
}

// Services yields every Service, in no order.
func (c *Index) Services() iter.Seq[*Service] { return c.services.all() }

// ServiceAt returns the Service that has this ClusterIP, or nil.
func (c *Index) ServiceAt(addr netip.Addr) *Service {
	return c.servicesByAddr.find(addr.As16(), func(s *Service) bool { return slices.Contains(s.Addrs, addr) })
}

// Twin returns the host's copy of a virtual Service, or nil.
func (c *Index) Twin(origin vcluster.Origin) *Service {
	return c.byOrigin.find(origin, func(s *Service) bool { return *s.Origin == origin })
}

// ByHostLabel returns the virtual Service whose translated name starts with label, or nil.
// Of several that translate alike it returns the oldest, which vCluster synced first.
func (c *Index) ByHostLabel(label string) *Service {
	var oldest *Service
	c.byHostLabel.find(label, func(s *Service) bool {
		if s.HostLabel == label && (oldest == nil || s.Age.before(oldest.Age)) {
			oldest = s
		}
		return false
	})
	return oldest
}

// Slices returns a Service's slices. The caller must not change the list.
func (c *Index) Slices(service kubename.Ref) []*Slice {
	if set := c.sliceSet(service); set != nil {
		return *set
	}
	return nil
}

func (c *Index) sliceSet(service kubename.Ref) *sliceSet {
	return c.sliceSets.find(service, func(set *sliceSet) bool { return (*set)[0].Service == service })
}

// EndpointsAt yields the endpoints that have this address, a slice at a time, with their Service.
// It may repeat one.
func (c *Index) EndpointsAt(addr netip.Addr) iter.Seq2[kubename.Ref, Selection] {
	return func(yield func(kubename.Ref, Selection) bool) {
		for s := range c.slicesByAddr.at(addr) {
			found := s.WithAddr(addr)
			if s.Service.Name != "" && found.Len() > 0 && !yield(s.Service, found) {
				return
			}
		}
	}
}

// Slice returns the slice of that name, or nil.
func (c *Index) Slice(ref kubename.Ref) *Slice {
	return c.slices.find(ref, func(s *Slice) bool { return s.ref() == ref })
}

// Size counts what an Index holds.
type Size struct {
	Services, Slices, Endpoints, Namespaces int
}

// Size returns the current counts. Unlike the other reads, it waits for a write in progress.
func (c *Index) Size() Size {
	c.writer.Lock()
	defer c.writer.Unlock()
	return Size{Services: c.services.live, Slices: c.slices.live, Endpoints: c.slicesByAddr.size(), Namespaces: c.namespaces.live}
}
