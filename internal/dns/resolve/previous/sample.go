package previous

import (
	"math/rand/v2"
	"slices"

	"github.com/miekg/dns"
)

const (
	// minRecordSize is a record with a compressed owner name and no data.
	minRecordSize = 12
	// minNameSize is one letter before a compressed name.
	minNameSize = 4
	// spareSteps is how many duplicates a sample may meet, besides some for each value it holds.
	spareSteps = 4096
)

// sample collects distinct values, until it has more than a reply can carry or has met too many
// duplicates. So the cost of an answer follows the reply's size, and not the Service's.
type sample[T comparable] struct {
	values  []T
	compare func(a, b T) int
	limit   int
	// steps is how many more values may be offered, and compactAt the length at which duplicates go.
	steps, compactAt int
	offered          int
	cut              bool
}

// newSample is for records with at least dataSize bytes of data, of which at most count are offered.
func newSample[T comparable](w *walk, dataSize, count int, compare func(a, b T) int) sample[T] {
	limit := w.room(dataSize)
	return sample[T]{values: make([]T, 0, min(count, limit+1)), compare: compare, limit: limit, steps: spareSteps + 4*limit, compactAt: limit + 1}
}

// room is the most records with that much data that could fit in the reply.
func (w *walk) room(dataSize int) int {
	size := dns.MaxMsgSize
	if w.size != 0 {
		size = max(int(w.size), dns.MinMsgSize)
	}
	return size / (minRecordSize + dataSize)
}

// mayBeCut leaves most of a reply for the question, the CNAMEs and names longer than the least.
func mayBeCut(count, room int) bool { return count > room/4 }

// add reports whether more values are wanted.
func (s *sample[T]) add(value T) bool {
	s.offered++
	if s.values = append(s.values, value); len(s.values) == s.compactAt {
		s.compact()
		s.cut, s.compactAt = len(s.values) > s.limit, len(s.values)+s.limit+1
	}
	return s.skip()
}

// skip is add for something that gave no value.
func (s *sample[T]) skip() bool {
	s.steps--
	s.cut = s.cut || s.steps < 0
	return !s.cut
}

func (s *sample[T]) compact() {
	slices.SortFunc(s.values, s.compare)
	s.values = slices.Compact(s.values)
}

// take returns the values in order, and marks the answer if they are not all. If the server may
// have to cut them further, they start at a random one, so that each is as likely to be sent.
func (s *sample[T]) take(w *walk) []T {
	if len(s.values) > 1 && len(s.values)+s.limit+1 != s.compactAt {
		s.compact()
	}
	if mayBeCut(len(s.values), s.limit) {
		start := rand.IntN(len(s.values))
		slices.Reverse(s.values[:start])
		slices.Reverse(s.values[start:])
		slices.Reverse(s.values)
	}
	w.answer.Truncated = w.answer.Truncated || s.cut || len(s.values) > s.limit
	return s.values[:min(len(s.values), s.limit)]
}
