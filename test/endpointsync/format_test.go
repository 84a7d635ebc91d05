package endpointsync_test

import (
	"os"
	"slices"
	"strings"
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

// format2Fixture has the sources and the config from which stored-v2.yaml was recorded, and the
// permissions that the chart of that release gave.
func format2Fixture(t *testing.T) *fixture {
	t.Helper()
	f := newParallelFixture(t, formerHostGrant())
	// The names of our slices hold hashes of names that contain the namespace.
	f.namespace, f.withoutEndpoints = "ns0", true
	f.willWriteOnHost(t)
	lab.Check(t, f.account.Grant(t.Context(), mayWatch(t, f.namespace)))
	onNode := strings.Replace(slice("web-1", "web", "10.244.7.3"), "]}]}",
		"], nodeName: node-1, targetRef: {kind: Pod, name: web-0, namespace: $NS}}]}", 1)
	f.apply(t, f.inside.Cluster, service("web", http80), onNode, service("db", "clusterIP: None, "+http80),
		slice("db-1", "db", "10.244.7.4"))
	f.apply(t, f.host, service("billing", "clusterIP: 10.96.0.96, "+http80), slice("billing-1", "billing", "10.244.7.2"),
		alias("outside", "www.example.org"))
	lab.Check(t, f.lab.Settle(t.Context()))
	f.toHost = []string{
		published("web", "web"), published("db", "db"),
		published("web", "lb", "type: LoadBalancer", "annotations: {example.com/internal: 'true'}"),
	}
	f.configure(t, same("billing", "type: ClusterIP", "routable: true"), same("outside", "routable: true"))
	return f
}

func TestStoredFormat2(t *testing.T) {
	f := format2Fixture(t)
	ctx := t.Context()
	writes := func() []lab.Write { return append(f.writesInside(ctx, t), f.hostWrites(ctx, t)...) }
	serve := func() process {
		p := f.start(t, "--to-host")
		p.awaitMetric(t, 5, "mappings", "state=ready")
		return p
	}

	t.Log("with the permissions of that release, what it wrote is left as it is")
	f.plantStored(t, "stored-v2.yaml")
	before := len(writes())
	p := serve()
	if got := writes(); len(got) != before {
		t.Errorf("stored objects were written: %+v", got)
	}
	const warning = "grant create and patch on endpoints in the host namespace vcluster"
	if strings.Count(p.Log(), "level=WARN") != 1 || !strings.Contains(p.Log(), warning) {
		t.Errorf("want one warning, which says what to grant:\n%s", p.Log())
	}
	lab.Check(t, p.Stop())

	t.Log("with today's, each published Service gets its Endpoints object, and nothing else is written")
	lab.Check(t, f.account.Grant(ctx, chartGrant(t, hostNamespace, toHostValues)))
	f.withoutEndpoints = false
	serve()
	f.expectOnHost(t, "$NS-web", shape{service: "ClusterIP v4 http:80", endpoints: "10.244.7.3:8080"})
	got := writes()[before:]
	if len(got) != 3 || slices.ContainsFunc(got, func(write lab.Write) bool { return write.Resource != "endpoints" }) {
		t.Errorf("want three Endpoints objects, got %+v", got)
	}

	t.Log("it is recognised as ours, and pruned")
	config, err := os.ReadFile(f.config)
	lab.Check(t, err)
	f.publish(t)
	for _, name := range []string{"$NS-web", "$NS-db", "$NS-lb", twinOf("billing"), twinOf("outside")} {
		f.expectOnHost(t, name, absent)
	}
	f.expect(t, "billing", absent)
	f.expect(t, "outside", absent)

	t.Log("and this release writes the same")
	replaceFile(t, f.config, string(config))
	f.expectStored(t, "stored-v2.yaml")
}
