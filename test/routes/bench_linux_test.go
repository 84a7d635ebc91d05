package routes

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/bulk"
	"github.com/vclusterdns/vclusterdns/test/lab/routelab"
)

const (
	serviceCount, aliasCount = 10_000, 500
	routeCount               = 2000
	routesPerAlias           = routeCount / aliasCount
)

// samples is how often something is timed. With -short, only the memory is worth reading.
func samples(count int) int {
	if testing.Short() {
		return count / 20
	}
	return count
}

func benchName(name string, i int) string { return fmt.Sprintf("%s-%d-x-shop-x-dev", name, i) }

func benchMeta(name string, i int) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: "team-a", Name: benchName(name, i),
		Labels: map[string]string{"vcluster.loft.sh/managed-by": "dev", "vcluster.loft.sh/namespace": "shop"},
		Annotations: map[string]string{
			"vcluster.loft.sh/object-name": fmt.Sprint(name, "-", i), "vcluster.loft.sh/object-namespace": "shop",
		},
	}
}

// benchObjects yields the routes, the aliases, and the other Services with a slice of two endpoints each.
func benchObjects(yield func(bulk.Object) bool) {
	yield(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team-a"}})
	for i := range aliasCount {
		spec := corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: fmt.Sprintf("web-%d.shop", i)}
		yield(&corev1.Service{ObjectMeta: benchMeta("alias", i), Spec: spec})
	}
	for i := range routeCount {
		yield(benchIngress("route", i))
	}
	address := func(second byte, i int) string {
		return netip.AddrFrom4([4]byte{10, second, byte(i >> 8), byte(i)}).String()
	}
	for i := range serviceCount - aliasCount {
		yield(&corev1.Service{ObjectMeta: benchMeta("web", i), Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeClusterIP, ClusterIP: address(97, i), ClusterIPs: []string{address(97, i)},
			IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
			Ports:      []corev1.ServicePort{{Name: "http", Port: 80, Protocol: corev1.ProtocolTCP, TargetPort: intstr.FromInt32(8080)}},
		}})
		slice := &discoveryv1.EndpointSlice{ObjectMeta: benchMeta("web", i), AddressType: discoveryv1.AddressTypeIPv4}
		slice.Endpoints = []discoveryv1.Endpoint{{Addresses: []string{address(244, i)}}, {Addresses: []string{address(245, i)}}}
		slice.Labels[discoveryv1.LabelServiceName] = slice.Name
		yield(slice)
	}
}

func benchIngress(name string, i int) *networkingv1.Ingress {
	backend := &networkingv1.IngressServiceBackend{Name: benchName("alias", i%aliasCount)}
	backend.Port.Number = 80
	spec := networkingv1.IngressSpec{DefaultBackend: &networkingv1.IngressBackend{Service: backend}}
	return &networkingv1.Ingress{ObjectMeta: benchMeta(name, i), Spec: spec}
}

// BenchmarkTwoThousandRoutes measures the release binary on a host with 10,000 Services, 500 of them
// aliases with four Ingresses each. A review is timed from the client's side, over TLS. A dry run
// through the API server stands beside its peer, the same request with no label for the webhook to select.
func BenchmarkTwoThousandRoutes(b *testing.B) { benchmarkRoutes(b, crowd{}) }

func benchmarkRoutes(b *testing.B, others crowd) {
	binary, err := lab.ReleaseBinary(b.Context(), "route-webhook")
	lab.Check(b, err)
	for range b.N {
		l := lab.New(b, lab.Options{ServiceRange: lab.LargeRange, NoControllers: true, NoSyncer: true, Audit: true})
		measureRoutes(b, binary, l.Host, others)
	}
	b.ReportMetric(0, "ns/op")
}

