package config

import "github.com/vclusterdns/vclusterdns/internal/vcluster"

// The labels and annotations on the objects that endpoint-sync writes. They are stored in users' clusters, so
// every later release has to recognise them.
const (
	// ControlledBy is our value of vcluster.LabelControlledBy.
	ControlledBy = "vclusterdns"
	// FieldManager owns the fields that we apply.
	FieldManager = "vclusterdns"
	// ReplicaSliceManager is the endpointslice.kubernetes.io/managed-by label of a replica's slices.
	ReplicaSliceManager = "vclusterdns"
	// RescueSliceManager is the same label on the slices of --rescue-endpoints.
	RescueSliceManager = "vclusterdns-rescue"

	// AnnotationSource holds NS/NAME of the host Service that a replica copies.
	AnnotationSource = "vclusterdns/source"
	// AnnotationLoadBalancer holds a LoadBalancer source's outside addresses, joined by commas.
	AnnotationLoadBalancer = "vclusterdns/load-balancer"
	// AnnotationDegraded holds "Reason: message" while a replica is not what its mapping asks for.
	AnnotationDegraded = "vclusterdns/degraded"
	// AnnotationRefused identifies the request that the vCluster refused, so that it is not repeated.
	AnnotationRefused = "vclusterdns/refused"
)

// LeaseName is the name of the leader's Lease in the vCluster's host namespace.
func LeaseName(v vcluster.ID) string { return v.Name + "-endpoint-sync" }
