package config

import "github.com/vclusterdns/vclusterdns/internal/vcluster"

// The labels and annotations on the objects that endpoint-sync writes. They are stored in users' clusters, so
// every later release has to recognise them.
const (
	// ControlledBy is our value of vcluster.LabelControlledBy.
	ControlledBy = "vclusterdns"
	// FieldManager owns the fields that we apply.
	FieldManager = "vclusterdns"
	// ReplicaSliceManager is the endpointslice.kubernetes.io/managed-by label of a mapping's slices.
	ReplicaSliceManager = "vclusterdns"
	// RescueSliceManager is the same label on the slices of --rescue-endpoints.
	RescueSliceManager = "vclusterdns-rescue"

	// LabelVCluster holds the vCluster's name on what we write on the host, and is absent inside.
	LabelVCluster = "vclusterdns/vcluster"
	// LabelProxyName is Kubernetes' own. It makes kube-proxy ignore a slice.
	LabelProxyName = "service.kubernetes.io/service-proxy-name"

	// AnnotationSource holds NS/NAME of the mapping's source.
	AnnotationSource = "vclusterdns/source"
	// AnnotationLoadBalancer holds a LoadBalancer source's outside addresses, joined by commas.
	AnnotationLoadBalancer = "vclusterdns/load-balancer"
	// AnnotationDegraded holds "Reason: message" while a Service is not what its mapping asks for.
	AnnotationDegraded = "vclusterdns/degraded"
	// AnnotationRefused identifies the request that the vCluster refused, so that it is not repeated at once.
	AnnotationRefused = "vclusterdns/refused"
	// AnnotationRetry says how soon that request is repeated.
	AnnotationRetry = "vclusterdns/retry"
	// AnnotationConfigured holds the keys of a toHost mapping's annotations, joined by commas.
	AnnotationConfigured = "vclusterdns/annotations"
	// AnnotationFields names those optional fields of a published Service's spec that we have set, joined by commas.
	AnnotationFields = "vclusterdns/fields"

	keyPrefix = "vclusterdns/"
)

// Annotations lists ours.
func Annotations() []string {
	return []string{
		AnnotationSource, AnnotationLoadBalancer, AnnotationDegraded, AnnotationRefused, AnnotationRetry,
		AnnotationConfigured, AnnotationFields,
	}
}

// IsOursOnHost reports whether these are the labels of a host Service that serves a mapping of vc.
// A tenant cannot forge them: vCluster renames the label controlled-by on the way to the host.
func IsOursOnHost(labels map[string]string, vc vcluster.ID) bool {
	return labels[vcluster.LabelControlledBy] == ControlledBy && labels[LabelVCluster] == vc.Name
}

// IsPublished tells such a Service from the twin of a routable replica.
func IsPublished(labels map[string]string, vc vcluster.ID) bool {
	return IsOursOnHost(labels, vc) && labels[vcluster.LabelManagedBy] == ""
}

// LeaseName is the name of the leader's Lease in the vCluster's host namespace.
func LeaseName(v vcluster.ID) string { return v.Name + "-endpoint-sync" }
