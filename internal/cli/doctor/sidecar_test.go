package doctor_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/cli/doctor"
	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	st "github.com/vclusterdns/vclusterdns/internal/cli/snapshot/snapshottest"
)

const (
	billingList = "fromHost: [{from: prod/billing, to: shop/billing}]"
	sidecarRuns = "{name: endpoint-sync, ready: true, state: {running: {startedAt: '2026-01-01T00:01:00Z'}}}"
)

// controlPlanePod has a sidecar with these args and this status, or none if args is empty.
func controlPlanePod(args, status string) string {
	containers := "{name: syncer, image: example.com/vcluster}"
	if args != "" {
		containers += ", {name: endpoint-sync, image: example.com/endpoint-sync, args: [" + args + "]}"
	}
	return st.Object("v1", "Pod", "team/dev-0", "uid: pod, labels: {app: vcluster, release: dev}",
		"spec: {containers: ["+containers+"]}\nstatus: {containerStatuses: ["+status+"]}")
}

func vclusterConfig(lists string) string {
	text := base64.StdEncoding.EncodeToString([]byte("networking: {replicateServices: {" + lists + "}}"))
	return st.Object("v1", "Secret", "team/vc-config-dev", "labels: {app: vcluster, release: dev}", "data: {config.yaml: "+text+"}")
}

func sidecarEvent(state string, minute int) string {
	return st.Object("v1", "Event", fmt.Sprint("team/event-", minute), "", fmt.Sprintf(
		"involvedObject: {uid: pod}\nreason: %s\nmessage: waiting for vc-dev\nlastTimestamp: '2026-01-01T00:0%d:00Z'", state, minute))
}

