package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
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
				gone := !ready && ptr.Deref(endpoint.Conditions.Terminating, false)
				if Ready(endpoint) != ready || listed[key] || gone {
					continue
				}
				if len(listed) == endpointsCapacity {
					endpoints.Annotations[corev1.EndpointsOverCapacity] = "truncated"
					continue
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

// endpointsSteps writes the Endpoints object of a name that should have one. From any other name it
// removes the one that a selector left, which Kubernetes would mirror.
func endpointsSteps(want desired, have Objects) []Step {
	if !want.withEndpoints {
		return deleteEndpoints(have)
	}
	if !have.mayWriteEndpoints() {
		return nil
	}
	endpoints := newEndpoints(kubename.Of(want.service), config.ControlledBy, want.slices)
	endpoints.Labels[discoveryv1.LabelSkipMirror] = "true"
	if have.onHost() {
		endpoints.Labels[config.LabelVCluster] = have.VCluster
	}
	if have.Endpoints != nil && sameEndpoints(endpoints, have.Endpoints) {
		return nil
	}
	// A published Service does not need its Endpoints object in order to answer.
	return []Step{{Verb: Apply, Object: endpoints, Independent: have.onHost()}}
}

func sameEndpoints(want, have *corev1.Endpoints) bool {
	return applied(have) && contains(have.Labels, want.Labels) && equality.Semantic.DeepEqual(want.Subsets, have.Subsets) &&
		want.Annotations[corev1.EndpointsOverCapacity] == have.Annotations[corev1.EndpointsOverCapacity]
}

func deleteEndpoints(have Objects) []Step {
	if !have.replicatedEndpoints() || have.Endpoints.DeletionTimestamp != nil {
		return nil
	}
	return []Step{{Verb: Delete, Object: have.Endpoints}}
}
