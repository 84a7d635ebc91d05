package cache

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// A tenant decides how large its objects are, and the sidecar shares a pod with the tenant's API server.
// So every object loses what no plan reads. One that no mapping names is also cut to a stub of bounded
// size, which says whose it is and whether it has a selector or a ready endpoint. A plan that turns
// out to need the rest has it read again: see Informer.Load.

const (
	// smallObject is the encoded size up to which an object may stay whole, though no mapping names it.
	smallObject = 2 << 10
	// stubGeneration marks a stub. Nothing here reads an object's real generation.
	stubGeneration = -1
)

var knownKeys = append(config.Annotations(),
	vcluster.LabelControlledBy, vcluster.LabelManagedBy, vcluster.LabelNamespace, vcluster.AnnotationName, vcluster.AnnotationNamespace,
	discoveryv1.LabelServiceName, discoveryv1.LabelManagedBy, discoveryv1.LabelSkipMirror, corev1.EndpointsOverCapacity,
	corev1.IsHeadlessService, config.LabelVCluster, config.LabelProxyName, vcluster.AnnotationUID, index.GrantAnnotation,
)

// SlimService drops what no plan reads.
func SlimService(service *corev1.Service) {
	configured := strings.Split(service.Annotations[config.AnnotationConfigured], ",")
	slimMeta(&service.ObjectMeta, append(configured, vcluster.NestedLabel(service.Labels))...)
	service.Status.Conditions = nil
}

func slimSlice(slice *discoveryv1.EndpointSlice) {
	slimMeta(&slice.ObjectMeta)
	for i := range slice.Endpoints {
		slice.Endpoints[i].Hints, slice.Endpoints[i].DeprecatedTopology = nil, nil
	}
}

func slimEndpoints(endpoints *corev1.Endpoints) { slimMeta(&endpoints.ObjectMeta) }

func slimMeta(meta *metav1.ObjectMeta, moreKeys ...string) {
	known := func(key, _ string) bool { return slices.Contains(knownKeys, key) || slices.Contains(moreKeys, key) }
	meta.Labels, meta.Annotations = keep(meta.Labels, known), keep(meta.Annotations, known)
	written := plan.Written(meta)
	meta.ManagedFields, meta.Finalizers = nil, nil
	if written {
		meta.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: config.FieldManager}}
	}
}

// keep returns a new map, since one that is emptied keeps its size.
func keep(all map[string]string, wanted func(key, value string) bool) (kept map[string]string) {
	for key, value := range all {
		if wanted(key, value) {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

func stubService(service *corev1.Service) {
	stubMeta(&service.ObjectMeta)
	spec := service.Spec
	service.Spec = corev1.ServiceSpec{Type: spec.Type, ClusterIP: spec.ClusterIP, ClusterIPs: spec.ClusterIPs, ExternalName: spec.ExternalName}
	service.Status = corev1.ServiceStatus{}
	if len(spec.Selector) > 0 {
		service.Spec.Selector = someSelector
	}
}

var someSelector = map[string]string{"": ""}

func stubSlice(slice *discoveryv1.EndpointSlice) {
	stubMeta(&slice.ObjectMeta)
	ready := plan.HasReady(slice)
	slice.Ports, slice.Endpoints = nil, nil
	if ready {
		slice.Endpoints = someEndpoint
	}
}

var someEndpoint = make([]discoveryv1.Endpoint, 1)

func stubEndpoints(endpoints *corev1.Endpoints) {
	stubMeta(&endpoints.ObjectMeta)
	endpoints.Subsets = nil
}

func stubMeta(meta *metav1.ObjectMeta) {
	meta.Generation = stubGeneration
	meta.Annotations = keep(meta.Annotations, func(key, value string) bool {
		return slices.Contains(knownKeys, key) && len(value) <= index.MaxGrant
	})
	owners := meta.OwnerReferences
	meta.OwnerReferences = nil
	if len(owners) > 0 && owners[0].Size() <= smallObject {
		meta.OwnerReferences = []metav1.OwnerReference{owners[0]}
	}
}
