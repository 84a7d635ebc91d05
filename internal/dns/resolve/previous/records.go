package previous

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// The SOA's timers are stock's. No secondary uses them.
const (
	soaRefresh = 7200
	soaRetry   = 1800
	soaExpire  = 86400
	soaMaxTTL  = 300
)

func (r *Resolver) header(name string, rrtype uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: rrtype, Class: dns.ClassINET, Ttl: r.config.TTL}
}

func (w *walk) appendCNAME(target string) {
	if w.answer.Records == nil {
		w.answer.Records = make([]dns.RR, 0, 4)
	}
	w.answer.Records = append(w.answer.Records, &dns.CNAME{Hdr: w.header(w.owner, dns.TypeCNAME), Target: target})
	w.owner = target
}

// recordA and recordAAAA keep a record and its address in one allocation.
type (
	recordA struct {
		record dns.A
		ip     [4]byte
	}
	recordAAAA struct {
		record dns.AAAA
		ip     [16]byte
	}
)

func (a *recordA) fill(header dns.RR_Header, addr netip.Addr) dns.RR {
	a.ip, a.record = addr.As4(), dns.A{Hdr: header, A: a.ip[:]}
	return &a.record
}

func (a *recordAAAA) fill(header dns.RR_Header, addr netip.Addr) dns.RR {
	a.ip, a.record = addr.As16(), dns.AAAA{Hdr: header, AAAA: a.ip[:]}
	return &a.record
}

func (r *Resolver) addressRecord(name string, addr netip.Addr) dns.RR {
	if addr.Is4() {
		return new(recordA).fill(r.header(name, dns.TypeA), addr)
	}
	return new(recordAAAA).fill(r.header(name, dns.TypeAAAA), addr)
}

// addrRecords is room for the A or the AAAA records of an answer. They are allocated at once,
// since a headless Service may have thousands.
type addrRecords struct {
	v4 []recordA
	v6 []recordAAAA
}

func (w *walk) reserveAddrs(count int) addrRecords {
	if count == 1 && w.qtype == dns.TypeA && w.answer.Records == nil {
		// The commonest answer of all takes one allocation.
		section := &struct {
			v4      [1]recordA
			records [1]dns.RR
		}{}
		w.answer.Records = section.records[:0]
		return addrRecords{v4: section.v4[:]}
	}
	w.answer.Records = slices.Grow(w.answer.Records, count)
	if w.qtype == dns.TypeA {
		return addrRecords{v4: make([]recordA, count)}
	}
	return addrRecords{v6: make([]recordAAAA, count)}
}

func (w *walk) appendAddr(room *addrRecords, addr netip.Addr) {
	if header := w.header(w.owner, w.qtype); addr.Is4() {
		w.answer.Records, room.v4 = append(w.answer.Records, room.v4[0].fill(header, addr)), room.v4[1:]
	} else {
		w.answer.Records, room.v6 = append(w.answer.Records, room.v6[0].fill(header, addr)), room.v6[1:]
	}
}

func (w *walk) asksFor(is4 bool) bool {
	return w.qtype == dns.TypeA && is4 || w.qtype == dns.TypeAAAA && !is4
}

// appendAddrs is for a name that exists and has nothing but these addresses.
func (w *walk) appendAddrs(addrs []netip.Addr) Outcome {
	count := 0
	for _, addr := range addrs {
		if w.asksFor(addr.Is4()) {
			count++
		}
	}
	if count == 0 {
		return NoData
	}
	room := w.reserveAddrs(count)
	for _, addr := range addrs {
		if w.asksFor(addr.Is4()) {
			w.appendAddr(&room, addr)
		}
	}
	return Found
}

// soa returns the SOA of the zone that the walk is in. A mapped name in no zone is its own.
func (w *walk) soa() []dns.RR {
	d := w.node.domain
	if d == nil {
		d = newDomain(w.owner)
		d.nameServer, d.mailbox = w.primary.nameServer, w.primary.mailbox
	}
	section := &struct {
		soa     dns.SOA
		records [1]dns.RR
	}{}
	section.soa = dns.SOA{
		Hdr: w.header(d.name, dns.TypeSOA), Ns: d.nameServer, Mbox: d.mailbox,
		Serial:  uint32(w.index.Modified()),
		Refresh: soaRefresh, Retry: soaRetry, Expire: soaExpire, Minttl: w.config.TTL,
	}
	section.soa.Hdr.Ttl = min(w.config.TTL, soaMaxTTL)
	if start := len(w.owner) - len(d.name); start >= 0 && !strings.HasSuffix(w.owner, d.name) && strings.EqualFold(w.owner[start:], d.name) {
		section.soa.Hdr.Name = w.owner[start:]
	}
	section.records[0] = &section.soa
	return section.records[:]
}
