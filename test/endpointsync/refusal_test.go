package endpointsync_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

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
	f.publish(t, published("s", "headless", "type: Headless"), published("s", "plain"), published("s", "stuck", "type: Headless"))
	p := f.start(t, "--to-host")
	p.awaitMetric(t, 3, "mappings", "state=ready")
	lab.Check(t, p.Stop())

	// A process that is killed between two addresses leaves this.
	f.editOnHost(t, "$NS-stuck", `{"spec": {"type": "ExternalName", "externalName": "changing-address.vclusterdns.invalid"}}`)
	const balanced = "type: LoadBalancer"
	f.publish(t, published("s", "headless", balanced), published("s", "plain", balanced), published("s", "stuck", balanced))
	expectAsBefore := func(endpoints string) {
		t.Helper()
		f.expectOnHost(t, "$NS-headless", shape{service: "ClusterIP None http:80", endpoints: endpoints, degraded: "AddressRefused"})
		f.expectOnHost(t, "$NS-stuck", shape{service: "ClusterIP None http:80", endpoints: endpoints, degraded: "AddressRefused"})
		f.expectOnHost(t, "$NS-plain", shape{service: "ClusterIP v4 http:80", endpoints: endpoints})
		p.awaitMetric(t, 2, "mappings", "state=degraded")
		p.awaitMetric(t, 1, "mappings", "state=blocked")
	}
	p = f.start(t, "--to-host")
	expectAsBefore("10.244.17.1:8080")
	f.expectEventIn(t, f.host, hostNamespace, f.expand("$NS-headless"), "AddressRefused", "exceeded quota")
	f.expectEventIn(t, f.host, hostNamespace, f.expand("$NS-plain"), "WriteFailed", "exceeded quota")

	t.Log("they follow their backends, also after a restart")
	lab.Check(t, p.Stop())
	f.apply(t, f.inside.Cluster, pod("web-1", "web", "10.244.17.2"))
	lab.Check(t, f.inside.Client.CoreV1().Pods(f.namespace).Delete(t.Context(), "web-0", metav1.DeleteOptions{}))
	p = f.start(t, "--to-host")
	expectAsBefore("10.244.17.2:8080")

	t.Log("the quota is lifted")
	lab.Check(t, lift())
	for _, name := range []string{"$NS-headless", "$NS-stuck", "$NS-plain"} {
		f.editOnHost(t, name, `{"metadata": {"annotations": {"vclusterdns/refused": null, "example.com/nudge": "1"}}}`)
		f.expectOnHost(t, name, shape{service: "LoadBalancer v4 http:80 nodePort", endpoints: "10.244.17.2:8080"})
	}
}

func (f *fixture) editOnHost(t *testing.T, name, mergePatch string) {
	t.Helper()
	services := f.host.Client.CoreV1().Services(hostNamespace)
	_, err := services.Patch(t.Context(), f.expand(name), types.MergePatchType, []byte(mergePatch), metav1.PatchOptions{})
	lab.Check(t, err)
}

func TestALoadBalancerThatMayNotBecomeHeadlessKeepsItsWholeSpec(t *testing.T) {
	f := newHostFixture(t, toHostValues)
	f.apply(t, f.inside.Cluster, selecting("s", "web"), pod("web-0", "web", "10.244.18.1"))
	f.apply(t, f.host, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [services],
    resourceNames: [$NS-s, $NS-probe]}]},
  validations: [{expression: "!has(object.spec.clusterIP) || object.spec.clusterIP != 'None'", `+
		`message: headless is not configured here}]}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS},
  spec: {policyName: $NS, validationActions: [Deny]}}`)
	f.publish(t, published("s", "s", "type: LoadBalancer"))
	f.start(t, "--to-host")
	want := shape{service: "LoadBalancer v4 http:80 nodePort", endpoints: "10.244.18.1:8080"}
	f.expectOnHost(t, "$NS-s", want)
	f.editOnHost(t, "$NS-s", `{"spec": {"loadBalancerSourceRanges": ["192.0.2.0/24"], "externalTrafficPolicy": "Local"}}`)
	before := f.hostService(t, "$NS-s")
	lab.Eventually(t, func() error {
		probe := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: f.expand("$NS-probe")}, Spec: corev1.ServiceSpec{ClusterIP: "None"}}
		_, err := f.host.Client.CoreV1().Services(hostNamespace).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{"All"}})
		if err == nil {
			return errors.New("the policy is not in force yet")
		}
		return nil
	})

	f.publish(t, published("s", "s", "type: Headless"))
	want.degraded = "AddressRefused"
	f.expectOnHost(t, "$NS-s", want)
	f.expectEventIn(t, f.host, hostNamespace, before.Name, "AddressRefused", "headless is not configured here")
	lab.Eventually(t, func() error {
		if diff := cmp.Diff(before.Spec, f.hostService(t, "$NS-s").Spec); diff != "" {
			return fmt.Errorf("the spec has changed:\n%s", diff)
		}
		return nil
	})
}

func TestARoutableTwinCatchesUpWhenAPermissionReturns(t *testing.T) {
	f := newHostFixture(t, routableValues)
	f.refusedOnHost = true
	f.apply(t, f.host, service("s", http80), slice("s-1", "s", "10.244.19.1"), slice("s-2", "s", "10.244.19.2"))
	f.configure(t, same("s", "routable: true"))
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
