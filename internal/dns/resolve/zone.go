package resolve

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

const (
	schemaVersion    = "1.1.0"
	schemaVersionTTL = 28800
)

// finishInZone answers the names of a zone that are not a Service's. Whether one of them exists
// can depend on the type that is asked. That is how stock has it, and we replace stock.
func (w *walk) finishInZone() {
	labels := w.node.subdomain
	parts := splitClusterName(labels)
	switch {
	case labels == "" && w.qtype == dns.TypeSOA:
		w.answer.Outcome, w.answer.Records = Found, w.soa()
	case labels == "" && w.qtype == dns.TypeNS:
		w.finishWithNS()
	case labels == "dns-version" && w.qtype == dns.TypeTXT:
		header := w.header(w.owner, dns.TypeTXT)
		header.Ttl = schemaVersionTTL
		w.answer.Outcome, w.answer.Records = Found, []dns.RR{&dns.TXT{Hdr: header, Txt: []string{schemaVersion}}}
	case labels == "ns.dns" && w.qtype != dns.TypeTXT && w.qtype != dns.TypePTR:
		var addrs []netip.Addr
		for _, server := range w.nameServers(w.node.domain) {
			addrs = append(addrs, server.addr)
		}
		w.finishWithAddrs(addrs)
	case w.qtype == dns.TypePTR && IsReverse(w.node.name) && labels != "":
		w.finishWithPTR()
	case parts.kind == "pod" && parts.Name != "" && !w.node.domain.reverse:
		w.finishAtPodAddress(parts)
	case w.qtype != dns.TypeTXT && w.isEmptyNonTerminal(parts):
		w.deny(NoData)
	default:
		w.finishMissing()
	}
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
		(w.index.HasNamespace(parts.Namespace) || w.side.synthesizesIn(parts.Namespace, w.node.domain) || w.maps.namespaces[parts.Namespace])
}

// finishAtPodAddress answers <dashed address>.<namespace>.pod, whether or not there is such a pod.
func (w *walk) finishAtPodAddress(parts clusterName) {
	addr := undash(parts.Name)
	switch {
	case !w.config.InsecurePods || !addr.IsValid() || countLabels(parts.subdomain) > 2 || !w.index.HasNamespace(parts.Namespace):
		w.finishMissing()
	case w.qtype == dns.TypeSRV:
		target := prefix(parts.Name+"."+parts.Namespace+".pod", w.node.domain.name)
		w.answer.Outcome = Found
		w.answer.Records = []dns.RR{&dns.SRV{Hdr: w.header(w.owner, dns.TypeSRV), Weight: srvWeight(1), Target: target}}
		w.answer.Additional = []dns.RR{w.addressRecord(target, addr)}
	default:
		w.finishWithAddrs([]netip.Addr{addr})
	}
}

func (w *walk) finishWithPTR() {
	addr := reverseAddr(w.node.name)
	var names []string
	if service := w.index.ServiceAt(addr); service != nil {
		names = append(names, w.primary.serviceName("", service.Ref))
	} else {
		for service, endpoint := range w.index.EndpointsAt(addr) {
			names = append(names, w.primary.serviceName(endpointLabel(endpoint), service))
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		w.answer.Records = append(w.answer.Records, &dns.PTR{Hdr: w.header(w.owner, dns.TypePTR), Ptr: name})
	}
	switch {
	case len(names) > 0:
		w.answer.Outcome = Found
	case len(w.watched) > 0:
		w.answer.end(PassOn) // the address may be in a namespace that we do not watch
	default:
		w.finishMissing()
	}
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

type nameServer struct {
	name string
	addr netip.Addr
}

// nameServers returns the Services that this server is an endpoint of, or else its own addresses.
func (r *Resolver) nameServers(d *domain) []nameServer {
	var servers []nameServer
	add := func(name string, addr netip.Addr) {
		if server := (nameServer{name, addr}); !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	for _, own := range r.config.ServerAddrs {
		for ref, endpoint := range r.index.EndpointsAt(own) {
			service := r.index.Service(ref)
			if service == nil {
				continue
			}
			if service.IsHeadless() {
				add(d.serviceName(endpointLabel(endpoint), ref), own)
			}
			for _, addr := range service.Addrs {
				add(d.serviceName("", ref), addr)
			}
		}
	}
	if len(servers) == 0 {
		for _, own := range r.config.ServerAddrs {
			add(d.nameServer, own)
		}
	}
	return servers
}

func (w *walk) finishWithNS() {
	named := map[string]bool{}
	for _, server := range w.nameServers(w.node.domain) {
		if !named[server.name] {
			named[server.name] = true
			w.answer.Records = append(w.answer.Records, &dns.NS{Hdr: w.header(w.owner, dns.TypeNS), Ns: server.name})
		}
		w.answer.Additional = append(w.answer.Additional, w.addressRecord(server.name, server.addr))
	}
	if len(named) == 0 {
		w.deny(NoData)
		return
	}
	w.answer.Outcome = Found
}
