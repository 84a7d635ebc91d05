package vcluster

import (
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// ControlPlaneSelector selects the host Service that is named after each vCluster. A tenant can
// put the label on a twin, but cannot take the twin's own label off.
const ControlPlaneSelector = "vcluster.loft.sh/service=true,!" + LabelManagedBy

// CorefileConfigMap holds a vCluster's Corefile, inside it.
func CorefileConfigMap() kubename.Ref { return kubename.Ref{Namespace: "kube-system", Name: "coredns"} }

// ConnectContext is the name that `vcluster connect` gives its kubeconfig context.
func (v ID) ConnectContext(hostContext string) string {
	return "vcluster_" + v.Name + "_" + v.Namespace + "_" + hostContext
}

// ParseConnectContext reverses ConnectContext.
func ParseConnectContext(name string) (v ID, hostContext string, ok bool) {
	parts := strings.SplitN(name, "_", 4)
	if len(parts) < 4 || parts[0] != "vcluster" || !kubename.IsLabel(parts[1]) || !kubename.IsLabel(parts[2]) {
		return ID{}, "", false
	}
	return ID{Namespace: parts[2], Name: parts[1]}, parts[3], true
}
