package vcluster

import (
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const (
	// ControlPlaneSelector selects the host Service that is named after each vCluster. A tenant can
	// put the label on a twin, but cannot take the twin's own label off.
	ControlPlaneSelector = "vcluster.loft.sh/service=true,!" + LabelManagedBy

	// DNSPodLabel has the value DNSPodApp on a vCluster's CoreDNS pods, inside and on the host.
	DNSPodLabel, DNSPodApp = "k8s-app", "vcluster-kube-dns"
	// DNSPort is where those pods listen.
	DNSPort = 1053
)

// ControlPlaneLabels are on the StatefulSet or Deployment of a vCluster, and on its pods.
func (v ID) ControlPlaneLabels() map[string]string {
	return map[string]string{"app": "vcluster", "release": v.Name}
}

// DNSPodLabels are among those on the host's copy of each of a vCluster's CoreDNS pods.
func (v ID) DNSPodLabels() map[string]string {
	return map[string]string{LabelManagedBy: v.Name, LabelNamespace: DNSDeployment().Namespace, DNSPodLabel: DNSPodApp}
}

// Paused reads the metadata of a control plane, as `vcluster pause` and the platform's sleep mode leave it.
func Paused(labels, annotations map[string]string) bool {
	return annotations["loft.sh/paused"] == "true" || labels["loft.sh/sleep-mode"] == "true"
}

// Standalone reads the annotations of a vCluster's own APIService, and reports whether it has no host.
func Standalone(annotations map[string]string) bool {
	return annotations["vcluster.loft.sh/standalone-endpoints"] != ""
}

// StandaloneID stands in for the ID of a vCluster that has no host, and so no host namespace.
func StandaloneID(name string) ID { return ID{Namespace: "standalone", Name: name} }

// DNSDeployment runs a vCluster's CoreDNS, inside it.
func DNSDeployment() kubename.Ref { return kubename.Ref{Namespace: "kube-system", Name: "coredns"} }

// CorefileConfigMap holds a vCluster's Corefile, inside it.
func CorefileConfigMap() kubename.Ref { return kubename.Ref{Namespace: "kube-system", Name: "coredns"} }

// CustomConfigMap holds the server blocks that vCluster's Corefile imports, inside it.
func CustomConfigMap() kubename.Ref {
	return kubename.Ref{Namespace: "kube-system", Name: "coredns-custom"}
}

// Driver is the first part of the name of a context that `vcluster connect` makes.
type Driver string

// The drivers.
const (
	Helm     Driver = "vcluster"
	Platform Driver = "vcluster-platform"
	Docker   Driver = "vcluster-docker"
)

// Connection is what the name of such a context says.
type Connection struct {
	Driver Driver
	// VCluster has a namespace with Helm only: the platform's context names a project instead.
	VCluster ID
	// HostContext was the current one before. Docker has none, since it runs a vCluster standalone.
	HostContext string
}

// ParseConnectContext reads the name of a context that `vcluster connect` made.
func ParseConnectContext(name string) (Connection, bool) {
	parts := strings.SplitN(name, "_", 4)
	switch driver := Driver(parts[0]); {
	case len(parts) < 2 || !kubename.IsLabel(parts[1]):
	case driver == Docker && len(parts) == 2:
		return Connection{Driver: driver, VCluster: ID{Name: parts[1]}}, true
	case driver == Platform && len(parts) == 4:
		return Connection{Driver: driver, VCluster: ID{Name: parts[1]}, HostContext: parts[3]}, true
	case driver == Helm && len(parts) == 4 && kubename.IsLabel(parts[2]):
		return Connection{Driver: driver, VCluster: ID{Namespace: parts[2], Name: parts[1]}, HostContext: parts[3]}, true
	}
	return Connection{}, false
}
