// Package config reads endpoint-sync's list of mappings and names the labels and annotations of what it writes.
// It links no Kubernetes client, so that the CLI can share it.
package config

import (
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Type is the kind of Service that a mapping asks for.
type Type string

// The values of a mapping's type.
const (
	Headless     Type = "Headless"
	ClusterIP    Type = "ClusterIP"
	LoadBalancer Type = "LoadBalancer"
)

// Endpoints says what a replica's endpoints point at.
type Endpoints string

// The values of a mapping's endpoints.
const (
	Service  Endpoints = "service"
	Backends Endpoints = "backends"
)

// Mapping asks for one replica. Its defaults are filled in.
type Mapping struct {
	From      kubename.Ref
	To        kubename.Ref
	Type      Type
	Endpoints Endpoints
}

// Config is what endpoint-sync takes from a vcluster.yaml.
type Config struct {
	// Mappings are in the file's order.
	Mappings []Mapping
	// ToHost counts the toHost entries, which stay vCluster's job.
	ToHost int
}

// SourceNamespaces lists the host namespaces that the mappings read, sorted.
func (c Config) SourceNamespaces() []string {
	namespaces := make([]string, 0, len(c.Mappings))
	for _, m := range c.Mappings {
		namespaces = append(namespaces, m.From.Namespace)
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}
