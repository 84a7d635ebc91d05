package index

import (
	"net/netip"
	"sync"
)

// maxPerAddr is how many slices the table holds under one address. More would make one long run
// of slots, which every write of that address, and of its neighbours, would have to cross.
const maxPerAddr = 8

// reverseIndex finds the slices that have an address.
type reverseIndex struct {
	table table[[16]byte, Slice]

	mu       sync.RWMutex
	overflow map[[16]byte]map[*Slice]struct{}
	spilled  int
}

func (r *reverseIndex) size() int { return r.table.live + r.spilled }

// swap is table.swap. A slice stays where the one that it replaces was, so no reader misses both.
func (r *reverseIndex) swap(addr netip.Addr, previous, next *Slice) {
	key := addr.As16()
	if _, spilled := r.overflow[key][previous]; !spilled {
		held := 0
		inTable := r.table.find(key, func(s *Slice) bool { held++; return s == previous }) != nil
		if inTable || next == nil || held < maxPerAddr {
			r.table.swap(key, previous, next)
			return
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.overflow == nil {
		r.overflow = map[[16]byte]map[*Slice]struct{}{}
	}
	set := r.overflow[key]
	if set == nil {
		set = map[*Slice]struct{}{}
		r.overflow[key] = set
	}
	r.spilled -= len(set)
	delete(set, previous)
	if next != nil {
		set[next] = struct{}{}
	}
	if r.spilled += len(set); len(set) == 0 {
		delete(r.overflow, key)
	}
}

// each visits the slices that may have an address, until visit returns false.
func (r *reverseIndex) each(addr netip.Addr, visit func(*Slice) bool) {
	key := addr.As16()
	if r.table.find(key, func(s *Slice) bool { return !visit(s) }) != nil {
		return
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	for s := range r.overflow[key] {
		if !visit(s) {
			return
		}
	}
}
