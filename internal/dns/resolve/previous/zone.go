package previous

import (
	"cmp"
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

// appendZone answers the names of a zone that are not a Service's. Whether one of them exists
// can depend on the type that is asked. That is how stock has it, and we replace stock.
func (w *walk) appendZone() Outcome {
	labels := w.node.subdomain
	parts := splitClusterName(labels)
	switch {
	case labels == "" && w.qtype == dns.TypeSOA:
		w.answer.Records = w.soa()
		return Found
	case labels == "" && w.qtype == dns.TypeNS:
		return w.appendNS()
	case labels == "dns-version" && w.qtype == dns.TypeTXT:
		header := w.header(w.owner, dns.TypeTXT)
		header.Ttl = schemaVersionTTL
		w.answer.Records = []dns.RR{&dns.TXT{Hdr: header, Txt: []string{schemaVersion}}}
		return Found
	case labels == "ns.dns" && w.qtype != dns.TypeTXT && w.qtype != dns.TypePTR:
		return w.appendNameServerAddrs()
	case w.qtype == dns.TypePTR && IsReverse(w.node.name) && labels != "":
		return w.appendPTRs()
	case parts.kind == "pod" && parts.Name != "" && !w.node.domain.reverse:
		return w.appendPodAddress(parts)
	case w.qtype != dns.TypeTXT && w.isEmptyNonTerminal(parts):
		return NoData
	}
	return NoName
}

func (w *walk) isEmptyNonTerminal(parts clusterName) bool {
	switch {
	case parts.Namespace == "":
		return parts.kind == "" || parts.kind == "svc" || parts.kind == "pod"
	case w.node.domain.reverse:
		return false
	case parts.kind == "pod":
		return w.config.InsecurePods && w.index.HasNamespace(parts.Namespace)
	}
	return parts.kind == "svc" &&
		(w.index.HasNamespace(parts.Namespace) || w.synthesizesIn(parts.Namespace, w.node.domain) || w.maps.namespaces[parts.Namespace])
}

// appendPodAddress answers <dashed address>.<namespace>.pod, whether or not there is such a pod.
func (w *walk) appendPodAddress(parts clusterName) Outcome {
	addr := undash(parts.Name)
	switch {
	case !w.config.InsecurePods || !addr.IsValid() || countLabels(parts.subdomain) > 2 || !w.index.HasNamespace(parts.Namespace):
		return NoName
	case w.qtype == dns.TypeSRV:
		target := prefix(parts.Name+"."+parts.Namespace+".pod", w.node.domain.name)
		w.appendSRVs([]backend{{}}, target, 1)
		w.answer.Additional = []dns.RR{w.addressRecord(target, addr)}
		return Found
	}
	return w.appendAddrs([]netip.Addr{addr})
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

// addEndpoints offers each of a Service's endpoints, and reports whether more are wanted.
func addEndpoints(names *sample[namedAddr], service kubename.Ref, found index.Selection) bool {
	start := rand.IntN(found.Len())
	for i := range found.Len() {
		if e := found.At((start + i) % found.Len()); !names.add(namedAddr{service, labelOf(e), e.Addr}) {
			return false
		}
	}
	return true
}

func (w *walk) appendPTRs() Outcome {
	addr := reverseAddr(w.node.name)
	names := newSample(w, minNameSize, 1, namedAddr.compare)
	if service := w.index.ServiceAt(addr); service != nil {
		names.add(namedAddr{service: service.Ref})
	} else {
		for service, found := range w.index.EndpointsAt(addr) {
			if !addEndpoints(&names, service, found) {
				break
			}
		}
	}
	for _, name := range names.take(w) {
		w.answer.Records = append(w.answer.Records, &dns.PTR{Hdr: w.header(w.owner, dns.TypePTR), Ptr: w.primary.serviceName(name.label.String(), name.service)})
	}
	switch {
	case len(w.answer.Records) > 0:
		return Found
	case len(w.watched) > 0:
		return PassOn // the address may be in a namespace that we do not watch
	}
	return NoName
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
func (w *walk) nameServers() []namedAddr {
	servers := newSample(w, minNameSize, 1, namedAddr.compare)
	add := func(ref kubename.Ref, found index.Selection) bool {
		service := w.index.Service(ref)
		if service == nil || service.IsAlias() {
			return servers.skip()
		}
		if service.IsHeadless() {
			return addEndpoints(&servers, ref, found)
		}
		return !slices.ContainsFunc(service.Addrs, func(addr netip.Addr) bool { return !servers.add(namedAddr{service: ref, addr: addr}) })
	}
	for _, own := range w.config.ServerAddrs {
		for ref, found := range w.index.EndpointsAt(own) {
			if servers.cut || !add(ref, found) {
				break
			}
		}
	}
	if servers.offered == 0 {
		for _, own := range w.config.ServerAddrs {
			servers.add(namedAddr{addr: own})
		}
	}
	return servers.take(w)
}

func (w *walk) appendNameServerAddrs() Outcome {
	var addrs []netip.Addr
	for _, server := range w.nameServers() {
		addrs = append(addrs, server.addr)
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return w.appendAddrs(slices.Compact(addrs))
}

func (w *walk) appendNS() Outcome {
	named := map[string]bool{}
	for _, server := range w.nameServers() {
		name := w.node.domain.nameServer
		if server.service.Name != "" {
			name = w.node.domain.serviceName(server.label.String(), server.service)
		}
		if !named[name] {
			named[name] = true
			w.answer.Records = append(w.answer.Records, &dns.NS{Hdr: w.header(w.owner, dns.TypeNS), Ns: name})
		}
		w.answer.Additional = append(w.answer.Additional, w.addressRecord(name, server.addr))
	}
	if len(named) == 0 {
		return NoData
	}
	return Found
}
