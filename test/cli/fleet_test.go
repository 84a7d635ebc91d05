package cli_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/bulk"
)

// fleet is the part of `doctor --all -o json` that is checked.
type fleet struct {
	VClusters []struct {
		Name     string `json:"vcluster"`
		Paused   bool   `json:"paused"`
		Services int    `json:"services"`
	} `json:"vclusters"`
	Findings []finding `json:"findings"`
	Skipped  []string  `json:"skipped"`
}

// requestCounter stands before an API server, and counts the requests for each path. The pages of
// one list count once.
type requestCounter struct {
	kubeconfig string
	mu         sync.Mutex
	counts     map[string]int
}

func countRequests(tb testing.TB, config *rest.Config) *requestCounter {
	tb.Helper()
	target, err := url.Parse(config.Host)
	lab.Check(tb, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(config)
	lab.Check(tb, err)
	c := &requestCounter{kubeconfig: filepath.Join(tb.TempDir(), "kubeconfig"), counts: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("continue") {
			c.mu.Lock()
			c.counts[r.Method+" "+r.URL.Path]++
			c.mu.Unlock()
		}
		proxy.ServeHTTP(w, r)
	}))
	tb.Cleanup(server.Close)
	lab.Check(tb, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "host", Contexts: map[string]*clientcmdapi.Context{"host": {Cluster: "host"}}, Clusters: map[string]*clientcmdapi.Cluster{"host": {Server: server.URL}},
	}, c.kubeconfig))
	return c
}

// expectOneListOfEachKind returns how many there were.
func (c *requestCounter) expectOneListOfEachKind(tb testing.TB) int {
	tb.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	for request, count := range c.counts {
		if count != 1 || !strings.HasPrefix(request, "GET ") || strings.Contains(request, "/namespaces/") {
			tb.Errorf("%d times %s, among %q", count, request, slices.Sorted(maps.Keys(c.counts)))
		}
	}
	if c.counts["GET /api/v1/services"] == 0 {
		tb.Errorf("no list of Services among %v", c.counts)
	}
	return len(c.counts)
}

func TestDoctorChecksEveryVClusterFromTheHostAlone(t *testing.T) {
	plant(t, virtual.Cluster, pod("kube-system/coredns", "labels: {k8s-app: vcluster-kube-dns}"),
		alias("b/typo", "svc-a.a.svc.cluster.locl"))
	plant(t, env.Host, service("other/vc", `labels: {vcluster.loft.sh/service: "true"}`, "ports: [{port: 443}]"),
		foreignAlias("web", "gone.shop.svc"),
		object("apps/v1", "StatefulSet", "other/vc", `labels: {app: vcluster, release: vc}, annotations: {loft.sh/paused: "true"}`,
			"spec: {replicas: 0, selector: {matchLabels: {app: vcluster}}, template: {metadata: {labels: {app: vcluster}}, spec: {containers: [{name: main, image: example.invalid/app}]}}}"))
	counter := countRequests(t, hostOperator.Config)
	ran := shell{kubeconfig: counter.kubeconfig}.vclusterdns(t, "doctor", "--all", "-o", "json").expect(t, 1, `"severity": "error"`)
	counter.expectOneListOfEachKind(t)
	report := decode[fleet](t, ran)
	if len(report.VClusters) != 2 || !report.VClusters[0].Paused || report.VClusters[1].Paused || fmt.Sprint(report.Findings) != "[misspelt-target inside b/typo]" {
		t.Errorf("want other/vc paused, and one finding for the other; got %s", ran)
	}
	for _, scope := range []string{"", ":b/typo", ":vcluster/vcluster"} {
		shell{kubeconfig: hostOperator.Kubeconfig}.vclusterdns(t, "doctor", "--all", "--ignore", "misspelt-target"+scope).expect(t, 0, "paused", "no findings, 1 ignored")
	}
	shell{kubeconfig: hostOperator.Kubeconfig}.vclusterdns(t, "doctor", "--all", "--ignore", "misspelt-target:b/other").expect(t, 1, "[error] misspelt-target")
	shell{kubeconfig: hostOperator.Kubeconfig}.vclusterdns(t, "doctor", "--vcluster", "other/vc", "--virtual-kubeconfig",
		unreachable(t, virtualOperator)).expect(t, 2, "it is paused")
}

const fleetSize, servicesEach = 50, 200

