package endpointsync_test

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// eachStored visits the objects of a stored format. A slice's owner is the last Service that visit returned.
func (f *fixture) eachStored(t *testing.T, file string, visit visitor) {
	t.Helper()
	data, err := os.ReadFile("testdata/" + file)
	lab.Check(t, err)
	inside, err := dynamic.NewForConfig(f.inside.Config)
	lab.Check(t, err)
	host, err := dynamic.NewForConfig(f.host.Config)
	lab.Check(t, err)
	text := strings.ReplaceAll(f.expand(string(data)), "$VCLUSTER_UID", string(f.hostService(t, "vcluster").UID))
	var owner string
	for document := range strings.SplitSeq(text, "\n---\n") {
		stored := &unstructured.Unstructured{}
		lab.Check(t, yaml.Unmarshal([]byte(strings.ReplaceAll(document, "$UID", owner)), stored))
		client := inside
		if stored.GetNamespace() == hostNamespace {
			client = host
		}
		resource, _ := meta.UnsafeGuessKindToResource(stored.GroupVersionKind())
		live := visit(client.Resource(resource).Namespace(stored.GetNamespace()), stored)
		if live.GetKind() == "Service" {
			owner = string(live.GetUID())
		}
	}
}

// visitor returns the object that the cluster holds under the stored one's name.
type visitor func(client dynamic.ResourceInterface, stored *unstructured.Unstructured) (live *unstructured.Unstructured)

// plantStored writes the objects as the release did.
func (f *fixture) plantStored(t *testing.T, file string) {
	t.Helper()
	lab.Check(t, f.inside.EnsureNamespace(t.Context(), f.namespace))
	f.eachStored(t, file, func(client dynamic.ResourceInterface, stored *unstructured.Unstructured) *unstructured.Unstructured {
		live, err := client.Apply(t.Context(), stored.GetName(), stored, metav1.ApplyOptions{FieldManager: "vclusterdns"})
		lab.Check(t, err)
		return live
	})
}

// expectStored fails unless the clusters hold the objects, and we alone have written them.
func (f *fixture) expectStored(t *testing.T, file string) {
	t.Helper()
	f.eachStored(t, file, func(client dynamic.ResourceInterface, stored *unstructured.Unstructured) *unstructured.Unstructured {
		var live *unstructured.Unstructured
		lab.Eventually(t, func() (err error) {
			live, err = client.Get(t.Context(), stored.GetName(), metav1.GetOptions{})
			return err
		})
		if managers := live.GetManagedFields(); len(managers) != 1 || managers[0].Manager != "vclusterdns" ||
			managers[0].Operation != "Apply" {
			t.Errorf("%s has the managers %v", live.GetName(), managers)
		}
		if diff := cmp.Diff(stored.Object, asWritten(live).Object); diff != "" {
			t.Errorf("%s %s:\n%s", live.GetKind(), live.GetName(), diff)
		}
		return live
	})
}

// asWritten takes off an object what the API server has filled in.
func asWritten(live *unstructured.Unstructured) *unstructured.Unstructured {
	filledIn := `status metadata.uid metadata.resourceVersion metadata.generation metadata.creationTimestamp metadata.managedFields
		spec.internalTrafficPolicy spec.externalTrafficPolicy spec.sessionAffinity spec.allocateLoadBalancerNodePorts`
	address, _, _ := unstructured.NestedString(live.Object, "spec", "clusterIP")
	onHost, headless := live.GetNamespace() == hostNamespace, address == "None"
	switch {
	case onHost && !headless:
		filledIn += " spec.clusterIP spec.clusterIPs"
	case !onHost && headless:
		filledIn += " spec.ipFamilies spec.ipFamilyPolicy"
	}
	written := live.DeepCopy()
	for path := range strings.FieldsSeq(filledIn) {
		unstructured.RemoveNestedField(written.Object, strings.Split(path, ".")...)
	}
	ports, _, _ := unstructured.NestedFieldNoCopy(written.Object, "spec", "ports")
	if ports, ok := ports.([]any); ok {
		for _, port := range ports {
			delete(port.(map[string]any), "nodePort")
		}
	}
	return written
}

