// Package vcluster holds vCluster's naming rules and labels. No other package knows them.
package vcluster

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const (
	keptPrefix  = 52
	digestBytes = 5
	separator   = "-x-"
)

// APIService is the one virtual Service that has a translated name but no twin.
func APIService() kubename.Ref { return kubename.Ref{Namespace: "default", Name: "kubernetes"} }

// DNSService is the virtual Service in front of a vCluster's CoreDNS.
func DNSService() kubename.Ref { return kubename.Ref{Namespace: "kube-system", Name: "kube-dns"} }

// ID identifies a vCluster by its host namespace and its name.
type ID struct {
	Namespace string
	Name      string
}

// ParseID reads HOST_NS/NAME.
func ParseID(s string) (ID, error) {
	namespace, name, _ := strings.Cut(s, "/")
	if !kubename.IsLabel(namespace) || !kubename.IsLabel(name) {
		return ID{}, fmt.Errorf("wants HOST_NS/NAME, got %q", s)
	}
	return ID{Namespace: namespace, Name: name}, nil
}

func (v ID) String() string { return v.Namespace + "/" + v.Name }

// ObjectName is the name of the host's copy of a virtual object, such as a Service or a pod.
// It cannot be reversed: long names are hashed, and two virtual names can translate to one.
func (v ID) ObjectName(virtual kubename.Ref) string {
	return shorten(virtual.Name + separator + virtual.Namespace + separator + v.Name)
}

func shorten(name string) string {
	if len(name) <= kubename.MaxLabel {
		return name
	}
	// Pod names may hold dots, and a dot before a dash is not a valid name.
	return strings.ReplaceAll(name[:keptPrefix]+"-"+digest(name), ".-", "-")
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:digestBytes])
}

// NestedLabel is the key of a label that a twin has if it is the copy of another twin, whose vCluster runs
// inside its own. The syncer keeps the inner LabelManagedBy under this translated key.
func NestedLabel(twinLabels map[string]string) string {
	return shorten(KeyPrefix + "label-" + twinLabels[LabelManagedBy] + separator + digest(LabelManagedBy))
}

// HostService is the host Service that stands for a virtual Service: its twin or, for
// default/kubernetes, the Service named after the vCluster.
func (v ID) HostService(virtual kubename.Ref) kubename.Ref {
	if virtual == APIService() {
		return kubename.Ref(v)
	}
	return kubename.Ref{Namespace: v.Namespace, Name: v.ObjectName(virtual)}
}

// SyncerAccount is the default name of the host service account that vCluster acts as.
func (v ID) SyncerAccount() string { return "vc-" + v.Name }

// KubeconfigSecret names the host Secret that holds the vCluster's admin kubeconfig.
func (v ID) KubeconfigSecret() string { return "vc-" + v.Name }
