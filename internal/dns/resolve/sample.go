package resolve

import (
	"iter"
	"math/rand/v2"
	"net"
	"slices"

	"github.com/miekg/dns"
)

const (
	// minRecordSize is that of a record with a compressed owner name and no data.
	minRecordSize = 12
	// minNameSize is that of one letter before a compressed name.
	minNameSize = 4
	// spareValues is how many duplicates a sample may meet, besides a few for each value that it keeps.
	spareValues = 4096
)

// room is the most records, each with that many bytes of data, that could fit in the reply.
func (q query) room(dataSize int) int {
	size := dns.MaxMsgSize
	if q.Size != 0 {
		size = max(int(q.Size), dns.MinMsgSize)
	}
	return size / (minRecordSize + dataSize)
}

func (q query) roomForAddresses() int {
	if q.Type == dns.TypeA {
		return q.room(net.IPv4len)
	}
	return q.room(net.IPv6len)
}

// mayBeCut reports whether the server might drop some of count records. It leaves most of the
// reply for the question, the CNAMEs, and names that are longer than the least.
func mayBeCut(count, room int) bool { return count > room/4 }

// sample returns at most room distinct values, in order, and whether it left any out. It reads no
// more than it needs, so the cost of an answer follows the size of the reply and not that of the
// Service. It skips zero values, which stand for work that gave no record.
func sample[T comparable](values iter.Seq[T], room int, compare func(a, b T) int) (kept []T, truncated bool) {
	var zero T
	kept = make([]T, 0, 4)
	budget := spareValues + 4*room
	for value := range values {
		budget--
		if value != zero {
			kept = append(kept, value)
		}
		if len(kept) > 2*room {
			kept = distinct(kept, compare)
			truncated = len(kept) > room
		}
		truncated = truncated || budget < 0
		if truncated {
			break
		}
	}
	kept = distinct(kept, compare)
	if mayBeCut(len(kept), room) {
		// The server cuts from the end, so a random start gives each value the same chance.
		start := rand.IntN(len(kept))
		kept = slices.Concat(kept[start:], kept[:start])
	}
	return kept[:min(len(kept), room)], truncated || len(kept) > room
}

func distinct[T comparable](values []T, compare func(a, b T) int) []T {
	slices.SortFunc(values, compare)
	return slices.Compact(values)
}
