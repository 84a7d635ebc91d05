package vcluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
	"github.com/vclusterdns/vclusterdns/test/lab/routelab"
)

// edge is Traefik in front of the namespace front of a vCluster.
type edge struct {
	*testing.T
	v *tenant
}

func (e edge) apply(apiVersion, kind, name, spec string) {
	e.Helper()
	const object = "{apiVersion: %s, kind: %s, metadata: {namespace: front, name: %s}, spec: %s}"
	apply(e.T, e.v.Cluster, fmt.Sprintf(object, apiVersion, kind, name, spec))
}

func (e edge) alias(name, target string) {
	e.Helper()
	e.apply("v1", "Service", name, "{type: ExternalName, externalName: "+target+", ports: [{name: front, port: 80}]}")
}

func (e edge) hostname(route string) string { return route + "." + e.v.Namespace + ".test" }

func (e edge) ingress(name, service, port string) {
	e.Helper()
	const spec = "{rules: [{host: %s, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: %s, port: {%s}}}}]}}]}"
	e.apply("networking.k8s.io/v1", "Ingress", name, fmt.Sprintf(spec, e.hostname(name), service, port))
}

// want waits until a route serves a page. An empty one is an HTTP error.
func (e edge) want(route, want string) {
	e.Helper()
	lab.Eventually(e.T, func() error {
		page, err := curl(e.T, "-H", "Host: "+e.hostname(route), traefikAddr)
		if want == "" && err != nil && strings.Contains(err.Error(), "returned error") || want != "" && page == want {
			return nil
		}
		return fmt.Errorf("%s serves %q (%w), want %q", e.hostname(route), page, err, want)
	})
}

func (e edge) kubectl(cluster *lab.Cluster, command string) string {
	e.Helper()
	output, err := cluster.Kubectl(e.Context(), strings.Fields(command)...)
	lab.Check(e.T, err)
	return strings.TrimSpace(output)
}

// wantOnHost waits until the host's copy of an Ingress names the twin of NAME-x-NAMESPACE.
func (e edge) wantOnHost(route, service string) {
	e.Helper()
	lab.Eventually(e.T, func() error {
		name := route + "-x-front-x-" + e.v.Name
		got, err := env.Host.Kubectl(e.Context(), "-n", e.v.Namespace, "get", "ingress", name, "-o", "jsonpath={..service.name}")
		if want := service + "-x-" + e.v.Name; err == nil && got != want {
			return fmt.Errorf("the host's %s names %s, want %s", route, got, want)
		}
		return err
	})
}

func newEdge(t *testing.T, v *tenant) edge {
	t.Helper()
	lab.Check(t, v.EnsureNamespace(t.Context(), "front"))
	apply(t, v.Cluster, node.WebServer("blue", "web", "blue of "+v.Namespace))
	return edge{t, v}
}

// grant sets the namespaces whose aliases may lead a route to a namespace's Service web.
func (e edge) grant(namespace, to string) {
	e.Helper()
	lab.Eventually(e.T, func() error { // vCluster may be making the Service anew.
		_, err := e.v.Kubectl(e.Context(), "-n", namespace, "annotate", "--overwrite", "service", "web", "vclusterdns/allow-aliases-from="+to)
		return err
	})
}

func (e edge) httpRoute(name, service string) {
	e.Helper()
	e.apply("gateway.networking.k8s.io/v1", "Gateway", "edge",
		"{gatewayClassName: traefik, listeners: [{name: web, protocol: HTTP, port: 8000}]}")
	// vCluster warns of a route that comes before its Gateway.
	e.kubectl(env.Host, "-n "+e.v.Namespace+" wait gateway edge-x-front-x-"+e.v.Name+" --for create --timeout 2m")
	e.apply("gateway.networking.k8s.io/v1", "HTTPRoute", name,
		"{parentRefs: [{name: edge}], hostnames: ["+e.hostname(name)+"], rules: [{backendRefs: [{name: "+service+", port: 80}]}]}")
}

// startTraefik returns the values with which a vCluster syncs Gateway routes, if it can.
func startTraefik(t *testing.T) []string {
	t.Helper()
	lab.Check(t, routelab.InstallGatewayAPI(t.Context(), env.Host,
		"gatewayclasses", "gateways", "listenersets", "httproutes", "grpcroutes", "tlsroutes", "referencegrants", "backendtlspolicies"))
	lab.Check(t, pushTraefik())
	const provider = "- --providers.kubernetesingress"
	apply(t, env.Host, strings.Replace(traefikObjects, provider, provider+"\n            - --providers.kubernetesgateway", 1)+
		traefikGatewayClass)
	if !syncsGatewayAPI(t) {
		return nil
	}
	return []string{"sync: {toHost: {gatewayApi: {enabled: true}}}"}
}

