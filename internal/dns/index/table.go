package index

import (
	"hash/maphash"
	"iter"
	"sync/atomic"
)

const minSlots = 16

// table maps keys to values for one writer and any number of readers, none of which ever waits.
//
// It stores only a key's hash, so a key may hold several values, and a reader must check that a
// value is the one it wants. That makes an entry about 20 bytes with nothing for the garbage
// collector to walk but the values. sync.Map takes several times that, for every endpoint.
type table[K comparable, V any] struct {
	slots atomic.Pointer[slots[V]]
	live  int
	used  int // live, plus removed entries that still hold a slot
}

// slots is probed linearly. A zero hash ends a probe; a nil value is a removed entry.
// Entries never move, so a reader cannot miss one that stays.
type slots[V any] struct {
	seed   maphash.Seed
	hashes []atomic.Uint32
	values []atomic.Pointer[V]
}

func hashOf[K comparable](seed maphash.Seed, key K) uint32 {
	return uint32(maphash.Comparable(seed, key)>>32) | 1<<31
}

// find returns the first value under key that match accepts, or nil.
func (t *table[K, V]) find(key K, match func(*V) bool) *V {
	_, value := t.probe(key, match)
	return value
}

func (t *table[K, V]) probe(key K, match func(*V) bool) (*atomic.Pointer[V], *V) {
	s := t.slots.Load()
	if s == nil {
		return nil, nil
	}
	hash, mask := hashOf(s.seed, key), len(s.hashes)-1
	for i := int(hash) & mask; ; i = (i + 1) & mask {
		switch s.hashes[i].Load() {
		case 0:
			return nil, nil
		case hash:
			if value := s.values[i].Load(); value != nil && match(value) {
				return &s.values[i], value
			}
		}
	}
}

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
	if s == nil || 4*(t.used+1) > 3*len(s.hashes) {
		s = t.rebuild(s)
	}
	if s.insert(hashOf(s.seed, key), next) {
		t.used++
	}
	t.live++
}

// insert reports whether it took a slot that was never used.
func (s *slots[V]) insert(hash uint32, value *V) bool {
	mask := len(s.hashes) - 1
	i := int(hash) & mask
	for s.values[i].Load() != nil {
		i = (i + 1) & mask
	}
	s.values[i].Store(value)
	return s.hashes[i].Swap(hash) == 0
}

// rebuild drops removed entries and leaves the table at most half full.
func (t *table[K, V]) rebuild(old *slots[V]) *slots[V] {
	size := minSlots
	for size < 2*t.live {
		size *= 2
	}
	s := &slots[V]{seed: maphash.MakeSeed(), hashes: make([]atomic.Uint32, size), values: make([]atomic.Pointer[V], size)}
	if old != nil {
		s.seed = old.seed
		for i := range old.values {
			if value := old.values[i].Load(); value != nil {
				s.insert(old.hashes[i].Load(), value)
			}
		}
	}
	t.used = t.live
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
