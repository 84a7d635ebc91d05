package endpointsync_test

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// The quota holds for all of HOST_NS, so this test has the lab to itself.
func TestAPublishedServiceOutlastsAQuotaThatRefusesItsNewType(t *testing.T) {
	f := newFixture(t, chartGrant(t, hostNamespace, toHostValues))
	f.willWriteOnHost(t)
	f.refusedOnHost = true
	f.apply(t, f.inside.Cluster, selecting("s", "web"), pod("web-0", "web", "10.244.17.1"))
	f.apply(t, f.host, `{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: vcluster, name: none},
  spec: {hard: {services.loadbalancers: "0"}}}`)
	quotas := f.host.Client.CoreV1().ResourceQuotas(hostNamespace)
	lift := func() error { return quotas.Delete(context.WithoutCancel(t.Context()), "none", metav1.DeleteOptions{}) }
	t.Cleanup(func() { _ = lift() }) // It is gone already unless the test has failed.
	lab.Eventually(t, func() error { return quotaCounted(t, f.host, hostNamespace, "none") })
	f.apply(t, f.inside.Cluster, selecting("other", "other"), pod("other-0", "other", "10.244.17.2"))
	f.publish(t, published("s", "s"))
	p := f.start(t, "--to-host")
	f.expectOnHost(t, "$NS-s", shape{service: "ClusterIP v4 http:80 selector", endpoints: "10.244.17.1:8080"})

	f.publish(t, published("other", "s", "type: LoadBalancer"))
	f.expectOnHost(t, "$NS-s", shape{service: "ClusterIP v4 http:80 selector", endpoints: "10.244.17.2:8080"})
	f.expectEventIn(t, f.host, hostNamespace, f.expand("$NS-s"), "WriteFailed", "exceeded quota")
	p.awaitMetric(t, 1, "mappings", "state=blocked")

	lab.Check(t, lift())
	f.expectOnHost(t, "$NS-s", shape{service: "LoadBalancer v4 http:80 nodePort selector", endpoints: "10.244.17.2:8080"})
}

func TestARoutableTwinCatchesUpWhenAPermissionReturns(t *testing.T) {
	f := newHostFixture(t, routableValues)
	f.refusedOnHost = true
	f.apply(t, f.host, service("s", http80), slice("s-1", "s", "10.244.19.1"), slice("s-2", "s", "10.244.19.2"))
	f.configure(t, same("s", "routable: true", "endpoints: backends"))
	p := f.start(t)
	p.awaitMetric(t, 1, "mappings", "state=ready")

	grant := chartGrant(t, hostNamespace, routableValues)
	for _, step := range []struct {
		change func()
		want   string
	}{
		{func() { f.apply(t, f.host, slice("s-1", "s", "10.244.19.3")) }, "10.244.19.2:8080 10.244.19.3:8080"},
		{func() { f.kubectl(t, f.host, "delete", "endpointslice", "s-2") }, "10.244.19.3:8080"},
		{func() { f.apply(t, f.host, slice("s-3", "s", "10.244.19.4")) }, "10.244.19.3:8080 10.244.19.4:8080"},
	} {
		lab.Check(t, f.account.Revoke(t.Context(), grant))
		step.change()
		p.awaitMetric(t, 1, "mappings", "state=blocked")
		lab.Check(t, f.account.Grant(t.Context(), grant))
		f.expectOnHost(t, twinOf("s"), shape{service: "ClusterIP v4 http:80", endpoints: step.want})
		p.awaitMetric(t, 1, "mappings", "state=ready")
	}
}
