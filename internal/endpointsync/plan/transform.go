package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// The Transform functions cut an object down, in place, to what a plan reads. Each may be repeated.

// TransformSource slims a host Service.
func TransformSource(service *corev1.Service) {
	slimMeta(&service.ObjectMeta)
	service.ManagedFields, service.OwnerReferences, service.Spec.Selector = nil, nil, nil
}

// TransformSourceSlice slims a host slice.
func TransformSourceSlice(slice *discoveryv1.EndpointSlice) {
	slimMeta(&slice.ObjectMeta)
	slice.ManagedFields, slice.OwnerReferences = nil, nil
	slice.Endpoints = portable(slice.Endpoints)
}

// TransformService slims a virtual Service.
func TransformService(service *corev1.Service) {
	slimMeta(&service.ObjectMeta)
	if !isReplica(service) {
		service.ManagedFields, service.Spec.Ports = nil, nil
	}
}

// TransformSlice slims a virtual slice. Of someone else's it matters only whether it has a ready endpoint.
func TransformSlice(slice *discoveryv1.EndpointSlice) {
	slimMeta(&slice.ObjectMeta)
	slice.ManagedFields = nil
	if OurSlice(slice) {
		return
	}
	ready := HasReady(slice)
	slice.OwnerReferences, slice.Ports, slice.Endpoints = nil, nil, nil
	if ready {
		slice.Endpoints = make([]discoveryv1.Endpoint, 1)
	}
}

// TransformEndpoints slims a virtual Endpoints object.
func TransformEndpoints(endpoints *corev1.Endpoints) {
	slimMeta(&endpoints.ObjectMeta)
	if controlledBy(endpoints) == "" {
		endpoints.ManagedFields, endpoints.Subsets = nil, nil
	}
}

func slimMeta(meta *metav1.ObjectMeta) {
	meta.Labels, meta.Annotations = knownKeys(meta.Labels), knownKeys(meta.Annotations)
	for i, entry := range meta.ManagedFields {
		meta.ManagedFields[i] = metav1.ManagedFieldsEntry{Manager: entry.Manager, Operation: entry.Operation, Subresource: entry.Subresource}
	}
}

func knownKeys(all map[string]string) map[string]string {
	maps.DeleteFunc(all, func(key, _ string) bool {
		return !slices.Contains([]string{
			vcluster.LabelControlledBy, vcluster.LabelManagedBy, vcluster.LabelNamespace, vcluster.AnnotationName, vcluster.AnnotationNamespace,
			discoveryv1.LabelServiceName, discoveryv1.LabelManagedBy, discoveryv1.LabelSkipMirror, corev1.EndpointsOverCapacity,
			config.AnnotationSource, config.AnnotationLoadBalancer, config.AnnotationDegraded, config.AnnotationRefused,
		}, key)
	})
	if len(all) == 0 {
		return nil
	}
	return all
}
