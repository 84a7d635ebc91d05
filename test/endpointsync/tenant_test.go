package endpointsync_test

import (
	"fmt"
	"strings"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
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

// restartSyncer leaves the label of each of the tenant's slices untranslated on the host.
func (f *fixture) restartSyncer(t *testing.T) {
	t.Helper()
	lab.Check(t, f.lab.Settle(t.Context()))
	lab.Check(t, f.inside.RestartSyncer(t.Context(), f.namespace))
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
		service(admin, http80), slice("a", admin, "10.244.15.91"),
		service(webTwin, http80), slice("b", webTwin, "10.244.15.92"),
		service(publishedWeb, http80), imitation("10.244.15.93"))
	f.restartSyncer(t)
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
		if write.Verb == "delete" && write.Resource == "endpointslices" && strings.HasSuffix(write.Name, "-x-vcluster") {
			t.Errorf("this is the tenant's: %+v", write)
		}
	}
}

// expectCopy waits for a slice's copy. want has its labels service-name and controlled-by, and its backends.
func (f *fixture) expectCopy(t *testing.T, name, want string) {
	t.Helper()
	lab.Eventually(t, func() error {
		copied, err := f.host.Client.DiscoveryV1().EndpointSlices(hostNamespace).Get(t.Context(), f.expand(twinOf(name)), metav1.GetOptions{})
		if err != nil {
			return err
		}
		got := fmt.Sprintf("%s [%s%s] %s", copied.Labels[discoveryv1.LabelServiceName], copied.Labels["vcluster.loft.sh/controlled-by"],
			copied.Labels["service.kubernetes.io/service-proxy-name"], listSlices([]discoveryv1.EndpointSlice{*copied}))
		if got != f.expand(want) {
			return fmt.Errorf("the copy of %s is %q, want %q", name, got, f.expand(want))
		}
		return nil
	})
}

func TestAWrongCopyOfATenantsSliceIsTakenOver(t *testing.T) {
	f := newHostFixture(t, "fromHost: []")
	twin := twinOf("db")
	atPort := func(name, address, port string) string {
		return strings.Replace(slice(name, "db", address), "8080", port, 1)
	}
	f.apply(t, f.inside.Cluster, service("db", http80), service("other", http80),
		slice("restarted", "db", "10.244.17.1"), slice("moved", "db", "10.244.17.2"), slice("deleted", "db", "10.244.17.3"))
	f.restartSyncer(t)
	f.apply(t, f.inside.Cluster, slice("right", "db", "10.244.17.4"), slice("port", "db", "10.244.17.5"))
	f.expectCopy(t, "port", twin+" [] 10.244.17.5:8080")
	f.expectCopy(t, "restarted", "db [] 10.244.17.1:8080")
	const identity = `jsonpath={range .items[*]}{.metadata.uid} {.metadata.labels}{end}`
	identities := func() string {
		return f.kubectl(t, f.inside.Cluster, "get", "endpointslices", "restarted", "port", "-o", identity)
	}
	before := identities()

	f.configure(t)
	p := f.start(t)
	f.apply(t, f.inside.Cluster, atPort("port", "10.244.17.5", "9090"))
	f.expectCopy(t, "restarted", twin+" [vclusterdns] 10.244.17.1:8080")
	f.expectCopy(t, "port", twin+" [vclusterdns] 10.244.17.5:9090")
	f.expectCopy(t, "right", twin+" [] 10.244.17.4:8080")
	writes := map[string]int{}
	for _, write := range f.hostWrites(t.Context(), t) {
		writes[strings.TrimSuffix(write.Name, f.expand(twinOf("")))]++
	}
	if writes["restarted"] != 2 || writes["port"] != 1 || writes["right"] != 0 {
		t.Errorf("a label takes two writes, and a port one, but got %v", writes)
	}

	t.Log("it follows the tenant's slice, and goes with it")
	f.apply(t, f.inside.Cluster, atPort("restarted", "10.244.17.6", "7070"), slice("moved", "other", "10.244.17.2"))
	f.expectCopy(t, "restarted", twin+" [vclusterdns] 10.244.17.6:7070")
	f.expectCopy(t, "moved", twinOf("other")+" [vclusterdns] 10.244.17.2:8080")
	f.kubectl(t, f.inside.Cluster, "delete", "endpointslice", "deleted", "right")
	f.onHost(t, "wait", "--for=delete", "endpointslice/"+twinOf("deleted"))
	p = f.expectQuietRestart(t, p, 0)

	t.Log("after a release, vCluster makes a right copy of its own")
	lab.Check(t, p.Stop())
	f.release(t)
	f.expectCopy(t, "restarted", twin+" [] 10.244.17.6:7070")
	f.expectCopy(t, "port", twin+" [] 10.244.17.5:9090")
	if after := identities(); after != before {
		t.Errorf("the tenant's slices went from %s to %s", before, after)
	}
}

func TestAReplicaOfATwinNamesItsPods(t *testing.T) {
	f := newParallelFixture(t)
	hashed := strings.Repeat("p", 60)
	f.apply(t, f.inside.Cluster, selecting("kafka", "kafka", "clusterIP: None"),
		pod("kafka-0", "kafka", "10.244.18.1"), pod(hashed, "kafka", "10.244.18.2"))
	f.configure(t, "from: "+hostNamespace+"/"+twinOf("kafka")+", to: $NS/copy")
	f.start(t)
	f.expect(t, "copy", shape{service: "ClusterIP None http:80", endpoints: "10.244.18.2:8080 kafka-0=10.244.18.1:8080"})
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
