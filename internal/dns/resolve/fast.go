package resolve

import (
	"math/rand/v2"
	"net"

	"github.com/miekg/dns"
)

// This file holds the two shortcuts that each save more than 5% of a whole query. Each gives up
// unless the case is the common one, and fast_test.go compares it with the plain way.

// fullVirtualName reads a target that is the full name of a virtual Service. That is the first of
// its candidates, so they need not be listed, and the name need not be composed again.
func (in inside) fullVirtualName(target string) (Step, bool) {
	step := in.locate(target)
	return step, step.kind == inService && step.subdomain == "" && !step.translated
}

// onlySliceAddresses answers for a headless Service that has one slice, of IPv4 addresses. Those
// are in order already, so they need no sample, and their records are allocated together.
func (q query) onlySliceAddresses(e endpoints) (Answer, bool) {
	if q.Type != dns.TypeA || len(e.slices) != 1 || e.label != "" || e.port != "" || e.protocol != "" {
		return Answer{}, false
	}
	slice, room := e.slices[0], q.roomForAddresses()
	total := slice.Len()
	if !slice.Is4() || slice.RepeatsAddr() {
		return Answer{}, false
	}
	start := 0
	if mayBeCut(total, room) {
		start = rand.IntN(total)
	}
	count := min(total, room)
	storage := make([]struct {
		record dns.A
		ip     [net.IPv4len]byte
	}, count)
	records := make([]dns.RR, count)
	for i := range storage {
		a := &storage[i]
		a.ip = slice.Addr((start + i) % total).As4()
		a.record.Hdr, a.record.A = q.header(q.Name, dns.TypeA), a.ip[:]
		records[i] = &a.record
	}
	return Answer{Outcome: Found, Records: records, Truncated: count < total}, true
}
