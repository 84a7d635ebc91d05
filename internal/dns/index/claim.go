package index

import (
	"net/netip"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// On the host, the label of a slice that a tenant wrote is the tenant's to choose. So the index
// gives such a slice to its owner, which it works out again whenever a candidate changes.

// Mislabelled reports whether a reader that goes by the label, as the kubernetes plugin does,
// finds other slices for a Service than Slices returns.
func (c *Index) Mislabelled(service kubename.Ref) bool {
	_, found := c.mislabelled.Load(service)
	return found
}

// MislabelledAt reports whether an address is in a slice whose label does not name its owner.
func (c *Index) MislabelledAt(addr netip.Addr) bool {
	for s := range c.slicesByAddr.at(addr) {
		if s.isMislabelled() && s.WithAddr(addr).Len() > 0 {
			return true
		}
	}
	return false
}

func (s *Slice) isMislabelled() bool { return s.Claim != nil && s.Claim.Labelled != s.Service }

// selectorlessOrigin returns the Origin of a twin that may own a tenant's slices, or else nil.
func selectorlessOrigin(s *Service) *vcluster.Origin {
	if s == nil || !s.Selectorless {
		return nil
	}
	return s.Origin
}

// ownerOf returns the Service of a tenant's slice. Its name is empty if there is none.
func (c *Index) ownerOf(claim *vcluster.SliceClaim) kubename.Ref {
	owner, _ := claim.Owner(func(ref kubename.Ref) *vcluster.Origin { return selectorlessOrigin(c.Service(ref)) })
	return kubename.Ref{Namespace: claim.Labelled.Namespace, Name: owner.Name}
}

// reassignSlices follows a change to a Service, whose watch is not in step with that of slices.
func (c *Index) reassignSlices(candidate kubename.Ref) {
	for _, name := range c.claims.members(candidate) {
		old := c.Slice(kubename.Ref{Namespace: candidate.Namespace, Name: name})
		next := *old
		next.Service = c.ownerOf(old.Claim)
		if next.Service != old.Service {
			c.swapSlice(old, &next)
		}
	}
}

// trackClaim keeps c.claims and c.mislabelled as a slice is replaced. Either may be nil.
func (c *Index) trackClaim(old, next *Slice) {
	if old != nil && old.Claim != nil {
		for _, candidate := range old.Claim.Candidates() {
			c.claims.remove(candidate, old.Name)
		}
	}
	if next != nil && next.Claim != nil {
		for _, candidate := range next.Claim.Candidates() {
			c.claims.add(candidate, next.Name)
		}
	}
	// The new version is counted first, so that a reader never sees a gap between the two.
	c.countMislabelled(next, 1)
	c.countMislabelled(old, -1)
}

func (c *Index) countMislabelled(s *Slice, change int) {
	if s == nil || !s.isMislabelled() {
		return
	}
	for _, service := range []kubename.Ref{s.Claim.Labelled, s.Service} {
		stored, _ := c.mislabelled.Load(service)
		count, _ := stored.(int)
		if count+change == 0 {
			c.mislabelled.Delete(service)
		} else {
			c.mislabelled.Store(service, count+change)
		}
	}
}
