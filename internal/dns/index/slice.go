package index

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Endpoint is one ready address of an EndpointSlice.
type Endpoint struct {
	Addr     netip.Addr
	Hostname string
	// Pod is the name of the pod, on the host, if a headless twin may need it.
	Pod string
}

// NamedEndpoint is one ready address of an EndpointSlice of the type FQDN.
type NamedEndpoint struct {
	// Label is the first label of the endpoint's own name, under its Service's.
	Label string
	// Target is the name that stands in the place of an address, with a dot at the end.
	Target string
}

// Slice is what DNS needs of an EndpointSlice: its distinct ready endpoints, in the order of
// their addresses. It does not change once it is in an Index.
//
// There is a Slice for nearly every Service, so what few of them have is behind a pointer.
type Slice struct {
	// Service is the owner. For a tenant's slice the index sets it, and leaves the name empty if
	// the slice belongs to no Service.
	Service kubename.Ref
	Name    string
	Ports   []Port
	// Claim is set on the host, for a slice that a tenant wrote.
	Claim *vcluster.SliceClaim

	// addrs holds the addresses one after another, in 4 or 16 bytes each.
	addrs     string
	hostnames *column
	pods      *column
	named     *[]NamedEndpoint
	epoch     uint32 // Only the writer uses it.
	is4       bool
	repeats   bool
}

// NewSlice packs endpoints, which must all be of one address family. It reorders both lists.
func NewSlice(service kubename.Ref, name string, ports []Port, endpoints []Endpoint, named ...NamedEndpoint) *Slice {
	slices.SortFunc(endpoints, func(a, b Endpoint) int {
		return cmp.Or(a.Addr.Compare(b.Addr), strings.Compare(a.Hostname, b.Hostname), strings.Compare(a.Pod, b.Pod))
	})
	endpoints = slices.Compact(endpoints)
	s := &Slice{
		Service: service, Name: name, Ports: ports,
		is4:       len(endpoints) > 0 && endpoints[0].Addr.Is4(),
		hostnames: newColumn(endpoints, func(e Endpoint) string { return e.Hostname }),
		pods:      newColumn(endpoints, func(e Endpoint) string { return e.Pod }),
	}
	var addrs strings.Builder
	addrs.Grow(len(endpoints) * s.width())
	for i, e := range endpoints {
		addrs.Write(e.Addr.AsSlice())
		s.repeats = s.repeats || i > 0 && e.Addr == endpoints[i-1].Addr
	}
	s.addrs = addrs.String()
	if len(named) > 0 {
		slices.SortFunc(named, func(a, b NamedEndpoint) int {
			return cmp.Or(strings.Compare(a.Label, b.Label), strings.Compare(a.Target, b.Target))
		})
		s.named = new(slices.Compact(named))
	}
	return s
}

func (s *Slice) width() int {
	if s.is4 {
		return net.IPv4len
	}
	return net.IPv6len
}

// Len is the number of endpoints that have an IP address.
func (s *Slice) Len() int { return len(s.addrs) / s.width() }

// Is4 reports whether the addresses are IPv4.
func (s *Slice) Is4() bool { return s.is4 }

// RepeatsAddr reports whether two endpoints have the same address.
func (s *Slice) RepeatsAddr() bool { return s.repeats }

// At returns endpoint i.
func (s *Slice) At(i int) Endpoint {
	return Endpoint{Addr: s.Addr(i), Hostname: s.hostnames.at(i), Pod: s.pods.at(i)}
}

// Addr returns the address of endpoint i.
func (s *Slice) Addr(i int) netip.Addr {
	addr, _ := netip.AddrFromSlice([]byte(s.addrs[i*s.width() : (i+1)*s.width()]))
	return addr
}

// Named returns the named endpoints that have a label or, if that is empty, all of them.
// The caller must not change the list.
func (s *Slice) Named(label string) []NamedEndpoint {
	if s.named == nil {
		return nil
	}
	if label == "" {
		return *s.named
	}
	from, to := equalRange(*s.named, func(e NamedEndpoint) int { return strings.Compare(e.Label, label) })
	return (*s.named)[from:to]
}

func (s *Slice) ref() kubename.Ref {
	return kubename.Ref{Namespace: s.Service.Namespace, Name: s.Name}
}

func (s *Slice) equal(o *Slice) bool {
	return s.Service == o.Service && samePointee(s.Claim, o.Claim) && slices.Equal(s.Ports, o.Ports) &&
		s.is4 == o.is4 && s.addrs == o.addrs && s.hostnames.equal(o.hostnames) && s.pods.equal(o.pods) &&
		slices.Equal(s.Named(""), o.Named(""))
}

// sliceSet is all the slices of one Service, and is never empty. It is replaced whole, so a reader
// never sees an endpoint that moves between slices as absent from both.
type sliceSet []*Slice
