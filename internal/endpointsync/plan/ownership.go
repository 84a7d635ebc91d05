package plan

import (
	"regexp"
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
	// Our slices are named SERVICE.vclusterdns-…, so they are still found when their labels are
	// edited. A Service's name has no dot, so no slice of Kubernetes' own can have such a name.
	mappingInfix = ".vclusterdns-"
	rescueInfix  = ".vclusterdns-rescue-"

	// MirroringController is the manager of the slices that Kubernetes makes from an Endpoints object.
	MirroringController = "endpointslicemirroring-controller.k8s.io"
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

// MadeBySync reports whether an endpoint-sync made a slice. Taking a label off is an edit like any
// other; naming another manager claims the slice. A tenant's imitation on the host does not count.
func MadeBySync(slice *discoveryv1.EndpointSlice) bool {
	if _, named := cutSliceName(slice); !named || ClaimOf(slice).ByTenant() {
		return false
	}
	switch slice.Labels[discoveryv1.LabelManagedBy] {
	case config.ReplicaSliceManager, config.RescueSliceManager:
		return ControlledBy(slice) == config.ControlledBy || Written(slice)
	case "":
		return Written(slice)
	}
	return false
}

// OurSlice also tells ours from those of another vCluster's endpoint-sync in the same namespace.
func (o Objects) OurSlice(slice *discoveryv1.EndpointSlice) bool {
	return MadeBySync(slice) && (o.labelled(slice) || slice.Labels[config.LabelVCluster] == "" && o.OurService())
}

// RescueSlice reports whether a slice is ours, and holds rescued endpoints.
func (o Objects) RescueSlice(slice *discoveryv1.EndpointSlice) bool {
	return strings.Contains(slice.Name, rescueInfix) && o.OurSlice(slice)
}

// MappingSlice reports whether a slice is ours, and serves a mapping.
func (o Objects) MappingSlice(slice *discoveryv1.EndpointSlice) bool {
	return !strings.Contains(slice.Name, rescueInfix) && o.OurSlice(slice)
}

// MirroredSlice reports whether Kubernetes made a slice from the name's Endpoints object.
func (o Objects) MirroredSlice(slice *discoveryv1.EndpointSlice) bool {
	ofEndpoints := func(owner metav1.OwnerReference) bool { return owner.Kind == "Endpoints" && owner.Name == o.Name.Name }
	return slice.Labels[discoveryv1.LabelManagedBy] == MirroringController && slices.ContainsFunc(slice.OwnerReferences, ofEndpoints)
}

// SelectedSlice reports whether Kubernetes made a slice for the Service's selector. It leaves those
// behind when the selector goes.
func (o Objects) SelectedSlice(slice *discoveryv1.EndpointSlice) bool {
	return slice.Labels[discoveryv1.LabelManagedBy] == vcluster.SliceController && ownedBy(slice, o.Service)
}

// ControlledBy returns the label that says who keeps an object in the syncer's place.
func ControlledBy(object metav1.Object) string {
	return object.GetLabels()[vcluster.LabelControlledBy]
}

func ownedBy(object metav1.Object, service *corev1.Service) bool {
	return service != nil &&
		slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == service.UID })
}

// Written tells what we wrote from a copy of it, which has the same labels.
func Written(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == config.FieldManager
	})
}

// labelled reports whether an object names this vCluster on the host, or none inside.
func (o Objects) labelled(object metav1.Object) bool {
	return object.GetLabels()[config.LabelVCluster] == o.VCluster
}

// OurService reports whether we made the Service. Taking the label off is an edit like any other;
// giving it another value claims the Service.
func (o Objects) OurService() bool {
	if o.Service == nil || !Written(o.Service) || !o.labelled(o.Service) {
		return false
	}
	owner := ControlledBy(o.Service)
	return owner == config.ControlledBy || owner == "" && o.Service.Annotations[config.AnnotationSource] != ""
}

// MayWriteService reports whether a mapping to the name may write it: there is no Service, or it is
// ours, or a copy of ours such as a restore leaves.
func (o Objects) MayWriteService() bool {
	return o.Service == nil || o.OurService() || ControlledBy(o.Service) == config.ControlledBy && o.labelled(o.Service)
}

// VClustersService reports whether a vCluster's own replication made the Service.
func (o Objects) VClustersService() bool {
	return o.Service != nil && ControlledBy(o.Service) == vcluster.ControlledByVCluster
}

// OurEndpoints reports whether we made the Endpoints object.
func (o Objects) OurEndpoints() bool {
	return o.Endpoints != nil && ControlledBy(o.Endpoints) == config.ControlledBy && Written(o.Endpoints) && o.labelled(o.Endpoints)
}

// OthersEndpoints reports whether there is an Endpoints object that came neither of our replication
// nor of vCluster's. Kubernetes gives one that it makes the labels of its Service.
func (o Objects) OthersEndpoints() bool {
	if o.Endpoints == nil {
		return false
	}
	owner := ControlledBy(o.Endpoints)
	replicated := owner == config.ControlledBy || owner == vcluster.ControlledByVCluster || owner == "" && Written(o.Endpoints)
	return !replicated
}

// IsTwin tells a twin, vCluster's or ours, from a Service that toHost publishes.
func IsTwin(service *corev1.Service) bool {
	return service != nil && service.Labels[vcluster.LabelManagedBy] != ""
}