func measureRoutes(b *testing.B, binary string, host *lab.Cluster, others crowd) {
	ctx := b.Context()
	store, err := bulk.Open(host)
	lab.Check(b, err)
	defer store.Close()
	host.Kill()
	lab.Check(b, store.Load(ctx, benchObjects))
	lab.Check(b, store.Load(ctx, others.objects))
	lab.Check(b, host.Restart(ctx))
	account, err := install(ctx, host)
	lab.Check(b, err)

	begin := time.Now()
	w, err := routelab.StartWebhook(ctx, binary, account.Kubeconfig)
	lab.Check(b, err)
	defer w.Kill()
	lab.Check(b, w.Serve(ctx, host))
	wantMetric(b, w, routeCount, "route_webhook_routes", "state=rewritten")
	b.ReportMetric(time.Since(begin).Seconds(), "converge-s")
	wantMetric(b, w, float64(routeCount+others.routes), "route_webhook_routes")

	stop := others.churn(b, host)
	defer stop()
	measureReviews(b, host, w)
	measureChanges(b, host, account)
	process, err := procfs.NewProc(w.PID())
	lab.Check(b, err)
	status, err := process.NewStatus()
	lab.Check(b, err)
	b.ReportMetric(float64(status.VmHWM)/(1<<20), "peak-MiB")
}

func measureReviews(b *testing.B, host *lab.Cluster, w *routelab.Webhook) {
	ctx, ingresses := b.Context(), host.Client.NetworkingV1().Ingresses("team-a")
	send := reviewer(b, host, w)
	stored, err := ingresses.Get(ctx, benchName("route", 0), metav1.GetOptions{})
	lab.Check(b, err)
	written := stored.DeepCopy()
	written.Spec = benchIngress("route", 0).Spec
	body := ingressReview(b, written, stored)
	var reviews, admitted, unselected []time.Duration
	dryRun := func(ingress *networkingv1.Ingress, want string) time.Duration {
		begin := time.Now()
		created, err := ingresses.Create(ctx, ingress, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		lab.Check(b, err)
		if got := created.Spec.DefaultBackend.Service.Name; got != want {
			b.Fatalf("a dry run gave the backend %s, want %s", got, want)
		}
		return time.Since(begin)
	}
	for i := range samples(2000) {
		begin := time.Now()
		if len(send(body).Patch) == 0 {
			b.Fatal("a review gave no patch")
		}
		reviews = append(reviews, time.Since(begin))
		ingress := benchIngress("new", i)
		admitted = append(admitted, dryRun(ingress, benchName("web", i%aliasCount)))
		ingress.Labels = nil
		unselected = append(unselected, dryRun(ingress, benchName("alias", i%aliasCount)))
	}
	reportPercentiles(b, "review", reviews)
	reportPercentiles(b, "dry-run", admitted)
	reportPercentiles(b, "peer-dry-run", unselected)
}

// measureChanges times a new target from before its write until a watch has shown all the alias's routes.
func measureChanges(b *testing.B, host *lab.Cluster, account *lab.Account) {
	ctx, ingresses := b.Context(), host.Client.NetworkingV1().Ingresses("team-a")
	list, err := ingresses.List(ctx, metav1.ListOptions{Limit: 1})
	lab.Check(b, err)
	timeout := int64(lab.Patience.Seconds())
	events, err := ingresses.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion, TimeoutSeconds: &timeout})
	lab.Check(b, err)
	defer events.Stop()
	before, err := host.Writes(ctx, account.User)
	lab.Check(b, err)
	services := host.Client.CoreV1().Services("team-a")
	var changes []time.Duration
	for i := range samples(100) {
		begin := time.Now()
		target := fmt.Appendf(nil, `{"spec": {"externalName": "web-%d.shop"}}`, aliasCount+i)
		_, err := services.Patch(ctx, benchName("alias", i), types.MergePatchType, target, metav1.PatchOptions{})
		lab.Check(b, err)
		for range routesPerAlias {
			event := <-events.ResultChan()
			ingress, ok := event.Object.(*networkingv1.Ingress)
			if !ok || ingress.Spec.DefaultBackend.Service.Name != benchName("web", aliasCount+i) {
				b.Fatalf("alias %d changed, and the watch shows %v", i, event)
			}
		}
		changes = append(changes, time.Since(begin))
	}
	reportPercentiles(b, "change", changes)
	after, err := host.Writes(ctx, account.User)
	lab.Check(b, err)
	b.ReportMetric(float64(len(after)-len(before))/float64(len(changes)*routesPerAlias), "writes/affected-route")
}

func reportPercentiles(b *testing.B, name string, times []time.Duration) {
	slices.Sort(times)
	for _, percent := range []int{50, 99} {
		b.ReportMetric(times[(len(times)-1)*percent/100].Seconds()*1000, fmt.Sprintf("%s-p%d-ms", name, percent))
	}
}
