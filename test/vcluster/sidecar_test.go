package vcluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

const (
	financePage = "the ledger"
	// fleetList has three kinds of source, and three that come and go.
	fleetList = `
networking:
  replicateServices:
    fromHost:
      - {from: finance/balancer, to: shop/balancer}
      - {from: finance/dual-stack, to: shop/dual-stack}
      - {from: finance/headless, to: shop/headless}
      - {from: finance/made, to: shop/made}
      - {from: finance/deleted, to: shop/deleted}
      - {from: finance/made-again, to: shop/made-again}
`
	sliceRule = "rbac: {clusterRole: {extraRules: [{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}]}}"
)

func sidecarValues(flags ...string) string {
	args := "sidecar"
	for _, flag := range flags {
		args += fmt.Sprintf(", %q", flag)
	}
	return fmt.Sprintf("controlPlane: {statefulSet: {sidecarContainers: [{name: endpoint-sync, image: %q, args: [%s]}]}}",
		node.Image("endpoint-sync"), args)
}

// financeService selects the pods of the host's finance/web. A LoadBalancer gets its outside address.
func financeService(t *testing.T, name, spec string) {
	t.Helper()
	apply(t, env.Host, fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {namespace: finance, name: %s},
  spec: {selector: {app: web}, ports: [{name: http, port: 8080}], %s}}`, name, spec))
	if strings.Contains(spec, "LoadBalancer") {
		lab.Check(t, env.Host.SetLoadBalancerIP(t.Context(), "finance", name, "192.0.2.8"))
	}
}

func replicaURL(name string) string { return "http://" + name + ".shop:8080" }

// Two vClusters come to run from the same values, which name neither. They run side by side, since
// most of the time goes into watching their audit logs.
func TestSidecar(t *testing.T) {
	apply(t, env.Host, node.WebServer("finance", "web", financePage))
	financeService(t, "balancer", "type: LoadBalancer")
	financeService(t, "dual-stack", "ipFamilyPolicy: RequireDualStack")
	financeService(t, "headless", "clusterIP: None")
	financeService(t, "deleted", "type: LoadBalancer")
	financeService(t, "made-again", "type: LoadBalancer")
	fleet := []string{auditValues, dropIn, fleetList, sidecarValues()}

	t.Run("installed fresh", func(t *testing.T) {
		t.Parallel()
		testFreshSidecar(t, installAudited(t, "team-c/fresh", fleet...))
	})
	t.Run("moved from the chart and back to vCluster", func(t *testing.T) {
		t.Parallel()
		testMovingToTheSidecar(t, installAudited(t, "team-d/moved", fleet[:3]...), fleet)
	})
}

func testFreshSidecar(t *testing.T, v *tenant) {
	t.Log("with nothing else installed and no extra rule")
	v.wantPage(t, replicaURL("balancer"), financePage)
	v.wantPage(t, replicaURL("dual-stack"), financePage)
	wantEvent(t, v.Cluster, "shop", "SourceUnreadable",
		"rbac.clusterRole.extraRules: [{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}]")
	v.wantOwner(t, "headless", "vcluster")
	v.wantPage(t, replicaURL("headless"), financePage)
	if restarts := v.container(t, "endpoint-sync").RestartCount; restarts != 0 {
		t.Errorf("the sidecar has restarted %d times", restarts)
	}

	financeService(t, "made", "type: LoadBalancer")
	hostKubectl(t, "-n", "finance", "delete", "service/deleted", "service/made-again")
	v.wantOwner(t, "made-again", "")
	financeService(t, "made-again", "type: LoadBalancer")
	v.wantPage(t, replicaURL("made"), financePage)
	v.wantPage(t, replicaURL("made-again"), financePage)
	v.wantOwner(t, "deleted", "")
	v.wantQuietMinute(t, "sources are made, deleted, and made again")

	v.killContainer(t, "endpoint-sync")
	v.killContainer(t, "syncer")
	v.wantPage(t, replicaURL("balancer"), financePage)
	v.wantQuietMinute(t, "the sidecar and the syncer restart")

	t.Log("with the extra rule, --mappings and a new list")
	apply(t, env.Host, node.WebServer("finance", "other", "another ledger"))
	apply(t, v.Cluster, node.WebServer("site", "web", "the tenant's site"))
	newList := strings.NewReplacer(
		"{from: finance/deleted, to: shop/deleted}", "{from: finance/web, to: shop/added}",
		"{from: finance/made, to: shop/made}", "{from: finance/other, to: shop/made}",
		"- {from: finance/made-again, to: shop/made-again}", "",
	).Replace(fleetList)
	const mappings = "{fromHost: [{from: finance/balancer, to: shop/balancer, routable: true}], toHost: [{from: site/web, to: site}]}"
	v.upgrade(t, auditValues, dropIn, newList, sliceRule, sidecarValues("--mappings", mappings))
	wantServed := func() {
		t.Helper()
		for _, name := range []string{"balancer", "dual-stack", "headless"} {
			v.wantOwner(t, name, "vclusterdns")
			v.wantPage(t, replicaURL(name), financePage)
		}
		v.wantPage(t, "http://added.shop", financePage)
		v.wantPage(t, "http://made.shop", "another ledger")
		v.wantOwner(t, "made-again", "")
		v.wantPage(t, "http://"+hostBackend(t, v.Namespace, "balancer-x-shop-x-"+v.Name), financePage)
		v.wantPage(t, "http://"+hostAddress(t, v.Namespace, "site", 0), "the tenant's site")
	}
	wantServed()
	// The node's pods have no IPv6, so that family is checked by its answer alone.
	answer, err := v.exec(t, "dig", "+short", "dual-stack.shop.svc.cluster.local", "AAAA")
	lab.Check(t, err)
	if want := hostAddress(t, "finance", "dual-stack", 1); answer != want {
		t.Errorf("the dual-stack replica has the AAAA record %q, want %s", answer, want)
	}
	v.wantQuietMinute(t, "mappings are added, changed and removed")

	t.Log("with a mistake in --mappings; the upgrade waits for the API through its Service")
	v.upgrade(t, auditValues, dropIn, newList, sliceRule, sidecarValues("--mappings", strings.Replace(mappings, "routable", "routeable", 1)))
	wantEvent(t, env.Host, v.Namespace, "Misconfigured", `unknown key "routeable"`)
	wantServed()
	v.wantQuietMinute(t, "a mistake in --mappings")
	if status := v.container(t, "endpoint-sync"); status.RestartCount != 0 || !status.Ready {
		t.Errorf("the sidecar has not stayed up: %+v", status)
	}
}

func testMovingToTheSidecar(t *testing.T, v *tenant, fleet []string) {
	chart := installEndpointSync(t, v, "fromHost: [{from: finance/balancer, to: shop/balancer}, {from: finance/headless, to: shop/headless}]")
	v.wantOwner(t, "headless", "vclusterdns")
	v.wantPage(t, replicaURL("balancer"), financePage)
	first, second := v.client, v.newClient(t, "second-client", "dnsPolicy: ClusterFirst")
	wantNoneLost := func(what string, change func()) {
		t.Helper()
		wantNoLoss(t, what+", the LoadBalancer", first.during(t, replicaURL("balancer"), func() {
			wantNoLoss(t, what+", the headless source", second.during(t, replicaURL("headless"), change))
		}))
	}

	wantNoneLost("from the chart to the sidecar", func() {
		v.upgrade(t, fleet...)
		wantEvent(t, env.Host, v.Namespace, "StandingDown", v.Name+"-endpoint-sync")
		v.wantOwner(t, "dual-stack", "vcluster")
		chart.Uninstall(t)
		v.wantOwner(t, "dual-stack", "vclusterdns")
		// The fleet's values lack the rule, so vCluster gets this one back.
		v.wantHandedBack(t, "headless")
		v.settle(t)
	})

	v.scale(t, 0)
	v.scale(t, 1)
	v.wantPage(t, replicaURL("balancer"), financePage)
	v.wantQuietMinute(t, "the vCluster is paused and resumed")

	wantNoneLost("from the sidecar back to vCluster", func() {
		v.upgrade(t, auditValues, dropIn, fleetList, sidecarValues("--release"))
		wantEvent(t, env.Host, v.Namespace, "Released", "the container can be removed")
		v.wantOwner(t, "balancer", "vcluster")
		v.wantQuietMinute(t, "--release")
		v.upgrade(t, auditValues, dropIn, fleetList)
	})
	v.wantPage(t, replicaURL("dual-stack"), financePage)
}
