package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const (
	// Our slices are named SERVICE.vclusterdns-…, so they are still known when their labels are
	// edited. A Service's name has no dot, so no slice of Kubernetes' own can have such a name.
	replicaInfix = ".vclusterdns-"
	rescueInfix  = ".vclusterdns-rescue-"

	sliceController     = "endpointslice-controller.k8s.io"
	mirroringController = "endpointslicemirroring-controller.k8s.io"
)

// ServiceOf names the Service that a slice in the vCluster belongs to.
func ServiceOf(slice *discoveryv1.EndpointSlice) kubename.Ref {
	service, _, ours := strings.Cut(slice.Name, replicaInfix)
	if !ours {
		service = slice.Labels[discoveryv1.LabelServiceName]
	}
	return kubename.Ref{Namespace: slice.Namespace, Name: service}
}

// OurSlice reports whether we made a slice, for a replica or for a rescue.
func OurSlice(slice *discoveryv1.EndpointSlice) bool {
	return strings.Contains(slice.Name, replicaInfix)
}

func rescueSlice(slice *discoveryv1.EndpointSlice) bool {
	return strings.Contains(slice.Name, rescueInfix)
}

func replicaSlice(slice *discoveryv1.EndpointSlice) bool {
	return OurSlice(slice) && !rescueSlice(slice)
}

func mirroredSlice(slice *discoveryv1.EndpointSlice) bool {
	return !OurSlice(slice) && slice.Labels[discoveryv1.LabelManagedBy] == mirroringController
}

// selectedSlice is one that Kubernetes made for a selector. It leaves those behind when the selector goes.
func selectedSlice(slice *discoveryv1.EndpointSlice) bool {
	return !OurSlice(slice) && slice.Labels[discoveryv1.LabelManagedBy] == sliceController
}

func controlledBy(object metav1.Object) string {
	return object.GetLabels()[vcluster.LabelControlledBy]
}

// applied tells what we wrote from a copy of it, which has the same labels.
func applied(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetManagedFields(), isOurApply)
}

func isOurApply(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == config.FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
}

// shared reports whether anything but our apply owns a field outside the status.
func shared(service *corev1.Service) bool {
	return len(service.ManagedFields) == 0 || slices.ContainsFunc(service.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "" && !isOurApply(entry)
	})
}

// ourService reports whether we made a Service. Taking the label off is an edit like any other;
// giving it another value claims the Service.
func ourService(service *corev1.Service) bool {
	if service == nil || !applied(service) {
		return false
	}
	owner := controlledBy(service)
	return owner == config.ControlledBy || owner == "" && service.Annotations[config.AnnotationSource] != ""
}

func ourEndpoints(endpoints *corev1.Endpoints) bool {
	return endpoints != nil && controlledBy(endpoints) == config.ControlledBy && applied(endpoints)
}

// isReplica reports whether a mapping to this Service may write it.
func isReplica(service *corev1.Service) bool {
	owner := controlledBy(service)
	return owner == config.ControlledBy || owner == vcluster.ControlledByVCluster || ourService(service)
}
