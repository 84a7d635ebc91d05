package index

import (
	"cmp"
	"slices"
	"time"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// MarkSynced says that the index now holds the whole cluster.
func (c *Index) MarkSynced() { c.synced.Store(true) }

// SetUnread says whether a namespace has yet to be listed.
func (c *Index) SetUnread(namespace string, unread bool) {
	if unread {
		c.unread.Store(namespace, true)
	} else {
		c.unread.Delete(namespace)
	}
}

// PutService adds or replaces a Service. The index owns s from now on.
func (c *Index) PutService(s *Service) {
	c.writer.Lock()
	defer c.writer.Unlock()
	old := c.Service(s.Ref)
	if old != nil && old.Age.Created == s.Age.Created {
		s.Age = old.Age
	}
	if s.Mapped {
		c.assignMapped(s)
	}
	s.Ports = c.shared.ports(s.Ports)
	if old != nil && old.equal(s) {
		old.epoch = c.epoch
		return
	}
	s.Namespace, s.epoch = c.shared.text(s.Namespace), c.epoch
	if o := s.Origin; o != nil {
		o.VCluster = vcluster.ID{Namespace: c.shared.text(o.VCluster.Namespace), Name: c.shared.text(o.VCluster.Name)}
		o.Virtual.Namespace = c.shared.text(o.Virtual.Namespace)
	}
	c.swapService(old, s)
}

// DeleteService removes a Service, if it is there.
func (c *Index) DeleteService(ref kubename.Ref) {
	c.writer.Lock()
	defer c.writer.Unlock()
	if old := c.Service(ref); old != nil {
		c.swapService(old, nil)
	}
}

// swapService indexes next before it unindexes old, so a key that both have is never empty.
func (c *Index) swapService(old, next *Service) {
	link := func(keys, value *Service) {
		if keys == nil {
			return
		}
		c.services.swap(keys.Ref, old, value)
		for _, addr := range keys.Addrs {
			c.servicesByAddr.swap(addr.As16(), old, value)
		}
		if keys.HostLabel != "" {
			c.byHostLabel.swap(keys.HostLabel, old, value)
		}
		if keys.Origin != nil {
			c.byOrigin.swap(*keys.Origin, old, value)
		}
	}
	link(next, next)
	link(old, nil)
	c.trackMapped(old, next)
	if !samePointee(selectorlessOrigin(old), selectorlessOrigin(next)) {
		c.reassignSlices(cmp.Or(next, old).Ref)
	}
	c.touch()
}

// PutSlice adds or replaces a slice. The index owns s from now on.
func (c *Index) PutSlice(s *Slice) {
	c.writer.Lock()
	defer c.writer.Unlock()
	old := c.Slice(s.ref())
	if s.Claim != nil {
		s.Service = c.ownerOf(s.Claim)
	}
	s.Ports = c.shared.ports(s.Ports)
	if old != nil && old.equal(s) {
		old.epoch = c.epoch
		return
	}
	s.Service.Namespace, s.epoch = c.shared.text(s.Service.Namespace), c.epoch
	if service := c.Service(s.Service); service != nil {
		s.Service = service.Ref // The two then share the name's memory.
	}
	c.swapSlice(old, s)
}

// DeleteSlice removes the slice of that name, if it is there.
func (c *Index) DeleteSlice(ref kubename.Ref) {
	c.writer.Lock()
	defer c.writer.Unlock()
	if old := c.Slice(ref); old != nil {
		c.swapSlice(old, nil)
	}
}

// swapSlice is swapService for slices.
func (c *Index) swapSlice(old, next *Slice) {
	link := func(keys, value *Slice) {
		if keys == nil {
			return
		}
		c.slices.swap(keys.ref(), old, value)
		if keys.Service.Name != "" {
			c.swapInSet(keys.Service, old, value)
		}
		for i := range keys.Len() {
			if addr := keys.Addr(i); i == 0 || addr != keys.Addr(i-1) {
				c.slicesByAddr.swap(addr, keys.ref(), old, value)
			}
		}
	}
	link(next, next)
	link(old, nil)
	c.trackClaim(old, next)
	c.touch()
}

func (c *Index) swapInSet(service kubename.Ref, old, next *Slice) {
	members := sliceSet(c.Slices(service))
	i := -1
	if old != nil {
		i = slices.Index(members, old)
	}
	switch {
	case i >= 0 && next != nil:
		members = slices.Clone(members)
		members[i] = next
	case i >= 0:
		members = slices.Concat(members[:i], members[i+1:])
	case next != nil:
		members = append(members, next) // This may write in place, but only past the end that readers know.
	default:
		return
	}
	if len(members) == 0 {
		c.sliceSets.swap(service, c.sliceSet(service), nil)
		return
	}
	c.sliceSets.swap(service, c.sliceSet(service), new(members))
}

func (c *Index) touch() { c.modified.Store(time.Now().Unix()) }
