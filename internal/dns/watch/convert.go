package watch

import (
	"cmp"
	"net/netip"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Scope says whether a cluster is a vCluster or a host, and how much of it to read.
type Scope struct {
	// Inside is the vCluster being read. It is zero for a host cluster.
	Inside vcluster.ID
	// LearnInside says that the cluster is a vCluster, and that Inside is zero until its API
	// server's certificate names it.
	LearnInside bool
	// Namespaces limits what is read. Empty means all.
	Namespaces []string
}

func (s Scope) isHost() bool { return s.Inside == vcluster.ID{} && !s.LearnInside }

func (s Scope) String() string {
	if s.isHost() {
		return strings.Join(append([]string{"host"}, s.Namespaces...), " ")
	}
	if s.LearnInside {
		return "inside"
	}
	return "inside " + s.Inside.String()
}

// Put cuts a Service, EndpointSlice or Namespace down to what DNS needs and puts it in c.
func (s Scope) Put(c *index.Index, object runtime.Object) {
	switch o := object.(type) {
	case *corev1.Service:
		c.PutService(s.service(o))
	case *discoveryv1.EndpointSlice:
		if slice := s.slice(o); slice != nil {
			c.PutSlice(slice)
		} else {
			c.DeleteSlice(kubename.Of(o))
		}
	case *corev1.Namespace:
		c.PutOwnedNamespace(o.Name, vcluster.NamespaceOwner(o.Labels))
	}
}

func (s Scope) service(in *corev1.Service) *index.Service {
	out := &index.Service{Ref: kubename.Of(in)}
	if in.Spec.Type == corev1.ServiceTypeExternalName {
		target, absolute := strings.CutSuffix(in.Spec.ExternalName, ".")
		out.Target, out.Absolute = strings.ToLower(target)+".", absolute
	} else {
		out.Addrs = clusterIPs(&in.Spec)
	}
	for _, p := range in.Spec.Ports {
		kept := port(p.Name, p.Protocol, p.Port)
		if out.IsAlias() && p.TargetPort != (intstr.IntOrString{}) {
			kept.TargetPort = p.TargetPort.String()
		}
		out.Ports = append(out.Ports, kept)
	}

	if s.isHost() {
		if origin, ok := vcluster.AnyTwinOrigin(out.Ref, in.Labels, in.Annotations); ok {
			out.Origin, out.Mapped = &origin, origin.Virtual.Name == in.Name
			out.Selectorless = len(in.Spec.Selector) == 0
			out.SetRules(rulesOf(in))
		}
	} else if out.Ref == vcluster.APIService() || vcluster.Synced(in.Labels, in.Annotations) {
		if s.Inside != (vcluster.ID{}) {
			out.HostLabel = s.Inside.HostService(out.Ref).Name
		}
		revision, _ := strconv.ParseUint(in.ResourceVersion, 10, 64)
		out.Age = index.Age{Created: uint32(in.CreationTimestamp.Unix()), Revision: uint32(revision)}
	}
	return out
}

func rulesOf(twin *corev1.Service) (rules index.Rules) {
	if grant := twin.Annotations[index.GrantAnnotation]; len(grant) <= index.MaxGrant {
		rules.Grant = grant
	}
	if twin.Spec.Type == corev1.ServiceTypeExternalName {
		rules.Nested = twin.Labels[vcluster.NestedLabel(twin.Labels)] != ""
		for key := range twin.Annotations {
			rules.Authenticates = rules.Authenticates || strings.HasPrefix(key, "alb.ingress.kubernetes.io/auth-")
		}
	}
	return rules
}

func clusterIPs(spec *corev1.ServiceSpec) []netip.Addr {
	texts := spec.ClusterIPs
	if len(texts) == 0 {
		texts = []string{spec.ClusterIP}
	}
	var addrs []netip.Addr
	for _, text := range texts {
		if addr, ok := parseAddr(text); ok {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// serviceOf returns the Service that a slice's label names.
func serviceOf(slice *discoveryv1.EndpointSlice) kubename.Ref {
	return kubename.Ref{Namespace: slice.Namespace, Name: strings.ToLower(slice.Labels[discoveryv1.LabelServiceName])}
}

// slice returns nil for a slice that gives no record.
func (s Scope) slice(in *discoveryv1.EndpointSlice) *index.Slice {
	service := serviceOf(in)
	endpoints, named := s.endpoints(in)
	if !kubename.IsLabel(service.Name) || len(endpoints)+len(named) == 0 {
		return nil
	}
	ports := make([]index.Port, len(in.Ports))
	for i, p := range in.Ports {
		ports[i] = port(ptr.Deref(p.Name, ""), ptr.Deref(p.Protocol, ""), ptr.Deref(p.Port, index.NoPort))
	}
	out := index.NewSlice(service, in.Name, ports, endpoints, named...)
	if claim := vcluster.ReadSliceClaim(in.Namespace, in.Labels, in.Annotations); s.isHost() && claim.ByTenant() {
		out.Claim = new(claim)
	}
	return out
}

// endpoints returns the ready addresses of a slice.
func (s Scope) endpoints(in *discoveryv1.EndpointSlice) (endpoints []index.Endpoint, named []index.NamedEndpoint) {
	// Only the host knows a pod by its name, since the slices of a headless twin have no hostnames.
	_, headless := in.Labels[corev1.IsHeadlessService]
	namesPods := s.isHost() && (headless || !vcluster.FoundByHost(in.Labels, in.Annotations))
	endpoints = make([]index.Endpoint, 0, len(in.Endpoints))
	for i := range in.Endpoints {
		from := &in.Endpoints[i]
		if !ptr.Deref(from.Conditions.Ready, true) {
			continue
		}
		endpoint := index.Endpoint{Hostname: ptr.Deref(from.Hostname, "")}
		if namesPods && from.TargetRef != nil && len(from.TargetRef.Name) <= kubename.MaxLabel {
			endpoint.Pod = from.TargetRef.Name
		}
		for _, text := range from.Addresses {
			// An IPv4 address is a valid FQDN to the API server, and stock serves it as an address.
			addr, ok := parseAddr(text)
			if ok && addr.Is6() == (in.AddressType == discoveryv1.AddressTypeIPv6) {
				endpoint.Addr = addr
				endpoints = append(endpoints, endpoint)
			} else if in.AddressType == discoveryv1.AddressTypeFQDN {
				named = append(named, index.NamedEndpoint{
					Label:  cmp.Or(endpoint.Hostname, strings.ReplaceAll(text, ".", "-")),
					Target: strings.TrimSuffix(text, ".") + ".",
				})
			}
		}
	}
	return endpoints, named
}

func port(name string, protocol corev1.Protocol, number int32) index.Port {
	return index.Port{Name: strings.ToLower(name), Protocol: strings.ToLower(string(protocol)), Number: number}
}

func parseAddr(text string) (netip.Addr, bool) {
	addr, err := netip.ParseAddr(text)
	return addr.Unmap(), err == nil
}
