package endpointsync_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// dns starts the plugin inside the vCluster.
func (f *fixture) dns(t *testing.T) *lab.DNSServer {
	t.Helper()
	account, err := f.inside.CoreDNSAccount(t.Context())
	lab.Check(t, err)
	return lab.CoreDNS(t, lab.CoreDNSOptions{
		Kubeconfig: account.Kubeconfig,
		Corefile:   ".:53 {\n vclusterdns cluster.local {\n inside vcluster/vcluster\n }\n}",
	})
}

func (f *fixture) dig(t *testing.T, server *lab.DNSServer, name, qtype, want string) {
	t.Helper()
	lab.Need(t, "dig")
	lab.Eventually(t, func() error {
		reply, err := lab.Dig(t.Context(), server.Addr, f.expand(name+".$NS.svc.cluster.local"), qtype)
		if err != nil {
			return err
		}
		return lab.Expect(reply.Msg, f.expand(want))
	})
}

func TestEachKindOfSource(t *testing.T) {
	f := newFixture(t)
	f.apply(t, f.host,
		service("plain", "clusterIP: 10.96.0.20, selector: {app: web}, "+http80),
		service("node", "type: NodePort, clusterIP: 10.96.0.21, "+http80),
		service("lb", "type: LoadBalancer, clusterIP: 10.96.0.22, selector: {app: web}, "+http80),
		service("lb2", "type: LoadBalancer, clusterIP: 10.96.0.23, externalTrafficPolicy: Local, "+http80),
		service("dual", `ipFamilyPolicy: RequireDualStack, clusterIP: 10.96.0.24, clusterIPs: [10.96.0.24, "fd00:96::24"], `+
			`selector: {app: web}, `+http80),
		service("six", `ipFamilies: [IPv6], clusterIP: "fd00:96::25", `+http80),
		service("ports", "clusterIP: 10.96.0.26, ports: [{name: dns, port: 53, protocol: UDP, targetPort: named}, "+
			"{name: dns-tcp, port: 53, appProtocol: dns}]"),
		service("unnamed", "clusterIP: 10.96.0.27, ports: [{port: 80}]"),
		service("db", "clusterIP: None, selector: {app: db}, "+http80),
		service("manual", "clusterIP: None, "+http80), slice("manual", "manual", "10.244.1.9"),
		service("outside", "type: ExternalName, externalName: www.example.org"),
		service("to-lb", "type: ExternalName, externalName: lb.$NS.svc.cluster.local"),
		service("to-hidden", "type: ExternalName, externalName: hidden.$NS.svc.cluster.local"),
		pod("web-0", "web", "10.244.1.1,fd00:244::1"), pod("db-0", "db", "10.244.1.2"), pod("db-1", "db", "10.244.1.3"),
	)
	lab.Check(t, f.host.SetLoadBalancerIP(t.Context(), f.namespace, "lb", "192.0.2.22"))
	lab.Check(t, f.host.SetLoadBalancerIP(t.Context(), f.namespace, "lb2", "192.0.2.23"))
	lab.Check(t, f.host.SetPodReady(t.Context(), f.namespace, "db-1", false))

	const db = "!db-1=10.244.1.3:8080 db-0=10.244.1.2:8080"
	rows := []struct {
		to, from, options string
		want              shape
	}{
		{"cluster-ip", "plain", "", headlessAt("10.96.0.20")},
		{"node-port", "node", "", headlessAt("10.96.0.21")},
		{"load-balancer", "lb", "", headlessAt("10.96.0.22")},
		{"own-address", "node", "type: ClusterIP", shape{service: "ClusterIP 10.96.0.21 http:80", endpoints: "10.96.0.21:80"}},
		{"own-status", "lb2", "type: LoadBalancer",
			shape{service: "LoadBalancer 10.96.0.23 http:80 lb=192.0.2.23", endpoints: "10.96.0.23:80"}},
		{"backends", "plain", "endpoints: backends", shape{service: "ClusterIP None http:80", endpoints: "10.244.1.1:8080"}},
		{"address-and-backends", "lb", "type: ClusterIP, endpoints: backends",
			shape{service: "ClusterIP 10.96.0.22 http:80", endpoints: "10.244.1.1:8080"}},
		{"dual-stack", "dual", "", shape{service: "ClusterIP None http:80", endpoints: "10.96.0.24:80 [fd00:96::24]:80"}},
		{"dual-stack-address", "dual", "type: ClusterIP, endpoints: backends",
			shape{service: "ClusterIP 10.96.0.24,fd00:96::24 http:80", endpoints: "10.244.1.1:8080 [fd00:244::1]:8080"}},
		{"ipv6-address", "six", "type: ClusterIP", shape{service: "ClusterIP fd00:96::25 http:80", endpoints: "[fd00:96::25]:80"}},
		{"named-and-udp", "ports", "",
			shape{service: "ClusterIP None dns:53/UDP dns-tcp:53", endpoints: "10.96.0.26:53 10.96.0.26:53/UDP"}},
		{"unnamed-port", "unnamed", "", shape{service: "ClusterIP None :80", endpoints: "10.96.0.27:80"}},
		{"headless", "db", "", shape{service: "ClusterIP None http:80", endpoints: db}},
		{"slices-only", "manual", "", shape{service: "ClusterIP None http:80", endpoints: "10.244.1.9:8080"}},
		{"outside-alias", "outside", "", shape{service: "ExternalName www.example.org"}},
		{"inner-alias", "to-lb", "", shape{service: "ExternalName load-balancer.$NS.svc.cluster.local"}},
		{"alias-of-no-replica", "to-hidden", "", absent},
		{"missing", "nothing", "", absent},
		{"no-address-to-give", "db", "type: ClusterIP",
			shape{service: "ClusterIP None http:80", endpoints: db, degraded: "TypeUnavailable"}},
		{"no-status-to-give", "plain", "type: LoadBalancer",
			shape{service: "ClusterIP None http:80", endpoints: "10.96.0.20:80", degraded: "TypeUnavailable"}},
		{strings.Repeat("n", 63), "plain", "", headlessAt("10.96.0.20")},
	}
	var mappings []string
	for _, row := range rows {
		mappings = append(mappings, fmt.Sprintf("from: $NS/%s, to: $NS/%s, %s", row.from, row.to, row.options))
	}
	f.configure(t, mappings...)
	p := f.start(t)
	p.awaitMetric(t, float64(len(rows)-4), "mappings", "state=ready")
	p.awaitMetric(t, 4, "mappings", "state=degraded")
	for _, row := range rows {
		t.Run(row.to, func(t *testing.T) { f.expect(t, row.to, row.want) })
	}
	lab.Check(t, p.metric(t.Context(), 0, "errors_total"))
	contains(t, p.Log(), f.expand("the host has no Service $NS/nothing"), "a host Service that no mapping replicates")

	f.expectEvent(t, "missing", "SourceMissing", "the host has no Service $NS/nothing")

	t.Run("kubectl", func(t *testing.T) {
		contains(t, f.kubectl(t, f.inside.Cluster, "get", "endpoints", "load-balancer"), "10.96.0.22:80")
		contains(t, f.kubectl(t, f.inside.Cluster, "describe", "service", "load-balancer"),
			f.expand("vclusterdns/source: $NS/lb"), "vclusterdns/load-balancer: 192.0.2.22")
		_, events, _ := strings.Cut(f.kubectl(t, f.inside.Cluster, "describe", "service", "no-address-to-give"), "Events:")
		contains(t, events, "Warning", "TypeUnavailable", f.expand("the host's $NS/db is headless"))
	})
	t.Run("dig", func(t *testing.T) {
		server := f.dns(t)
		f.dig(t, server, "load-balancer", "A", "NOERROR 10.96.0.22")
		f.dig(t, server, "dual-stack", "AAAA", "NOERROR fd00:96::24")
		f.dig(t, server, "db-0.headless", "A", "NOERROR 10.244.1.2")
		f.dig(t, server, "inner-alias", "A", "NOERROR load-balancer.$NS.svc.cluster.local. 10.96.0.22")
		f.dig(t, server, "_dns._udp.named-and-udp", "SRV", "NOERROR 53:10-96-0-26.named-and-udp.$NS.svc.cluster.local.")
	})
	t.Run("the namespace is not labelled, and nothing is synced to the host", func(t *testing.T) {
		namespace, err := f.inside.Client.CoreV1().Namespaces().Get(t.Context(), f.namespace, metav1.GetOptions{})
		lab.Check(t, err)
		if len(namespace.Labels) != 1 { // Kubernetes' own
			t.Errorf("labels: %v", namespace.Labels)
		}
		lab.Check(t, f.lab.Settle(t.Context()))
		if twins := f.kubectl(t, f.host, "get", "-n", hostNamespace, "services,endpoints,endpointslices"); strings.Contains(twins,
			"-x-"+f.namespace+"-x-") {
			t.Error(twins)
		}
	})
	t.Run("a restart writes nothing", func(t *testing.T) {
		lab.Check(t, p.Stop())
		before := len(f.writesInside(t.Context(), t))
		p := f.start(t)
		p.awaitMetric(t, float64(len(rows)-4), "mappings", "state=ready")
		p.awaitMetric(t, 4, "mappings", "state=degraded")
		if writes := f.writesInside(t.Context(), t)[before:]; len(writes) > 0 {
			t.Errorf("%+v", writes)
		}
	})
}

