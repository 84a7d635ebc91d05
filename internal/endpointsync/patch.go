package endpointsync

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	discoveryv1ac "k8s.io/client-go/applyconfigurations/discovery/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
)

// The bodies of requests. An apply configuration omits an empty list, which would leave another
// manager's entries in place, so the lists are stated beside it.

// serviceIdentity makes a request fail unless the Service is still the one that was planned from.
func serviceIdentity(want, have *corev1.Service) *corev1ac.ServiceApplyConfiguration {
	service := corev1ac.Service(want.Name, want.Namespace)
	if have != nil {
		service.WithUID(have.UID).WithResourceVersion(have.ResourceVersion)
	}
	return service
}

func servicePatch(want *corev1.Service, have plan.Objects) ([]byte, error) {
	service := serviceIdentity(want, have.Service).WithLabels(want.Labels).WithAnnotations(want.Annotations)
	for _, owner := range want.OwnerReferences {
		service.WithOwnerReferences(ownedByService(owner.Name, owner.UID))
	}
	return json.Marshal(struct {
		*corev1ac.ServiceApplyConfiguration
		Spec corev1.ServiceSpec `json:"spec"`
	}{service, want.Spec})
}

func ownedByService(name string, uid types.UID) *metav1ac.OwnerReferenceApplyConfiguration {
	return metav1ac.OwnerReference().WithAPIVersion("v1").WithKind("Service").WithName(name).WithUID(uid)
}

func statusPatch(want *corev1.Service, have plan.Objects) ([]byte, error) {
	type loadBalancer struct {
		Ingress []corev1.LoadBalancerIngress `json:"ingress"`
	}
	type status struct {
		LoadBalancer loadBalancer `json:"loadBalancer"`
	}
	return json.Marshal(struct {
		*corev1ac.ServiceApplyConfiguration
		Status status `json:"status"`
	}{serviceIdentity(want, have.Service), status{loadBalancer{stated(want.Status.LoadBalancer.Ingress)}}})
}

// resetPatch is a JSON patch that replaces the spec, and removes those of our annotations that are over.
func resetPatch(want *corev1.Service, have plan.Objects) ([]byte, error) {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value,omitempty"`
	}
	patch := []operation{{"replace", "/metadata/resourceVersion", have.Service.ResourceVersion}, {"replace", "/spec", want.Spec}}
	for _, key := range have.DroppedAnnotations(want) {
		patch = append(patch, operation{Op: "remove", Path: "/metadata/annotations/" + strings.ReplaceAll(key, "/", "~1")})
	}
	return json.Marshal(patch)
}

func slicePatch(want *discoveryv1.EndpointSlice, have plan.Objects) ([]byte, error) {
	slice := discoveryv1ac.EndpointSlice(want.Name, want.Namespace).WithLabels(want.Labels).WithAddressType(want.AddressType).
		WithOwnerReferences(ownedByService(have.Service.Name, have.Service.UID))
	if existing := have.Slice(want.Name); existing != nil {
		slice.WithUID(existing.UID).WithResourceVersion(existing.ResourceVersion)
	}
	return json.Marshal(struct {
		*discoveryv1ac.EndpointSliceApplyConfiguration
		Endpoints []discoveryv1.Endpoint     `json:"endpoints"`
		Ports     []discoveryv1.EndpointPort `json:"ports"`
	}{slice, stated(want.Endpoints), stated(want.Ports)})
}

func endpointsPatch(want *corev1.Endpoints, have plan.Objects) ([]byte, error) {
	endpoints := corev1ac.Endpoints(want.Name, want.Namespace).WithLabels(want.Labels).WithAnnotations(want.Annotations)
	if have.Endpoints != nil {
		endpoints.WithUID(have.Endpoints.UID).WithResourceVersion(have.Endpoints.ResourceVersion)
	}
	return json.Marshal(struct {
		*corev1ac.EndpointsApplyConfiguration
		Subsets []corev1.EndpointSubset `json:"subsets"`
	}{endpoints, stated(want.Subsets)})
}

func stated[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
