package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// endpointsCapacity is where Kubernetes cuts an Endpoints object off.
const endpointsCapacity = 1000

// newEndpoints gives the slices in the legacy form. Ready addresses are the last to be cut off.
func newEndpoints(ref kubename.Ref, owner string, from []*discoveryv1.EndpointSlice) *corev1.Endpoints {
	endpoints := &corev1.Endpoints{ObjectMeta: newMeta(ref, owner)}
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
				address := corev1.EndpointAddress{IP: key.ip, Hostname: ptr.Deref(endpoint.Hostname, "")}
				switch {
				case Ready(endpoint) != ready || listed[key] || !ready && ptr.Deref(endpoint.Conditions.Terminating, false):
				case len(listed) == endpointsCapacity:
					endpoints.Annotations[corev1.EndpointsOverCapacity] = "truncated"
				case ready:
					subset.Addresses, listed[key] = append(subset.Addresses, address), true
				default:
					subset.NotReadyAddresses, listed[key] = append(subset.NotReadyAddresses, address), true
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
				Name: ptr.Deref(port.Name, ""), Port: number, Protocol: ptr.Deref(port.Protocol, corev1.ProtocolTCP), AppProtocol: port.AppProtocol,
			})
		}
	}
	if len(ports) > 1 {
		// A slice may leave one of several ports unnamed, and an Endpoints object may not.
		ports = slices.DeleteFunc(ports, func(port corev1.EndpointPort) bool { return port.Name == "" })
	}
	return ports
}

func unmirrored(endpoints *corev1.Endpoints) *corev1.Endpoints {
	endpoints.Labels[discoveryv1.LabelSkipMirror] = "true"
	return endpoints
}

func endpointsSteps(want, have *corev1.Endpoints) []Step {
	if have != nil && applied(have) && contains(have.Labels, want.Labels) && equality.Semantic.DeepEqual(want.Subsets, have.Subsets) &&
		want.Annotations[corev1.EndpointsOverCapacity] == have.Annotations[corev1.EndpointsOverCapacity] {
		return nil
	}
	return []Step{{Verb: Apply, Object: want}}
}

func deleteEndpoints(have Objects) []Step {
	if !have.replicatedEndpoints() || have.Endpoints.DeletionTimestamp != nil {
		return nil
	}
	return []Step{{Verb: Delete, Object: have.Endpoints}}
}
