package previous

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// endpointLabel is the first label of an endpoint's name: its hostname, or else its dashed
// address. It becomes text only for the endpoints that a reply has room for.
type endpointLabel struct {
	hostname string
	addr     netip.Addr
}

func labelOf(e index.Endpoint) endpointLabel {
	if e.Hostname == "" {
		return endpointLabel{addr: e.Addr}
	}
	if addr := spelledAddr(e.Hostname); addr.IsValid() {
		return endpointLabel{addr: addr}
	}
	return endpointLabel{hostname: e.Hostname}
}

func (l endpointLabel) String() string {
	if l.addr.IsValid() {
		return dashed(l.addr)
	}
	return l.hostname
}

func (l endpointLabel) compare(o endpointLabel) int {
	return cmp.Or(strings.Compare(l.hostname, o.hostname), l.addr.Compare(o.addr))
}

// spelledAddr returns the address that dashed writes as label, or the zero Addr.
func spelledAddr(label string) netip.Addr {
	if addr := undash(label); addr.IsValid() && dashed(addr) == label {
		return addr
	}
	return netip.Addr{}
}

func dashed(addr netip.Addr) string {
	text := addr.AppendTo(make([]byte, 0, 48))
	for i, c := range text {
		if c == '.' || c == ':' {
			text[i] = '-'
		}
	}
	if text[len(text)-1] == '-' {
		text = append(text, '0')
	}
	return string(text)
}

// undash reads a dashed address, in any spelling. It returns the zero Addr for anything else.
func undash(label string) netip.Addr {
	dashes := strings.Count(label, "-")
	if dashes < 2 || strings.Trim(label, "0123456789abcdef-") != "" {
		return netip.Addr{}
	}
	separator := ":"
	if dashes == 3 && !strings.Contains(label, "--") {
		separator = "."
	}
	addr, err := netip.ParseAddr(strings.ReplaceAll(label, "-", separator))
	if err != nil || addr.Zone() != "" {
		return netip.Addr{}
	}
	return addr.Unmap()
}

// podSelector picks endpoints by a label, or by their pod. Its zero value picks all.
type podSelector struct {
	label string
	addr  netip.Addr // what label spells, if anything
	pod   index.PodID
}

func (p *podSelector) endpoints(slice *index.Slice) index.Selection {
	switch {
	case p.label == "":
		return slice.All()
	case p.pod != 0:
		return slice.OfPod(p.pod)
	}
	if p.addr.IsValid() {
		// Only an endpoint that has no hostname goes by its address.
		if found := slice.WithAddr(p.addr); found.Len() > 0 && found.At(0).Hostname == "" {
			return found.First()
		}
	}
	return slice.WithHostname(p.label)
}

// selectPod finds the endpoints of a Service that a label names, and reports whether there are any.
func (r *Resolver) selectPod(service *index.Service, label string) (podSelector, bool) {
	if service.IsAlias() {
		return podSelector{}, false
	}
	selector := podSelector{label: label, addr: spelledAddr(label)}
	found := r.selectsAny(service, &selector)
	if found || service.Origin == nil || !service.IsHeadless() {
		return selector, found
	}
	// A twin's slices have no hostnames, but a StatefulSet's pod has its hostname as its name.
	pod := label
	if !service.Mapped {
		pod = service.Origin.VCluster.ObjectName(kubename.Ref{Namespace: service.Origin.Virtual.Namespace, Name: label})
	}
	selector.pod = index.IdentifyPod(pod)
	return selector, r.selectsAny(service, &selector)
}

func (r *Resolver) hasPod(service *index.Service, label string) bool {
	_, ok := r.selectPod(service, label)
	return ok
}

func (r *Resolver) selectsAny(service *index.Service, selector *podSelector) bool {
	return slices.ContainsFunc(r.index.Slices(service.Ref), func(slice *index.Slice) bool { return selector.endpoints(slice).Len() > 0 })
}

// isVirtualPod reports whether the walk is at a twin's pod by a name that stock does not know.
func (w *walk) isVirtualPod() bool {
	if w.node.kind != inService || w.node.service.Origin == nil || countLabels(w.node.subdomain) != 1 {
		return false
	}
	selector, ok := w.selectPod(w.node.service, w.node.subdomain)
	return ok && selector.pod != 0
}
