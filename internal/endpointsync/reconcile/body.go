package reconcile

import (
	"encoding/json"
	"errors"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
)

// The bodies of requests. Each has the resource version that was planned from, so that it fails if
// the object has changed since.

// mergeBody is a JSON merge patch that has what differs between two versions of an object. So it
// leaves alone whatever the cache has dropped.
func mergeBody(from, to metav1.Object, version string) ([]byte, error) {
	before, fromErr := marshalAt(from, "")
	after, toErr := marshalAt(to, version)
	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(before, after)
}

func marshalAt(object metav1.Object, version string) ([]byte, error) {
	copied := object.(runtime.Object).DeepCopyObject().(metav1.Object)
	copied.SetResourceVersion(version)
	// The cache keeps only the labels and annotations that plans read. With none, the patch would
	// remove the whole map, and the others in it.
	copied.SetLabels(labels.Merge(copied.GetLabels(), labels.Set{unchanged: ""}))
	copied.SetAnnotations(labels.Merge(copied.GetAnnotations(), labels.Set{unchanged: ""}))
	return json.Marshal(copied)
}

// unchanged is a key that both versions are given, and that is therefore in no patch.
const unchanged = "unchanged"

// applyBody states each list, even an empty one. Otherwise another manager's entries would stay.
func applyBody(object metav1.Object, identity metav1.ObjectMeta, owner *corev1.Service) ([]byte, error) {
	meta := metav1.ObjectMeta{
		Namespace: object.GetNamespace(), Name: object.GetName(), UID: identity.UID, ResourceVersion: identity.ResourceVersion,
		Labels: object.GetLabels(), Annotations: object.GetAnnotations(), OwnerReferences: object.GetOwnerReferences(),
	}
	switch want := object.(type) {
	case *corev1.Service:
		return json.Marshal(struct {
			metav1.TypeMeta
			Metadata metav1.ObjectMeta  `json:"metadata"`
			Spec     corev1.ServiceSpec `json:"spec"`
		}{metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, meta, want.Spec})
	case *discoveryv1.EndpointSlice:
		meta.OwnerReferences = []metav1.OwnerReference{plan.OwnerReference(owner)}
		return json.Marshal(struct {
			discoveryv1.EndpointSlice
			Endpoints []discoveryv1.Endpoint     `json:"endpoints"`
			Ports     []discoveryv1.EndpointPort `json:"ports"`
		}{discoveryv1.EndpointSlice{
			TypeMeta: metav1.TypeMeta{APIVersion: "discovery.k8s.io/v1", Kind: "EndpointSlice"}, ObjectMeta: meta, AddressType: want.AddressType,
		}, stated(want.Endpoints), stated(want.Ports)})
	case *corev1.Endpoints:
		return json.Marshal(struct {
			corev1.Endpoints
			Subsets []corev1.EndpointSubset `json:"subsets"`
		}{corev1.Endpoints{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Endpoints"}, ObjectMeta: meta}, stated(want.Subsets)})
	}
	return nil, fmt.Errorf("cannot write a %T", object)
}

func stated[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
