package vcluster

import (
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const (
	// ConfigKey holds the whole vcluster.yaml, defaults included, in the ConfigSecret.
	ConfigKey = "config.yaml"
	// ConfigSecretSelector selects each ConfigSecret, among a few others of vCluster's. No tenant's Secret fits it.
	ConfigSecretSelector = "app=vcluster,release,!" + LabelManagedBy
	// KubeconfigKey holds the kubeconfig in the KubeconfigSecret.
	KubeconfigKey = "config"
	// AnnotationConfigHash is on a control-plane pod, so that a new config replaces the pod.
	AnnotationConfigHash = "vClusterConfigHash"
	// LocalServer is the address of a vCluster's API inside its control-plane pod.
	LocalServer = "https://localhost:8443"
)

// ConfigSecret names the host Secret that holds the config that the vCluster runs with.
func (v ID) ConfigSecret() string { return "vc-config-" + v.Name }

// ControlPlaneOf returns the vCluster whose control plane runs in a host pod with these labels.
// A tenant can give a pod the same labels, but cannot take vCluster's own off it.
func ControlPlaneOf(namespace string, labels map[string]string) (ID, bool) {
	id := ID{Namespace: namespace, Name: labels["release"]}
	if labels["app"] != "vcluster" || labels[LabelManagedBy] != "" || !kubename.IsLabel(id.Name) {
		return ID{}, false
	}
	return id, true
}

// IsControlPlanePort reports whether a program in the control-plane pod may listen on a TCP port.
func IsControlPlanePort(port int) bool {
	return slices.Contains([]int{
		8443, 6443, // the proxy, and the API server behind it
		2379, 2380, 2381, // the store
		10257, 10259, // the controller manager and the scheduler
		9001, 9090, // the integrations with metrics-server and Istio
		DNSPort, 8080, 8181, 9153, // an embedded CoreDNS
	}, port)
}
