package index

import (
	"iter"
	"net/netip"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// maxPerAddr is how many slices the table holds under one address. More would make one long run
// of entries, which every write of that address, and of its neighbours, would have to cross.
const maxPerAddr = 8

// reverseIndex finds the slices that have an address.
type reverseIndex struct {
	table    table[[16]byte, Slice]
	overflow table[[16]byte, overflow]
	// spilled counts the entries of all overflows.
	spilled int
}

// overflow holds an address's slices past maxPerAddr, by their names.
type overflow struct {
	addr   [16]byte
	slices table[kubename.Ref, Slice]
}

func (r *reverseIndex) size() int { return r.table.live + r.spilled }

func (r *reverseIndex) overflowOf(key [16]byte) *overflow {
	return r.overflow.find(key, func(o *overflow) bool { return o.addr == key })
}

// swap is table.swap, for two versions of the slice of that name. The next goes where the
// previous was, so no reader misses both.
func (r *reverseIndex) swap(addr netip.Addr, name kubename.Ref, previous, next *Slice) {
	key := addr.As16()
	o := r.overflowOf(key)
	inOverflow := o != nil && o.slices.holds(name, previous)
	if !inOverflow && (next == nil || r.table.holds(key, previous) || r.table.count(key) < maxPerAddr) {
		r.table.swap(key, previous, next)
		return
	}
	if o == nil {
		o = &overflow{addr: key}
		r.overflow.swap(key, nil, o)
	}
	before := o.slices.live
	o.slices.swap(name, previous, next)
	r.spilled += o.slices.live - before
	if o.slices.live == 0 {
		r.overflow.swap(key, o, nil)
	}
}

// at yields the slices that may have an address.
func (r *reverseIndex) at(addr netip.Addr) iter.Seq[*Slice] {
	return func(yield func(*Slice) bool) {
		key := addr.As16()
		stoppedAt := r.table.find(key, func(s *Slice) bool { return !yield(s) })
		if o := r.overflowOf(key); stoppedAt == nil && o != nil {
			o.slices.all()(yield)
		}
	}
}
