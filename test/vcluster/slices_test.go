package vcluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

// The backends of two Services that have no selector. The slice wears every mark that a tenant might use to
// pass for something else.
var handMade = map[string]string{"admin": `
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  namespace: shop
  name: admin
  labels: {kubernetes.io/service-name: admin, vcluster.loft.sh/managed-by: prod, vcluster.loft.sh/namespace: other}
  annotations: {vcluster.loft.sh/object-name: ""}
addressType: IPv4
ports: [{name: http, port: %[2]d}]
endpoints: [{addresses: [%[1]s]}]
`, "legacy": `
apiVersion: v1
kind: Endpoints
metadata: {namespace: shop, name: legacy}
subsets: [{addresses: [{ip: %[1]s}], ports: [{name: http, port: %[2]d}]}]
`}

func TestATenantsSlicesKeepWorking(t *testing.T) {
	v := installAudited(t, "team-e/own", auditValues)
	// The host has Services of the same names.
	apply(t, env.Host, node.WebServer(v.Namespace, "admin", "the host's")+node.WebServer(v.Namespace, "legacy", "the host's"))
	apply(t, v.Cluster, node.WebServer("shop", "old", "old")+strings.ReplaceAll(node.WebServer("shop", "new", "new"), "8080", "9090"))
	var names []string
	addService := func(name string) {
		t.Helper()
		names = append(names, name)
		apply(t, v.Cluster, `{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: `+name+`}, spec: {ports: [{name: http, port: 80}]}}`)
	}
	sendTo := func(app string, port int) {
		t.Helper()
		pods, err := v.ReadyPods(t.Context(), "shop", "app="+app, 1)
		lab.Check(t, err)
		for _, name := range names {
			apply(t, v.Cluster, fmt.Sprintf(handMade[name], pods[0].Status.PodIP, port))
		}
	}
	wantOnly := func(page string) {
		t.Helper()
		for _, name := range names {
			for url, want := range map[string]string{name + ".shop": page, hostAddress(t, v.Namespace, name, 0): "the host's"} {
				lab.Eventually(t, func() error {
					got, err := v.exec(t, "sh", "-c", `for i in $(seq 20); do curl -fs -m 2 "$0" || echo failed; done | uniq`, url)
					if err == nil && got != want {
						return fmt.Errorf("%s (%s) serves %q, want only %q", url, name, got, want)
					}
					return err
				})
			}
		}
	}
	identity := func() string {
		t.Helper()
		text, err := v.Kubectl(t.Context(), "-n", "shop", "get", "endpointslice/admin", "endpoints/legacy",
			"-o", "jsonpath={.items[*].metadata.uid} {.items[*].metadata.labels}")
		lab.Check(t, err)
		return text
	}

	addService("admin")
	sendTo("old", 8080)
	wantOnly("old")

	v.restart(t)
	v.waitForDoctor(t, func(report checkup) bool {
		return slices.ContainsFunc(report.Findings, func(f finding) bool { return f.Check == "untranslated-slice" })
	})
	chart := installEndpointSync(t, v, "fromHost: []")
	// A restart with no endpoint-sync leaves an Endpoints object's backends in kube-proxy, where nothing can mend them.
	addService("legacy")
	sendTo("old", 8080)
	wantOnly("old")
	before := identity()
	v.restart(t)
	sendTo("new", 9090)
	wantOnly("new")
	v.wantQuietMinute(t, "a takeover")

	release := func() {
		t.Helper()
		chart.Uninstall(t)
		_, err := lab.RunCommand(t.Context(), lab.Command{Path: lab.Built(t, "endpoint-sync"), Args: []string{
			"release", "--vcluster", v.id(), "--host-kubeconfig", env.Host.Kubeconfig, "--virtual-kubeconfig", v.Kubeconfig,
		}})
		lab.Check(t, err)
	}
	release()
	wantOnly("new")
	v.wantQuietMinute(t, "a release with no restart")

	t.Log("the sidecar comes with a restart, and is released with another")
	v.upgrade(t, auditValues, sidecarValues())
	sendTo("old", 8080)
	wantOnly("old")
	v.restart(t)
	sendTo("new", 9090)
	wantOnly("new")
	v.upgrade(t, auditValues, sidecarValues("--release"))
	wantEvent(t, env.Host, v.Namespace, "Released", "the container can be removed")
	wantOnly("new")
	v.wantQuietMinute(t, "a release after a restart")
	if after := identity(); after != before {
		t.Errorf("the tenant's objects went from %s to %s", before, after)
	}

	t.Log("the copies go with the tenant's objects")
	v.upgrade(t, auditValues, sidecarValues())
	kubectlIn(t, env.Host, v.Namespace, "wait", "endpointslice/admin-x-shop-x-own", "--timeout=2m",
		`--for=jsonpath={.metadata.labels.vcluster\.loft\.sh/controlled-by}=vclusterdns`)
	kubectlIn(t, v.Cluster, "shop", "delete", "endpointslice/admin", "endpoints/legacy")
	wantOnly("failed")
}
