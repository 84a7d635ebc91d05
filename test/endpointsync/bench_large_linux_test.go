package endpointsync_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// BenchmarkLargeAnnotations measures the start beside 400 Services, on each side, with 250 KB of annotations each.
func BenchmarkLargeAnnotations(b *testing.B) {
	measureBeside(b, 400, func(meta metav1.ObjectMeta) runtime.Object {
		meta.Annotations = map[string]string{"note": strings.Repeat("x", 250_000)}
		return &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
	})
}

// BenchmarkLargeObjects does the same beside 150 objects that are large in some other way.
func BenchmarkLargeObjects(b *testing.B) {
	many := func(format string) (names []string) {
		for i := range 12_000 {
			names = append(names, fmt.Sprintf(format, i))
		}
		return names
	}
	for name, large := range map[string]func(metav1.ObjectMeta) runtime.Object{
		"none": nil,
		"owners": func(meta metav1.ObjectMeta) runtime.Object {
			meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: "a/v1", Kind: "A", UID: "a", Name: strings.Repeat("x", 1_000_000)}}
			return &discoveryv1.EndpointSlice{ObjectMeta: meta, AddressType: discoveryv1.AddressTypeIPv4}
		},
		"selector and finalizers": func(meta metav1.ObjectMeta) runtime.Object {
			meta.Finalizers = many("example.com/%d")
			service := &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{}}}
			for _, key := range many("key-%d") {
				service.Spec.Selector[key] = "value"
			}
			return service
		},
		"Endpoints": func(meta metav1.ObjectMeta) runtime.Object {
			meta.Labels = map[string]string{"vcluster.loft.sh/controlled-by": "tenant"}
			endpoints := &corev1.Endpoints{ObjectMeta: meta, Subsets: make([]corev1.EndpointSubset, 1)}
			for _, hostname := range many("%040d") {
				endpoints.Subsets[0].Addresses = append(endpoints.Subsets[0].Addresses, corev1.EndpointAddress{IP: "10.0.0.1", Hostname: hostname})
			}
			return endpoints
		},
	} {
		b.Run(name, func(b *testing.B) { measureBeside(b, 150, large) })
	}
}

// measureBeside gives the peak memory of a start beside some objects, on each side, that no mapping names.
func measureBeside(b *testing.B, count int, large func(metav1.ObjectMeta) runtime.Object) {
	binary, err := lab.ReleaseBinary(b.Context(), "endpoint-sync")
	lab.Check(b, err)
	for range b.N {
		f := fixtureIn(b, lab.New(b, lab.Options{VClusters: []string{lab.ScenarioVCluster}, NoSyncer: true}))
		f.apply(b, f.host, service("s", "clusterIP: None"))
		lab.Check(b, f.inside.EnsureNamespace(b.Context(), f.namespace))
		for i := 0; large != nil && i < count; i++ {
			for _, cluster := range []*lab.Cluster{f.host, f.inside.Cluster} {
				lab.Check(b, create(b.Context(), cluster, f.namespace, large(metav1.ObjectMeta{Name: fmt.Sprint("large-", i)})))
			}
		}
		f.configure(b, same("s"))
		p := f.startBinary(b, binary)
		p.awaitMetric(b, 1, "mappings", "state=ready")
		b.ReportMetric(peakResidentMiB(b, p.PID()), "peak-RSS-MiB")
	}
	b.ReportMetric(0, "ns/op")
}

func create(ctx context.Context, c *lab.Cluster, namespace string, object runtime.Object) (err error) {
	switch object := object.(type) {
	case *corev1.Service:
		_, err = c.Client.CoreV1().Services(namespace).Create(ctx, object, metav1.CreateOptions{})
	case *corev1.Endpoints:
		_, err = c.Client.CoreV1().Endpoints(namespace).Create(ctx, object, metav1.CreateOptions{})
	case *discoveryv1.EndpointSlice:
		_, err = c.Client.DiscoveryV1().EndpointSlices(namespace).Create(ctx, object, metav1.CreateOptions{})
	}
	return err
}

// BenchmarkOneBackendChanges gives the CPU that a change of one backend costs, in a source of one
// slice and in one of fifty. Each slice has 100 backends.
func BenchmarkOneBackendChanges(b *testing.B) {
	binary, err := lab.ReleaseBinary(b.Context(), "endpoint-sync")
	lab.Check(b, err)
	f := fixtureIn(b, lab.New(b, lab.Options{VClusters: []string{lab.ScenarioVCluster}, NoSyncer: true}))
	block := func(source string, number, first int) string {
		addresses := []string{fmt.Sprintf("10.246.%d.%d", number, first)}
		for i := range 99 {
			addresses = append(addresses, fmt.Sprintf("10.245.%d.%d", number, i+1))
		}
		return slice(fmt.Sprint(source, "-", number), source, addresses...)
	}
	for _, size := range []int{1, 50} {
		source := fmt.Sprint("source-", size)
		f.apply(b, f.host, service(source, "clusterIP: None, "+http80))
		for number := range size {
			f.apply(b, f.host, block(source, number, 255))
		}
		f.configure(b, same(source))
		p := f.startBinary(b, binary)
		p.awaitMetric(b, 1, "mappings", "state=ready")
		copies := buffered(b, f.inside.Client.DiscoveryV1().EndpointSlices(f.namespace).Watch, discoveryv1.LabelServiceName+"="+source)
		const changes = 200
		before := cpuSeconds(b, p)
		for i := range changes {
			f.apply(b, f.host, block(source, i%size, i+1))
			for event := range copies {
				if event.Type == watch.Modified {
					break
				}
			}
		}
		b.ReportMetric(1000*(cpuSeconds(b, p)-before)/changes, fmt.Sprintf("CPU-ms-of-%d-backends", 100*size))
		lab.Check(b, p.Stop())
	}
	b.ReportMetric(0, "ns/op")
}

func cpuSeconds(b *testing.B, p process) float64 {
	metrics, err := lab.Scrape(b.Context(), p.addr)
	lab.Check(b, err)
	seconds, _ := metrics.Value("process_cpu_seconds_total")
	return seconds
}
