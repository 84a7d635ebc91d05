package doctor_test

import (
	"slices"
	"strings"
	"testing"

	st "github.com/vclusterdns/vclusterdns/internal/cli/snapshot/snapshottest"
)

const (
	stockImage, dropInImage = "coredns/coredns:1.12.1", "example.com/vclusterdns/vcluster-coredns:v1"

	// The statuses of pods.
	noImage   = "phase: Pending, containerStatuses: [{name: main, image: example.com/typo, state: {waiting: {reason: ImagePullBackOff, message: not found}}}]"
	crashing  = "phase: Running, containerStatuses: [{name: main, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1, reason: Error}}}]"
	killed    = "phase: Running, containerStatuses: [{name: main, state: {terminated: {exitCode: 137, reason: OOMKilled}}}]"
	noSecret  = "phase: Pending, containerStatuses: [{name: main, state: {waiting: {reason: CreateContainerConfigError, message: no Secret}}}]"
	noNode    = "phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: \"1 node(s) didn't match pod topology spread constraints\"}]"
	starting  = "phase: Pending, containerStatuses: [{name: main, state: {waiting: {reason: ContainerCreating}}}]"
	longUnfit = "phase: Running, conditions: [{type: Ready, status: 'False', lastTransitionTime: '2020-01-01T00:00:00Z'}]"

	rolling = "replicas: 2, updatedReplicas: 1, conditions: [{type: Progressing, reason: ReplicaSetUpdated}]"
)

func dnsPods(status string, pods ...string) st.Clusters {
	dns := st.DNS(stockImage, pods...)
	dns.Status = status
	return st.Clusters{Inside: dns.Manifests(), Log: "Unknown directive 'vclusterdns'\x1b[2J\n"}
}

func endpointSync(vc, mappings string, pods ...string) []string {
	return append(st.Workload{
		Ref: "team/sync", Image: "example.com/endpoint-sync", Labels: st.Chart("endpoint-sync"), Pods: pods,
		Args: "--config=/config/config.yaml, --to-host, --vcluster=" + vc, Mounts: map[string]string{"/config": "sync"},
	}.Manifests(), st.ConfigMap("team/sync", "labels: {"+st.Chart("endpoint-sync")+"}", "config.yaml", "networking: {replicateServices: {"+mappings+"}}"))
}

func webhook(args string, pods ...string) []string {
	return st.Workload{Ref: "dns/webhook", Image: "example.com/route-webhook", Labels: st.Chart("route-webhook"), Args: args,
		Pods: pods}.Manifests()
}

func TestTheVClustersDNS(t *testing.T) {
	const down, stuck, partly = "kube-dns-not-ready kube-system/kube-dns", "rollout-stuck kube-system/coredns", "pod-not-ready kube-system/coredns"
	diagnose(t, []diagnosis{
		{"ready", dnsPods("", st.Ready, st.Ready), nil},
		{"a rollout under way", dnsPods(rolling, st.Ready, starting), nil},
		{"an evicted pod that was replaced", dnsPods("", st.Ready, "phase: Failed, reason: Evicted"), nil},
		{"scaled to zero", dnsPods(""), findings{down: "`kubectl --context inside -n kube-system scale deployment/coredns --replicas=1`"}},
		{"its only pod has no image", dnsPods(rolling, noImage), findings{down: `example.com/typo: ImagePullBackOff, "not found"`}},
		{"its only pod crashes", dnsPods("", crashing),
			findings{down: `CrashLoopBackOff: exit code 1, Error. Its log ends in "Unknown directive 'vclusterdns'\x1b[2J"`}},
		{"its only pod lacks memory", dnsPods("", killed), findings{down: "Raise controlPlane.coredns.deployment.resources.limits.memory"}},
		{"its only pod is starting", dnsPods("", starting), findings{down: "has not started"}},
		{"no pod can be made", dnsPods("conditions: [{type: ReplicaFailure, status: 'True', message: exceeded quota}]", "phase: Failed"),
			findings{down: "exceeded quota"}},
		{"stuck on an image", dnsPods(rolling, st.Ready, noImage), findings{stuck: "rollout undo deployment/coredns`"}},
		{"stuck on its settings", dnsPods(rolling, st.Ready, noSecret), findings{stuck: "CreateContainerConfigError"}},
		{"stuck beside a tainted control plane", dnsPods(rolling, st.Ready, noNode), findings{stuck: `"topologySpreadConstraints":null`}},
		{"past its deadline", dnsPods("conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]", st.Ready, starting),
			findings{stuck: "Severity:error"}},
		{"one of two has long been unready", dnsPods("", st.Ready, longUnfit), findings{partly: "Severity:warning"}},
	})
}

