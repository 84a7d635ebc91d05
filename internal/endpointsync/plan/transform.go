package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// The Transform functions cut an object down, in place, to what a plan reads. Each may be repeated.

// TransformHostService slims a host Service, which may be a source or a target.
func TransformHostService(service *corev1.Service) {
	if controlledBy(service) == "" && !applied(service) {
		slimMeta(&service.ObjectMeta)
		service.ManagedFields, service.OwnerReferences = nil, nil
		return
	}
	slimMeta(&service.ObjectMeta, configuredKeys(service)...)
}

// TransformHostSlice slims a host slice. A load balancer's controller needs an endpoint's pod and node.
func TransformHostSlice(slice *discoveryv1.EndpointSlice) {
	slimSliceMeta(slice)
	for i := range slice.Endpoints {
		slice.Endpoints[i].Hints, slice.Endpoints[i].DeprecatedTopology = nil, nil
	}
}

// TransformService slims a virtual Service.
func TransformService(service *corev1.Service) {
	slimMeta(&service.ObjectMeta)
	if !(Objects{Service: service}).mayWrite() {
		service.ManagedFields, service.Spec.Ports = nil, nil
	}
}

// TransformSlice slims a virtual slice. Of someone else's it matters only whether it has a ready endpoint.
func TransformSlice(slice *discoveryv1.EndpointSlice) {
	slimSliceMeta(slice)
	if madeBySync(slice) {
		return
	}
	ready := HasReady(slice)
	slice.Ports, slice.Endpoints = nil, nil
	if ready {
		slice.Endpoints = make([]discoveryv1.Endpoint, 1)
	}
}

func slimSliceMeta(slice *discoveryv1.EndpointSlice) {
	if !madeBySync(slice) {
		slice.ManagedFields = nil
	}
	// This one annotation tells vCluster's copy of a tenant's slice from a slice that the host found.
	name := slice.Annotations[vcluster.AnnotationName]
	slice.Annotations = nil
	slimMeta(&slice.ObjectMeta)
	if name != "" {
		slice.Annotations = map[string]string{vcluster.AnnotationName: name}
	}
}

// TransformEndpoints slims an Endpoints object.
func TransformEndpoints(endpoints *corev1.Endpoints) {
	slimMeta(&endpoints.ObjectMeta)
	if controlledBy(endpoints) == "" && !applied(endpoints) {
		endpoints.ManagedFields, endpoints.Subsets = nil, nil
	}
}

func slimMeta(meta *metav1.ObjectMeta, annotations ...string) {
	meta.Labels, meta.Annotations = keep(meta.Labels, nil), keep(meta.Annotations, annotations)
	for i, entry := range meta.ManagedFields {
		meta.ManagedFields[i] = metav1.ManagedFieldsEntry{
			Manager: entry.Manager, Operation: entry.Operation, Subresource: entry.Subresource,
		}
	}
}

var knownKeys = []string{
	vcluster.LabelControlledBy, vcluster.LabelManagedBy, vcluster.LabelNamespace, vcluster.AnnotationName, vcluster.AnnotationNamespace,
	discoveryv1.LabelServiceName, discoveryv1.LabelManagedBy, discoveryv1.LabelSkipMirror, corev1.EndpointsOverCapacity,
	config.LabelVCluster, config.AnnotationSource, config.AnnotationLoadBalancer, config.AnnotationDegraded, config.AnnotationRefused,
	config.AnnotationConfigured,
}

// keep returns a new map, since one that is emptied keeps its size.
func keep(all map[string]string, more []string) (kept map[string]string) {
	for key, value := range all {
		if slices.Contains(knownKeys, key) || slices.Contains(more, key) {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}