func TestLongAHeadlessSourceWith2500Backends(t *testing.T) {
	f := newParallelFixture(t)
	block := func(number, size int) string {
		var addresses []string
		for i := range size {
			addresses = append(addresses, fmt.Sprintf("10.245.%d.%d", number, i+1))
		}
		return slice(fmt.Sprint("big-", number), "big", addresses...)
	}
	objects := []string{service("big", "clusterIP: None, "+http80)}
	for number := range 25 {
		objects = append(objects, block(number, 100))
	}
	f.apply(t, f.host, objects...)
	f.configure(t, same("big"))
	f.start(t).awaitMetric(t, 1, "mappings", "state=ready")

	copied := func() error {
		sources, err := f.host.Client.DiscoveryV1().EndpointSlices(f.namespace).List(t.Context(), metav1.ListOptions{})
		lab.Check(t, err)
		copies, err := f.slicesOf(t.Context(), "big")
		lab.Check(t, err)
		if got, want := listSlices(copies.Items), listSlices(sources.Items); got != want {
			return fmt.Errorf("the replica's %d backends are not the source's %d", len(strings.Fields(got)), len(strings.Fields(want)))
		}
		return nil
	}
	lab.Check(t, copied())
	legacy, err := f.inside.Client.CoreV1().Endpoints(f.namespace).Get(t.Context(), "big", metav1.GetOptions{})
	lab.Check(t, err)
	if n := len(strings.Fields(listLegacy(legacy))); n != 1000 ||
		legacy.Annotations["endpoints.kubernetes.io/over-capacity"] != "truncated" {
		t.Errorf("the Endpoints have %d addresses and the annotations %v", n, legacy.Annotations)
	}

	before := len(f.writesTo(t, "big"))
	f.apply(t, f.host, block(7, 99))
	lab.Eventually(t, copied)
	if writes := f.writesTo(t, "big")[before:]; len(writes) > 2 {
		t.Errorf("one backend less should cost one slice, and at most the Endpoints: %v", writes)
	}
}
