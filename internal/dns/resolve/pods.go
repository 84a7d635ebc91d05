package resolve

import (
	"net/netip"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// endpointLabel is the first label of an endpoint's name: its hostname, or its dashed address.
func endpointLabel(e index.Endpoint) string {
	if e.Hostname != "" {
		return e.Hostname
	}
	return dashed(e.Addr)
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

func (p *podSelector) picks(e index.Endpoint) bool {
	switch {
	case p.pod != 0:
		return e.Pod == p.pod
	case p.label == "":
		return true
	case e.Hostname != "":
		return e.Hostname == p.label
	}
	return e.Addr == p.addr
}

// selectPod finds the endpoints of a Service that a label names, and reports whether there are any.
func (r *Resolver) selectPod(service *index.Service, label string) (podSelector, bool) {
	if service.IsAlias() {
		return podSelector{}, false
	}
	selector := podSelector{label: label}
	if addr := undash(label); addr.IsValid() && dashed(addr) == label {
		selector.addr = addr
	}
	found := r.picksAny(service, &selector)
	if found || service.Origin == nil || !service.IsHeadless() {
		return selector, found
	}
	// A twin's slices have no hostnames, but a StatefulSet's pod has its hostname as its name.
	virtual := kubename.Ref{Namespace: service.Origin.Virtual.Namespace, Name: label}
	selector = podSelector{pod: index.IdentifyPod(service.Origin.VCluster.ObjectName(virtual))}
	return selector, r.picksAny(service, &selector)
}

func (r *Resolver) hasPod(service *index.Service, label string) bool {
	_, ok := r.selectPod(service, label)
	return ok
}

func (r *Resolver) picksAny(service *index.Service, selector *podSelector) bool {
	for _, slice := range r.index.Slices(service.Ref) {
		for i := range slice.Len() {
			if selector.picks(slice.At(i)) {
				return true
			}
		}
	}
	return false
}

// isVirtualPod reports whether the walk is at a twin's pod by a name that stock does not know.
func (w *walk) isVirtualPod() bool {
	if w.node.kind != inService || w.node.service.Origin == nil || countLabels(w.node.subdomain) != 1 {
		return false
	}
	selector, ok := w.selectPod(w.node.service, w.node.subdomain)
	return ok && selector.pod != 0
}