func TestTheSidecar(t *testing.T) {
	const vClusters, pod = "labels: {vcluster.loft.sh/controlled-by: vcluster}", " team/dev-0"
	with := func(owner, args string, more ...string) st.Clusters {
		host := []string{st.Service("prod/billing", "", "clusterIP: 10.96.2.1"), controlPlanePod(args, sidecarRuns),
			vclusterConfig(billingList)}
		replica := []string{st.Service("shop/billing", owner, "clusterIP: None"), st.Slice("shop/billing", "10.96.2.1", true)}
		return st.Clusters{Host: append(host, more...), Inside: replica}
	}
	noConfig := with(ours, "sidecar")
	noConfig.Host = noConfig.Host[:2]
	chart := endpointSync("team/dev", billingList, st.Ready)
	chart[0] = strings.Replace(chart[0], "name: sync,", "name: dev-endpoint-sync,", 1)
	byHand := st.Object("v1", "Pod", "team/mine", "",
		"spec: {containers: [{name: main, image: example.com/endpoint-sync, args: [--vcluster=team/dev]}]}")
	takenOver := st.Object("discovery.k8s.io/v1", "EndpointSlice", "team/db-x-shop-x-dev",
		ours[:len(ours)-1]+", kubernetes.io/service-name: db-x-shop-x-dev, vcluster.loft.sh/managed-by: dev, vcluster.loft.sh/namespace: shop}, "+
			"annotations: {vcluster.loft.sh/object-uid: slice}", "addressType: IPv4")
	diagnose(t, []diagnosis{
		{"serving", with(ours, "sidecar"), nil},
		{"a missing source", with(ours, "sidecar", vclusterConfig("fromHost: [{from: prod/gone, to: shop/billing}]")),
			findings{"missing-source shop/billing": "under fromHost in vcluster.yaml"}},
		{"a replica that it leaves to vCluster", with(vClusters, "sidecar"), findings{"replica-not-taken-over shop/billing": "extraRules"}},
		{"a mapping of its own", with(ours, "sidecar, '--mappings=fromHost: [{from: prod/billing, to: shop/more}]'"),
			findings{"mapping-not-served shop/more": "logs dev-0 -c endpoint-sync`"}},
		{"a target in both toHost lists", with(ours, "sidecar, '--mappings=toHost: [{from: shop/a, to: a}]'",
			vclusterConfig(billingList+", toHost: [{from: shop/b, to: a}]")), findings{"mapping-not-served team/a": "leaves it alone"}},
		{"a mistake in --mappings", with(ours, "sidecar, '--mappings=fromHost: [{from: a}]'"),
			findings{"broken-mappings" + pod: "leaves one entry out"}},
		{"--mappings that are no YAML", with(vClusters, "sidecar, '--mappings=fromHost: ['"),
			findings{"broken-mappings" + pod: "changes nothing"}},
		{"waiting for the config", noConfig, findings{"sidecar-waiting" + pod: "team/vc-config-dev"}},
		{"waiting, by its Event", with(vClusters, "sidecar", sidecarEvent("Waiting", 2)), findings{"sidecar-waiting" + pod: "vc-dev"}},
		{"done with waiting", with(ours, "sidecar", sidecarEvent("Waiting", 2), sidecarEvent("Serving", 3)), nil},
		{"restarted since it waited", with(ours, "sidecar", sidecarEvent("Waiting", 0)), nil},
		{"standing down", with(ours, "sidecar", chart...), findings{"sidecar-standing-down" + pod: "uninstall"}},
		{"no image", with(ours, "sidecar", controlPlanePod("sidecar", "{name: endpoint-sync, state: {waiting: {reason: ErrImagePull}}}")),
			findings{"endpoint-sync-not-ready" + pod: "out of the Service of the vCluster's API"}},
		{"released", with(vClusters, "sidecar, --release"), nil},
		{"released, and a replica is left", with(ours, "sidecar, --release"),
			findings{"replica-not-served shop/billing": "take --release out"}},
		{"removed without --release", with(ours, ""), findings{"replica-not-served shop/billing": "`args: [sidecar, --release]`"}},
		{"removed, with Services on the host", with(vClusters, "", st.Service("team/public", ours[:len(ours)-1]+", vclusterdns/vcluster: dev}", "")),
			findings{"host-service-not-served team/public": "--release", "replica-not-taken-over shop/billing": ""}},
		{"removed, with a tenant's slice taken over", with(vClusters, "", st.Twin("team/dev", "shop/db", "clusterIP: 10.96.2.2"), takenOver),
			findings{"host-service-not-served team/db-x-shop-x-dev": "--release", "replica-not-taken-over shop/billing": ""}},
		{"the chart in its place", with(ours, "", chart...), nil},
		{"an endpoint-sync from a plain manifest", with(ours, "", byHand), nil},
		{"none yet", with(vClusters, ""), findings{"replica-not-taken-over shop/billing": "sidecarContainers"}},
		{"none, beside the chart", with(vClusters, "", chart...), findings{"replica-not-taken-over shop/billing": "--chart-values"}},
	})

	t.Run("one that has not started is not ready, and owes no replica yet", func(t *testing.T) {
		creating := controlPlanePod("sidecar", "{name: endpoint-sync, state: {waiting: {reason: ContainerCreating}}}")
		clusters := with(ours, "sidecar", creating)
		clusters.Inside = nil
		report := doctor.Examine(t.Context(), clusters.Take(t), doctor.Options{})
		if len(report.Findings) > 0 || !strings.Contains(report.String(), "endpoint-sync sidecar: 0/1 ready") {
			t.Errorf("got:\n%s", report)
		}
	})

	t.Run("its users are never told to move their list", func(t *testing.T) {
		for _, clusters := range []st.Clusters{
			with(vClusters, "sidecar"),
			with(vClusters, "sidecar", chart...),
			with(vClusters, "sidecar", sidecarEvent("Waiting", 2)),
			with(vClusters, "sidecar, --release"),
		} {
			clusters.Inside = clusters.Inside[:1] // a replica without endpoints has a finding in every state
			text := doctor.Examine(t.Context(), clusters.Take(t), doctor.Options{}).String()
			if !strings.Contains(text, "replica-without-endpoints") || strings.Contains(text, "--chart-values") {
				t.Errorf("got:\n%s", text)
			}
		}
	})

	t.Run("without the reader role's optional rules", func(t *testing.T) {
		clusters := with(ours, "sidecar")
		clusters.Forbidden = []string{"secrets", "events", "ingressclasses"}
		report := doctor.Examine(t.Context(), clusters.Take(t), doctor.Options{})
		if len(report.Findings) > 0 || len(report.Skipped) != 2 || !strings.Contains(report.String(), "endpoint-sync sidecar: 1/1 ready") {
			t.Errorf("got:\n%s", report)
		}
	})
}

func TestFromTheHostAnAliasMayLeadToOneOfVClustersReplicas(t *testing.T) {
	const pay = "dangling-alias shop/pay"
	with := func(target string, host ...string) st.Clusters {
		return st.Clusters{Synced: specs{"shop/pay": st.AliasTo(target)}, Host: slices.Concat(syncedDNS(st.Ready), host)}
	}
	forbidden := with("billing.shop.svc", vclusterConfig(billingList))
	forbidden.Forbidden = []string{"secrets"}
	for _, test := range []diagnosis{
		{"one in its list", with("billing.shop.svc", vclusterConfig(billingList)), nil},
		{"a pod of one", with("db-0.billing.shop.svc.cluster.local", vclusterConfig(billingList)), nil},
		{"none in its list", with("gone.shop.svc", vclusterConfig(billingList)), findings{pay: "Severity:error"}},
		{"the list may not be read", forbidden, findings{pay: "Severity:warning"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			all, err := snapshot.TakeAll(t.Context(), test.clusters.Source(t))
			if err != nil {
				t.Fatal(err)
			}
			fleet := doctor.ExamineAll(all, doctor.Options{})
			test.want.check(t, fleet.Findings, fleet)
		})
	}
}
