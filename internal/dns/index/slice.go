package index

import (
	"bytes"
	"cmp"
	"hash/fnv"
	"iter"
	"net/netip"
	"slices"
	"sort"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Endpoint is one ready address of an EndpointSlice.
type Endpoint struct {
	Addr     netip.Addr
	Hostname string
	Pod      PodID
}

// PodID stands for a pod's name in eight bytes. It is only compared among the pods of one
// Service, so a contrived collision cannot reach beyond its author's own pods. Zero is no pod.
type PodID uint64

// IdentifyPod returns the PodID of a pod's name.
func IdentifyPod(name string) PodID {
	h := fnv.New64a()
	_, _ = h.Write([]byte(name))
	return PodID(h.Sum64())
}

// Slice is what DNS needs of an EndpointSlice: its distinct ready endpoints, in the order of
// their addresses. It does not change once it is in an Index.
type Slice struct {
	Service kubename.Ref
	Name    string
	Ports   []Port

	addrs     []byte
	hostnames *column[string]
	pods      *column[PodID]
	epoch     uint32 // the writer's alone
	count     int32
	width     uint8
}

// NewSlice packs endpoints, which must all be of one address family. It reorders the list.
func NewSlice(service kubename.Ref, name string, ports []Port, endpoints []Endpoint) *Slice {
	slices.SortFunc(endpoints, func(a, b Endpoint) int {
		if order := a.Addr.Compare(b.Addr); order != 0 {
			return order
		}
		return cmp.Or(strings.Compare(a.Hostname, b.Hostname), cmp.Compare(a.Pod, b.Pod))
	})
	endpoints = slices.Compact(endpoints)
	s := &Slice{
		Service: service, Name: name, Ports: ports, width: 16, count: int32(len(endpoints)),
		hostnames: newColumn(endpoints, func(e Endpoint) string { return e.Hostname }),
		pods:      newColumn(endpoints, func(e Endpoint) PodID { return e.Pod }),
	}
	if len(endpoints) > 0 && endpoints[0].Addr.Is4() {
		s.width = 4
	}
	s.addrs = make([]byte, 0, len(endpoints)*int(s.width))
	for _, e := range endpoints {
		wide := e.Addr.As16()
		s.addrs = append(s.addrs, wide[16-s.width:]...)
	}
	return s
}

// Len is the number of endpoints.
func (s *Slice) Len() int { return int(s.count) }

// Is4 reports whether the addresses are IPv4.
func (s *Slice) Is4() bool { return s.width == 4 }

// At returns endpoint i.
func (s *Slice) At(i int) Endpoint {
	return Endpoint{Addr: s.Addr(i), Hostname: s.hostnames.at(i), Pod: s.pods.at(i)}
}

// Addr returns the address of endpoint i.
func (s *Slice) Addr(i int) netip.Addr {
	if s.Is4() {
		return netip.AddrFrom4([4]byte(s.addrs[4*i:]))
	}
	return netip.AddrFrom16([16]byte(s.addrs[16*i:]))
}

// NextAddr returns the first position after i that has another address, or Len.
func (s *Slice) NextAddr(i int) int {
	addr := s.Addr(i)
	if i++; i == s.Len() || s.Addr(i) != addr {
		return i
	}
	return sort.Search(s.Len(), func(j int) bool { return addr.Less(s.Addr(j)) })
}

// distinctAddrs yields each address once.
func (s *Slice) distinctAddrs() iter.Seq[netip.Addr] {
	return func(yield func(netip.Addr) bool) {
		for i := 0; i < s.Len() && yield(s.Addr(i)); {
			i = s.NextAddr(i)
		}
	}
}

func (s *Slice) ref() kubename.Ref {
	return kubename.Ref{Namespace: s.Service.Namespace, Name: s.Name}
}

func (s *Slice) equal(o *Slice) bool {
	return s.Service == o.Service && s.width == o.width && bytes.Equal(s.addrs, o.addrs) &&
		slices.Equal(s.Ports, o.Ports) && s.hostnames.equal(o.hostnames) && s.pods.equal(o.pods)
}

// sliceSet is all the slices of one Service. It is replaced whole, so a reader never sees an
// endpoint that moves between slices as absent from both.
type sliceSet struct {
	slices []*Slice // never empty
	only   [1]*Slice
}

// newSliceSet takes one allocation for a Service with one slice, as most are.
func newSliceSet(members []*Slice) *sliceSet {
	set := &sliceSet{slices: members}
	if len(members) == 1 {
		set.only[0], set.slices = members[0], set.only[:]
	}
	return set
}
