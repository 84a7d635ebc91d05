package resolve

import (
	"cmp"
	"iter"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
)

// srvFixedSize is the size of an SRV record's priority, weight and port.
const srvFixedSize = 6

// serviceRecords answers for a Service, or for a pod or a port of one.
func (q query) serviceRecords(s Step) Answer {
	if e, ok := q.endpointsAt(s); ok {
		switch {
		case !e.exist():
			return Empty(NoName)
		case q.Type == dns.TypeSRV:
			return q.endpointSRVs(e, q.srvTarget(s))
		}
		return q.endpointAddresses(e)
	}
	port, protocol, ok := parsePort(s.subdomain)
	ports := index.SelectPorts(s.Service.Ports, port, protocol)
	switch {
	case !ok || s.Service.IsAlias() || len(ports) == 0:
		return Empty(NoName)
	case q.Type == dns.TypeSRV:
		return q.clusterIPSRVs(s.Service.Addrs, ports, q.srvTarget(s))
	}
	return q.addressRecords(s.Service.Addrs)
}

// endpointsAt returns the endpoints that a step stands for, if it is a pod or a headless Service.
func (r *Resolver) endpointsAt(s Step) (endpoints, bool) {
	if s.kind != inService || s.Service.IsAlias() {
		return endpoints{}, false
	}
	if countLabels(s.subdomain) == 1 {
		return r.podEndpoints(s.Service, s.subdomain), true
	}
	port, protocol, ok := parsePort(s.subdomain)
	if !ok || !s.Service.IsHeadless() {
		return endpoints{}, false
	}
	e := r.endpointsOf(s.Service)
	e.port, e.protocol = port, protocol
	return e, true
}

// parsePort reads _port._protocol, or no labels at all. As in stock, the underscores are optional.
func parsePort(labels string) (port, protocol string, ok bool) {
	rest, protocol := cutLast(labels)
	more, port := cutLast(rest)
	ok = labels == "" || rest != "" && more == ""
	return strings.TrimPrefix(port, "_"), strings.TrimPrefix(protocol, "_"), ok
}

func (q query) endpointAddresses(e endpoints) Answer {
	if !q.asksForAddress() {
		return Empty(NoData)
	}
	if answer, ok := q.onlySliceAddresses(e); ok {
		return answer
	}
	e.addressType = q.Type
	all := func(yield func(netip.Addr) bool) {
		for endpoint := range e.all() {
			if !yield(endpoint.Addr) {
				return
			}
		}
	}
	addrs, truncated := sample(all, q.roomForAddresses(), netip.Addr.Compare)
	answer := q.addressRecords(addrs)
	answer.Truncated = truncated
	return answer
}

// srvTarget is the name by which SRV records call a step's Service.
func (r *Resolver) srvTarget(s Step) string {
	own := serviceStep(s.Service, "", r.zoneFor(s.domain), s.Reason)
	if s.translated {
		return r.avoidingRules(own).Name
	}
	return own.Name
}

// backend is what an SRV record leads to. Its label is zero for a ClusterIP.
type backend struct {
	label endpointLabel
	port  int32
}

// backendAt returns the zero backend for a port without a number, which has no record.
func backendAt(label endpointLabel, port index.Port) backend {
	if port.Number == index.NoPort {
		return backend{}
	}
	return backend{label, port.Number}
}

func (a backend) compare(b backend) int {
	return cmp.Or(a.label.compare(b.label), cmp.Compare(a.port, b.port))
}

// srvRecords answers with a sample of the backends, which share their weight among total.
func (q query) srvRecords(all iter.Seq[backend], total int, service string) Answer {
	backends, truncated := sample(all, q.room(srvFixedSize+len(service)), backend.compare)
	records := make([]dns.RR, len(backends))
	for i, b := range backends {
		records[i] = q.srvRecord(prefix(b.label.String(), service), b.port, total)
	}
	answer := found(records...)
	answer.Truncated = truncated
	return answer
}

func (q query) clusterIPSRVs(addrs []netip.Addr, ports []index.Port, service string) Answer {
	backends := func(yield func(backend) bool) {
		for _, port := range ports {
			if !yield(backendAt(endpointLabel{}, port)) {
				return
			}
		}
	}
	answer := q.srvRecords(backends, len(addrs)*len(ports), service)
	if answer.Outcome == Found {
		for _, addr := range addrs {
			answer.Additional = append(answer.Additional, q.addressRecord(service, addr))
		}
	}
	return answer
}

func (q query) endpointSRVs(e endpoints, service string) Answer {
	if answer, ok := q.onlySliceSRVs(e, service); ok {
		return answer
	}
	backends := func(yield func(backend) bool) {
		for endpoint, ports := range e.all() {
			label := e.memberLabel(endpoint)
			for _, port := range ports {
				if !yield(backendAt(label, port)) {
					return
				}
			}
		}
	}
	_, total := e.count()
	answer := q.srvRecords(backends, total, service)
	if answer.Outcome == Found && !answer.Truncated {
		answer.Additional, answer.Truncated = q.glue(e, service)
	}
	return answer
}

// glue returns the addresses of the endpoints that have an SRV record.
func (q query) glue(e endpoints, service string) (records []dns.RR, truncated bool) {
	all := func(yield func(namedAddr) bool) {
		for endpoint, ports := range e.all() {
			hasRecord := slices.ContainsFunc(ports, func(p index.Port) bool { return p.Number != index.NoPort })
			if hasRecord && !yield(namedAddr{label: e.memberLabel(endpoint), addr: endpoint.Addr}) {
				return
			}
		}
	}
	targets, truncated := sample(all, q.room(net.IPv4len), namedAddr.compare)
	for _, target := range targets {
		records = append(records, q.addressRecord(prefix(target.label.String(), service), target.addr))
	}
	return records, truncated
}