func TestStoredFormat1(t *testing.T) {
	f := newParallelFixture(t)
	f.apply(t, f.host, service("lb", "type: LoadBalancer, clusterIP: 10.96.0.95, "+http80),
		service("db", "clusterIP: None, "+http80), slice("db-1", "db", "10.244.7.1"))
	lab.Check(t, f.host.SetLoadBalancerIP(t.Context(), f.namespace, "lb", "192.0.2.95"))
	replicate := func() process {
		f.configure(t, same("lb"), same("db", "type: ClusterIP"))
		p := f.start(t)
		p.awaitMetric(t, 1, "mappings", "state=ready")
		p.awaitMetric(t, 1, "mappings", "state=degraded")
		return p
	}

	t.Log("what the first release wrote is recognised: left as it is, and pruned")
	f.plantStored(t, "stored-v1.yaml")
	p := replicate()
	if writes := append(f.writesTo(t, "lb"), f.writesTo(t, "db")...); len(writes) > 0 {
		t.Errorf("stored objects were written: %v", writes)
	}
	f.configure(t)
	f.expect(t, "lb", absent)
	f.expect(t, "db", absent)
	lab.Check(t, p.Stop())

	t.Log("and this release writes the same")
	replicate()
	f.expectStored(t, "stored-v1.yaml")
}

// storedNames are held by one test at a time.
var storedNames sync.Mutex

// storedFixture has the namespace in which the stored formats were recorded, since the names of our
// slices hold hashes of names that contain it.
func storedFixture(t *testing.T) *fixture {
	t.Helper()
	f := newParallelFixture(t, chartGrant(t, hostNamespace, toHostValues))
	lab.Hold(t, &storedNames)
	f.namespace = "ns0"
	f.willWriteOnHost(t)
	lab.Check(t, f.account.Grant(t.Context(), mayWatch(t, f.namespace)))
	return f
}

// expectPruned empties both lists, and fails unless these names then go on the host, and those inside.
func (f *fixture) expectPruned(t *testing.T, onHost, inside []string) {
	t.Helper()
	f.publish(t)
	for _, name := range onHost {
		f.expectOnHost(t, name, absent)
	}
	for _, name := range inside {
		f.expect(t, name, absent)
	}
}

func TestStoredFormat2(t *testing.T) {
	f := storedFixture(t)
	onNode := strings.Replace(slice("web-1", "web", "10.244.7.3"), "]}]}",
		"], nodeName: node-1, targetRef: {kind: Pod, name: web-0, namespace: $NS}}]}", 1)
	f.apply(t, f.inside.Cluster, service("web", http80), onNode, service("db", "clusterIP: None, "+http80), slice("db-1", "db", "10.244.7.4"))
	f.apply(t, f.host, service("billing", "clusterIP: 10.96.0.96, "+http80), alias("outside", "www.example.org"))
	lab.Check(t, f.lab.Settle(t.Context()))
	const all = "endpoints: backends"
	f.toHost = []string{
		published("web", "web", all), published("db", "db", all),
		published("web", "lb", all, "type: LoadBalancer", "annotations: {example.com/internal: 'true'}"),
	}
	f.configure(t, same("billing", "type: ClusterIP", "routable: true"), same("outside", "routable: true"))
	f.plantStored(t, "stored-v2.yaml")
	before := len(f.hostWrites(t.Context(), t)) + len(f.writesInside(t.Context(), t))

	t.Log("each published Service gets its Endpoints object, the twin is made again, and the rest is left as it is")
	p := f.start(t, "--to-host")
	f.expectOnHost(t, twinOf("billing"), headlessAt("10.96.0.96"))
	f.expectOnHost(t, "$NS-web", shape{service: "ClusterIP v4 http:80", endpoints: "10.244.7.3:8080"})
	p.awaitMetric(t, 5, "mappings", "state=ready")
	written := slices.DeleteFunc(append(f.hostWrites(t.Context(), t), f.writesInside(t.Context(), t)...), func(write lab.Write) bool {
		return strings.HasPrefix(write.Name, f.expand(twinOf("billing"))) || write.Namespace == hostNamespace && write.Resource == "endpoints"
	})
	if len(written) != before {
		t.Errorf("stored objects were written: %+v", written)
	}
	f.expectQuietRestart(t, p, 5, "--to-host")
	f.expectPruned(t, []string{"$NS-web", "$NS-db", "$NS-lb", twinOf("billing"), twinOf("outside")}, []string{"billing", "outside"})
}