// BenchmarkFiftyVClusters times the release binary's `doctor --all`. A fifth of the Services are
// aliases, and one of those in each vCluster is misspelt.
func BenchmarkFiftyVClusters(b *testing.B) {
	binary, err := lab.ReleaseBinary(b.Context(), "vclusterdns")
	lab.Check(b, err)
	host := lab.New(b, lab.Options{}).Host
	loadFleet(b, host)
	run := func(args ...string) ([]byte, time.Duration) {
		cmd := exec.CommandContext(b.Context(), binary, args...)
		cmd.Env = []string{"HOME=" + b.TempDir()}
		begin := time.Now()
		output, _ := cmd.Output() // findings make it exit with 1, and a failure shows in its output
		return output, time.Since(begin)
	}
	counter := countRequests(b, host.Config)
	run("doctor", "--all", "--kubeconfig", counter.kubeconfig)
	lists := counter.expectOneListOfEachKind(b)

	var total time.Duration
	for b.Loop() {
		output, took := run("doctor", "--all", "-o", "json", "--kubeconfig", host.Kubeconfig)
		var report fleet
		lab.Check(b, json.Unmarshal(output, &report))
		if len(report.VClusters) != fleetSize || report.VClusters[0].Services <= servicesEach || len(report.Findings) != fleetSize || len(report.Skipped) > 0 {
			b.Fatalf("want one finding in each of %d vClusters, got %d vClusters, %v, and skipped %q",
				fleetSize, len(report.VClusters), report.Findings, report.Skipped)
		}
		total += took
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(total.Seconds()/float64(b.N), "doctor-s")
	b.ReportMetric(float64(lists), "lists")
}

func loadFleet(b *testing.B, host *lab.Cluster) {
	store, err := bulk.Open(host)
	lab.Check(b, err)
	defer store.Close()
	var objects []bulk.Object
	for v := range fleetSize {
		namespace := fmt.Sprintf("team-%d", v)
		lab.Check(b, host.EnsureNamespace(b.Context(), namespace))
		lab.Check(b, host.Apply(b.Context(), strings.Join([]string{
			service(namespace+"/dev", `labels: {vcluster.loft.sh/service: "true"}`, "clusterIP: None"),
			object("v1", "ConfigMap", namespace+"/coredns-x-kube-system-x-dev", "",
				fmt.Sprintf("data: {Corefile: %q}", ".:1053 {\n kubernetes cluster.local\n reload\n}\n")),
			object("v1", "Secret", namespace+"/vc-config-dev", "labels: {app: vcluster, release: dev}", `stringData: {config.yaml: "sync: {}"}`),
			object("v1", "Pod", namespace+"/coredns",
				"labels: {k8s-app: vcluster-kube-dns, vcluster.loft.sh/managed-by: dev, vcluster.loft.sh/namespace: kube-system}",
				"spec: {containers: [{name: coredns, image: example.invalid/vcluster-coredns}]}"),
		}, "\n---\n")))
		objects = append(objects, twinObjects(namespace, "kube-system", "kube-dns", fmt.Sprintf("10.97.%d.250", v), "")...)
		for i := range servicesEach {
			var target string
			switch {
			case i == 4:
				target = "sevrice-0.app-0.svc.cluster.local"
			case i%10 == 9:
				target = fmt.Sprintf("api-%d.example.org", i)
			case i%10 == 4:
				target = fmt.Sprintf("service-%d.app-%d.svc.cluster.local", i-1, i/20)
			}
			objects = append(objects, twinObjects(namespace, fmt.Sprintf("app-%d", i/20), fmt.Sprintf("service-%d", i),
				fmt.Sprintf("10.97.%d.%d", v, i), target)...)
		}
	}
	lab.Check(b, store.Load(b.Context(), slices.Values(objects)))
	ctx, cancel := context.WithTimeout(b.Context(), lab.Patience)
	defer cancel()
	_, err = host.Kubectl(ctx, "wait", "pod", "-A", "--all", "--for=condition=Ready", "--timeout", lab.Patience.String())
	lab.Check(b, err)
}

// twinObjects are a twin in the vCluster dev and, unless it has a target, its slice of three endpoints.
func twinObjects(hostNamespace, namespace, name, address, target string) []bulk.Object {
	twin := &corev1.Service{ObjectMeta: metav1.ObjectMeta{
		Namespace: hostNamespace, Name: name + "-x-" + namespace + "-x-dev",
		Labels:      map[string]string{"vcluster.loft.sh/managed-by": "dev", "vcluster.loft.sh/namespace": namespace},
		Annotations: map[string]string{"vcluster.loft.sh/object-name": name, "vcluster.loft.sh/object-namespace": namespace},
	}}
	if target != "" {
		twin.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: target}
		return []bulk.Object{twin}
	}
	twin.Spec = corev1.ServiceSpec{
		Type: corev1.ServiceTypeClusterIP, ClusterIP: address, ClusterIPs: []string{address}, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
		Ports: []corev1.ServicePort{{Name: "http", Protocol: corev1.ProtocolTCP, Port: 80, TargetPort: intstr.FromInt32(8080)}},
	}
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: hostNamespace, Name: twin.Name,
			Labels: map[string]string{discoveryv1.LabelServiceName: twin.Name}},
		AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
	}
	for _, network := range []string{"10.201.", "10.202.", "10.203."} {
		slice.Endpoints = append(slice.Endpoints,
			discoveryv1.Endpoint{Addresses: []string{network + strings.TrimPrefix(address, "10.97.")}})
	}
	return []bulk.Object{twin, slice}
}
