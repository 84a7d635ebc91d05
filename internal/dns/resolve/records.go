package resolve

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

// appendAddrs is for a name that exists and has nothing but these addresses.
// It allocates all their records at once, since a headless Service may have thousands.
func (w *walk) appendAddrs(addrs []netip.Addr) Outcome {
	asked := func(addr netip.Addr) bool {
		return w.qtype == dns.TypeA && addr.Is4() || w.qtype == dns.TypeAAAA && addr.Is6()
	}
	count := 0
	for _, addr := range addrs {
		if asked(addr) {
			count++
		}
	}
	if count == 0 {
		return NoData
	}

	var v4 []recordA
	var v6 []recordAAAA
	if w.qtype == dns.TypeA {
		v4 = make([]recordA, count)
	} else {
		v6 = make([]recordAAAA, count)
	}
	records, header := slices.Grow(w.answer.Records, count), w.header(w.owner, w.qtype)
	for _, addr := range addrs {
		switch {
		case !asked(addr):
		case addr.Is4():
			records, v4 = append(records, v4[0].fill(header, addr)), v4[1:]
		default:
			records, v6 = append(records, v6[0].fill(header, addr)), v6[1:]
		}
	}
	w.answer.Records = records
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
		Serial:  uint32(w.index.Modified()), //nolint:gosec // serials wrap
		Refresh: soaRefresh, Retry: soaRetry, Expire: soaExpire, Minttl: w.config.TTL,
	}
	section.soa.Hdr.Ttl = min(w.config.TTL, soaMaxTTL)
	if start := len(w.owner) - len(d.name); start >= 0 && !strings.HasSuffix(w.owner, d.name) && strings.EqualFold(w.owner[start:], d.name) {
		section.soa.Hdr.Name = w.owner[start:]
	}
	section.records[0] = &section.soa
	return section.records[:]
}
