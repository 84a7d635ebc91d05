package plan

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const (
	// Our slices are named SERVICE.vclusterdns-…, so they are still found when their labels are
	// edited. A Service's name has no dot, so no slice of Kubernetes' own can have such a name.
	mappingInfix = ".vclusterdns-"
	rescueInfix  = ".vclusterdns-rescue-"

	sliceController     = "endpointslice-controller.k8s.io"
	mirroringController = "endpointslicemirroring-controller.k8s.io"
)

var sliceSuffix = regexp.MustCompile(`^(rescue-)?ipv[46](-[0-9a-f]{12})?$`)

// cutSliceName returns the Service's name, if a slice is named as we name ours.
func cutSliceName(slice *discoveryv1.EndpointSlice) (string, bool) {
	service, suffix, found := strings.Cut(slice.Name, mappingInfix)
	return service, found && sliceSuffix.MatchString(suffix)
}

// ServiceOf names the Service that a slice belongs to.
func ServiceOf(slice *discoveryv1.EndpointSlice) kubename.Ref {
	service, ok := cutSliceName(slice)
	if !ok {
		service = slice.Labels[discoveryv1.LabelServiceName]
	}
	return kubename.Ref{Namespace: slice.Namespace, Name: service}
}

// ClaimOf reads what a host slice's metadata says about its Service and its author.
func ClaimOf(slice *discoveryv1.EndpointSlice) vcluster.SliceClaim {
	return vcluster.ReadSliceClaim(slice.Namespace, slice.Labels, slice.Annotations)
}

// madeBySync reports whether an endpoint-sync made a slice. Taking a label off is an edit like any
// other; naming another manager claims the slice.
func madeBySync(slice *discoveryv1.EndpointSlice) bool {
	if _, ok := cutSliceName(slice); !ok {
		return false
	}
	switch slice.Labels[discoveryv1.LabelManagedBy] {
	case config.ReplicaSliceManager, config.RescueSliceManager:
		return controlledBy(slice) == config.ControlledBy || applied(slice)
	case "":
		return applied(slice)
	}
	return false
}

// ourSlice also tells ours from a tenant's imitation, and from those of another vCluster's
// endpoint-sync in the same namespace.
func (o Objects) ourSlice(slice *discoveryv1.EndpointSlice) bool {
	if o.onHost() && ClaimOf(slice).ByTenant() {
		return false
	}
	return madeBySync(slice) && (o.labelled(slice) || slice.Labels[config.LabelVCluster] == "" && o.ourService())
}

func (o Objects) rescueSlice(slice *discoveryv1.EndpointSlice) bool {
	return strings.Contains(slice.Name, rescueInfix) && o.ourSlice(slice)
}

func (o Objects) mappingSlice(slice *discoveryv1.EndpointSlice) bool {
	return !strings.Contains(slice.Name, rescueInfix) && o.ourSlice(slice)
}

// mirroredSlice is one that Kubernetes made from the name's Endpoints object.
func mirroredSlice(slice *discoveryv1.EndpointSlice) bool {
	ofEndpoints := func(owner metav1.OwnerReference) bool {
		return owner.Kind == "Endpoints" && owner.Name == ServiceOf(slice).Name
	}
	return slice.Labels[discoveryv1.LabelManagedBy] == mirroringController && slices.ContainsFunc(slice.OwnerReferences, ofEndpoints)
}

// selectedSlice is one that Kubernetes made for the Service's selector. It leaves those behind when the selector goes.
func (o Objects) selectedSlice(slice *discoveryv1.EndpointSlice) bool {
	return slice.Labels[discoveryv1.LabelManagedBy] == sliceController && ownedBy(slice, o.Service)
}

func controlledBy(object metav1.Object) string {
	return object.GetLabels()[vcluster.LabelControlledBy]
}

func ownedBy(object metav1.Object, service *corev1.Service) bool {
	return service != nil && hasOwner(object, service.UID)
}

func hasOwner(object metav1.Object, uid types.UID) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == uid })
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

// labelled reports whether an object names this vCluster on the host, or none inside.
func (o Objects) labelled(object metav1.Object) bool {
	return object.GetLabels()[config.LabelVCluster] == o.VCluster
}

// ourService reports whether we made the Service. Taking the label off is an edit like any other;
// giving it another value claims the Service.
func (o Objects) ourService() bool {
	if o.Service == nil || !applied(o.Service) || !o.labelled(o.Service) {
		return false
	}
	owner := controlledBy(o.Service)
	return owner == config.ControlledBy || owner == "" && o.Service.Annotations[config.AnnotationSource] != ""
}

func (o Objects) ourEndpoints() bool {
	return o.Endpoints != nil && controlledBy(o.Endpoints) == config.ControlledBy && applied(o.Endpoints) && o.labelled(o.Endpoints)
}

// mayWriteEndpoints reports whether our Service's Endpoints object is ours to write. On the host,
// one that someone made by hand is not.
func (o Objects) mayWriteEndpoints() bool {
	return !o.onHost() || o.Endpoints == nil || o.replicatedEndpoints()
}

// replicatedEndpoints reports whether the Endpoints object came of our replication or vCluster's.
// Kubernetes gives one that it makes the labels of its Service.
func (o Objects) replicatedEndpoints() bool {
	if o.Endpoints == nil {
		return false
	}
	owner := controlledBy(o.Endpoints)
	return owner == config.ControlledBy || owner == vcluster.ControlledByVCluster || owner == "" && applied(o.Endpoints)
}

// mayWrite reports whether a mapping to the Service may write it: it is ours, or is to be taken over.
func (o Objects) mayWrite() bool {
	return o.ourService() || controlledBy(o.Service) == config.ControlledBy && o.labelled(o.Service) || o.vClustersService()
}

// vClustersService reports whether this vCluster's own replication made the Service.
func (o Objects) vClustersService() bool {
	service := o.Service
	if service == nil || controlledBy(service) != vcluster.ControlledByVCluster {
		return false
	}
	if !o.onHost() {
		return true
	}
	selected := service.Spec.Selector[vcluster.LabelManagedBy]
	return !IsTwin(service) && (selected == "" || selected == o.VCluster) &&
		!slices.ContainsFunc(service.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Name != o.VCluster })
}

// IsTwin tells a twin, vCluster's or ours, from a Service that toHost publishes.
func IsTwin(service *corev1.Service) bool { return service.Labels[vcluster.LabelManagedBy] != "" }
