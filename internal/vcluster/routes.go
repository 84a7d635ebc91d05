package vcluster

import "github.com/vclusterdns/vclusterdns/internal/kube/kubename"

// RouteOrigin reports whether a host Ingress or Gateway route is a vCluster's copy, and of what.
// As for a twin, its metadata counts only if translating it gives the route's own name.
func RouteOrigin(host kubename.Ref, labels, annotations map[string]string) (Origin, bool) {
	origin := Origin{
		VCluster: ID{Namespace: host.Namespace, Name: labels[LabelManagedBy]},
		Virtual:  kubename.Ref{Namespace: annotations[AnnotationNamespace], Name: annotations[AnnotationName]},
	}
	genuine := kubename.IsLabel(origin.VCluster.Name) && kubename.IsLabel(origin.Virtual.Namespace) &&
		labels[LabelNamespace] == origin.Virtual.Namespace && origin.VCluster.ObjectName(origin.Virtual) == host.Name
	if !genuine {
		return Origin{}, false
	}
	return origin, true
}

// KeepsHostMirrors reports whether the syncer keeps the mirror filters that it finds in the rules
// of a host HTTPRoute, beside those that it writes.
func KeepsHostMirrors(annotations map[string]string) bool {
	return annotations["vcluster.loft.sh/preserve-request-mirror-filters"] == "true"
}

// SyncerUser is the user name of SyncerAccount.
func (v ID) SyncerUser() string {
	return "system:serviceaccount:" + v.Namespace + ":" + v.SyncerAccount()
}
