package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Release plans handing a replica back to vCluster: a headless Service and an Endpoints object that
// Kubernetes mirrors. An alias stays one, since vCluster's form of it does not resolve.
func Release(have Objects) Plan {
	service := have.Service
	ours := slices.DeleteFunc(sortedByName(have.Slices), func(slice *discoveryv1.EndpointSlice) bool { return !have.mappingSlice(slice) })
	removal := deleteSlices(have.Slices, have.ourSlice)
	begun := have.vClustersService() && (len(ours) > 0 || have.ourEndpoints())
	if !have.ourService() && !begun {
		return Plan{Steps: append(leftovers(have), deleteSlices(have.Slices, have.rescueSlice)...)}
	}

	want := newService(kubename.Of(service), vcluster.ControlledByVCluster, headless(portsOf(service)))
	if service.Spec.Type == corev1.ServiceTypeExternalName && service.Spec.ExternalName != betweenAddresses {
		want.Spec = aliasOf(service.Spec.ExternalName, service)
		return Plan{Steps: slices.Concat(serviceSteps(want, have, betweenAddresses), deleteEndpoints(have), removal)}
	}
	steps, endpoints := serviceSteps(want, have, betweenAddresses), have.Endpoints
	// Once it is vCluster's, some of the slices that it was made from may be gone.
	if endpoints == nil || controlledBy(endpoints) != vcluster.ControlledByVCluster {
		endpoints = newEndpoints(kubename.Of(service), vcluster.ControlledByVCluster, ours)
		steps = append(steps, Step{Verb: Apply, Object: endpoints})
	}
	if len(ours) > 0 {
		steps = append(steps, Step{Verb: WaitForMirroring, Object: endpoints})
	}
	return Plan{Steps: slices.Concat(steps, removal, deleteSlices(have.Slices, have.selectedSlice))}
}

// ReleasePublished plans handing a host Service back to vCluster, which serves it by the selector
// of its source's twin. The twin may be nil. The type and the annotations stay, and so does a load balancer.
func ReleasePublished(have Objects, twin *corev1.Service) Plan {
	service, removal := have.Service, deleteSlices(have.Slices, have.ourSlice)
	var steps []Step
	if have.ourService() {
		spec := corev1.ServiceSpec{Type: service.Spec.Type, Ports: portsOf(service)}
		if len(Addresses(service)) == 0 {
			spec = headless(spec.Ports)
		}
		model := service
		if twin != nil && len(twin.Spec.Selector) > 0 {
			spec.Selector, model = twin.Spec.Selector, twin
		}
		want := newService(kubename.Of(service), vcluster.ControlledByVCluster, withFamiliesOf(spec, model))
		want.OwnerReferences = slices.DeleteFunc(slices.Clone(service.OwnerReferences), func(owner metav1.OwnerReference) bool {
			return owner.Name != have.VCluster
		})
		for _, key := range configuredKeys(service) {
			if value, ok := service.Annotations[key]; ok {
				want.Annotations[key] = value
			}
		}
		// In one request: it removes the annotations that a second attempt would start from.
		steps, service = []Step{{Verb: Apply, Object: want}}, want
	} else if !have.vClustersService() {
		return Plan{Steps: leftovers(have)}
	}
	switch {
	case len(service.Spec.Selector) == 0:
		removal = leftovers(have)
	case anyReady(have.Slices, have.ourSlice):
		// Kubernetes takes over the Endpoints object by itself.
		steps = append(steps, Step{Verb: WaitForSelector, Object: service})
	}
	p := Plan{Steps: append(steps, removal...)}
	if len(service.Spec.Selector) == 0 && len(removal) > 0 {
		p.Problem = eventf(SourceMissing,
			"vCluster publishes a source by its selector, and this one has none, so the Service is left without endpoints")
	}
	return p
}

// Selected reports whether Kubernetes has published a ready endpoint for the Service's selector.
func Selected(have Objects) bool {
	return anyReady(have.Slices, have.selectedSlice)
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
