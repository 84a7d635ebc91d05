package vcluster

import "github.com/vclusterdns/vclusterdns/internal/kube/kubename"

// KeyPrefix begins each of vCluster's labels and annotations.
const KeyPrefix = "vcluster.loft.sh/"

// TwinMetadata returns the least by which vCluster and TwinOrigin know a host Service as the twin
// of a virtual one. It leaves out the annotations that let the syncer delete a twin as an orphan.
func (v ID) TwinMetadata(virtual kubename.Ref) (labels, annotations map[string]string) {
	return map[string]string{LabelManagedBy: v.Name, LabelNamespace: virtual.Namespace},
		map[string]string{AnnotationName: virtual.Name, AnnotationNamespace: virtual.Namespace}
}
