package vcluster

import (
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// These are Kubernetes' own. They are spelled out because its API packages link an HTTP client.
const (
	labelServiceName    = "kubernetes.io/service-name"
	labelSliceManagedBy = "endpointslice.kubernetes.io/managed-by"
	// SliceController is that label on the slices that Kubernetes keeps for a selector.
	SliceController = "endpointslice-controller.k8s.io"
)

// SliceClaim is what a host EndpointSlice's metadata says about its Service.
type SliceClaim struct {
	// Labelled is the Service that the slice's label names, and so the one that kube-proxy uses.
	Labelled kubename.Ref
	// VCluster and VirtualNamespace say where a tenant wrote the slice. Both are empty if none did.
	VCluster, VirtualNamespace string
}

// ReadSliceClaim reads the metadata of an EndpointSlice in a host namespace.
func ReadSliceClaim(namespace string, labels, annotations map[string]string) SliceClaim {
	claim := SliceClaim{Labelled: kubename.Ref{Namespace: namespace, Name: strings.ToLower(labels[labelServiceName])}}
	hasTwinLabels := labels[LabelManagedBy] != "" && labels[LabelNamespace] != ""
	if hasTwinLabels && !FoundByHost(labels, annotations) {
		claim.VCluster, claim.VirtualNamespace = labels[LabelManagedBy], labels[LabelNamespace]
	}
	return claim
}

// FoundByHost reports whether the host's own EndpointSlice controller wrote a slice. That controller
// copies a twin's labels to its slices, but no annotation. A tenant can forge the controller's
// label, but cannot keep the syncer's annotation off its copy.
func FoundByHost(labels, annotations map[string]string) bool {
	return labels[labelSliceManagedBy] == SliceController && annotations[AnnotationName] == ""
}

// ByTenant reports whether a tenant wrote the slice, and so chose its label and its addresses.
func (c SliceClaim) ByTenant() bool { return c.VCluster != "" }

// Candidates lists the Services that the slice could belong to, the preferred one first.
// Its Owner changes only when one of them does.
func (c SliceClaim) Candidates() []kubename.Ref {
	if !c.ByTenant() {
		return []kubename.Ref{c.Labelled}
	}
	// The syncer translates the label when it creates the copy, and restores the tenant's value later.
	id := ID{Namespace: c.Labelled.Namespace, Name: c.VCluster}
	virtual := kubename.Ref{Namespace: c.VirtualNamespace, Name: c.Labelled.Name}
	return []kubename.Ref{{Namespace: id.Namespace, Name: id.ObjectName(virtual)}, c.Labelled}
}

// SelectorlessTwin returns the Origin of a host Service that is a twin with no selector, and
// otherwise nil.
type SelectorlessTwin func(host kubename.Ref) *Origin

// Owner returns the Service that the slice belongs to, if any. A tenant's slice belongs only to a
// twin with no selector, of the vCluster and the virtual namespace in which it was written.
func (c SliceClaim) Owner(twin SelectorlessTwin) (kubename.Ref, bool) {
	if !c.ByTenant() {
		return c.Labelled, true
	}
	for _, candidate := range c.Candidates() {
		origin := twin(candidate)
		if origin != nil && origin.VCluster.Name == c.VCluster && origin.Virtual.Namespace == c.VirtualNamespace {
			return candidate, true
		}
	}
	return kubename.Ref{}, false
}
