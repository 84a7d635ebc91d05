package endpointsync_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestEachSourceIsPublishedWithEachType(t *testing.T) {
	f := newHostFixture(t, toHostValues)
	f.apply(t, f.inside.Cluster,
		selecting("plain", "web"), selecting("headless", "web", "clusterIP: None"),
		selecting("dual", "web", "ipFamilyPolicy: RequireDualStack"),
		selecting("six", "web", "ipFamilies: [IPv6]"), selecting("node", "web", "type: NodePort", "externalIPs: [192.0.2.9]"),
		service("manual", http80), slice("manual", "manual", "10.244.8.9"), service("portless", "clusterIP: None"),
		service("ports", "selector: {app: dns}, ports: [{name: dns, port: 53, protocol: UDP, targetPort: named}, "+
			"{name: dns-tcp, port: 53, targetPort: 1053}]"),
		strings.Replace(pod("dns-0", "dns", "10.244.8.2"), "image: none",
			"image: none, ports: [{name: named, containerPort: 5353, protocol: UDP}]", 1),
		pod("web-0", "web", "10.244.8.1,fd00:244::81"),
		alias("short", "plain"), alias("chain", "short.$NS.svc.dev.internal"),
		alias("translated", "headless-x-$NS-x-vcluster.vcluster.svc.host.internal"),
		alias("dangling", "nothing.$NS.svc.cluster.local"), alias("outside", "www.example.org"), alias("loop", "loop.$NS.svc"),
		alias("one-pod", "web-0.headless.$NS.svc"),
		alias("to-host", "secret.vcluster.svc.host.internal"), alias("to-api", "kubernetes.default.svc"))
	f.apply(t, f.host, strings.Replace(service("secret", http80), "$NS", hostNamespace, 1))
	lab.Check(t, f.lab.Settle(t.Context()))

	const web = "10.244.8.1:8080"
	var mappings []string
	want := map[string]shape{}
	for _, source := range []struct{ name, addresses, ports, endpoints string }{
		{"plain", "v4", "http:80", web}, {"headless", "v4", "http:80", web}, {"node", "v4", "http:80", web},
		{"dual", "v4,v6", "http:80", web + " [fd00:244::81]:8080"}, {"six", "v6", "http:80", "[fd00:244::81]:8080"},
		{"manual", "v4", "http:80", "10.244.8.9:8080"}, {"ports", "v4", "dns:53/UDP dns-tcp:53", "10.244.8.2:1053 10.244.8.2:5353/UDP"},
		{"short", "v4", "http:80", web}, {"chain", "v4", "http:80", web}, {"translated", "v4", "http:80", web},
	} {
		withNodePorts := strings.ReplaceAll(source.ports, " ", " nodePort ") + " nodePort"
		types := map[string]string{
			"ClusterIP": "ClusterIP " + source.addresses + " " + source.ports, "Headless": "ClusterIP None " + source.ports,
			"NodePort":     "NodePort " + source.addresses + " " + withNodePorts,
			"LoadBalancer": "LoadBalancer " + source.addresses + " " + withNodePorts,
		}
		types["null"] = types["ClusterIP"]
		if source.name == "headless" || source.name == "translated" {
			types["null"] = types["Headless"]
		}
		for kind, service := range types {
			to := source.name + "-" + strings.ToLower(kind)
			if source.name == "manual" || kind == "NodePort" {
				mappings = append(mappings, published(source.name, to, "type: "+kind, "endpoints: backends"))
			} else {
				mappings, service = append(mappings, published(source.name, to, "type: "+kind)), service+" selector"
			}
			want[to] = shape{service: service, endpoints: source.endpoints}
		}
	}
	ready := float64(len(mappings))
	unserved := map[string]string{
		"nothing": "has no Service $NS/nothing", "dangling": "leads to no Service", "outside": "leaves the vCluster", "loop": "loops",
		"one-pod": "ends at one pod", "to-host": "is an alias whose chain", "to-api": "is an alias whose chain",
		"portless": "needs a source with a port",
	}
	for name := range unserved {
		mappings, want[name] = append(mappings, published(name, name, "type: NodePort")), absent
	}
	f.publish(t, mappings...)
	flags := []string{"--to-host", "--host-domain", "Host.Internal.", "--virtual-domain", "dev.internal"}
	p := f.start(t, flags...)
	for to, shape := range want {
		t.Run(to, func(t *testing.T) { f.expectOnHost(t, "$NS-"+to, shape) })
	}
	p.awaitMetric(t, ready, "mappings", "state=ready")
	p.awaitMetric(t, float64(len(unserved)), "mappings", "state=degraded")
	lab.Check(t, p.metric(t.Context(), 0, "errors_total"))
	for name, why := range unserved {
		reason := map[bool]string{false: "SourceMissing", true: "TypeUnavailable"}[name == "portless"]
		f.expectEventIn(t, f.host, hostNamespace, f.namespace+"-"+name, reason, why)
	}
	if copied := f.hostService(t, "$NS-node-nodeport"); len(copied.Spec.ExternalIPs) > 0 || copied.OwnerReferences[0].Name != "vcluster" {
		t.Errorf("want no address of the tenant's choice, and the vCluster as owner: %+v", copied)
	}
	contains(t, f.onHost(t, "get", "endpointslices", "-l", "kubernetes.io/service-name=$NS-plain-nodeport", "-o", "yaml"),
		"nodeName: "+lab.NodeName, f.expand("name: web-0-x-$NS-x-vcluster"))
	contains(t, f.onHost(t, "get", "endpoints", "$NS-plain-nodeport", "-o", "yaml"),
		"nodeName: "+lab.NodeName, f.expand("name: web-0-x-$NS-x-vcluster"))

	p = f.expectQuietRestart(t, p, ready, flags...)
	f.publish(t)
	for to := range want {
		f.expectOnHost(t, "$NS-"+to, absent)
	}
	contains(t, p.Log(), f.expand("delete Service $NS-plain-null"))
}

