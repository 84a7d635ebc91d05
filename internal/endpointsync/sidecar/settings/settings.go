// Package settings works out what an endpoint-sync sidecar serves, from its flags and vCluster's config.
// It sends no request and links no Kubernetes client, so that doctor can come to the same result.
package settings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// VClusterConfig is what a sidecar takes from the config that vCluster runs with.
type VClusterConfig struct {
	// Lists are vCluster's own.
	Lists config.Config
	// Domain is the vCluster's cluster domain, in lower case and without a final dot.
	Domain string
	// Replicas is the number of control-plane pods.
	Replicas int
	// ExportsServer is set if the kubeconfig in vCluster's Secret has an address for outside clients.
	ExportsServer bool
}

// ParseVClusterConfig reads the key vcluster.ConfigKey of the vCluster's ConfigSecret.
func ParseVClusterConfig(data []byte, vc vcluster.ID) (VClusterConfig, error) {
	lists, err := config.ParseOwnLists(data, vc)
	if err != nil {
		return VClusterConfig{}, err
	}
	var file struct {
		ControlPlane struct {
			StatefulSet struct {
				HighAvailability struct{ Replicas int } `yaml:"highAvailability"`
			} `yaml:"statefulSet"`
		} `yaml:"controlPlane"`
		Networking struct {
			Advanced struct {
				ClusterDomain string `yaml:"clusterDomain"`
			}
		}
		ExportKubeConfig struct{ Server string } `yaml:"exportKubeConfig"`
	}
	if err := yaml.Unmarshal(data, &file); err != nil {
		return VClusterConfig{}, err
	}
	return VClusterConfig{
		Lists:         lists,
		Domain:        strings.ToLower(strings.TrimSuffix(file.Networking.Advanced.ClusterDomain, ".")),
		Replicas:      cmp.Or(file.ControlPlane.StatefulSet.HighAvailability.Replicas, 1),
		ExportsServer: file.ExportKubeConfig.Server != "",
	}, nil
}

// Merge puts --mappings on top of vCluster's own fromHost list. Neither of the result's lists is nil, so
// that what no mapping asks for is removed. Its error is a mistake with which a sidecar changes nothing.
func Merge(vc vcluster.ID, own VClusterConfig, flags Flags) (config.Config, error) {
	if flags.Mistake != nil {
		return config.Config{}, flags.Mistake
	}
	var given config.Config
	if flags.Mappings != nil {
		parsed, err := config.ParseMappings(*flags.Mappings, vc)
		if err != nil {
			return config.Config{}, fmt.Errorf("--mappings: %w", err)
		}
		given = parsed
	}

	merged := config.Config{
		Mappings: append([]config.Mapping{}, own.Lists.Mappings...),
		ToHost:   []config.HostMapping{},
		Mistakes: slices.Concat(placed("vCluster's fromHost, in the Secret "+vc.ConfigSecret(), own.Lists), placed("--mappings", given)),
		VCluster: own.Lists.VCluster,
	}
	// vCluster's entry does not stand in for a bad one that would give the name another source.
	for _, bad := range given.Mistakes {
		merged.Mappings = slices.DeleteFunc(merged.Mappings, func(m config.Mapping) bool { return m.To == bad.To && m.From != bad.From })
	}
	position := map[kubename.Ref]int{}
	for i, m := range merged.Mappings {
		position[m.To] = i
	}
	for _, m := range given.Mappings {
		if i, replaces := position[m.To]; replaces {
			merged.Mappings[i] = m
		} else {
			merged.Mappings = append(merged.Mappings, m)
		}
	}
	for _, m := range given.ToHost {
		if slices.Contains(merged.VCluster.ToHost, m.To) {
			merged.LeftAlone = append(merged.LeftAlone, m.To)
		} else {
			merged.ToHost = append(merged.ToHost, m)
		}
	}
	return merged, nil
}

// placed returns the mistakes of some lists, each with the place of those lists.
func placed(place string, lists config.Config) []config.Mistake {
	mistakes := slices.Clone(lists.Mistakes)
	for i := range mistakes {
		mistakes[i].Problem = place + ": " + mistakes[i].Problem
	}
	return mistakes
}

// ChartName is the name of the Deployment and the service account that every release of the chart
// gives a vCluster's endpoint-sync, in its host namespace. A sidecar stands down while that exists.
func ChartName(vc vcluster.ID) string { return vc.Name + "-endpoint-sync" }
