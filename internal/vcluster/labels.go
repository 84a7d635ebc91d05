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
	// LabelVClusterName and LabelVClusterNamespace name the vCluster on a Namespace that it syncs.
	LabelVClusterName      = "vcluster.loft.sh/vcluster-name"
	LabelVClusterNamespace = "vcluster.loft.sh/vcluster-namespace"
	// AnnotationName holds the virtual object's name.
	AnnotationName = "vcluster.loft.sh/object-name"
	// AnnotationNamespace holds the virtual object's namespace.
	AnnotationNamespace = "vcluster.loft.sh/object-namespace"
	// AnnotationUID is the UID of the virtual object.
	AnnotationUID = "vcluster.loft.sh/object-uid"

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
	origin, ok := claimedOrigin(host, labels, annotations)
	if !ok || origin.VCluster.HostService(origin.Virtual) != host {
		return Origin{}, false
	}
	return origin, true
}

// AnyTwinOrigin is TwinOrigin, but also takes the twin of a vCluster that syncs namespaces, which keeps
// its name. Such a twin does not say where its vCluster runs: see InNamespace.
//
// The syncer overwrites the labels and annotations that are read here, whatever a tenant gives.
func AnyTwinOrigin(host kubename.Ref, labels, annotations map[string]string) (Origin, bool) {
	origin, ok := claimedOrigin(host, labels, annotations)
	if !ok || origin.Virtual.Name != host.Name && origin.VCluster.HostService(origin.Virtual) != host {
		return Origin{}, false
	}
	return origin, true
}

// NamespaceOwner returns the vCluster that syncs a host Namespace with these labels, or zero.
// The syncer overwrites both, whatever a tenant gives.
func NamespaceOwner(labels map[string]string) ID {
	owner := ID{Namespace: labels[LabelVClusterNamespace], Name: labels[LabelVClusterName]}
	if !kubename.IsLabel(owner.Namespace) || !kubename.IsLabel(owner.Name) {
		return ID{}
	}
	return owner
}

// InNamespace completes the Origin of a mapped twin with the owner of its host namespace. If that
// is another vCluster or none, the twin belongs only with the others of its own namespace.
func (o Origin) InNamespace(namespace string, owner ID) Origin {
	o.VCluster.Namespace = namespace
	if owner.Name == o.VCluster.Name {
		o.VCluster = owner
	}
	return o
}

func claimedOrigin(host kubename.Ref, labels, annotations map[string]string) (Origin, bool) {
	origin := Origin{
		VCluster: ID{Namespace: host.Namespace, Name: labels[LabelManagedBy]},
		Virtual:  kubename.Ref{Namespace: annotations[AnnotationNamespace], Name: annotations[AnnotationName]},
	}
	virtual := origin.Virtual
	wellFormed := kubename.IsLabel(origin.VCluster.Name) && kubename.IsLabel(virtual.Namespace) && kubename.IsLabel(virtual.Name)
	return origin, wellFormed && labels[LabelNamespace] == virtual.Namespace && virtual != APIService()
}

// Synced reports whether vCluster gives a virtual Service with this metadata a translated name.
func Synced(labels, annotations map[string]string) bool {
	// The syncer also honours the marker as an annotation, unless it names the syncer itself.
	owner := annotations[LabelControlledBy]
	return labels[LabelControlledBy] == "" && (owner == "" || owner == "service")
}
