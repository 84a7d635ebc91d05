// Package index is a compact index of one cluster's Services, endpoints and namespaces.
//
// Reads take no lock and allocate nothing. A write costs what the one object costs.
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
	slicesByAddr   table[[16]byte, Slice]
	namespaces     table[string, namespace]
	unread         sync.Map // of namespaces

	synced   atomic.Bool
	modified atomic.Int64

	writer sync.Mutex
	epoch  uint32
	shared sharedValues
}

type namespace struct {
	name  string
	epoch uint32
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

// ByHostLabel returns the virtual Service whose host name starts with label, or nil.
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
		return set.slices
	}
	return nil
}

func (c *Index) sliceSet(service kubename.Ref) *sliceSet {
	return c.sliceSets.find(service, func(set *sliceSet) bool { return set.slices[0].Service == service })
}

// EndpointsAt yields each endpoint that has this address, with its Service. It may repeat one.
func (c *Index) EndpointsAt(addr netip.Addr) iter.Seq2[kubename.Ref, Endpoint] {
	return func(yield func(kubename.Ref, Endpoint) bool) {
		c.slicesByAddr.find(addr.As16(), func(s *Slice) bool {
			for i := range s.Len() {
				if s.addr(i) == addr && !yield(s.Service, s.At(i)) {
					return true
				}
			}
			return false
		})
	}
}

// HasNamespace reports whether the namespace exists.
func (c *Index) HasNamespace(name string) bool { return c.namespace(name) != nil }

func (c *Index) namespace(name string) *namespace {
	return c.namespaces.find(name, func(n *namespace) bool { return n.name == name })
}

// Size counts what an Index holds.
type Size struct {
	Services, Slices, Endpoints, Namespaces int
}

// Size returns the current counts. Unlike the other reads, it waits for a write in progress.
func (c *Index) Size() Size {
	c.writer.Lock()
	defer c.writer.Unlock()
	return Size{Services: c.services.live, Slices: c.slices.live, Endpoints: c.slicesByAddr.live, Namespaces: c.namespaces.live}
}
