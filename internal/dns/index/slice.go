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
		Service: service, Name: name, Ports: ports, width: 16, count: int32(len(endpoints)), //nolint:gosec // an object has a few MiB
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

// Selection is some endpoints of a Slice, in the order of their addresses.
type Selection struct {
	slice    *Slice
	from, to int
	// positions, unless it is nil, is what from and to are bounds of.
	positions []int32
}

// All selects every endpoint.
func (s *Slice) All() Selection { return Selection{slice: s, to: s.Len()} }

// WithAddr selects the endpoints that have an address. Those without a hostname come first.
func (s *Slice) WithAddr(addr netip.Addr) Selection {
	from := sort.Search(s.Len(), func(i int) bool { return !s.Addr(i).Less(addr) })
	if from == s.Len() || s.Addr(from) != addr {
		return Selection{}
	}
	return Selection{slice: s, from: from, to: s.NextAddr(from)}
}

// WithHostname selects the endpoints that have a hostname.
func (s *Slice) WithHostname(hostname string) Selection { return s.hostnames.find(s, hostname) }

// OfPod selects a pod's endpoints.
func (s *Slice) OfPod(pod PodID) Selection { return s.pods.find(s, pod) }

// Len is the number of endpoints.
func (s Selection) Len() int { return s.to - s.from }

// First selects the first endpoint alone.
func (s Selection) First() Selection {
	s.to = min(s.to, s.from+1)
	return s
}

// At returns endpoint i.
func (s Selection) At(i int) Endpoint { return s.slice.At(s.position(i)) }

// Addr returns the address of endpoint i, and the number of the next endpoint that may have another.
func (s Selection) Addr(i int) (addr netip.Addr, next int) {
	if s.positions != nil {
		return s.slice.Addr(s.position(i)), i + 1
	}
	return s.slice.Addr(s.from + i), s.slice.NextAddr(s.from+i) - s.from
}

func (s Selection) position(i int) int {
	if s.positions != nil {
		return int(s.positions[s.from+i])
	}
	return s.from + i
}

// column is one field of a slice's endpoints. It is nil, and costs nothing, if none has the field.
type column[T cmp.Ordered] struct {
	values []T
	// sorted holds the positions in the order of their values.
	sorted []int32
}

func newColumn[T cmp.Ordered](endpoints []Endpoint, field func(Endpoint) T) *column[T] {
	var none T
	if !slices.ContainsFunc(endpoints, func(e Endpoint) bool { return field(e) != none }) {
		return nil
	}
	c := &column[T]{values: make([]T, len(endpoints)), sorted: make([]int32, len(endpoints))}
	for i, e := range endpoints {
		c.values[i], c.sorted[i] = field(e), int32(i) //nolint:gosec // as count
	}
	slices.SortFunc(c.sorted, func(a, b int32) int { return cmp.Or(cmp.Compare(c.values[a], c.values[b]), cmp.Compare(a, b)) })
	return c
}

func (c *column[T]) at(i int) (value T) {
	if c != nil {
		value = c.values[i]
	}
	return value
}

func (c *column[T]) find(s *Slice, value T) Selection {
	if c == nil {
		return Selection{}
	}
	from, to := equalRange(c.sorted, func(i int32) int { return cmp.Compare(c.values[i], value) })
	return Selection{slice: s, from: from, to: to, positions: c.sorted}
}

func (c *column[T]) equal(o *column[T]) bool {
	return c == o || c != nil && o != nil && slices.Equal(c.values, o.values)
}

// equalRange returns the bounds of the elements of a sorted list for which compare gives zero.
func equalRange[T any](sorted []T, compare func(T) int) (from, to int) {
	from = sort.Search(len(sorted), func(i int) bool { return compare(sorted[i]) >= 0 })
	return from, from + sort.Search(len(sorted)-from, func(i int) bool { return compare(sorted[from+i]) > 0 })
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
}
