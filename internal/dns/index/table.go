package index

import (
	"hash/maphash"
	"iter"
	"math"
	"sync/atomic"
)

const minSlots = 16

// table maps keys to values for one writer and any number of readers, none of which ever waits.
//
// It stores only a key's hash, so a key may hold several values, and a reader must check that a
// value is the one it wants. That makes an entry about 25 bytes with nothing for the garbage
// collector to walk but the values. sync.Map takes several times that, for every endpoint.
type table[K comparable, V any] struct {
	slots atomic.Pointer[slots[V]]
	live  int
}

// slots is probed linearly. A zero entry ends a probe; one whose value is nil was removed.
// Entries never move, so a reader cannot miss one that stays.
//
// The values have an array of their own, in the order in which they were allocated. If they lay in
// the order of their hashes, the garbage collector would miss the CPU's caches at each of them.
type slots[V any] struct {
	seed maphash.Seed
	// entries hold a hash in their upper half, and a position in values in their lower.
	entries []atomic.Uint64
	values  []atomic.Pointer[V]
	// used counts the values that have an entry, the removed ones included.
	used int
}

// hashOf never returns zero, which marks an entry as empty.
func hashOf[K comparable](seed maphash.Seed, key K) uint32 {
	return uint32(maphash.Comparable(seed, key)>>32) | 1<<31
}

// find returns the first value under key that match accepts, or nil.
func (t *table[K, V]) find(key K, match func(*V) bool) *V {
	_, value := t.probe(key, match)
	return value
}

func (t *table[K, V]) holds(key K, value *V) bool {
	return t.find(key, func(v *V) bool { return v == value }) != nil
}

// count returns the number of values that may be under key.
func (t *table[K, V]) count(key K) (n int) {
	t.find(key, func(*V) bool {
		n++
		return false
	})
	return n
}

// probe is find, and also returns the cell that holds the value.
func (t *table[K, V]) probe(key K, match func(*V) bool) (*atomic.Pointer[V], *V) {
	s := t.slots.Load()
	if s == nil {
		return nil, nil
	}
	hash, mask := hashOf(s.seed, key), len(s.entries)-1
	for i := int(hash) & mask; ; i = (i + 1) & mask {
		switch entry := s.entries[i].Load(); uint32(entry >> 32) {
		case 0:
			return nil, nil
		case hash:
			cell := s.cell(entry)
			if value := cell.Load(); value != nil && match(value) {
				return cell, value
			}
		}
	}
}

func (s *slots[V]) cell(entry uint64) *atomic.Pointer[V] { return &s.values[entry&math.MaxUint32] }

// swap puts next in the place of previous under key, in one step. Either may be nil.
// If previous is not there, next is added.
func (t *table[K, V]) swap(key K, previous, next *V) {
	if previous != nil {
		if slot, _ := t.probe(key, func(v *V) bool { return v == previous }); slot != nil {
			slot.Store(next)
			if next == nil {
				t.live--
			}
			return
		}
	}
	if next == nil {
		return
	}
	s := t.slots.Load()
	if s == nil || s.used == len(s.values) {
		s = t.rebuild(s)
	}
	s.insert(hashOf(s.seed, key), next)
	t.live++
}

// insert takes the first entry that was removed, or else a new one.
func (s *slots[V]) insert(hash uint32, value *V) {
	mask := len(s.entries) - 1
	i := int(hash) & mask
	entry := s.entries[i].Load()
	for entry != 0 && s.cell(entry).Load() != nil {
		i = (i + 1) & mask
		entry = s.entries[i].Load()
	}
	if entry == 0 {
		entry = uint64(s.used)
		s.used++
	}
	s.cell(entry).Store(value)
	s.entries[i].Store(uint64(hash)<<32 | entry&math.MaxUint32)
}

// rebuild drops removed entries and leaves the table at most half full. It may fill to three quarters.
func (t *table[K, V]) rebuild(old *slots[V]) *slots[V] {
	size := minSlots
	for size < 2*t.live {
		size *= 2
	}
	s := &slots[V]{seed: maphash.MakeSeed(), entries: make([]atomic.Uint64, size), values: make([]atomic.Pointer[V], size/4*3)}
	if old != nil {
		s.seed = old.seed
		hashes := make([]uint32, old.used)
		for i := range old.entries {
			if entry := old.entries[i].Load(); entry != 0 {
				hashes[entry&math.MaxUint32] = uint32(entry >> 32)
			}
		}
		for i, hash := range hashes {
			if value := old.values[i].Load(); value != nil {
				s.insert(hash, value)
			}
		}
	}
	t.slots.Store(s)
	return s
}

func (t *table[K, V]) all() iter.Seq[*V] {
	return func(yield func(*V) bool) {
		s := t.slots.Load()
		if s == nil {
			return
		}
		for i := range s.values {
			if value := s.values[i].Load(); value != nil && !yield(value) {
				return
			}
		}
	}
}
