package endpointsync_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// withLabels adds labels to the manifest of a slice.
func withLabels(manifest, labels string) string {
	return strings.Replace(manifest, "labels: {", "labels: {"+labels+", ", 1)
}

// inHostNamespace moves a manifest to HOST_NS.
func inHostNamespace(manifest string) string {
	return strings.Replace(manifest, "namespace: $NS", "namespace: "+hostNamespace, 1)
}

// editSlice changes a tenant's slice, after which vCluster leaves its label untranslated on the host.
func (f *fixture) editSlice(t *testing.T, name, service, manifest string) {
	t.Helper()
	lab.Check(t, f.lab.Settle(t.Context()))
	f.apply(t, f.inside.Cluster, manifest)
	lab.Eventually(t, func() error {
		copied, err := f.host.Client.DiscoveryV1().EndpointSlices(hostNamespace).Get(t.Context(), f.expand(twinOf(name)),
			metav1.GetOptions{})
		if err == nil && copied.Labels["kubernetes.io/service-name"] != f.expand(service) {
			return fmt.Errorf("the copy of %s has the labels %v", name, copied.Labels)
		}
		return err
	})
}

// expectOurBackends waits until our own slices of a host Service have just these endpoints.
func (f *fixture) expectOurBackends(t *testing.T, name, want string) {
	t.Helper()
	ours := metav1.ListOptions{LabelSelector: "vcluster.loft.sh/controlled-by=vclusterdns,kubernetes.io/service-name=" + f.expand(name)}
	lab.Eventually(t, func() error {
		list, err := f.host.Client.DiscoveryV1().EndpointSlices(hostNamespace).List(t.Context(), ours)
		if err == nil && listSlices(list.Items) != want {
			return fmt.Errorf("our slices of %s have %q, want %q", name, listSlices(list.Items), want)
		}
		return err
	})
}

func TestATenantsSliceCountsOnlyForItsOwnTwin(t *testing.T) {
	f := newHostFixture(t, toHostValues)
	// The tenant names its Services after a host Service, another twin and a published Service.
	admin, webTwin, publishedWeb := "$NS-admin", twinOf("web"), "$NS-web"
	const asOurs = "endpointslice.kubernetes.io/managed-by: vclusterdns, vclusterdns/vcluster: vcluster"
	imitation := func(address string) string {
		return withLabels(slice("$NS-web.vclusterdns-ipv4", publishedWeb, address), asOurs)
	}
	f.apply(t, f.host, inHostNamespace(service(admin, "clusterIP: None, "+http80)), inHostNamespace(slice(admin, admin, "10.244.15.1")))
	f.apply(t, f.inside.Cluster, selecting("web", "web"), pod("web-0", "web", "10.244.15.2"),
		service(admin, http80), slice("a", admin, "10.244.15.90"),
		service(webTwin, http80), slice("b", webTwin, "10.244.15.90"),
		service(publishedWeb, http80), imitation("10.244.15.90"))
	f.editSlice(t, "a", admin, slice("a", admin, "10.244.15.91"))
	f.editSlice(t, "b", webTwin, slice("b", webTwin, "10.244.15.92"))
	f.editSlice(t, "$NS-web.vclusterdns-ipv4", publishedWeb, imitation("10.244.15.93"))

	const all = "endpoints: backends"
	f.toHost = []string{published("web", "web", all), published(admin, "a", all), published(webTwin, "b", all), published(publishedWeb, "c", all)}
	f.configure(t, "from: "+admin+", to: $NS/admin, routable: true")
	p := f.start(t, "--to-host")
	p.awaitMetric(t, 5, "mappings", "state=ready")

	t.Log("no other Service gets the tenant's addresses")
	f.expect(t, "admin", shape{service: "ClusterIP None http:80", endpoints: "10.244.15.1:8080"})
	f.expectOnHost(t, twinOf("admin"), shape{service: "ClusterIP None http:80", endpoints: "10.244.15.1:8080"})
	f.expectOurBackends(t, publishedWeb, "10.244.15.2:8080")

	t.Log("its own twins do, and follow it")
	for name, address := range map[string]string{"$NS-a": "10.244.15.91", "$NS-b": "10.244.15.92", "$NS-c": "10.244.15.93"} {
		f.expectOnHost(t, name, shape{service: "ClusterIP v4 http:80", endpoints: address + ":8080"})
	}
	f.apply(t, f.inside.Cluster, slice("a", admin, "10.244.15.94"))
	f.expectOnHost(t, "$NS-a", shape{service: "ClusterIP v4 http:80", endpoints: "10.244.15.94:8080"})

	t.Log("the slice with our labels is not pruned with ours")
	f.publish(t)
	f.expectOurBackends(t, publishedWeb, "")
	f.expectOnHost(t, "$NS-c", absent)
	lab.Check(t, p.Stop())
	f.release(t, "--to-host")
	for _, write := range f.hostWrites(t.Context(), t) {
		if write.Resource == "endpointslices" && strings.HasSuffix(write.Name, "-x-vcluster") {
			t.Errorf("this is the tenant's: %+v", write)
		}
	}
}

func TestOnlyEndpointsBackendsPublishesAnAddressThatATenantWrote(t *testing.T) {
	f := newHostFixture(t, toHostValues)
	f.apply(t, f.inside.Cluster, selecting("web", "web"), pod("web-0", "web", "10.244.16.1"), alias("link", "web"),
		service("manual", http80), slice("manual", "manual", "10.244.16.90"), service("legacy", http80),
		`{apiVersion: v1, kind: Endpoints, metadata: {namespace: $NS, name: legacy},
  subsets: [{addresses: [{ip: 10.244.16.91}], ports: [{name: http, port: 8080}]}]}`)
	// vCluster copies a slice that claims to be the controller's, with its own annotation. The stand-in does not.
	f.apply(t, f.host, `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
  endpoints: [{addresses: [10.244.16.92]}], ports: [{name: http, port: 8080}],
  metadata: {namespace: vcluster, name: forged-$NS, annotations: {vcluster.loft.sh/object-name: forged}, labels: {
    kubernetes.io/service-name: manual, endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io,
    vcluster.loft.sh/managed-by: vcluster, vcluster.loft.sh/namespace: $NS}}}`)
	lab.Check(t, f.lab.Settle(t.Context()))
	const all, pods, clusterIP = "endpoints: backends", "endpoints: pods", "ClusterIP v4 http:80"
	f.publish(t, published("link", "web", pods), published("manual", "manual", all), published("legacy", "legacy", all))
	f.start(t, "--to-host")
	f.expectOnHost(t, "$NS-web", shape{service: clusterIP + " selector", endpoints: "10.244.16.1:8080"})
	f.expectOnHost(t, "$NS-manual", shape{service: clusterIP, endpoints: "10.244.16.90:8080 10.244.16.92:8080"})
	f.expectOnHost(t, "$NS-legacy", shape{service: clusterIP, endpoints: "10.244.16.91:8080"})

	f.publish(t, published("link", "web", pods), published("manual", "manual", pods), published("legacy", "legacy"))
	none := shape{service: clusterIP + " selects-nothing", degraded: "SelectorMissing"}
	f.expectOnHost(t, "$NS-manual", none)
	f.expectOnHost(t, "$NS-legacy", none)

	t.Log("the tenant turns its alias to a Service with addresses of its choice")
	f.apply(t, f.inside.Cluster, alias("link", "manual"))
	f.expectOnHost(t, "$NS-web", none)
}
