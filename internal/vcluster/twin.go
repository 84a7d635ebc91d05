package vcluster

import (
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// KeyPrefix begins each of vCluster's labels and annotations.
const KeyPrefix = "vcluster.loft.sh/"

// TwinMetadata returns the least by which vCluster and TwinOrigin know a host Service as the twin
// of a virtual one. It leaves out the annotations that let the syncer delete a twin as an orphan.
func (v ID) TwinMetadata(virtual kubename.Ref) (labels, annotations map[string]string) {
	return map[string]string{LabelManagedBy: v.Name, LabelNamespace: virtual.Namespace},
		map[string]string{AnnotationName: virtual.Name, AnnotationNamespace: virtual.Namespace}
}

// PodName returns the virtual name of a pod behind the twin that has this Origin and that name. It returns
// nothing if the pod's translated name is hashed, or if its virtual name is no DNS label.
func (o Origin) PodName(pod, twin string) string {
	name, translated := strings.CutSuffix(pod, separator+o.Virtual.Namespace+separator+o.VCluster.Name)
	keepsNames := twin == o.Virtual.Name // It is in a namespace that its vCluster syncs.
	switch {
	case keepsNames && kubename.IsLabel(pod):
		return pod
	case translated && kubename.IsLabel(name):
		return name
	}
	return ""
}