func TestTheChartsWorkloads(t *testing.T) {
	forged := st.Workload{Ref: "team/forged", Image: "x", Labels: st.Chart("resolver") + ", vcluster.loft.sh/managed-by: dev"}.Manifests()
	byHand := st.Resolver("host", crashing)
	for i := range byHand {
		byHand[i] = strings.ReplaceAll(byHand[i], st.Chart("resolver"), "app: mine")
	}
	diagnose(t, []diagnosis{
		{"all ready", st.Clusters{Host: slices.Concat(st.Resolver("host", st.Ready), webhook("", st.Ready),
			endpointSync("team/dev", "fromHost: []", st.Ready))}, nil},
		{"the resolver crashes", st.Clusters{Host: st.Resolver("host", crashing)},
			findings{"resolver-not-ready dns/resolver": "`kubectl --context host -n dns logs resolver-0 -c main`"}},
		{"a resolver that the chart did not make", st.Clusters{Host: append(st.HostDNS("coredns", st.View), byHand...)},
			findings{"resolver-not-ready dns/resolver": "CrashLoopBackOff"}},
		{"route-webhook has no image", st.Clusters{Host: webhook("", noImage)},
			findings{"route-webhook-not-ready dns/webhook": "routes.image"}},
		{"endpoint-sync is stopped", st.Clusters{Host: endpointSync("team/dev", "fromHost: []")},
			findings{"endpoint-sync-not-ready team/sync": "scaled to zero"}},
		{"another vCluster's endpoint-sync is stopped", st.Clusters{Host: endpointSync("team/other", "fromHost: []")}, nil},
		{"a tenant wears the resolver's labels", st.Clusters{Host: forged}, nil},
	})
}

func TestMappings(t *testing.T) {
	const (
		fromHost = "fromHost: [{from: prod/billing, to: shop/billing}]"
		toHost   = "toHost: [{from: shop/web, to: public}]"
		marked   = "labels: {vcluster.loft.sh/controlled-by: vclusterdns, vclusterdns/vcluster: dev}"
	)
	billing, replica := st.Service("prod/billing", "",
		"clusterIP: 10.96.2.1"), []string{st.Service("shop/billing", ours, "clusterIP: None"), st.Slice("shop/billing", "10.96.2.1", true)}
	host := func(mappings string, more ...string) []string {
		return append(endpointSync("team/dev", mappings, st.Ready), more...)
	}
	diagnose(t, []diagnosis{
		{"a replica", st.Clusters{Host: host(fromHost, billing), Inside: replica}, nil},
		{"a source that never existed", st.Clusters{Host: host("fromHost: [{from: prod/biling, to: shop/billing}]", billing)},
			findings{"missing-source shop/billing": "The nearest name is prod/billing."}},
		{"no replica", st.Clusters{Host: host(fromHost, billing)}, findings{"mapping-not-served shop/billing": "logs deployment/sync`"}},
		{"a tenant's Service in the way", st.Clusters{Host: host(fromHost, billing), Synced: specs{"shop/billing": web}},
			findings{"mapping-not-served shop/billing": "in the way"}},
		{"routable, with no twin",
			st.Clusters{Host: host(strings.Replace(fromHost, "}", ", routable: true}", 1), billing), Inside: replica},
			findings{"mapping-not-served shop/billing": "has no twin"}},
		{"a config that does not load", st.Clusters{Host: host("fromHost: [{from: billing}]")},
			findings{"broken-mappings team/sync": "line 1"}},

		{"published", st.Clusters{Host: host(toHost, st.Service("team/public", marked, "")), Synced: specs{"shop/web": web}}, nil},
		{"nothing to publish", st.Clusters{Host: host(toHost), Synced: specs{"shop/wed": web}},
			findings{"missing-source team/public": "The nearest name is shop/wed."}},
		{"an alias to outside", st.Clusters{Host: host(toHost), Synced: specs{"shop/web": st.AliasTo("www.example.org")}},
			findings{"missing-source team/public": "leaves the vCluster's Services"}},
		{"a replica to publish", st.Clusters{Host: host("toHost: [{from: shop/billing, to: public}]"), Inside: replica},
			findings{"missing-source team/public": "routable"}},
		{"not published", st.Clusters{Host: host(toHost), Synced: specs{"shop/web": web}},
			findings{"mapping-not-served team/public": "does not exist"}},
		{"a host Service in the way", st.Clusters{Host: host(toHost, st.Service("team/public", "", "")), Synced: specs{"shop/web": web}},
			findings{"mapping-not-served team/public": "in the way"}},
		{"a source with no selector", st.Clusters{Host: host(toHost, st.Service("team/public", marked, ""), st.Slice("team/public", "192.0.2.4", true)),
			Synced: specs{"shop/web": "clusterIP: 10.96.1.1"}}, findings{"missing-selector team/public": "Severity:warning"}},
		{"a type that needs another address", st.Clusters{Synced: specs{"shop/web": web},
			Host: host(strings.Replace(toHost, "}", ", type: LoadBalancer}", 1), st.Service("team/public", marked, "clusterIP: None"))},
			findings{"address-changes team/public": "delete service public`"}},
		{"a twin that will become headless", st.Clusters{Inside: replica,
			Host: host(strings.Replace(fromHost, "}", ", routable: true}", 1), billing, st.Twin("team/dev", "shop/billing", "clusterIP: 10.96.3.3"))},
			findings{"address-changes team/billing-x-shop-x-dev": "`endpoints: backends`"}},
		{"published, but degraded", st.Clusters{Host: host(toHost,
			st.Service("team/public", marked+", annotations: {vclusterdns/degraded: Refused}", "")), Synced: specs{"shop/web": web}},
			findings{"mapping-not-served team/public": "Refused"}},
	})
}
