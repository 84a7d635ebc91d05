package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Release plans handing a name back to vCluster: a headless Service and an Endpoints object that
// Kubernetes mirrors. An alias stays one, since vCluster's form of it does not resolve.
func Release(have Objects) Plan {
	service := have.Service
	ours := slices.DeleteFunc(sortedByName(have.Slices), func(slice *discoveryv1.EndpointSlice) bool { return !replicaSlice(slice) })
	removal := deleteSlices(have.Slices, OurSlice)
	begun := service != nil && controlledBy(service) == vcluster.ControlledByVCluster && (len(ours) > 0 || ourEndpoints(have.Endpoints))
	if !ourService(service) && !begun {
		return Plan{Steps: append(leftovers(have), deleteSlices(have.Slices, rescueSlice)...)}
	}

	want := newService(kubename.Of(service), vcluster.ControlledByVCluster, headless(portsOf(service)))
	if service.Spec.Type == corev1.ServiceTypeExternalName && service.Spec.ExternalName != betweenAddresses {
		want.Spec = corev1.ServiceSpec{Type: service.Spec.Type, ExternalName: service.Spec.ExternalName, Ports: portsOf(service)}
		return Plan{Steps: slices.Concat(serviceSteps(want, service), deleteEndpoints(have.Endpoints), removal)}
	}
	steps, endpoints := serviceSteps(want, service), have.Endpoints
	// Once it is vCluster's, some of the slices that it was made from may be gone.
	if endpoints == nil || controlledBy(endpoints) != vcluster.ControlledByVCluster {
		endpoints = newEndpoints(kubename.Of(service), vcluster.ControlledByVCluster, ours)
		steps = append(steps, Step{Verb: Apply, Object: endpoints})
	}
	if len(ours) > 0 {
		steps = append(steps, Step{Verb: WaitForMirroring, Object: endpoints})
	}
	return Plan{Steps: slices.Concat(steps, removal, deleteSlices(have.Slices, selectedSlice))}
}

// Mirrored reports whether Kubernetes' slices cover each family that has a ready address in endpoints.
func Mirrored(endpoints *corev1.Endpoints, have []*discoveryv1.EndpointSlice) bool {
	for _, subset := range endpoints.Subsets {
		for _, address := range subset.Addresses {
			if !slices.ContainsFunc(have, func(slice *discoveryv1.EndpointSlice) bool {
				return mirroredSlice(slice) && slice.AddressType == familyOf(address.IP) && HasReady(slice)
			}) {
				return false
			}
		}
	}
	return true
}