func TestAPublishedServiceFollowsItsSourceAndItsMapping(t *testing.T) {
	f := newHostFixture(t, toHostValues)
	f.apply(t, f.inside.Cluster, selecting("s", "web"), selecting("other", "other"), pod("web-0", "web", "10.244.9.1"),
		pod("other-0", "other", "10.244.9.2"))
	f.publish(t, published("s", "s"))
	p := f.start(t, "--to-host")
	const web = "10.244.9.1:8080"
	f.expectOnHost(t, "$NS-s", shape{service: "ClusterIP v4 http:80 selector", endpoints: web})

	inside := func(objects ...string) func() { return func() { f.apply(t, f.inside.Cluster, objects...) } }
	again := func(source string) func() {
		return func() {
			f.deleteService(t, f.inside.Cluster, "s")
			f.apply(t, f.inside.Cluster, source)
		}
	}
	mapping := func(options ...string) func() { return func() { f.publish(t, published("s", "s", options...)) } }
	edit := func(patch string) func() { return func() { f.editOnHost(t, "$NS-s", patch) } }
	const balanced, ranges = "LoadBalancer v4 http:80 nodePort lb=192.0.2.9", `loadBalancerSourceRanges":["192.0.2.0/24"]`
	serving := shape{service: balanced + " selector", endpoints: web}
	empty := func(reason string) shape { return shape{service: balanced + " selects-nothing", degraded: reason} }
	last := f.hostService(t, "$NS-s")
	for _, step := range []struct {
		name   string
		change func()
		want   shape
		// spec is a part of the Service's spec, as JSON.
		spec string
	}{
		{"type: NodePort", mapping("type: NodePort"), shape{service: "NodePort v4 http:80 nodePort selector", endpoints: web}, ""},
		{"type: LoadBalancer", mapping("type: LoadBalancer", "externalTrafficPolicy: Local"),
			shape{service: "LoadBalancer v4 http:80 nodePort selector", endpoints: web}, `externalTrafficPolicy":"Local"`},
		{"the cloud gives it an address", func() {
			lab.Check(t, f.host.SetLoadBalancerIP(t.Context(), hostNamespace, f.expand("$NS-s"), "192.0.2.9"))
		}, serving, ""},
		{"the mapping drops a field", mapping("type: LoadBalancer"), serving, `externalTrafficPolicy":"Cluster"`},
		{"an admin limits its clients", edit(`{"spec": {"` + ranges + `}}`), serving, ranges},
		{"another port number", inside(service("s", "selector: {app: web}, ports: [{name: http, port: 81, targetPort: 8080}]")),
			shape{service: strings.Replace(serving.service, ":80", ":81", 1), endpoints: web}, ranges},
		{"a port is renamed", inside(service("s", "selector: {app: web}, ports: [{name: web, port: 81, targetPort: 8080}]")),
			shape{service: strings.Replace(serving.service, "http:80", "web:81", 1), endpoints: web}, ranges},
		{"and renumbered", inside(service("s", "selector: {app: web}, ports: [{name: web, port: 80, targetPort: 8080}]")),
			shape{service: strings.Replace(serving.service, "http", "web", 1), endpoints: web}, ranges},
		{"the source is made again in another family", again(selecting("s", "web", "ipFamilies: [IPv6]")), serving, ranges},
		{"and as a headless one", again(selecting("s", "web", "clusterIP: None")), serving, ranges},
		{"it gets session affinity", again(selecting("s", "web", "sessionAffinity: ClientIP")), serving, `sessionAffinity":"ClientIP"`},
		{"and loses it", inside(selecting("s", "web", "sessionAffinity: None")), serving, `sessionAffinity":"None"`},
		{"the source goes", func() { f.deleteService(t, f.inside.Cluster, "s") }, empty("SourceMissing"), ranges},
		{"it returns as an alias of nothing", inside(alias("s", "later")), empty("SourceMissing"), ""},
		{"the chain is mended", inside(alias("later", "other")), shape{service: serving.service, endpoints: "10.244.9.2:8080"}, ""},
		{"a link leaves the vCluster", inside(alias("later", "www.example.org")), empty("SourceMissing"), ""},
		{"the source has no selector, and an address of the tenant's choice",
			inside(service("s", http80), slice("s", "s", "192.0.2.4")), empty("SelectorMissing"), ranges},
		{"which endpoints: backends publishes", mapping("type: LoadBalancer", "endpoints: backends"),
			shape{service: balanced, endpoints: "192.0.2.4:8080"}, ranges},
		{"and the default withdraws", mapping("type: LoadBalancer"), empty("SelectorMissing"), ranges},
		{"the selector is back", inside(selecting("s", "web")), serving, ranges},
		{"someone edits the selector", edit(`{"spec": {"selector": {"app": "other"}}}`), serving, ranges},
		{"type: Headless", mapping("type: Headless"), shape{service: serving.service, endpoints: web, degraded: "TypeUnavailable"}, ranges},
		{"a class", mapping("type: LoadBalancer", "loadBalancerClass: example.com/internal"),
			shape{service: serving.service, endpoints: web, degraded: "TypeUnavailable"}, ranges},
		{"the mapping has ranges of its own", mapping("type: LoadBalancer", "loadBalancerSourceRanges: [198.51.100.0/24]"),
			serving, `loadBalancerSourceRanges":["198.51.100.0/24"]`},
		{"back to type: NodePort", mapping("type: NodePort"), shape{service: "NodePort v4 http:80 nodePort selector", endpoints: web}, ""},
		{"type: ClusterIP", mapping("type: ClusterIP"), shape{service: "ClusterIP v4 http:80 selector", endpoints: web}, ""},
	} {
		t.Log(step.name)
		step.change()
		lab.Check(t, f.lab.Settle(t.Context()))
		f.expectOnHost(t, "$NS-s", step.want)
		now := f.expectSpec(t, "$NS-s", step.spec)
		before, after := last.Spec.Ports[0].NodePort, now.Spec.Ports[0].NodePort
		if now.UID != last.UID || now.Spec.ClusterIP != last.Spec.ClusterIP || before != 0 && after != 0 && before != after {
			t.Errorf("%s: the object, its address or its node port changed from %v to %v", step.name, last.Spec, now.Spec)
		}
		last = now
	}
	f.expectEventIn(t, f.host, hostNamespace, last.Name, "Recovered", "$NS/s")

	annotated := func(want string) {
		t.Helper()
		lab.Eventually(t, func() error {
			all := f.hostService(t, "$NS-s").Annotations
			if got := fmt.Sprint(all["example.com/a"], "|", all["b"], "|", all["theirs"]); got != want {
				return fmt.Errorf("the annotations are %v, want %s", all, want)
			}
			return nil
		})
	}
	mapping("annotations: {example.com/a: one, b: two}")()
	annotated("one|two|")
	f.onHost(t, "annotate", "--overwrite", "service", "$NS-s", "b=edited", "theirs=kept")
	annotated("one|two|kept")
	p = f.expectQuietRestart(t, p, 1, "--to-host")
	mapping("annotations: {b: three}")()
	annotated("|three|kept")
	lab.Check(t, p.metric(t.Context(), 0, "errors_total"))
}

