package resolve

import (
	"net/netip"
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

// found is the answer for a name that exists and has these records, which may be none.
func found(records ...dns.RR) Answer {
	if len(records) == 0 {
		return Empty(NoData)
	}
	return Answer{Outcome: Found, Records: records}
}

func (r *Resolver) header(name string, rrtype uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: rrtype, Class: dns.ClassINET, Ttl: r.config.TTL}
}

func (r *Resolver) addressRecord(name string, addr netip.Addr) dns.RR {
	if addr.Is4() {
		return &dns.A{Hdr: r.header(name, dns.TypeA), A: addr.AsSlice()}
	}
	return &dns.AAAA{Hdr: r.header(name, dns.TypeAAAA), AAAA: addr.AsSlice()}
}

// addressType is the type of the records of an address family.
func addressType(is4 bool) uint16 {
	if is4 {
		return dns.TypeA
	}
	return dns.TypeAAAA
}

// addressRecords is the answer for a name that has nothing but these addresses.
func (q query) addressRecords(addrs []netip.Addr) Answer {
	records := make([]dns.RR, 0, len(addrs))
	for _, addr := range addrs {
		if q.Type == addressType(addr.Is4()) {
			records = append(records, q.addressRecord(q.Name, addr))
		}
	}
	return found(records...)
}

// srvRecord shares a weight of 100 among the backends. The arithmetic is stock's, so that it rounds alike.
func (q query) srvRecord(target string, port int32, backends int) dns.RR {
	share := 100.0 / float64(100*backends)
	return &dns.SRV{Hdr: q.header(q.Name, dns.TypeSRV), Weight: max(uint16(share*100), 1), Port: uint16(port), Target: target}
}

// soa returns the SOA of the domain that the question is in. A mapped name in no domain is its own.
func (q query) soa(d *domain) dns.RR {
	if d == nil {
		d = &domain{name: q.Name, nameServer: q.primary.nameServer, mailbox: q.primary.mailbox}
	}
	header := q.header(d.name, dns.TypeSOA)
	header.Ttl = min(header.Ttl, soaMaxTTL)
	// The zone is written in the question's letter case.
	if asAsked := q.Name[max(len(q.Name)-len(d.name), 0):]; strings.EqualFold(asAsked, d.name) {
		header.Name = asAsked
	}
	return &dns.SOA{
		Hdr: header, Ns: d.nameServer, Mbox: d.mailbox, Serial: uint32(q.index.Modified()),
		Refresh: soaRefresh, Retry: soaRetry, Expire: soaExpire, Minttl: q.config.TTL,
	}
}
