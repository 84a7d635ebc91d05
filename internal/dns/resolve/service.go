package resolve

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
)

// selection is what the labels under a Service's name ask for.
type selection struct {
	pod            podSelector
	byPod          bool
	port, protocol string // empty means any
}

func (s *selection) picksPort(p index.Port) bool {
	return (s.port == "" || s.port == p.Name) && (s.protocol == "" || s.protocol == p.Protocol)
}

// read reports whether the labels can name anything of the Service.
func (s *selection) read(r *Resolver, service *index.Service, subdomain string) bool {
	if subdomain == "" {
		return true
	}
	before, last := cutLast(subdomain)
	if before == "" {
		s.pod, s.byPod = r.selectPod(service, last)
		return s.byPod
	}
	// As in stock, the underscores of _port._protocol are optional.
	more, port := cutLast(before)
	s.port, s.protocol = strings.TrimPrefix(port, "_"), strings.TrimPrefix(last, "_")
	return more == "" && !service.IsAlias()
}

func (w *walk) finishAtService() {
	service := w.node.service
	var selected selection
	switch {
	case !selected.read(w.Resolver, service, w.node.subdomain):
		w.finishMissing()
	case w.qtype == dns.TypeSRV:
		w.finishWithSRV(&selected)
	case service.IsHeadless() || selected.byPod:
		w.finishWithEndpoints(&selected)
	case slices.ContainsFunc(service.Ports, selected.picksPort):
		w.finishWithAddrs(service.Addrs)
	default:
		w.finishMissing()
	}
}

func (w *walk) finishWithEndpoints(selected *selection) {
	all := w.index.Slices(w.node.service.Ref)
	var addrs []netip.Addr
	for _, slice := range all {
		if !slices.ContainsFunc(slice.Ports, selected.picksPort) {
			continue
		}
		if !selected.byPod {
			addrs = slices.Grow(addrs, slice.Len())
		}
		for i := range slice.Len() {
			if e := slice.At(i); selected.pod.picks(e) {
				addrs = append(addrs, e.Addr)
			}
		}
	}
	if len(addrs) == 0 {
		w.finishMissing()
		return
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	w.finishWithAddrs(slices.Compact(addrs))
}

// backend is one address and port behind an SRV name.
type backend struct {
	label string // empty for the Service's own address
	port  int32
	addr  netip.Addr
}

func (r *Resolver) backends(service *index.Service, selected *selection) []backend {
	var found []backend
	add := func(label string, addr netip.Addr, ports []index.Port) {
		for _, port := range ports {
			if selected.picksPort(port) {
				found = append(found, backend{label: label, port: port.Number, addr: addr})
			}
		}
	}
	if !service.IsHeadless() && !selected.byPod {
		for _, addr := range service.Addrs {
			add("", addr, service.Ports)
		}
		return found
	}
	for _, slice := range r.index.Slices(service.Ref) {
		for i := range slice.Len() {
			if e := slice.At(i); selected.pod.picks(e) {
				add(endpointLabel(e), e.Addr, slice.Ports)
			}
		}
	}
	return found
}

func (w *walk) finishWithSRV(selected *selection) {
	backends := w.backends(w.node.service, selected)
	if len(backends) == 0 {
		w.finishMissing()
		return
	}
	weight := srvWeight(len(backends))
	backends = slices.DeleteFunc(backends, func(b backend) bool { return b.port == index.NoPort })
	if len(backends) == 0 {
		w.deny(NoData)
		return
	}

	base := w.srvTarget()
	slices.SortFunc(backends, func(a, b backend) int {
		return cmp.Or(strings.Compare(a.label, b.label), cmp.Compare(a.port, b.port), a.addr.Compare(b.addr))
	})
	var target string
	var targetAddrs map[netip.Addr]bool
	for i, b := range backends {
		newTarget := i == 0 || b.label != backends[i-1].label
		if newTarget {
			target, targetAddrs = prefix(b.label, base), map[netip.Addr]bool{}
		}
		if newTarget || b.port != backends[i-1].port {
			w.answer.Records = append(w.answer.Records, &dns.SRV{
				Hdr: w.header(w.owner, dns.TypeSRV), Weight: weight, Port: uint16(b.port), Target: target, //nolint:gosec // validated by the API server
			})
		}
		if !targetAddrs[b.addr] {
			targetAddrs[b.addr] = true
			w.answer.Additional = append(w.answer.Additional, w.addressRecord(target, b.addr))
		}
	}
	w.answer.Outcome = Found
}

// srvTarget is the Service's own name, unless a rule has given that another meaning.
func (w *walk) srvTarget() string {
	n := serviceNode(w.node.service, "", w.zoneFor(w.node.domain, nil), "")
	if w.node.byHostName && w.maps.covers(n.name) {
		w.showHostName(&n)
	}
	return n.name
}

// srvWeight shares 100 among the backends. The arithmetic is stock's, so that it rounds alike.
func srvWeight(backends int) uint16 {
	share := 100.0 / float64(100*backends)
	return max(uint16(share*100), 1)
}
