package routes

import (
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/routelab"
)

func TestAnIngressReachesTheEndOfItsChain(t *testing.T) {
	n := newTenant(t)
	n.services("web")
	n.alias("short", "web")
	n.alias("chain", "short."+n.namespace+".svc.cluster.local")
	n.alias("custom", "web."+n.namespace+".svc.example.internal")
	written := []string{"short:80", "chain:80", "chain:front", "chain:http", "custom:80", "web:http", "short:81"}
	want := []string{"web:80", "web:80", "web:80", "web:http", "web:80", "web:http", "short:81"}
	n.ingress("before", written...)
	n.want("before", written...)

	w := start(t, "--virtual-domain", "Example.Internal")
	n.want("before", want...)
	patches := metric(t, w, "route_webhook_writes_total")
	n.ingress("after", written...)
	if created := n.want("after", want...); created.GetGeneration() != 1 {
		t.Errorf("a new route has the generation %d: it was stored before it was rewritten", created.GetGeneration())
	}
	wantMetric(t, w, 2, "route_webhook_routes", "state=rewritten")
	wantMetric(t, w, patches, "route_webhook_writes_total")
	wantMetric(t, w, 1, "route_webhook_api_up")

	for _, name := range []string{"before", "after"} {
		own, err := n.virtual().Get(t.Context(), name, metav1.GetOptions{})
		lab.Check(t, err)
		if got := routelab.Backends(own); got != strings.Join(written, " ") || own.GetGeneration() != 1 {
			t.Errorf("the tenant's %s has the backends %q, in generation %d", name, got, own.GetGeneration())
		}
	}
}

func TestEveryChangeOfAChainIsFollowed(t *testing.T) {
	share(t)
	for name, syncing := range map[string]bool{"beside the syncer": true, "while the syncer of routes is down": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newTenant(t)
			n.ingress("shop", "first:front")
			n.want("shop", "first:front")
			if !syncing {
				n.stopSyncer()
			}
			n.services("blue", "green")
			n.alias("first", "second")
			for _, step := range []struct {
				change func()
				want   string
			}{
				{func() { n.alias("second", "blue") }, "blue:80"},
				{func() { n.alias("second", "green") }, "green:80"},
				{func() { n.alias("second", "www.example.org") }, "first:front"},
				{func() { n.alias("second", "blue") }, "blue:80"},
				{func() { n.alias("second", "first") }, "first:front"},
				{func() { n.alias("first", "green") }, "green:80"},
				{func() { n.apply("v1", "Service", "green", "{ports: [{name: http, port: 8080}]}") }, "first:front"},
				{func() { n.aliasWithTargetPort("first", "green", 8080) }, "green:8080"},
				{func() { n.aliasWithTargetPort("first", "green", 9090) }, "first:front"},
				{func() { n.alias("first", "blue") }, "blue:80"},
				{func() { n.deleteService("blue") }, "first:front"},
				{func() { n.services("blue") }, "blue:80"},
				{func() { n.deleteService("first") }, "first:front"},
			} {
				step.change()
				n.want("shop", step.want)
			}
			n.wantRecord("shop", false)
		})
	}
}

func TestAPortThatWasReplacedComesBack(t *testing.T) {
	share(t)
	n := newTenant(t)
	n.services("blue")
	n.apply("v1", "Service", "green", "{ports: [{port: 8080}]}")
	n.aliasWithTargetPort("alias", "green", 8080)
	n.ingress("shop", "alias:80")
	n.want("shop", "green:8080")

	// Without the syncer, only our annotation says that the tenant wrote port 80.
	n.stopSyncer()
	n.aliasWithTargetPort("alias", "blue", 8080)
	n.want("shop", "blue:80")
}

func TestEditsOfARewrittenRoute(t *testing.T) {
	share(t)
	n := newTenant(t)
	n.services("blue", "green")
	n.alias("alias", "blue")
	n.ingress("shop", "alias:80", "green:80")
	n.want("shop", "blue:80", "green:80")

	// The first backend is now what we had made of it, and the second is the alias.
	n.ingress("shop", "blue:80", "alias:80")
	n.want("shop", "blue:80", "blue:80")

	n.stopSyncer()
	label := []byte(`{"metadata": {"labels": {"by": "a-controller"}}}`)
	_, err := n.host().Patch(t.Context(), n.hostName("shop"), types.MergePatchType, label, metav1.PatchOptions{})
	lab.Check(t, err)
	n.alias("alias", "green")
	n.want("shop", "blue:80", "green:80")

	// The host has these backends already, so the syncer writes only for the annotation's sake.
	n.startSyncer()
	n.annotate("shop", "edit", "1")
	n.ingress("shop", "blue:80", "green:80")
	lab.Eventually(t, func() error {
		n.annotate("shop", "edit", fmt.Sprint(namespaces.Add(1)))
		if record := n.want("shop", "blue:80", "green:80").GetAnnotations()[annotation]; record != "" {
			return fmt.Errorf("the record %s outlives the alias", record)
		}
		return nil
	})
}

func TestGatewayRoutesArePickedUpWhenTheirKindsCome(t *testing.T) {
	w := start(t)
	wantMetric(t, w, 1, "route_webhook_api_up")
	definitions := dynamic.NewForConfigOrDie(env.Host.Config).Resource(schema.GroupVersionResource{
		Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
	})
	t.Cleanup(func() {
		lab.Check(t, definitions.DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	for _, cluster := range []*lab.Cluster{env.Host, dev.Cluster} {
		lab.Check(t, routelab.InstallGatewayAPI(t.Context(), cluster, "httproutes", "tlsroutes"))
	}
	http, tls := tenantIn(t, dev, "gateway", routelab.HTTPRoutes), tenantIn(t, dev, "gateway", routelab.TLSRoutes)
	http.services("blue", "green")
	http.alias("alias", "blue")
	const (
		ref    = "{name: alias, port: 80}"
		mirror = "filters: [{type: RequestMirror, requestMirror: {backendRef: " + ref + "}}]"
	)
	refs := "{name: alias, namespace: gateway, port: 80, " + mirror + "}, {name: alias, port: 80, kind: Bucket, group: example.org}"
	http.apply("gateway.networking.k8s.io/v1", "HTTPRoute", "shop", "{rules: [{backendRefs: ["+refs+"], "+mirror+"}]}")
	tls.apply("gateway.networking.k8s.io/v1", "TLSRoute", "shop", "{hostnames: [shop.test], rules: [{backendRefs: ["+ref+"]}]}")

	http.apply("v1", "Service", "other-port", "{ports: [{port: 8080}]}")
	for _, step := range []struct{ target, want string }{
		{"blue", "blue:80"}, {"green", "green:80"}, {"other-port", "other-port:8080"}, {"www.example.org", "alias:80"},
	} {
		http.aliasWithTargetPort("alias", step.target, 8080)
		http.want("shop", step.want, step.want, "alias:80", step.want)
		tls.want("shop", step.want)
	}
	if log := w.Log(); strings.Contains(log, "watching=httproutes") {
		t.Errorf("a host without the Gateway API caused an error:\n%s", log)
	}
}
