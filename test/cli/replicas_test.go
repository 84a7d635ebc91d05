package cli_test

import (
	"strings"
	"testing"
)

// The labels that say who manages a replica.
const (
	ours      = "vcluster.loft.sh/controlled-by: vclusterdns"
	vClusters = "vcluster.loft.sh/controlled-by: vcluster"
)

func endpointSlice(owner, label, address string) string {
	_, name, _ := strings.Cut(owner, "/")
	return object("discovery.k8s.io/v1", "EndpointSlice", owner, "labels: {kubernetes.io/service-name: "+name+", "+label+"}",
		"addressType: IPv4\nports: [{name: http, port: 80}]\nendpoints: [{addresses: ["+address+"]}]")
}

// replica has one endpoint, or none if address is empty.
func replica(ref, label, address string) string {
	manifest := service(ref, "labels: {"+label+"}", "clusterIP: None, ports: [{name: http, port: 80}]")
	if address != "" {
		manifest += "\n---\n" + endpointSlice(ref, label, address)
	}
	return manifest
}

// workloadPolicy lets a vCluster's pods reach each other and the Internet, as vCluster's own does.
func workloadPolicy(moreEgress ...string) string {
	const workloads = "{matchLabels: {vcluster.loft.sh/managed-by: vcluster}}"
	return object("networking.k8s.io/v1", "NetworkPolicy", "vcluster/vc-work-vcluster", "", `spec:
  podSelector: `+workloads+`
  policyTypes: [Egress, Ingress]
  egress: [{to: [{podSelector: `+workloads+`}]}, {to: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8]}}]}, `+strings.Join(moreEgress, ", ")+`]`)
}

func TestDoctorFindsReplicasThatAreEmptyOrNotTakenOver(t *testing.T) {
	plant(t, virtual.Cluster, replica("shared/good", ours, "10.96.2.1"), replica("shared/empty", ours, ""),
		replica("shared/theirs", vClusters, "10.96.2.1"))
	expectFindings(t, remedies{
		"replica-without-endpoints inside shared/empty": "endpoint-sync's log",
		"replica-not-taken-over inside shared/theirs":   "--chart-values",
	})
}

func TestTheEgressRuleOpensAReplicaThatTheNetworkPolicyBlocks(t *testing.T) {
	plant(t, env.Host, pod("prod/api", `labels: {app: api}, annotations: {lab.vclusterdns.test/ips: "10.244.7.1"}`),
		service("prod/api", "", "clusterIP: 10.96.2.7, selector: {app: api}, ports: [{name: http, port: 80, targetPort: 8080}]"))
	const toProd = "{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: prod}}"
	for _, test := range []struct{ name, address, remedy, useless string }{
		{"a ClusterIP", "10.96.2.7", "namespaceSelector", "{to: [" + toProd + "}], ports: [{port: 80}]}"},
		{"a backend", "10.244.7.1", "namespaceSelector", "{to: [" + toProd + ", podSelector: {matchLabels: {app: other}}}]}"},
		{"a source that has no backends yet", "10.96.2.1", "namespaceSelector", "{to: [{podSelector: {}}]}"},
		{"an address outside the cluster", "10.1.2.3", `"10.1.2.3/32"`, "{to: [{namespaceSelector: {}}]}"},
	} {
		t.Run(test.name, func(t *testing.T) {
			plant(t, virtual.Cluster, replica("shared/api", ours, test.address))
			plant(t, env.Host, workloadPolicy(test.useless))
			report := expectFindings(t, remedies{"replica-blocked inside shared/api": test.remedy})
			change(t, env.Host, workloadPolicy(report.quoted(t, `workload.egress in vcluster.yaml: (.*)`)))
			expectFindings(t, nil)
		})
	}
}