// expectSpec waits until a host Service's spec, as JSON, has some text.
func (f *fixture) expectSpec(t *testing.T, name, text string) (service *corev1.Service) {
	t.Helper()
	lab.Eventually(t, func() (err error) {
		service, err = f.host.Client.CoreV1().Services(hostNamespace).Get(t.Context(), f.expand(name), metav1.GetOptions{})
		if spec, _ := json.Marshal(service.Spec); err == nil && !strings.Contains(string(spec), text) {
			return fmt.Errorf("the spec %s lacks %s", spec, text)
		}
		return err
	})
	return service
}

func TestALoadBalancerThatIsDeletedComesBackAsItsMappingSays(t *testing.T) {
	f := newHostFixture(t, toHostValues)
	f.apply(t, f.inside.Cluster, selecting("s", "web"))
	f.publish(t, published("s", "s", "type: Headless"))
	f.start(t, "--to-host")
	f.expectOnHost(t, "$NS-s", shape{service: "ClusterIP None http:80 selector"})
	f.publish(t, published("s", "s", "type: LoadBalancer", "loadBalancerSourceRanges: [192.0.2.0/24]", "loadBalancerClass: example.com/a"))
	f.expectEventIn(t, f.host, hostNamespace, f.expand("$NS-s"), "TypeUnavailable", "delete it, and it is made again")

	byName := metav1.ListOptions{FieldSelector: "metadata.name=" + f.expand("$NS-s")}
	versions := newHistory(t, f.host.Client.CoreV1().RESTClient(), "services", hostNamespace, byName)
	for range 2 {
		f.onHost(t, "delete", "service", "$NS-s")
		f.expectOnHost(t, "$NS-s", shape{service: "LoadBalancer v4 http:80 nodePort selector"})
		f.expectSpec(t, "$NS-s", `"loadBalancerClass":"example.com/a"`)
	}
	if versions.ever(t, func(object runtime.Object) bool {
		spec := object.(*corev1.Service).Spec
		return spec.Type == corev1.ServiceTypeLoadBalancer && len(spec.LoadBalancerSourceRanges) == 0
	}) {
		t.Error("it was open to all for a moment")
	}
}

