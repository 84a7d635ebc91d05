package previous

import (
	"cmp"
	"net/netip"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
)

// srvFixedSize is the priority, the weight and the port.
const srvFixedSize = 6

// backend is what an SRV record leads to.
type backend struct {
	label endpointLabel // zero for the Service itself
	port  int32
}

func (a backend) compare(b backend) int {
	return cmp.Or(a.label.compare(b.label), cmp.Compare(a.port, b.port))
}

// glue is an address of an SRV record's target.
type glue struct {
	label endpointLabel
	addr  netip.Addr
}

func (a glue) compare(b glue) int { return cmp.Or(a.label.compare(b.label), a.addr.Compare(b.addr)) }

// addPorts offers a backend for each port, and reports whether more are wanted.
func addPorts(backends *sample[backend], label endpointLabel, ports []index.Port) bool {
	for _, port := range ports {
		if port.Number == index.NoPort && !backends.skip() || port.Number != index.NoPort && !backends.add(backend{label, port.Number}) {
			return false
		}
	}
	return true
}

func (w *walk) appendServiceSRVs(ports []index.Port) Outcome {
	addrs, base := w.node.service.Addrs, w.srvBase()
	backends := newSample(w, srvFixedSize+len(base), len(ports), backend.compare)
	addPorts(&backends, endpointLabel{}, ports)
	if !w.appendSRVs(backends.take(w), base, len(addrs)*len(ports)) {
		return NoData
	}
	for _, addr := range addrs {
		w.answer.Additional = append(w.answer.Additional, w.addressRecord(base, addr))
	}
	return Found
}

func (w *walk) appendEndpointSRVs(f *filter) Outcome {
	all, base := w.index.Slices(w.node.service.Ref), w.srvBase()
	count, pairs := 0, 0
	for _, slice := range all {
		found, ports := f.endpoints(slice)
		count, pairs = count+found.Len(), pairs+found.Len()*len(ports)
	}
	if count == 0 {
		return NoName
	}

	backends := newSample(w, srvFixedSize+len(base), pairs, backend.compare)
	targets := newSample(w, 4, min(count, backends.limit), glue.compare)
	pick := func(slice *index.Slice) index.Selection {
		found, _ := f.endpoints(slice)
		return found
	}
	rotate(all, count, pick, func(slice *index.Slice, found index.Selection, from, to int) bool {
		ports := f.ports(slice.Ports)
		for i := from; i < to; i++ {
			endpoint, before := found.At(i), backends.offered
			label := labelOf(endpoint)
			if !addPorts(&backends, label, ports) {
				return false
			}
			if backends.offered > before && !targets.cut {
				targets.add(glue{label, endpoint.Addr})
			}
		}
		return true
	})
	if !w.appendSRVs(backends.take(w), base, pairs) {
		return NoData
	}
	if !w.answer.Truncated { // or there is no room for them
		for _, target := range targets.take(w) {
			w.answer.Additional = append(w.answer.Additional, w.addressRecord(prefix(target.label.String(), base), target.addr))
		}
	}
	return Found
}

// appendSRVs reports whether there were any. They share their weight among total backends.
func (w *walk) appendSRVs(backends []backend, base string, total int) bool {
	records := make([]dns.SRV, len(backends))
	for i, b := range backends {
		records[i] = dns.SRV{Hdr: w.header(w.owner, dns.TypeSRV), Weight: srvWeight(total), Port: uint16(b.port)}
		if i > 0 && b.label == backends[i-1].label {
			records[i].Target = records[i-1].Target
		} else {
			records[i].Target = prefix(b.label.String(), base)
		}
		w.answer.Records = append(w.answer.Records, &records[i])
	}
	return len(backends) > 0
}

// srvBase is the Service's own name, unless a rule has given that another meaning.
func (w *walk) srvBase() string {
	var n node
	n.setService(w.node.service, "", w.zoneFor(w.node.domain, nil), "")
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