// TestRoutes is one story, since a vCluster takes long to start. The host's DNS is stock throughout.
func TestRoutes(t *testing.T) {
	v, gateways := shared(t, startTraefik(t)...), syncsGatewayAPI(t)
	e := newEdge(t, v)
	t.Cleanup(func() {
		_, err := v.Kubectl(context.Background(), "delete", "namespace", "front", "blue", "green", "--wait=false")
		lab.Check(t, err)
	})
	apply(t, v.Cluster, node.WebServer("green", "web", "green"))
	e.grant("green", "*")
	const blue, webhook = "blue of team-a", "-n " + routelab.Namespace + " deployment/" + routelab.Name
	run := func(name string, test func(e edge)) { t.Run(name, func(t *testing.T) { test(edge{t, v}) }) }

	e.alias("alias", "web.blue.svc.cluster.local")
	e.alias("chain", "alias")
	e.ingress("before", "alias", "number: 80")
	e.wantOnHost("before", "alias-x-front")
	e.want("before", "")
	release := lab.Release{Cluster: env.Host, Namespace: routelab.Namespace, Name: "routes"}
	values := "routes: {enabled: true, image: " + node.Image("route-webhook") + "}"
	release.Install(t, values)

	run("a route follows an alias into another namespace only with a grant", func(e edge) {
		routes := []string{"before"}
		if gateways {
			e.httpRoute("gateway", "chain")
			routes = append(routes, "gateway")
		}
		for _, step := range []struct{ grant, page string }{{"other", ""}, {"other,front", blue}, {"", ""}, {"front", blue}} {
			begin := time.Now()
			e.grant("blue", step.grant)
			for _, route := range routes {
				e.want(route, step.page)
				status, _ := curl(e.T, "--no-fail", "-o", "/dev/null", "-w", "%{http_code}", "-H", "Host: "+e.hostname(route), traefikAddr)
				e.Logf("with the grant %q, %s gives %s after %s", step.grant, route, status, time.Since(begin))
			}
		}
	})

	run("an Ingress reaches an alias", func(e edge) {
		e.ingress("after", "alias", "number: 80")
		e.ingress("chain", "chain", "number: 80")
		e.ingress("alias-port", "chain", "name: front")
		e.ingress("end-port", "chain", "name: http")
		for _, route := range []string{"before", "after", "chain", "alias-port", "end-port"} {
			e.want(route, blue)
		}
		e.want("unknown", "")
		e.apply("networking.k8s.io/v1", "Ingress", "default", "{defaultBackend: {service: {name: chain, port: {number: 80}}}}")
		e.want("unknown", blue)
		e.kubectl(v.Cluster, "-n front delete ingress default")
		e.want("unknown", "")
	})

	run("an alias with a targetPort", func(e edge) {
		e.apply("v1", "Service", "moved", "{type: ExternalName, externalName: web.blue, ports: [{port: 8000, targetPort: 80}]}")
		e.ingress("moved", "moved", "number: 8000")
		e.want("moved", blue)
	})

	run("a changed link is followed", func(e edge) {
		for _, step := range []struct{ target, page string }{{"web.green", "green"}, {"www.example.org", ""}, {"web.blue", blue}} {
			begin := time.Now()
			e.alias("alias", step.target)
			e.want("chain", step.page)
			if gateways {
				e.want("gateway", step.page)
			}
			e.Logf("the change to %s took %s", step.target, time.Since(begin))
		}
	})

	run("two vClusters with the same names reach their own pods", func(e edge) {
		other := newEdge(e.T, install(e.T, "team-b/dev"))
		other.grant("blue", "front")
		other.alias("alias", "web.blue")
		other.ingress("after", "alias", "number: 80")
		other.want("after", "blue of team-b")
		e.want("after", blue)
		other.alias("alias", "web-x-blue-x-dev.team-a.svc.cluster.local")
		other.want("after", "")
		other.wantOnHost("after", "alias-x-front")
	})

	run("a tenant's edit of our annotation is undone", func(e edge) {
		const record = "-n team-a get ingress after-x-front-x-dev -o jsonpath={.metadata.annotations.vclusterdns/aliases}"
		genuine := e.kubectl(env.Host, record)
		forged := strings.Replace(genuine, "front/alias", "green/web", 1)
		e.kubectl(v.Cluster, "-n front annotate ingress after --overwrite edited=yes vclusterdns/aliases="+forged)
		e.kubectl(env.Host, "-n team-a wait ingress after-x-front-x-dev --timeout 2m --for jsonpath={.metadata.annotations.edited}=yes")
		if got := e.kubectl(env.Host, record); got != genuine || forged == genuine {
			e.Errorf("the record went from %s to %s", genuine, got)
		}
		e.want("after", blue)
	})

	run("a settled system makes no write", func(e edge) {
		kinds := "ingresses"
		if gateways {
			kinds += ",httproutes"
		}
		versions := "get " + kinds + " -o jsonpath={.items[*].metadata.resourceVersion} -n "
		read := func() string {
			return e.kubectl(env.Host, versions+"team-a") + " / " + e.kubectl(v.Cluster, versions+"front")
		}
		// Events and log lines are read now, as the restart clears the log.
		events := e.kubectl(v.Cluster, "-n front get events --field-selector type=Warning -o jsonpath={.items[*].message}")
		if events != "" {
			e.Errorf("the tenant has warnings: %s", events)
		}
		for line := range strings.Lines(e.kubectl(env.Host, "-n team-a logs -l app=vcluster --tail=-1 -c syncer")) {
			if strings.Contains(line, "ERROR") && strings.Contains(line, "front") {
				e.Errorf("the syncer logs %s", line)
			}
		}
		before := read()

		e.kubectl(env.Host, "rollout restart "+webhook)
		e.kubectl(env.Host, "rollout status "+webhook)
		v.restart(e.T)
		// Once a new route has synced, the syncer has been through the old ones.
		e.ingress("marker", "alias", "number: 80")
		e.want("marker", blue)
		e.kubectl(v.Cluster, "-n front delete ingress marker")
		e.want("marker", "")
		if after := read(); after != before {
			e.Errorf("the versions on the host / inside went from %s to %s", before, after)
		}
		generations := strings.Fields(e.kubectl(v.Cluster, "-n front get "+kinds+" -o jsonpath={.items[*].metadata.generation}"))
		if !slices.Equal(slices.Compact(generations), []string{"1"}) {
			e.Errorf("a tenant's spec has changed: the generations are %v", generations)
		}
	})

	run("a routable replica and an alias to it", func(e edge) {
		apply(e.T, env.Host, node.WebServer("routes-source", "billing", "billing"))
		sync := lab.Release{Cluster: env.Host, Namespace: v.Namespace, Name: "routes-sync"}
		mapping := "endpointSync: {enabled: true, image: " + node.Image("endpoint-sync") +
			", vcluster: team-a/dev, fromHost: [{from: routes-source/billing, to: front/billing, routable: %t}]}"
		sync.Install(e.T, fmt.Sprintf(mapping, true))
		e.alias("to-replica", "billing")
		e.ingress("replica", "billing", "number: 80")
		e.ingress("to-replica", "to-replica", "number: 80")
		e.want("replica", "billing")
		e.want("to-replica", "billing")

		sync.Upgrade(e.T, fmt.Sprintf(mapping, false))
		e.kubectl(env.Host, "-n team-a wait service billing-x-front-x-dev --for delete --timeout 3m")
		e.want("replica", "")
		e.wantOnHost("to-replica", "to-replica-x-front")
		e.kubectl(v.Cluster, "-n front get service billing")
	})

	run("crossNamespace", func(e edge) {
		apply(e.T, v.Cluster, node.WebServer("front", "own", "own"))
		e.alias("near", "own")
		e.ingress("near", "near", "number: 80")
		e.want("near", "own")
		e.grant("blue", "")
		e.wantOnHost("chain", "chain-x-front")
		release.Upgrade(e.T, values, "routes: {crossNamespace: true}")
		e.want("chain", blue)
		e.grant("blue", "front")
	})

	run("a namespace that the selector leaves out", func(e edge) {
		// This also shows that the API server reaches a webhook in the node's network.
		release.Upgrade(e.T, values,
			"routes: {namespaceSelector: {matchLabels: {aliases: served}}, hostNetwork: true, port: 19443, metricsPort: 18080, replicas: 1}")
		e.ingress("left-out", "near", "number: 80")
		e.wantOnHost("left-out", "near-x-front")
		e.want("left-out", "")

		e.kubectl(env.Host, "label namespace team-a aliases=served")
		e.want("left-out", "own")
		e.want("chain", blue)
		e.kubectl(env.Host, "label namespace team-a aliases-")
		release.Upgrade(e.T, values)
	})

	run("routes sync while the webhook is down and are put right", func(e edge) {
		e.kubectl(env.Host, "scale --replicas 0 "+webhook)
		e.kubectl(env.Host, "-n "+routelab.Namespace+" delete pods --grace-period 1 -l "+release.Selector())
		e.ingress("while-down", "alias", "number: 80")
		e.wantOnHost("while-down", "alias-x-front")
		e.kubectl(env.Host, "scale --replicas 2 "+webhook)
		e.want("while-down", blue)
	})

	run("the certificate outlasts an upgrade and rotates", func(e edge) {
		const bundle = "get mutatingwebhookconfiguration " + routelab.Name + " -o jsonpath={..caBundle}"
		before := e.kubectl(env.Host, bundle)
		release.Upgrade(e.T, values)
		if got := e.kubectl(env.Host, bundle); got != before || got == "" {
			e.Error("an upgrade changed the CA")
		}
		e.kubectl(env.Host, "-n "+routelab.Namespace+" patch secret "+routelab.Name+` --type merge -p {"data":null}`)
		lab.Eventually(e.T, func() error {
			if e.kubectl(env.Host, bundle) == before {
				return errors.New("the CA is the same")
			}
			return nil
		})
		e.ingress("rotated", "alias", "number: 80")
		e.want("rotated", blue)
	})

	run("routes sync after an uninstall", func(e edge) {
		release.Uninstall(e.T)
		e.apply("v1", "Service", "plain", "{ports: [{port: 80}]}")
		e.ingress("after", "plain", "number: 80")
		e.wantOnHost("after", "plain-x-front")
		e.ingress("uninstalled", "alias", "number: 80")
		e.wantOnHost("uninstalled", "alias-x-front")
	})
}