func TestAPublishedAliasEntersAnotherNamespaceOnlyWithAGrant(t *testing.T) {
	f := newHostFixture(t, toHostValues)
	lab.Check(t, f.inside.EnsureNamespace(t.Context(), f.namespace+"-db"))
	elsewhere := func(manifest string) string { return strings.Replace(manifest, "$NS", "$NS-db", 1) }
	f.apply(t, f.inside.Cluster, alias("s", "admin.$NS-db.svc"), elsewhere(selecting("admin", "db")), elsewhere(pod("db-0", "db", "10.244.21.1")))
	lab.Check(t, f.lab.Settle(t.Context()))
	f.publish(t, published("s", "s"))
	f.start(t, "--to-host")
	const command = "-n $NS-db annotate --overwrite service admin vclusterdns/allow-aliases-from=$NS"
	f.expectEventIn(t, f.host, hostNamespace, f.expand("$NS-s"), "GrantMissing", "kubectl "+command)
	f.expectOnHost(t, "$NS-s", absent)

	f.kubectl(t, f.inside.Cluster, strings.Fields(f.expand(command))...)
	f.expectOnHost(t, "$NS-s", shape{service: "ClusterIP v4 http:80 selector", endpoints: "10.244.21.1:8080"})
	f.kubectl(t, f.inside.Cluster, strings.Fields(f.expand(command+"-other"))...)
	f.expectOnHost(t, "$NS-s", shape{service: "ClusterIP v4 http:80 selects-nothing", degraded: "GrantMissing"})
}

