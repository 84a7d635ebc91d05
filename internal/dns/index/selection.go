package index

import (
	"cmp"
	"net/netip"
	"slices"
	"sort"
)

// Selection is some endpoints of a Slice, in the order of their addresses.
type Selection struct {
	slice    *Slice
	from, to int
	// positions is a column's order. If it is set, from and to are bounds in it, and not in the slice.
	positions []int32
}

// All selects every endpoint.
func (s *Slice) All() Selection { return Selection{slice: s, to: s.Len()} }

// WithAddr selects the endpoints that have an address. Those without a hostname come first.
func (s *Slice) WithAddr(addr netip.Addr) Selection {
	from := sort.Search(s.Len(), func(i int) bool { return !s.Addr(i).Less(addr) })
	to := sort.Search(s.Len(), func(i int) bool { return addr.Less(s.Addr(i)) })
	return Selection{slice: s, from: from, to: to}
}

// WithHostname selects the endpoints that have a hostname.
func (s *Slice) WithHostname(hostname string) Selection { return s.hostnames.find(s, hostname) }

// OfPod selects a pod's endpoints.
func (s *Slice) OfPod(pod string) Selection { return s.pods.find(s, pod) }

// Len is the number of endpoints.
func (s Selection) Len() int { return s.to - s.from }

// First selects the first endpoint alone.
func (s Selection) First() Selection {
	s.to = min(s.to, s.from+1)
	return s
}

// At returns endpoint i.
func (s Selection) At(i int) Endpoint {
	if s.positions != nil {
		return s.slice.At(int(s.positions[s.from+i]))
	}
	return s.slice.At(s.from + i)
}

// column is one field of a slice's endpoints. It is nil, and costs nothing, if none has the field.
type column struct {
	values []string
	// sorted holds the positions in the order of their values.
	sorted []int32
}

func newColumn(endpoints []Endpoint, field func(Endpoint) string) *column {
	if !slices.ContainsFunc(endpoints, func(e Endpoint) bool { return field(e) != "" }) {
		return nil
	}
	c := &column{values: make([]string, len(endpoints)), sorted: make([]int32, len(endpoints))}
	for i, e := range endpoints {
		c.values[i], c.sorted[i] = field(e), int32(i)
	}
	slices.SortStableFunc(c.sorted, func(a, b int32) int { return cmp.Compare(c.values[a], c.values[b]) })
	return c
}

func (c *column) at(i int) (value string) {
	if c != nil {
		value = c.values[i]
	}
	return value
}

func (c *column) find(s *Slice, value string) Selection {
	if c == nil {
		return Selection{}
	}
	from, to := equalRange(c.sorted, func(i int32) int { return cmp.Compare(c.values[i], value) })
	return Selection{slice: s, from: from, to: to, positions: c.sorted}
}

func (c *column) equal(o *column) bool {
	return c == o || c != nil && o != nil && slices.Equal(c.values, o.values)
}

// equalRange returns the bounds of the elements of a sorted list for which compare gives zero.
func equalRange[T any](sorted []T, compare func(T) int) (from, to int) {
	from = sort.Search(len(sorted), func(i int) bool { return compare(sorted[i]) >= 0 })
	return from, from + sort.Search(len(sorted)-from, func(i int) bool { return compare(sorted[from+i]) > 0 })
}