// format3Fixture has the sources and the config from which stored-v3.yaml and stored-v4.yaml were recorded.
func format3Fixture(t *testing.T) *fixture {
	t.Helper()
	f := storedFixture(t)
	f.apply(t, f.inside.Cluster, selecting("app", "app"), selecting("members", "app", "clusterIP: None"), pod("app-0", "app", "10.244.7.5"),
		`{apiVersion: networking.k8s.io/v1, kind: IPAddress, metadata: {name: 10.96.0.98},
  spec: {parentRef: {resource: services, namespace: $NS, name: lost}}}`)
	f.apply(t, f.host, selecting("ledger", "ledger", "clusterIP: 10.96.0.97"), pod("ledger-0", "ledger", "10.244.7.6"),
		service("refused", "clusterIP: 10.96.0.98, "+http80), service("moving", "clusterIP: 10.96.0.99, "+http80))
	lab.Check(t, f.lab.Settle(t.Context()))
	f.toHost = []string{
		published("app", "app", "type: LoadBalancer", "annotations: {example.com/internal: 'true'}"),
		published("members", "members"), published("app", "stuck", "type: NodePort"),
	}
	f.configure(t, same("ledger", "routable: true"), same("refused", "type: ClusterIP"), same("moving", "type: ClusterIP"))
	return f
}

func TestStoredFormat3(t *testing.T) {
	f := format3Fixture(t)
	f.plantStored(t, "stored-v3.yaml")
	// That release left a Service so if it was killed between two addresses.
	const betweenAddresses = `{"spec": {"type": "ExternalName", "externalName": "changing-address.vclusterdns.invalid"}}`
	f.editOnHost(t, "$NS-stuck", betweenAddresses)
	f.editService(t, "moving", betweenAddresses)
	f.editOnHost(t, "$NS-app", `{"spec": {"loadBalancerSourceRanges": ["192.0.2.0/24"]}}`)
	before := f.hostService(t, "$NS-app")

	const app = "10.244.7.5:8080"
	var p process
	f.neverEmptyOnHost(t, "$NS-app", func() {
		f.neverEmptyOnHost(t, "$NS-members", func() {
			p = f.start(t, "--to-host")
			f.expectOnHost(t, "$NS-app", shape{service: "LoadBalancer v4 http:80 nodePort selector", endpoints: app})
			f.expectOnHost(t, "$NS-members", shape{service: "ClusterIP None http:80 selector", endpoints: app})
		})
	})
	after := f.hostService(t, "$NS-app")
	after.Spec.Selector = nil
	if diff := cmp.Diff([]any{before.UID, before.Annotations, before.Spec}, []any{after.UID, after.Annotations, after.Spec}); diff != "" {
		t.Errorf("more than the selector has changed:\n%s", diff)
	}
	f.expectOnHost(t, "$NS-stuck", shape{service: "NodePort v4 http:80 nodePort selector", endpoints: app})
	f.expectOnHost(t, twinOf("ledger"), headlessAt("10.96.0.97"))
	f.expect(t, "moving", shape{service: "ClusterIP 10.96.0.99 http:80", endpoints: "10.96.0.99:80"})
	f.expect(t, "refused", shape{service: "ClusterIP None http:80", endpoints: "10.96.0.98:80", degraded: "AddressRefused"})

	t.Log("the refusal on record is asked about again")
	f.kubectl(t, f.inside.Cluster, "delete", "ipaddress", "10.96.0.98")
	f.expect(t, "refused", shape{service: "ClusterIP 10.96.0.98 http:80", endpoints: "10.96.0.98:80"})
	f.expectQuietRestart(t, p, 6, "--to-host")
	f.expectPruned(t, []string{"$NS-app", "$NS-members", "$NS-stuck", twinOf("ledger")}, []string{"ledger", "refused", "moving"})
}

func TestStoredFormat4(t *testing.T) {
	f := format3Fixture(t)
	f.plantStored(t, "stored-v4.yaml")
	// A copy of a tenant's slice that was taken over has two labels of ours.
	f.apply(t, f.inside.Cluster, service("manual", http80), slice("manual", "manual", "10.244.7.7"))
	f.expectCopy(t, "manual", twinOf("manual")+" [] 10.244.7.7:8080")
	f.onHost(t, "label", "endpointslice", twinOf("manual"),
		"vcluster.loft.sh/controlled-by=vclusterdns", "endpointslice.kubernetes.io/managed-by=vclusterdns")

	p := f.start(t, "--to-host")
	p.awaitMetric(t, 5, "mappings", "state=ready")
	p.awaitMetric(t, 1, "mappings", "state=degraded")
	f.expectStored(t, "stored-v4.yaml")
	f.apply(t, f.inside.Cluster, slice("manual", "manual", "10.244.7.8"))
	f.expectCopy(t, "manual", twinOf("manual")+" [vclusterdns] 10.244.7.8:8080")
	f.expectPruned(t, []string{"$NS-app", "$NS-members", "$NS-stuck", twinOf("ledger")}, []string{"ledger", "refused", "moving"})
}