func TestWhatIsNotOursOnTheHostIsNeverChanged(t *testing.T) {
	f := newHostFixture(t, toHostValues)
	// A tenant's labels and annotations reach its twins and their slices.
	const forged = `labels: {vclusterdns/vcluster: vcluster, endpointslice.kubernetes.io/managed-by: vclusterdns}, ` +
		`annotations: {vclusterdns/source: $NS/s}, name:`
	f.apply(t, f.inside.Cluster, selecting("s", "web"), pod("web-0", "web", "10.244.10.1"),
		strings.Replace(selecting("forged", "web"), "name:", forged, 1))
	inHome := func(manifest, labels string) string {
		return strings.Replace(strings.Replace(manifest, "namespace: $NS", "namespace: "+hostNamespace, 1), "name:", labels+" name:", 1)
	}
	f.apply(t, f.host, inHome(service("$NS-users", http80), ""),
		inHome(service("$NS-neighbours", "selector: {vcluster.loft.sh/managed-by: other}, "+http80),
			"labels: {vcluster.loft.sh/controlled-by: vcluster},"),
		inHome(service("$NS-other-sync", http80), "labels: {vcluster.loft.sh/controlled-by: vclusterdns, vclusterdns/vcluster: other},"),
		strings.NewReplacer("namespace: $NS", "namespace: "+hostNamespace, "labels: {",
			"labels: {endpointslice.kubernetes.io/managed-by: me, ").
			Replace(slice("$NS-s.vclusterdns-ipv4", "$NS-s", "10.244.10.9")))
	lab.Check(t, f.lab.Settle(t.Context()))
	theirs := []string{"$NS-users", "$NS-neighbours", "$NS-other-sync", "forged-x-$NS-x-vcluster", "vcluster"}
	mappings := []string{published("s", "s", "endpoints: backends")}
	for _, name := range theirs {
		mappings = append(mappings, "from: $NS/s, to: "+name)
	}
	f.publish(t, mappings...)

	t.Log("without the flag, nothing is written")
	p := f.start(t)
	p.awaitLog(t, "toHost stays vCluster's job")
	p.expectProbes(t)
	lab.Check(t, p.Stop())
	if writes := f.hostWrites(t.Context(), t); len(writes) > 0 {
		t.Errorf("%+v", writes)
	}

	p = f.start(t, "--to-host")
	p.awaitMetric(t, float64(len(theirs)), "mappings", "state=blocked")
	p.awaitMetric(t, 1, "mappings", "state=ready")
	f.expectEventIn(t, f.host, hostNamespace, f.expand("$NS-users"), "NameTaken", "is left alone")
	lab.Check(t, p.Stop())

	t.Log("neither a start without the flag, nor a config without the list, removes what we made")
	before := len(f.hostWrites(t.Context(), t))
	f.toHost = nil
	f.configure(t)
	for _, flags := range [][]string{{"--rescue-endpoints"}, {"--to-host"}} {
		p = f.start(t, flags...)
		p.expectProbes(t)
		lab.Check(t, f.lab.Settle(t.Context()))
		lab.Check(t, p.Stop())
	}
	f.release(t)
	if writes := f.hostWrites(t.Context(), t)[before:]; len(writes) > 0 {
		t.Errorf("%+v", writes)
	}

	f.publish(t)
	f.start(t, "--to-host")
	lab.Eventually(t, func() error {
		if left := f.onHost(t, "get", "services,endpointslices", "-l", "vclusterdns/vcluster=vcluster", "-o",
			"name"); strings.Contains(left, f.expand("/$NS-s")) {
			return fmt.Errorf("still there: %s", left)
		}
		return nil
	})
	for _, write := range f.hostWrites(t.Context(), t) {
		if ours := write.Name == f.expand("$NS-s") || strings.HasPrefix(write.Name, f.expand("$NS-s.vclusterdns-ipv4-")); !ours &&
			write.Resource != "events" {
			t.Errorf("this is not ours: %+v", write)
		}
	}
}

// plantPublished makes the Service that vCluster's own toHost would.
func (f *fixture) plantPublished(t *testing.T, source, name string) *corev1.Service {
	t.Helper()
	lab.Check(t, f.lab.Settle(t.Context()))
	twin := f.hostService(t, source+"-x-$NS-x-vcluster")
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: f.expand(name), Labels: map[string]string{"vcluster.loft.sh/controlled-by": "vcluster"},
			OwnerReferences: twin.OwnerReferences},
		Spec: corev1.ServiceSpec{Ports: twin.Spec.Ports, Selector: twin.Spec.Selector},
	}
	if twin.Spec.ClusterIP == corev1.ClusterIPNone {
		service.Spec.ClusterIP = corev1.ClusterIPNone
	}
	service, err := f.host.Client.CoreV1().Services(hostNamespace).Create(t.Context(), service,
		metav1.CreateOptions{FieldManager: "vcluster-syncer"})
	lab.Check(t, err)
	return service
}

