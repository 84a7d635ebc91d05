package resolve

import (
	"math/rand/v2"
	"net"
	"slices"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
)

// This file holds the shortcuts that each save more than 5% of a whole query. Each gives up
// unless the case is the common one, and fast_test.go compares it with the plain way.

const maxFastMembers = 16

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

// onlySliceSRVs answers for one port of a Service that has one slice, whose members all fit and each have
// a name of their own. They need no sample, and each name is composed once.
func (q query) onlySliceSRVs(e endpoints, service string) (Answer, bool) {
	if len(e.slices) != 1 {
		return Answer{}, false
	}
	members, ports := e.in(e.slices[0])
	total, room := members.Len(), q.room(srvFixedSize+len(service))
	if total == 0 || total > min(room, maxFastMembers) || len(ports) != 1 || ports[0].Number == index.NoPort {
		return Answer{}, false
	}
	start := 0
	if mayBeCut(total, room) {
		start = rand.IntN(total)
	}
	records, targets := make([]dns.RR, 2*total), make([]string, 0, maxFastMembers)
	for i := range total {
		member := members.At((start + i) % total)
		target := prefix(e.memberLabel(member).String(), service)
		if slices.Contains(targets, target) {
			return Answer{}, false
		}
		targets = append(targets, target)
		records[i], records[total+i] = q.srvRecord(target, ports[0].Number, total), q.addressRecord(target, member.Addr)
	}
	return Answer{Outcome: Found, Records: records[:total:total], Additional: records[total:]}, true
}
