package endpointsync_test

import (
	"errors"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestAReplicaFollowsItsSourceAndItsMapping(t *testing.T) {
	f := newParallelFixture(t)
	const (
		source = "clusterIP: 10.96.0.30, selector: {app: web}, "
		https  = "ports: [{name: https, port: 443, targetPort: 8443}]"
	)
	f.apply(t, f.host, service("s", source+http80), pod("web-0", "web", "10.244.2.1"))
	f.configure(t, same("s"))
	p := f.start(t)
	f.expect(t, "s", headlessAt("10.96.0.30"))
	uid := f.replica(t, "s").UID

	onHost := func(objects ...string) func() { return func() { f.apply(t, f.host, objects...) } }
	mapping := func(options ...string) func() { return func() { f.configure(t, same("s", options...)) } }
	balanceAt := func(address string) func() {
		return func() { lab.Check(t, f.host.SetLoadBalancerIP(t.Context(), f.namespace, "s", address)) }
	}
	newAddress, everywhere := []string{"Service"}, []string{"Endpoints", "Service", "slices"}
	noEndpoints := []string{"Endpoints", "slices"}
	for _, step := range []struct {
		name   string
		change func()
		want   shape
		gaps   []string
	}{
		{"another port", onHost(service("s", source+https)), shape{service: "ClusterIP None https:443", endpoints: "10.96.0.30:443"}, nil},
		{"a second family", onHost(service("s",
			source+http80+`, ipFamilyPolicy: RequireDualStack, clusterIPs: [10.96.0.30, "fd00:96::30"]`)),
			shape{service: "ClusterIP None http:80", endpoints: "10.96.0.30:80 [fd00:96::30]:80"}, nil},
		{"type: ClusterIP", mapping("type: ClusterIP"),
			shape{service: "ClusterIP 10.96.0.30,fd00:96::30 http:80", endpoints: "10.96.0.30:80 [fd00:96::30]:80"}, newAddress},
		{"one family again", onHost(service("s", source+http80+", ipFamilyPolicy: SingleStack")),
			shape{service: "ClusterIP 10.96.0.30 http:80", endpoints: "10.96.0.30:80"}, nil},
		{"a LoadBalancer source", func() { onHost(service("s", source+https+", type: LoadBalancer"))(); balanceAt("192.0.2.30")() },
			shape{service: "ClusterIP 10.96.0.30 https:443", endpoints: "10.96.0.30:443"}, nil},
		{"type: LoadBalancer", mapping("type: LoadBalancer"),
			shape{service: "LoadBalancer 10.96.0.30 https:443 lb=192.0.2.30", endpoints: "10.96.0.30:443"}, nil},
		{"another outside address", balanceAt("192.0.2.31"),
			shape{service: "LoadBalancer 10.96.0.30 https:443 lb=192.0.2.31", endpoints: "10.96.0.30:443"}, nil},
		{"back to type: ClusterIP", mapping("type: ClusterIP"),
			shape{service: "ClusterIP 10.96.0.30 https:443", endpoints: "10.96.0.30:443"}, nil},
		{"and forth", mapping("type: LoadBalancer"),
			shape{service: "LoadBalancer 10.96.0.30 https:443 lb=192.0.2.31", endpoints: "10.96.0.30:443"}, nil},
		{"no LoadBalancer any more", onHost(service("s", source+http80)),
			shape{service: "ClusterIP None http:80", endpoints: "10.96.0.30:80", degraded: "TypeUnavailable"}, newAddress},
		{"endpoints: backends", mapping("endpoints: backends"),
			shape{service: "ClusterIP None http:80", endpoints: "10.244.2.1:8080"}, nil},
		{"one more backend", onHost(pod("web-1", "web", "10.244.2.2")),
			shape{service: "ClusterIP None http:80", endpoints: "10.244.2.1:8080 10.244.2.2:8080"}, nil},
		{"a backend is not ready", func() { lab.Check(t, f.host.SetPodReady(t.Context(), f.namespace, "web-0", false)) },
			shape{service: "ClusterIP None http:80", endpoints: "!10.244.2.1:8080 10.244.2.2:8080"}, nil},
		{"another target port", onHost(service("s", source+https)),
			shape{service: "ClusterIP None https:443", endpoints: "!10.244.2.1:8443 10.244.2.2:8443"}, nil},
		{"endpoints: service", mapping("type: ClusterIP"),
			shape{service: "ClusterIP 10.96.0.30 https:443", endpoints: "10.96.0.30:443"}, newAddress},
		{"deleted", func() { f.deleteService(t, f.host, "s") },
			shape{service: "ClusterIP None https:443", degraded: "SourceMissing"}, everywhere},
		{"back with a new address", onHost(service("s", "clusterIP: 10.96.0.31, "+http80)),
			shape{service: "ClusterIP 10.96.0.31 http:80", endpoints: "10.96.0.31:80"}, everywhere},
		{"an alias", onHost(service("s", "type: ExternalName, externalName: www.example.org")),
			shape{service: "ExternalName www.example.org", degraded: "TypeUnavailable"}, everywhere},
		{"an alias of a hidden Service", onHost(service("s", "type: ExternalName, externalName: hidden.$NS.svc")),
			shape{service: "ClusterIP None", degraded: "TargetNotReplicated"}, everywhere},
		{"headless", func() { mapping()(); onHost(service("s", "clusterIP: None, selector: {app: web}, "+http80))() },
			shape{service: "ClusterIP None http:80", endpoints: "!10.244.2.1:8080 10.244.2.2:8080"}, noEndpoints},
	} {
		t.Log(step.name)
		f.expectGaps(t, "s", step.gaps, func() {
			step.change()
			f.expect(t, "s", step.want)
		})
	}
	if f.replica(t, "s").UID != uid {
		t.Error("the replica was made anew")
	}
	f.expectEvent(t, "s", "SourceMissing", "the host has no Service $NS/s")
	f.expectEvent(t, "s", "Recovered", "")
	lab.Check(t, p.metric(t.Context(), 0, "errors_total"))
}

func TestEditsAreUndone(t *testing.T) {
	f := newParallelFixture(t)
	f.apply(t, f.host, service("s", "clusterIP: 10.96.0.35, "+http80), service("lb", "type: LoadBalancer, clusterIP: 10.96.0.36, "+http80))
	f.apply(t, f.inside.Cluster, pod("other-0", "other", "10.244.3.1"))
	// Each edit has a replica of its own, since the repairs of one are slowed down.
	edits := []struct {
		// An empty patch deletes the object.
		name, kind, patch string
		// harmless is set if the edit does not itself empty the name.
		harmless bool
	}{
		{"deleted", "service", "", false},
		{"slice-deleted", "endpointslice", "", false},
		{"endpoints-deleted", "endpoints", "", false},
		{"port-added", "service", `{"spec": {"ports": [{"name": "http", "port": 80}, {"name": "more", "port": 81}]}}`, true},
		{"selector-added", "service", `{"spec": {"selector": {"app": "other"}}}`, false},
		{"made-an-alias", "service", `{"spec": {"type": "ExternalName", "externalName": "www.example.org"}}`, false},
		{"label-removed", "service", `{"metadata": {"labels": {"vcluster.loft.sh/controlled-by": null}}}`, true},
		{"slice-readdressed", "endpointslice", `{"endpoints": [{"addresses": ["10.244.3.9"]}]}`, true},
		{"slice-unlabelled", "endpointslice",
			`{"metadata": {"labels": {"kubernetes.io/service-name": null, "endpointslice.kubernetes.io/managed-by": null}}}`, false},
		{"endpoints-readdressed", "endpoints", `{"subsets": [{"addresses": [{"ip": "10.244.3.9"}], "ports": [{"port": 1}]}]}`, true},
		{"endpoints-mirrored", "endpoints", `{"metadata": {"labels": {"endpointslice.kubernetes.io/skip-mirror": null}}}`, true},
		{"annotated", "service",
			`{"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b", "vclusterdns/degraded": "Untrue: no"}}}`, true},
	}
	mappings := []string{same("lb", "type: LoadBalancer")}
	for _, edit := range edits {
		mappings = append(mappings, "from: $NS/s, to: $NS/"+edit.name)
	}
	f.configure(t, mappings...)
	f.start(t).awaitMetric(t, float64(len(mappings)), "mappings", "state=ready")

	for _, edit := range edits {
		object := edit.kind + "/" + edit.name
		if edit.kind == "endpointslice" {
			object += ".vclusterdns-ipv4"
		}
		gaps := f.watchForGaps(t, edit.name)
		if edit.patch == "" {
			f.kubectl(t, f.inside.Cluster, "delete", "--wait=false", object)
		} else {
			f.kubectl(t, f.inside.Cluster, "patch", object, "--type=merge", "-p", edit.patch)
		}
		f.expect(t, edit.name, headlessAt("10.96.0.35"))
		if edit.harmless && len(gaps()) > 0 {
			t.Errorf("%s was empty for a moment", edit.name)
		}
	}
	lab.Check(t, f.lab.Settle(t.Context())) // Kubernetes' controllers may still be acting on an edit.
	for _, edit := range edits {
		f.expect(t, edit.name, headlessAt("10.96.0.35"))
	}
	if replica := f.replica(t, "annotated"); replica.Labels["team"] != "a" || replica.Annotations["note"] != "b" {
		t.Errorf("someone's label or annotation was lost: %v, %v", replica.Labels, replica.Annotations)
	}

	t.Log("a status that the source does not have")
	lab.Check(t, f.inside.SetLoadBalancerIP(t.Context(), f.namespace, "lb", "192.0.2.36"))
	f.expect(t, "lb", shape{service: "LoadBalancer 10.96.0.36 http:80", endpoints: "10.96.0.36:80"})
}

func TestAnAddressThatCannotBeHadLeavesTheReplicaHeadless(t *testing.T) {
	f := newParallelFixture(t)
	f.apply(t, f.host, service("held", "clusterIP: 10.96.0.40, "+http80),
		service("lb", "type: LoadBalancer, clusterIP: 10.96.0.41, "+http80))
	f.apply(t, f.inside.Cluster,
		`{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: holder, `+
			`labels: {vcluster.loft.sh/controlled-by: other}}, spec: {clusterIP: 10.96.0.40, `+http80+`}}`,
		`{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: $NS, name: none}, spec: {hard: {services.loadbalancers: "0"}}}`)
	lab.Eventually(t, func() error { return quotaCounted(t, f.inside.Cluster, f.namespace, "none") })
	f.configure(t, same("held", "type: ClusterIP"), same("lb", "type: LoadBalancer"))
	p := f.start(t)
	f.expect(t, "held", shape{service: "ClusterIP None http:80", endpoints: "10.96.0.40:80", degraded: "AddressRefused"})
	f.expect(t, "lb", shape{service: "ClusterIP None http:80", endpoints: "10.96.0.41:80", degraded: "AddressRefused"})
	f.expectEvent(t, "held", "AddressRefused", "$NS/holder")
	f.expectEvent(t, "lb", "AddressRefused", "exceeded quota")

	t.Log("it is not tried again at once, even after a restart")
	lab.Check(t, p.Stop())
	before := slices.Concat(f.writesTo(t, "held"), f.writesTo(t, "lb"))
	f.start(t).awaitMetric(t, 2, "mappings", "state=degraded")
	if after := slices.Concat(f.writesTo(t, "held"), f.writesTo(t, "lb")); len(after) != len(before) {
		t.Errorf("the writes grew from %v to %v", before, after)
	}

	t.Log("until the cause changes")
	f.deleteService(t, f.inside.Cluster, "holder")
	f.expect(t, "held", shape{service: "ClusterIP 10.96.0.40 http:80", endpoints: "10.96.0.40:80"})
	f.kubectl(t, f.inside.Cluster, "delete", "resourcequota", "none")
	f.kubectl(t, f.inside.Cluster, "annotate", "service", "lb", "vclusterdns/refused-")
	f.expect(t, "lb", shape{service: "LoadBalancer 10.96.0.41 http:80", endpoints: "10.96.0.41:80"})
}

// An API server that is killed between allocating an address and storing the Service leaves such an IPAddress.
func TestAnAddressThatIsAllocatedToNoServiceIsAskedForAgain(t *testing.T) {
	f := newParallelFixture(t)
	f.apply(t, f.host, service("s", "clusterIP: 10.96.0.42, "+http80))
	f.apply(t, f.inside.Cluster, `{apiVersion: networking.k8s.io/v1, kind: IPAddress, `+
		`spec: {parentRef: {resource: services, namespace: $NS, name: lost}},
  metadata: {name: 10.96.0.42, labels: {ipaddress.kubernetes.io/ip-family: IPv4, ipaddress.kubernetes.io/managed-by: ipallocator.k8s.io}}}`)
	f.configure(t, same("s", "type: ClusterIP"))
	p := f.start(t)
	f.expectEvent(t, "s", "AddressRefused", "already allocated")
	f.expect(t, "s", shape{service: "ClusterIP None http:80", endpoints: "10.96.0.42:80", degraded: "AddressRefused"})

	t.Log("also by the next process")
	lab.Check(t, p.Stop())
	f.kubectl(t, f.inside.Cluster, "delete", "ipaddress", "10.96.0.42")
	f.start(t)
	f.expect(t, "s", shape{service: "ClusterIP 10.96.0.42 http:80", endpoints: "10.96.0.42:80"})
}

func quotaCounted(t *testing.T, c *lab.Cluster, namespace, name string) error {
	quota, err := c.Client.CoreV1().ResourceQuotas(namespace).Get(t.Context(), name, metav1.GetOptions{})
	if err == nil && len(quota.Status.Used) == 0 {
		return errors.New("the quota is not counted yet")
	}
	return err
}
