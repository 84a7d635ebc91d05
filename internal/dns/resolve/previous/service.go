package previous

import (
	"math/rand/v2"
	"net/netip"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
)

// filter is what the labels before a Service's name ask for.
type filter struct {
	pod            podSelector
	port, protocol string // empty means any
}

// parse reports whether the labels can name anything of the Service.
func (f *filter) parse(r *Resolver, service *index.Service, subdomain string) (ok bool) {
	before, last := cutLast(subdomain)
	if before == "" {
		f.pod, ok = r.selectPod(service, last)
		return ok
	}
	// As in stock, the underscores of _port._protocol are optional.
	more, port := cutLast(before)
	f.port, f.protocol = strings.TrimPrefix(port, "_"), strings.TrimPrefix(last, "_")
	return more == "" && !service.IsAlias()
}

func (f *filter) ports(all []index.Port) []index.Port {
	return index.SelectPorts(all, f.port, f.protocol)
}

// endpoints returns those of a slice that pass, and their ports.
func (f *filter) endpoints(slice *index.Slice) (index.Selection, []index.Port) {
	if ports := f.ports(slice.Ports); len(ports) > 0 {
		return f.pod.endpoints(slice), ports
	}
	return index.Selection{}, nil
}

func (w *walk) appendService() Outcome {
	service := w.node.service
	var f filter
	if w.node.subdomain != "" && !f.parse(w.Resolver, service, w.node.subdomain) {
		return NoName
	}
	switch byEndpoints := service.IsHeadless() || f.pod.label != ""; {
	case byEndpoints && w.qtype == dns.TypeSRV:
		return w.appendEndpointSRVs(&f)
	case byEndpoints:
		return w.appendEndpointAddrs(&f)
	case w.node.subdomain != "" && len(f.ports(service.Ports)) == 0:
		return NoName
	case w.qtype == dns.TypeSRV:
		return w.appendServiceSRVs(f.ports(service.Ports))
	}
	return w.appendAddrs(service.Addrs)
}

func (w *walk) appendEndpointAddrs(f *filter) Outcome {
	all := w.index.Slices(w.node.service.Ref)
	asked := func(slice *index.Slice) (found index.Selection) {
		if w.asksFor(slice.Is4()) {
			found, _ = f.endpoints(slice)
		}
		return found
	}
	var last index.Selection
	count := 0
	for _, slice := range all {
		if found := asked(slice); found.Len() > 0 {
			last, count = found, count+found.Len()
		}
	}
	if count == 0 {
		for _, slice := range all {
			if found, _ := f.endpoints(slice); found.Len() > 0 {
				return NoData
			}
		}
		return NoName
	}

	dataSize := 4
	if w.qtype == dns.TypeAAAA {
		dataSize = 16
	}
	if last.Len() == count && f.pod.label == "" {
		return w.appendSliceAddrs(last, w.room(dataSize))
	}
	addrs := newSample(w, dataSize, count, netip.Addr.Compare)
	rotate(all, count, asked, func(_ *index.Slice, found index.Selection, from, to int) bool {
		for from < to {
			var addr netip.Addr
			if addr, from = found.Addr(from); !addrs.add(addr) {
				return false
			}
		}
		return true
	})
	return w.appendAddrs(addrs.take(w))
}

// appendSliceAddrs is for a Service with one slice, as most are. That is sorted already, so it
// needs no sample.
func (w *walk) appendSliceAddrs(found index.Selection, limit int) Outcome {
	count, first := min(found.Len(), limit), 0
	if mayBeCut(found.Len(), limit) {
		_, first = found.Addr(rand.IntN(found.Len()))
		first %= found.Len()
	}
	room, i := w.reserveAddrs(count), first
	for range count {
		addr, next := found.Addr(i)
		w.appendAddr(&room, addr)
		if i = next; i == found.Len() {
			i = 0
		}
		if i == first {
			return Found
		}
	}
	w.answer.Truncated = true
	return Found
}

// rotate visits the count endpoints that pick selects, a range of a slice at a time, until visit
// returns false. It starts at a random one, so that the first few are a fair choice.
func rotate(all []*index.Slice, count int, pick func(*index.Slice) index.Selection, visit func(slice *index.Slice, found index.Selection, from, to int) bool) {
	first, start := 0, rand.IntN(count)
	found := pick(all[0])
	for start >= found.Len() {
		first, start = first+1, start-found.Len()
		found = pick(all[first])
	}
	if !visit(all[first], found, start, found.Len()) {
		return
	}
	for i := 1; i < len(all); i++ {
		slice := all[(first+i)%len(all)]
		if next := pick(slice); !visit(slice, next, 0, next.Len()) {
			return
		}
	}
	visit(all[first], found, 0, start)
}
