package endpointsync_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	discoveryv1ac "k8s.io/client-go/applyconfigurations/discovery/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const (
	mappingCount = 1000
	changeCount  = 500
	// parallelism is endpoint-sync's number of workers.
	parallelism = 16
)

// BenchmarkThousandMappings measures the release binary, with 1,000 mappings each way that copy endpoints, beside a peer:
// plain client-go, which is told what to write, and so shows what the API servers alone cost. A change
// is a new port on a host Service, or on a twin's slice. It is timed from before that write until
// a watch shows the replica's Endpoints object, or the published Service's slice.
func BenchmarkThousandMappings(b *testing.B) {
	binary, err := lab.ReleaseBinary(b.Context(), "endpoint-sync")
	lab.Check(b, err)
	newLab := func() *lab.Lab {
		return lab.New(b, lab.Options{VClusters: []string{lab.ScenarioVCluster}, NoSyncer: true})
	}
	for range b.N {
		// The peer has clusters of its own, so that neither works beside the other's objects.
		measureThousand(b, binary, newLoad(b, newLab()), newLoad(b, newLab()))
	}
	b.ReportMetric(0, "ns/op")
}

// load is the sources of both directions in one lab, and watches of their copies.
type load struct {
	*fixture
	sources             []*corev1.Service
	backends            []*discoveryv1.EndpointSlice
	replicas, ourSlices <-chan watch.Event
}

func newLoad(b *testing.B, l *lab.Lab) load {
	f := fixtureIn(b, l, chartGrant(b, hostNamespace, toHostValues))
	lab.Check(b, f.inside.EnsureNamespace(b.Context(), f.namespace))
	backends, sources := f.createTwins(b), f.createSources(b)
	return load{f, sources, backends,
		buffered(b, f.inside.Client.CoreV1().Endpoints(f.namespace).Watch, ""),
		buffered(b, f.host.Client.DiscoveryV1().EndpointSlices(hostNamespace).Watch, discoveryv1.LabelManagedBy+"=vclusterdns")}
}

func measureThousand(b *testing.B, binary string, f, peer load) {
	var mappings []string
	for _, source := range f.sources {
		mappings = append(mappings, same(source.Name))
		f.toHost = append(f.toHost, "from: shop/"+source.Name+", to: "+source.Name+", endpoints: backends")
	}
	f.configure(b, mappings...)

	begin := time.Now()
	p := f.startBinary(b, binary, "--to-host")
	awaitCopies(b, f.replicas, f.sources...)
	awaitPublished(b, f.ourSlices, f.backends...)
	b.ReportMetric(time.Since(begin).Seconds(), "converge-s")

	begin = time.Now()
	owners := make([]*corev1.Service, mappingCount)
	var both sync.WaitGroup
	both.Go(func() {
		inParallel(b, func(i int) error { return applyReplica(b.Context(), peer.inside.Client, peer.sources[i]) })
	})
	inParallel(b, func(i int) (err error) {
		owners[i], err = applyPublished(b.Context(), peer.host.Client, peer.sources[i].Name)
		if err != nil {
			return err
		}
		if err := applyBackends(b.Context(), peer.host.Client, owners[i], peer.backends[i]); err != nil {
			return err
		}
		return applyEndpoints(b.Context(), peer.host.Client, owners[i], peer.backends[i])
	})
	both.Wait()
	awaitCopies(b, peer.replicas, peer.sources...)
	awaitPublished(b, peer.ourSlices, peer.backends...)
	b.ReportMetric(time.Since(begin).Seconds(), "peer-converge-s")

	times := map[string][]time.Duration{}
	timed := func(name string, change func()) {
		begin := time.Now()
		change()
		times[name] = append(times[name], time.Since(begin))
	}
	for i := range changeCount {
		timed("change", func() { awaitCopies(b, f.replicas, f.changePort(b, f.sources[i])) })
		timed("peer-change", func() {
			changed := peer.changePort(b, peer.sources[i])
			lab.Check(b, applyReplica(b.Context(), peer.inside.Client, changed))
			awaitCopies(b, peer.replicas, changed)
		})
		timed("to-host-change", func() { awaitPublished(b, f.ourSlices, f.changeBackends(b, f.backends[i])) })
		timed("peer-to-host-change", func() {
			changed := peer.changeBackends(b, peer.backends[i])
			lab.Check(b, applyBackends(b.Context(), peer.host.Client, owners[i], changed))
			awaitPublished(b, peer.ourSlices, changed)
		})
	}
	for name, times := range times {
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2].Seconds()*1000, name+"-p50-ms")
		b.ReportMetric(times[len(times)*99/100].Seconds()*1000, name+"-p99-ms")
	}
	b.ReportMetric(peakResidentMiB(b, p.PID()), "peak-RSS-MiB")

	p.awaitMetric(b, 2*mappingCount, "mappings", "state=ready")
	lab.Check(b, p.metric(b.Context(), (3+3)*mappingCount+(3+2)*changeCount, "writes_total"))
	lab.Check(b, f.has(b.Context(), "service-0", shape{service: "ClusterIP None http:81", endpoints: f.sources[0].Spec.ClusterIP + ":81"}))
	lab.Check(b, f.hostHas(b.Context(), "service-0", shape{service: "ClusterIP v4 http:80", endpoints: "10.245.0.1:81"}))
}