func TestLongAPublishedServiceIsTakenOverAndHandedBackThroughAnyKill(t *testing.T) {
	f := newHostFixture(t, toHostValues)
	f.apply(t, f.inside.Cluster, selecting("s", "web"), selecting("db", "web", "clusterIP: None"), pod("web-0", "web", "10.244.11.1"))
	original := f.plantPublished(t, "s", "$NS-s")
	f.plantPublished(t, "db", "$NS-db")
	const web = "10.244.11.1:8080"
	f.expectOnHost(t, "$NS-s", shape{service: "ClusterIP v4 http:80 selector", endpoints: web, theirs: true})
	f.expectOnHost(t, "$NS-db", shape{service: "ClusterIP None http:80 selector", endpoints: web, theirs: true})

	g := &gate{}
	gated := lab.TempFile(t, f.serveBefore(t, f.account.Config, g.handle))
	stumble := func(name string, want shape, flags ...string) {
		t.Helper()
		flags = append(flags, "--to-host", "--host-kubeconfig", gated)
		f.stumble(t, g, func() error { return f.hostHas(t.Context(), name, want) }, flags...)
	}
	f.neverEmptyOnHost(t, "$NS-s", func() {
		const balanced = "LoadBalancer v4 http:80 nodePort"
		f.publish(t, published("s", "s", "type: LoadBalancer", "annotations: {a: b}", "endpoints: backends"))
		stumble("$NS-s", shape{service: balanced, endpoints: web})
		stumble("$NS-s", shape{service: balanced + " selector", endpoints: web, theirs: true}, "--release")
	})
	released := f.hostService(t, "$NS-s")
	if released.UID != original.UID || released.Spec.ClusterIP != original.Spec.ClusterIP ||
		fmt.Sprint(released.Labels, released.Spec.Selector, released.Annotations) != fmt.Sprint(original.Labels,
			original.Spec.Selector, map[string]string{"a": "b"}) {
		t.Errorf("it was\n%v\nand is\n%v", original, released)
	}

	t.Log("a headless one, and a second time")
	f.neverEmptyOnHost(t, "$NS-db", func() {
		f.publish(t, published("s", "s"), published("db", "db"))
		p := f.start(t, "--to-host")
		f.expectOnHost(t, "$NS-db", shape{service: "ClusterIP None http:80 selector", endpoints: web})
		f.expectOnHost(t, "$NS-s", shape{service: "ClusterIP v4 http:80 selector", endpoints: web})
		f.expectEventIn(t, f.host, hostNamespace, f.expand("$NS-db"), "TakenOver", "$NS/db")
		lab.Check(t, p.Stop())
		f.release(t, "--to-host")
		f.expectOnHost(t, "$NS-db", shape{service: "ClusterIP None http:80 selector", endpoints: web, theirs: true})
	})
}

func TestLongAnOutageOfEitherAPIServerLosesNothingOnTheHost(t *testing.T) {
	f := newOutageFixture(t, chartGrant(t, hostNamespace, toHostValues))
	f.willWriteOnHost(t)
	f.apply(t, f.inside.Cluster, selecting("s", "web"), pod("web-0", "web", "10.244.12.1"))
	f.apply(t, f.host, selecting("db", "db"), pod("db-0", "db", "10.244.12.9"))
	f.toHost = []string{published("s", "s", "type: LoadBalancer")}
	f.configure(t, same("db", "routable: true", "endpoints: backends"))
	p := f.start(t, "--to-host")
	want := shape{service: "LoadBalancer v4 http:80 nodePort selector", endpoints: "10.244.12.1:8080"}
	f.expectOnHost(t, "$NS-s", want)
	p.awaitMetric(t, 2, "mappings", "state=ready")

	t.Log("a process that starts while the vCluster is down is not ready, but serves the host")
	p.Kill()
	f.inside.Kill()
	p = f.start(t, "--to-host")
	f.apply(t, f.host, pod("db-1", "db", "10.244.12.8"))
	f.expectOnHost(t, "db-x-$NS-x-vcluster",
		shape{service: "ClusterIP v4 http:80", endpoints: "db-0=10.244.12.9:8080 db-1=10.244.12.8:8080"})
	p.expectNotReady(t)
	lab.Check(t, f.inside.Restart(t.Context()))
	p.expectProbes(t)

	t.Log("the host is down")
	f.host.Kill()
	p.awaitMetric(t, 0, "api_up", "cluster=host")
	p.expectProbes(t)
	lab.Check(t, f.host.Restart(t.Context()))
	f.apply(t, f.inside.Cluster, pod("web-1", "web", "10.244.12.2"))
	want.endpoints += " 10.244.12.2:8080"
	f.expectOnHost(t, "$NS-s", want)
	if writes := f.hostWrites(t.Context(), t); slices.ContainsFunc(writes, func(write lab.Write) bool { return write.Verb == "delete" }) {
		t.Errorf("something was deleted: %+v", writes)
	}
}
