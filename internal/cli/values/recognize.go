package values

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/cli/values/yamledit"
)

var (
	// chartKeys are the top-level keys of vCluster's chart since v0.20, and a dependency's usual condition.
	chartKeys = strings.Fields(`controlPlane deletion deploy enabled experimental exportKubeConfig external global
		integrations logging networking platform plugin plugins policies privateNodes pro rbac serviceCIDR sleep
		sleepMode snapshots sync telemetry`)

	// settingKeys are keys of that chart which other charts are unlikely to have.
	settingKeys = strings.Fields(`exportKubeConfig privateNodes sync.toHost sync.fromHost
		controlPlane.distro controlPlane.backingStore controlPlane.coredns controlPlane.statefulSet
		controlPlane.proxy controlPlane.advanced controlPlane.hostPathMapper controlPlane.standalone
		networking.advanced networking.replicateServices networking.resolveDNS
		policies.networkPolicy policies.resourceQuota policies.limitRange policies.podSecurityStandard policies.centralAdmission
		experimental.deploy experimental.syncSettings experimental.multiNamespaceMode`)

	// legacyKeys are keys that only the charts of vCluster 0.19 and older have. Those charts have sync,
	// rbac and telemetry too, but with other keys beneath.
	legacyKeys = strings.Fields(`coredns syncer mapServices fallbackHostDns
		isolation multiNamespaceMode embeddedEtcd noopSyncer proLicenseSecret enableHA workloadServiceAccount
		init.manifests init.helm storage.persistence vcluster.image vcluster.extraArgs
		rbac.clusterRole.create rbac.role.create rbac.role.extended rbac.role.excludedApiResources telemetry.disabled
		sync.services sync.configmaps sync.secrets sync.endpoints sync.pods sync.events sync.ingresses sync.ingressclasses
		sync.nodes sync.fake-nodes sync.persistentvolumeclaims sync.persistentvolumes sync.fake-persistentvolumes
		sync.storageclasses sync.hoststorageclasses sync.legacy-storageclasses sync.volumesnapshots sync.priorityclasses
		sync.networkpolicies sync.poddisruptionbudgets sync.serviceaccounts sync.csinodes sync.csidrivers
		sync.csistoragecapacities sync.generic`)
)

func isChartKey(key string) bool { return slices.Contains(chartKeys, key) }

func hasOnlyChartKeys(l location) bool {
	return !slices.ContainsFunc(l.children(), func(key string) bool { return !isChartKey(key) })
}

func hasSettings(values *yaml.Node) bool { return firstOf(values, settingKeys) != "" }

// isLegacy reports whether values are for vCluster 0.19 or older.
func isLegacy(values *yaml.Node) bool { return firstOf(values, legacyKeys) != "" }

// firstOf returns the first of the keys that the values have, or "".
func firstOf(values *yaml.Node, keys []string) string {
	for _, key := range keys {
		if lookup(values, key) != nil {
			return key
		}
	}
	return ""
}

// lookup returns the node at a path such as "metadata.name", or nil.
func lookup(node *yaml.Node, path string) *yaml.Node {
	return yamledit.Lookup(node, strings.Split(path, ".")...)
}
