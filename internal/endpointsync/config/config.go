// Package config reads endpoint-sync's mappings and names the labels and annotations of what it
// writes. It links no Kubernetes client, so that the CLI can share it.
package config

import (
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Type is the kind of Service that a mapping asks for.
type Type string

// The values of a mapping's type. NodePort is for toHost alone.
const (
	Headless     Type = "Headless"
	ClusterIP    Type = "ClusterIP"
	NodePort     Type = "NodePort"
	LoadBalancer Type = "LoadBalancer"
)

// Endpoints says what the endpoints of a replica or a published Service point at.
type Endpoints string

// The values of a mapping's endpoints. The default is Service for fromHost, and Pods for toHost.
const (
	Service  Endpoints = "service"
	Pods     Endpoints = "pods"
	Backends Endpoints = "backends"
)

// Mapping asks for one replica. Its defaults are filled in.
type Mapping struct {
	From      kubename.Ref
	To        kubename.Ref
	Type      Type
	Endpoints Endpoints
	// Routable gives the replica a twin on the host.
	Routable bool
}

// HostMapping asks for a virtual Service to be published on the host.
type HostMapping struct {
	// From is in the vCluster, and To in its host namespace.
	From, To kubename.Ref
	// Type is empty for the default: Headless if the source is, else ClusterIP.
	Type        Type
	Endpoints   Endpoints
	Annotations map[string]string
	// Each of these, unless it is empty, sets the Service's field of the same name.
	LoadBalancerSourceRanges []string
	LoadBalancerClass        string
	ExternalTrafficPolicy    string
}

// Config is what endpoint-sync takes from a vcluster.yaml. A list is in the file's order. One that
// is absent is nil, and unlike an empty one it asks for nothing to be removed.
type Config struct {
	// Mappings is the fromHost list.
	Mappings []Mapping
	// ToHost is filled in by ParseWithToHost alone.
	ToHost []HostMapping
	// SkippedToHost counts the toHost entries that Parse leaves to vCluster.
	SkippedToHost int

	// The rest is for a sidecar alone.

	// Mistakes are those of the entries that were left out. Nothing is removed while there is one.
	Mistakes []Mistake
	// VCluster is what vCluster's own replicator serves at the same time.
	VCluster VClusterLists
	// LeftAlone has the targets that a sidecar was asked to publish, and that vCluster's toHost has too.
	// They are neither served nor removed.
	LeftAlone []kubename.Ref
}

// Mistake is what is wrong with one entry or key.
type Mistake struct {
	Problem string
	// From and To are what a fromHost entry names, which need not be valid.
	From, To kubename.Ref
}

// VClusterLists are the lists of vCluster's own replicator.
type VClusterLists struct {
	// FromHost has the sources of each replica. vCluster creates a replica while its source exists,
	// and deletes it, whoever made it, while the source does not. A replica has two sources if the
	// list says so, or while control-plane pods with an old and a new config run side by side.
	FromHost map[kubename.Ref][]kubename.Ref
	// ToHost has the host Services that vCluster publishes.
	ToHost []kubename.Ref
}

// PrunesReplicas reports whether a replica, or its twin, is removed if no mapping asks for it.
func (c Config) PrunesReplicas() bool { return c.Mappings != nil && len(c.Mistakes) == 0 }

// PrunesPublished does the same for a published Service.
func (c Config) PrunesPublished() bool { return c.ToHost != nil && len(c.Mistakes) == 0 }
