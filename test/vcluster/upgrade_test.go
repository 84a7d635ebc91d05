package vcluster

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

const lastRelease = "8c0b323"

// buildLastRelease pushes its images from the repository's history, and returns the folder of its chart.
func buildLastRelease(t *testing.T, programs ...string) (chart string) {
	t.Helper()
	dir := t.TempDir()
	for _, program := range programs {
		_, err := lab.RunCommand(t.Context(), lab.Command{Path: "sh", Dir: inRepository(t, "."), Env: []string{"CGO_ENABLED=0"}, Args: []string{
			"-ec", `git archive "$0" | tar -x -C "$1"; cd "$1"; go build -trimpath -ldflags='-s -w' -o "$2" "./cmd/$2"`, lastRelease, dir, program,
		}})
		lab.Check(t, err)
		image := releasedImage(program)
		lab.Check(t, node.Push(t.Context(), image, "/"+program, map[string]string{"/" + program: filepath.Join(dir, program)}))
		lab.Check(t, node.SetUser(t.Context(), image, "65532"))
	}
	return filepath.Join(dir, "chart")
}

func releasedImage(program string) string {
	return node.Registry + "/released/" + program + ":" + lastRelease
}

// The steps are the changelog's.
func TestAnUpgradeFromTheLastReleaseAndAPause(t *testing.T) {
	v := shared(t, startTraefik(t)...)
	e := newEdge(t, v)
	t.Cleanup(func() {
		_, err := v.Kubectl(context.Background(), "delete", "namespace", "front", "blue")
		lab.Check(t, err)
	})
	provideLoadBalancers(t)
	apply(t, env.Host, node.WebServer("upgraded", "billing", "billing"))
	values := func(image func(program string) string) string {
		return fmt.Sprintf(`
routes: {enabled: true, image: %q}
endpointSync:
  enabled: true
  image: %q
  vcluster: team-a/dev
  fromHost: [{from: upgraded/billing, to: front/billing, routable: true}]
  toHost: [{from: blue/web, to: public, type: LoadBalancer}]`, image("route-webhook"), image("endpoint-sync"))
	}
	release := lab.Release{Cluster: env.Host, Namespace: "vclusterdns", Name: "upgraded"}
	release.Chart = buildLastRelease(t, "route-webhook", "endpoint-sync")
	release.Install(t, values(releasedImage))

	const blue = "blue of team-a"
	e.alias("alias", "web.blue")
	e.ingress("alias", "alias", "number: 80")
	e.ingress("replica", "billing", "number: 80")
	routes := map[string]string{"alias": blue, "replica": "billing"}
	if syncsGatewayAPI(t) {
		e.httpRoute("gateway", "alias")
		routes["gateway"] = blue
	}
	public := hostAddress(t, v.Namespace, "public", 0)
	wantServed := func() {
		t.Helper()
		wantPageOnHost(t, public, blue)
		for route, page := range routes {
			e.want(route, page)
		}
	}
	wantServed()
	const identity = "-n team-a get service public -o jsonpath={.metadata.uid}{.spec.clusterIP}{.spec.ports}{.status}"
	e.kubectl(env.Host, "-n team-a wait service/public --for jsonpath={.status.loadBalancer.ingress}")
	before := e.kubectl(env.Host, identity)

	upgrade := func() {
		findings := v.waitForDoctor(t, func(checkup) bool { return true }).Findings
		for _, finding := range findings {
			t.Logf("%+v", finding)
			if finding.Check == "missing-grant" {
				v.runRemedy(t, finding.Remedy)
			}
		}
		if !slices.ContainsFunc(findings, func(f finding) bool { return f.Check == "address-changes" }) {
			t.Error("doctor does not name the twin")
		}
		release.Chart = ""
		release.Upgrade(t, values(node.Image))
		e.kubectl(env.Host, "-n team-a wait service/public --timeout 2m --for jsonpath={.spec.selector.app}=web")
		lab.Eventually(t, func() error {
			ours := e.kubectl(env.Host, "-n team-a get endpointslices,pods -A -o jsonpath={..metadata.name}{..image}")
			if strings.Contains(ours, "public.vclusterdns") || strings.Contains(ours, "/released/") {
				return errors.New("a slice or a pod of the last release is still there")
			}
			return nil
		})
		e.kubectl(env.Host, "-n team-a wait service/billing-x-front-x-dev --timeout 2m --for jsonpath={.spec.clusterIP}=None")
		wantServed()
	}
	for route := range routes {
		change := upgrade
		upgrade = func() {
			if lost := countLosses(t, change, "-H", "Host: "+e.hostname(route), traefikAddr); route == "replica" {
				t.Logf("the route to the twin: %s", lost)
			} else {
				wantNoLoss(t, "the route "+route, lost)
			}
		}
	}
	losesNoRequest(t, "the published Service", public, upgrade)
	if after := e.kubectl(env.Host, identity); after != before {
		t.Errorf("the published Service went from %s to %s", before, after)
	}

	t.Log("a pause deletes the tenant's pods, and meanwhile the host's pod moves")
	v.scale(t, 0)
	e.kubectl(env.Host, "-n team-a scale deployment/dev-endpoint-sync --replicas 0")
	e.kubectl(env.Host, "-n team-a delete pods -l vcluster.loft.sh/managed-by=dev")
	e.kubectl(env.Host, "-n upgraded delete pods --all")
	lab.Eventually(t, func() error {
		if left := e.kubectl(env.Host, "-n team-a get endpointslices -l kubernetes.io/service-name=public -o jsonpath={..addresses}"); left != "" {
			return fmt.Errorf("the published Service keeps %s", left)
		}
		return nil
	})
	e.want("replica", "billing")
	v.scale(t, 1)
	v.upgrade(t, v.values...)
	wantServed()
}
