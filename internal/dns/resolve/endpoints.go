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

// endpoints is a filter over the endpoints of one Service. An empty field lets every endpoint pass.
type endpoints struct {
	service *index.Service
	slices  []*index.Slice
	// label is a pod's hostname or dashed address, and addr the address that it spells, if any.
	label string
	addr  netip.Addr
	// pod takes the label's place for a pod that is known by its virtual name.
	pod            string
	port, protocol string
	// addressType is A or AAAA.
	addressType uint16
}

func (r *Resolver) endpointsOf(service *index.Service) endpoints {
	return endpoints{service: service, slices: r.index.Slices(service.Ref)}
}

// podEndpoints returns the endpoints of a Service that a label names.
func (r *Resolver) podEndpoints(service *index.Service, label string) endpoints {
	e := r.endpointsOf(service)
	e.label, e.addr = label, spelledAddr(label)
	if service.Origin == nil || !service.IsHeadless() || e.exist() {
		return e
	}
	// A twin's slices have no hostnames, but a StatefulSet's pod has its hostname as its name.
	e.pod = label
	if !service.Mapped {
		e.pod = service.Origin.VCluster.ObjectName(kubename.Ref{Namespace: service.Origin.Virtual.Namespace, Name: label})
	}
	return e
}

func (r *Resolver) hasPod(service *index.Service, label string) bool {
	return !service.IsAlias() && r.podEndpoints(service, label).exist()
}

// memberLabel is an endpoint's label in an SRV record. That of a twin's pod is its virtual name.
func (e endpoints) memberLabel(member index.Endpoint) endpointLabel {
	if origin := e.service.Origin; origin != nil && e.service.IsHeadless() && member.Hostname == "" {
		member.Hostname = origin.PodName(member.Pod, e.service.Name)
	}
	return labelOf(member)
}

// usesVirtualPodNames reports whether the question or its answer may name a twin's pod as stock does not.
func (q query) usesVirtualPodNames(s Step) bool {
	e, ok := q.endpointsAt(s)
	return ok && (e.pod != "" || q.Type == dns.TypeSRV && s.Service.Origin != nil && s.Service.IsHeadless()) && e.haveAddress()
}

// in returns the endpoints of one slice that pass, and their ports.
func (e endpoints) in(slice *index.Slice) (index.Selection, []index.Port) {
	ports := index.SelectPorts(slice.Ports, e.port, e.protocol)
	switch {
	case len(ports) == 0 || e.addressType != 0 && e.addressType != addressType(slice.Is4()):
		return index.Selection{}, nil
	case e.label == "":
		return slice.All(), ports
	case e.pod != "":
		return slice.OfPod(e.pod), ports
	}
	if e.addr.IsValid() {
		// Only an endpoint that has no hostname goes by its address.
		if found := slice.WithAddr(e.addr); found.Len() > 0 && found.At(0).Hostname == "" {
			return found.First(), ports
		}
	}
	return slice.WithHostname(e.label), ports
}

// exist reports whether any endpoint passes, whether it has an address or a name.
func (e endpoints) exist() bool { return e.haveAddress() || len(e.names()) > 0 }

// names returns the distinct targets of the first MaxAliases endpoints of the type FQDN.
func (e endpoints) names() []string {
	var names []string
	for _, slice := range e.slices {
		named := slice.Named(e.label)
		if len(named) == 0 || len(index.SelectPorts(slice.Ports, e.port, e.protocol)) == 0 {
			continue
		}
		for _, endpoint := range named[:min(len(named), MaxAliases-len(names))] {
			names = append(names, endpoint.Target)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (e endpoints) haveAddress() bool {
	for _, slice := range e.slices {
		if found, _ := e.in(slice); found.Len() > 0 {
			return true
		}
	}
	return false
}

// count returns the number of endpoints, and of pairs of an endpoint and a port.
func (e endpoints) count() (total, backends int) {
	for _, slice := range e.slices {
		found, ports := e.in(slice)
		total += found.Len()
		backends += found.Len() * len(ports)
	}
	return total, backends
}

// all yields each endpoint with its ports. It starts at a random one and wraps round, so that the
// first few are a fair choice.
func (e endpoints) all() iter.Seq2[index.Endpoint, []index.Port] {
	return func(yield func(index.Endpoint, []index.Port) bool) {
		total, _ := e.count()
		start := rand.IntN(max(total, 1))
		for _, span := range []struct{ from, to int }{{start, total}, {0, start}} {
			offset := 0
			for _, slice := range e.slices {
				found, ports := e.in(slice)
				for i := max(span.from-offset, 0); i < min(span.to-offset, found.Len()); i++ {
					if !yield(found.At(i), ports) {
						return
					}
				}
				offset += found.Len()
			}
		}
	}
}

// endpointLabel is the first label of an endpoint's name: its hostname, or else its dashed
// address. It keeps the address as it is, so that labels sort as their addresses do.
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
	if addr.Is4() {
		return strings.ReplaceAll(addr.String(), ".", "-")
	}
	label := strings.ReplaceAll(addr.String(), ":", "-")
	if strings.HasSuffix(label, "-") {
		return label + "0"
	}
	return label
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
