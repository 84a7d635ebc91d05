package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
)

// endpointsCapacity is where Kubernetes cuts an Endpoints object off.
const endpointsCapacity = 1000

// NewEndpoints gives some slices in the legacy form. Ready addresses are the last to be cut off.
func (o Objects) NewEndpoints(from []*discoveryv1.EndpointSlice) *corev1.Endpoints {
	endpoints := &corev1.Endpoints{ObjectMeta: o.newMeta()}
	type member struct {
		subset int
		ip     string
	}
	listed := map[member]bool{}
	for _, ready := range []bool{true, false} {
		for _, slice := range from {
			at := subsetFor(endpoints, legacyPorts(slice))
			subset := &endpoints.Subsets[at]
			for _, endpoint := range slice.Endpoints {
				// An endpoint that moves is in two slices for a while.
				key := member{at, endpoint.Addresses[0]}
				gone := !ready && ptr.Deref(endpoint.Conditions.Terminating, false)
				if Ready(endpoint) != ready || listed[key] || gone {
					continue
				}
				if len(listed) == endpointsCapacity {
					endpoints.Annotations[corev1.EndpointsOverCapacity] = "truncated"
					break
				}
				listed[key] = true
				address := corev1.EndpointAddress{
					IP: key.ip, Hostname: ptr.Deref(endpoint.Hostname, ""), NodeName: endpoint.NodeName, TargetRef: endpoint.TargetRef,
				}
				if ready {
					subset.Addresses = append(subset.Addresses, address)
				} else {
					subset.NotReadyAddresses = append(subset.NotReadyAddresses, address)
				}
			}
		}
	}
	endpoints.Subsets = slices.DeleteFunc(endpoints.Subsets, func(subset corev1.EndpointSubset) bool {
		return len(subset.Addresses)+len(subset.NotReadyAddresses) == 0
	})
	return endpoints
}

func subsetFor(endpoints *corev1.Endpoints, ports []corev1.EndpointPort) int {
	for i, subset := range endpoints.Subsets {
		if equality.Semantic.DeepEqual(subset.Ports, ports) {
			return i
		}
	}
	endpoints.Subsets = append(endpoints.Subsets, corev1.EndpointSubset{Ports: ports})
	return len(endpoints.Subsets) - 1
}

func legacyPorts(slice *discoveryv1.EndpointSlice) []corev1.EndpointPort {
	var ports []corev1.EndpointPort
	for _, port := range slice.Ports {
		if number := ptr.Deref(port.Port, 0); number != 0 {
			ports = append(ports, corev1.EndpointPort{
				Name:        ptr.Deref(port.Name, ""),
				Port:        number,
				Protocol:    ptr.Deref(port.Protocol, corev1.ProtocolTCP),
				AppProtocol: port.AppProtocol,
			})
		}
	}
	if len(ports) > 1 {
		// A slice may leave one of several ports unnamed, and an Endpoints object may not.
		ports = slices.DeleteFunc(ports, func(port corev1.EndpointPort) bool { return port.Name == "" })
	}
	return ports
}

// WriteEndpoints gives the name an Endpoints object that has what its slices have, and is not mirrored.
func (o Objects) WriteEndpoints(from []*discoveryv1.EndpointSlice) []Step {
	want := o.NewEndpoints(from)
	want.Labels[discoveryv1.LabelSkipMirror] = "true"
	if o.Endpoints != nil && sameEndpoints(want, o.Endpoints) {
		return nil
	}
	return []Step{{Verb: Apply, Object: want}}
}

func sameEndpoints(want, have *corev1.Endpoints) bool {
	return Written(have) && hasLabels(have.Labels, want.Labels) && slices.EqualFunc(want.Subsets, have.Subsets, sameSubset) &&
		want.Annotations[corev1.EndpointsOverCapacity] == have.Annotations[corev1.EndpointsOverCapacity]
}

func sameSubset(a, b corev1.EndpointSubset) bool {
	same := func(a, b corev1.EndpointAddress) bool {
		return a.IP == b.IP && a.Hostname == b.Hostname && ptr.Equal(a.NodeName, b.NodeName) && ptr.Equal(a.TargetRef, b.TargetRef)
	}
	return equality.Semantic.DeepEqual(a.Ports, b.Ports) &&
		slices.EqualFunc(a.Addresses, b.Addresses, same) && slices.EqualFunc(a.NotReadyAddresses, b.NotReadyAddresses, same)
}

// DeleteEndpoints deletes the Endpoints object, unless it is someone else's.
func (o Objects) DeleteEndpoints() []Step {
	if o.Endpoints == nil || o.OthersEndpoints() || o.Endpoints.DeletionTimestamp != nil {
		return nil
	}
	return []Step{{Verb: Delete, Object: o.Endpoints}}
}