func inParallel(b *testing.B, do func(i int) error) {
	var group errgroup.Group
	group.SetLimit(parallelism)
	for i := range mappingCount {
		group.Go(func() error { return do(i) })
	}
	if err := group.Wait(); err != nil {
		b.Error(err)
	}
}

func (f *fixture) createSources(b *testing.B) []*corev1.Service {
	sources := make([]*corev1.Service, mappingCount)
	inParallel(b, func(i int) (err error) {
		sources[i], err = f.host.Client.CoreV1().Services(f.namespace).Create(b.Context(), &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("service-", i)},
			Spec: corev1.ServiceSpec{Selector: map[string]string{"app": fmt.Sprint(i)},
				Ports: []corev1.ServicePort{{Name: "http", Port: 80}}},
		}, metav1.CreateOptions{})
		return err
	})
	lab.Check(b, f.lab.Settle(b.Context()))
	return sources
}

func (f *fixture) changePort(b *testing.B, source *corev1.Service) *corev1.Service {
	changed, err := f.host.Client.CoreV1().Services(f.namespace).Patch(b.Context(), source.Name, types.JSONPatchType,
		[]byte(`[{"op": "replace", "path": "/spec/ports/0/port", "value": 81}]`), metav1.PatchOptions{})
	lab.Check(b, err)
	return changed
}

// buffered reads a watch ahead: an API server ends one that is not read.
func buffered(b *testing.B, start func(context.Context, metav1.ListOptions) (watch.Interface, error), selector string) <-chan watch.Event {
	ctx, cancel := context.WithTimeout(b.Context(), 15*time.Minute)
	b.Cleanup(cancel)
	watcher, err := start(ctx, metav1.ListOptions{ResourceVersion: "0", LabelSelector: selector})
	lab.Check(b, err)
	events := make(chan watch.Event, 2*mappingCount)
	go func() {
		defer close(events)
		for event := range watcher.ResultChan() {
			events <- event
		}
	}()
	return events
}

func awaitCopies(b *testing.B, events <-chan watch.Event, sources ...*corev1.Service) {
	missing := map[string]string{}
	for _, source := range sources {
		missing[source.Name] = fmt.Sprint(source.Spec.ClusterIP, ":", source.Spec.Ports[0].Port)
	}
	for len(missing) > 0 {
		endpoints, ok := (<-events).Object.(*corev1.Endpoints)
		if !ok {
			b.Fatalf("the watch ended with %d sources not copied", len(missing))
		}
		if listLegacy(endpoints) == missing[endpoints.Name] {
			delete(missing, endpoints.Name)
		}
	}
}

// applyReplica is the peer.
func applyReplica(ctx context.Context, client kubernetes.Interface, source *corev1.Service) error {
	name, namespace, port := source.Name, source.Namespace, source.Spec.Ports[0]
	options := metav1.ApplyOptions{FieldManager: "peer", Force: true}
	label := map[string]string{"vcluster.loft.sh/controlled-by": "vclusterdns"}
	service, err := client.CoreV1().Services(namespace).Apply(ctx, corev1ac.Service(name, namespace).WithLabels(label).
		WithAnnotations(map[string]string{"vclusterdns/source": namespace + "/" + name}).
		WithSpec(corev1ac.ServiceSpec().WithType(corev1.ServiceTypeClusterIP).WithClusterIP("None").WithClusterIPs("None").
			WithPorts(corev1ac.ServicePort().WithName(port.Name).WithPort(port.Port).WithProtocol(port.Protocol).
				WithTargetPort(port.TargetPort))), options)
	if err != nil {
		return err
	}
	_, err = client.DiscoveryV1().EndpointSlices(namespace).Apply(ctx,
		discoveryv1ac.EndpointSlice(name+".vclusterdns-ipv4", namespace).WithLabels(label).
			WithLabels(map[string]string{discoveryv1.LabelServiceName: name, discoveryv1.LabelManagedBy: "vclusterdns"}).
			WithOwnerReferences(metav1ac.OwnerReference().WithAPIVersion("v1").WithKind("Service").WithName(name).WithUID(service.UID)).
			WithAddressType(discoveryv1.AddressTypeIPv4).
			WithEndpoints(discoveryv1ac.Endpoint().WithAddresses(source.Spec.ClusterIP).
				WithConditions(discoveryv1ac.EndpointConditions().WithReady(true).WithServing(true).WithTerminating(false))).
			WithPorts(discoveryv1ac.EndpointPort().WithName(port.Name).WithPort(port.Port).WithProtocol(port.Protocol)), options)
	if err != nil {
		return err
	}
	_, err = client.CoreV1().Endpoints(namespace).Apply(ctx, corev1ac.Endpoints(name, namespace).WithLabels(label).
		WithLabels(map[string]string{discoveryv1.LabelSkipMirror: "true"}).
		WithSubsets(corev1ac.EndpointSubset().WithAddresses(corev1ac.EndpointAddress().WithIP(source.Spec.ClusterIP)).
			WithPorts(corev1ac.EndpointPort().WithName(port.Name).WithPort(port.Port).WithProtocol(port.Protocol))), options)
	return err
}

func peakResidentMiB(b *testing.B, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	lab.Check(b, err)
	kibibytes, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	lab.Check(b, err)
	return kibibytes / 1024
}
