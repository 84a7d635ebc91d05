package resolve

import (
	"cmp"
	"iter"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const (
	schemaVersion    = "1.1.0"
	schemaVersionTTL = 28800
)

// zoneRecords answers the names of a zone that are not a Service's. Whether one of them exists
// can depend on the type that is asked, because it does with stock.
func (q query) zoneRecords(s Step) Answer {
	labels := s.subdomain
	parts := splitClusterName(labels)
	switch {
	case labels == "" && q.Type == dns.TypeSOA:
		return found(q.soa(s.domain))
	case labels == "" && q.Type == dns.TypeNS:
		return q.nsRecords(s.domain)
	case labels == "dns-version" && q.Type == dns.TypeTXT:
		header := q.header(q.Name, dns.TypeTXT)
		header.Ttl = schemaVersionTTL
		return found(&dns.TXT{Hdr: header, Txt: []string{schemaVersion}})
	case labels == "ns.dns" && q.Type != dns.TypeTXT && q.Type != dns.TypePTR:
		return q.nameServerAddresses()
	case q.Type == dns.TypePTR && IsReverse(s.Name) && labels != "":
		return q.ptrRecords(reverseAddr(s.Name))
	case parts.kind == "pod" && parts.Name != "" && !s.domain.reverse:
		return q.podRecords(parts, s.domain)
	case q.Type != dns.TypeTXT && q.isEmptyNonTerminal(parts, s.domain):
		return Empty(NoData)
	}
	return Empty(NoName)
}

func (r *Resolver) isEmptyNonTerminal(parts clusterName, d *domain) bool {
	switch {
	case parts.Namespace == "":
		return parts.kind == "" || parts.kind == "svc" || parts.kind == "pod"
	case d.reverse:
		return false
	case parts.kind == "pod":
		return r.config.InsecurePods && r.index.HasNamespace(parts.Namespace)
	case parts.kind == "svc":
		return r.index.HasNamespace(parts.Namespace) || r.side.addsNames(parts.Namespace, d) || r.maps.namespaces[parts.Namespace]
	}
	return false
}

// podRecords answers <dashed address>.<namespace>.pod, whether or not there is such a pod.
func (q query) podRecords(parts clusterName, d *domain) Answer {
	addr := undash(parts.Name)
	if !q.config.InsecurePods || !addr.IsValid() || countLabels(parts.subdomain) > 2 || !q.index.HasNamespace(parts.Namespace) {
		return Empty(NoName)
	}
	if q.Type != dns.TypeSRV {
		return q.addressRecords([]netip.Addr{addr})
	}
	target := prefix(parts.Name+"."+parts.Namespace+".pod", d.name)
	answer := found(q.srvRecord(target, 0, 1))
	answer.Additional = []dns.RR{q.addressRecord(target, addr)}
	return answer
}

// namedAddr is an address, and the Service or the endpoint that it belongs to.
type namedAddr struct {
	service kubename.Ref
	label   endpointLabel
	addr    netip.Addr
}

func (a namedAddr) compare(b namedAddr) int {
	return cmp.Or(a.label.compare(b.label), strings.Compare(a.service.Name, b.service.Name),
		strings.Compare(a.service.Namespace, b.service.Namespace), a.addr.Compare(b.addr))
}

// endpointsWith yields the endpoints that have an address. In each slice it starts at a random one.
func endpointsWith(c *index.Index, addr netip.Addr) iter.Seq[namedAddr] {
	return func(yield func(namedAddr) bool) {
		for service, found := range c.EndpointsAt(addr) {
			start := rand.IntN(found.Len())
			for i := range found.Len() {
				if !yield(namedAddr{service, labelOf(found.At((start + i) % found.Len())), addr}) {
					return
				}
			}
		}
	}
}

func (q query) ptrRecords(addr netip.Addr) Answer {
	if service := q.index.ServiceAt(addr); service != nil {
		return found(q.ptrRecord(namedAddr{service: service.Ref}))
	}
	names, truncated := sample(endpointsWith(q.index, addr), q.room(minNameSize), namedAddr.compare)
	if len(names) == 0 && len(q.watched) > 0 {
		return Empty(PassOn) // The address may be in a namespace that we do not watch.
	}
	if len(names) == 0 {
		return Empty(NoName)
	}
	// glibc takes the first name, which has to be the one that a member of a StatefulSet advertises.
	var named, dashed []dns.RR
	for _, name := range names {
		if name.label.hostname != "" {
			named = append(named, q.ptrRecord(name))
		} else {
			dashed = append(dashed, q.ptrRecord(name))
		}
	}
	return Answer{Outcome: Found, Records: append(named, dashed...), Truncated: truncated}
}

func (q query) ptrRecord(name namedAddr) dns.RR {
	return &dns.PTR{Hdr: q.header(q.Name, dns.TypePTR), Ptr: q.primary.serviceName(name.label.String(), name.service)}
}

// reverseAddr reads a reverse name. It returns the zero Addr unless that is a whole address.
func reverseAddr(name string) netip.Addr {
	var text string
	if before, ok := cutDomain(name, "in-addr.arpa."); ok {
		octets := strings.Split(before, ".")
		slices.Reverse(octets)
		text = strings.Join(octets, ".")
	} else if before, ok := cutDomain(name, "ip6.arpa."); ok && len(before) == 63 {
		nibbles := strings.Split(before, ".")
		slices.Reverse(nibbles)
		for group := range slices.Chunk(nibbles, 4) {
			text += ":" + strings.Join(group, "")
		}
		text = text[1:]
	}
	addr, _ := netip.ParseAddr(text)
	return addr.Unmap()
}

// nameServers returns the Services that this server is an endpoint of, or else its own
// addresses, which have no Service.
func (q query) nameServers() (servers []namedAddr, truncated bool) {
	all := func(yield func(namedAddr) bool) {
		for _, own := range q.config.ServerAddrs {
			for endpoint := range endpointsWith(q.index, own) {
				if !q.yieldNameServer(endpoint, yield) {
					return
				}
			}
		}
	}
	servers, truncated = sample(all, q.room(minNameSize), namedAddr.compare)
	if len(servers) > 0 {
		return servers, truncated
	}
	for _, own := range slices.SortedFunc(slices.Values(q.config.ServerAddrs), netip.Addr.Compare) {
		servers = append(servers, namedAddr{addr: own})
	}
	return slices.Compact(servers), truncated
}

// yieldNameServer yields the names and addresses by which clients reach an endpoint through its
// Service, and reports whether more are wanted.
func (r *Resolver) yieldNameServer(endpoint namedAddr, yield func(namedAddr) bool) bool {
	service := r.index.Service(endpoint.service)
	if service == nil || service.IsAlias() {
		return yield(namedAddr{})
	}
	if service.IsHeadless() {
		return yield(endpoint)
	}
	for _, addr := range service.Addrs {
		if !yield(namedAddr{service: service.Ref, addr: addr}) {
			return false
		}
	}
	return true
}

func (q query) nameServerAddresses() Answer {
	servers, truncated := q.nameServers()
	var addrs []netip.Addr
	for _, server := range servers {
		addrs = append(addrs, server.addr)
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	answer := q.addressRecords(slices.Compact(addrs))
	answer.Truncated = truncated
	return answer
}

func (q query) nsRecords(d *domain) Answer {
	servers, truncated := q.nameServers()
	var records, glue []dns.RR
	named := map[string]bool{}
	for _, server := range servers {
		name := d.nameServer
		if server.service.Name != "" {
			name = d.serviceName(server.label.String(), server.service)
		}
		if !named[name] {
			named[name] = true
			records = append(records, &dns.NS{Hdr: q.header(q.Name, dns.TypeNS), Ns: name})
		}
		glue = append(glue, q.addressRecord(name, server.addr))
	}
	answer := found(records...)
	answer.Additional, answer.Truncated = glue, truncated
	return answer
}
