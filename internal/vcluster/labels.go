package vcluster

import "github.com/vclusterdns/vclusterdns/internal/kube/kubename"

// The labels and annotations that vCluster reads and writes.
const (
	// LabelManagedBy holds the vCluster's name on everything it copies to the host.
	LabelManagedBy = "vcluster.loft.sh/managed-by"
	// LabelNamespace holds the virtual namespace on everything vCluster copies to the host.
	LabelNamespace = "vcluster.loft.sh/namespace"
	// LabelControlledBy, with any value, keeps the syncer away from an object.
	LabelControlledBy = "vcluster.loft.sh/controlled-by"
	// AnnotationName holds the virtual object's name.
	AnnotationName = "vcluster.loft.sh/object-name"
	// AnnotationNamespace holds the virtual object's namespace.
	AnnotationNamespace = "vcluster.loft.sh/object-namespace"

	// ControlledByVCluster is the value of LabelControlledBy on vCluster's own replicas.
	ControlledByVCluster = "vcluster"
)

// Origin says which virtual Service a twin is a copy of.
type Origin struct {
	VCluster ID
	Virtual  kubename.Ref
}

// TwinOrigin reports whether a host Service is a twin, and of what. Its labels and annotations
// count only if translating them gives the Service's own name, so a forged set claims nothing.
func TwinOrigin(host kubename.Ref, labels, annotations map[string]string) (Origin, bool) {
	origin := Origin{
		VCluster: ID{Namespace: host.Namespace, Name: labels[LabelManagedBy]},
		Virtual:  kubename.Ref{Namespace: annotations[AnnotationNamespace], Name: annotations[AnnotationName]},
	}
	genuine := kubename.IsLabel(origin.VCluster.Name) && kubename.IsLabel(origin.Virtual.Namespace) && kubename.IsLabel(origin.Virtual.Name) &&
		labels[LabelNamespace] == origin.Virtual.Namespace &&
		origin.VCluster.HostService(origin.Virtual) == host && origin.Virtual != APIService()
	if !genuine {
		return Origin{}, false
	}
	return origin, true
}

// Synced reports whether vCluster gives a virtual Service with this metadata a host name.
func Synced(labels, annotations map[string]string) bool {
	// The syncer also honours the marker as an annotation, unless it names the syncer itself.
	owner := annotations[LabelControlledBy]
	return labels[LabelControlledBy] == "" && (owner == "" || owner == "service")
}
