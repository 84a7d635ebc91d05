package endpointsync_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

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

// createTwins makes virtual Services, and on the host what vCluster would for each. It returns the twins' slices.
func (f *fixture) createTwins(b *testing.B) []*discoveryv1.EndpointSlice {
	lab.Check(b, f.inside.EnsureNamespace(b.Context(), "shop"))
	backends := make([]*discoveryv1.EndpointSlice, mappingCount)
	inParallel(b, func(i int) (err error) {
		name := fmt.Sprint("service-", i)
		service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "http", Port: 80}}}}
		if _, err := f.inside.Client.CoreV1().Services("shop").Create(b.Context(), service, metav1.CreateOptions{}); err != nil {
			return err
		}
		service.ObjectMeta = metav1.ObjectMeta{
			Name:        name + "-x-shop-x-vcluster",
			Labels:      map[string]string{"vcluster.loft.sh/managed-by": "vcluster", "vcluster.loft.sh/namespace": "shop"},
			Annotations: map[string]string{"vcluster.loft.sh/object-name": name, "vcluster.loft.sh/object-namespace": "shop"},
		}
		if _, err := f.host.Client.CoreV1().Services(hostNamespace).Create(b.Context(), service, metav1.CreateOptions{}); err != nil {
			return err
		}
		backends[i], err = f.host.Client.DiscoveryV1().EndpointSlices(hostNamespace).Create(b.Context(), &discoveryv1.EndpointSlice{
			ObjectMeta:  metav1.ObjectMeta{Name: service.Name, Labels: map[string]string{discoveryv1.LabelServiceName: service.Name}},
			AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
			Endpoints: []discoveryv1.Endpoint{{Addresses: []string{fmt.Sprintf("10.245.%d.%d", i/250, i%250+1)}}},
		}, metav1.CreateOptions{})
		return err
	})
	return backends
}

func (f *fixture) changeBackends(b *testing.B, backends *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	changed, err := f.host.Client.DiscoveryV1().EndpointSlices(hostNamespace).Patch(b.Context(), backends.Name, types.JSONPatchType,
		[]byte(`[{"op": "replace", "path": "/ports/0/port", "value": 81}]`), metav1.PatchOptions{})
	lab.Check(b, err)
	return changed
}

func awaitPublished(b *testing.B, events <-chan watch.Event, backends ...*discoveryv1.EndpointSlice) {
	missing := map[string]string{}
	for _, slice := range backends {
		missing[strings.TrimSuffix(slice.Name, "-x-shop-x-vcluster")] = listSlices([]discoveryv1.EndpointSlice{*slice})
	}
	for len(missing) > 0 {
		slice, ok := (<-events).Object.(*discoveryv1.EndpointSlice)
		if !ok {
			b.Fatalf("the watch ended with %d sources not published", len(missing))
		}
		if name := slice.Labels[discoveryv1.LabelServiceName]; listSlices([]discoveryv1.EndpointSlice{*slice}) == missing[name] {
			delete(missing, name)
		}
	}
}

// applyPublished and applyBackends are the peer on the host.
func applyPublished(ctx context.Context, client kubernetes.Interface, name string) (*corev1.Service, error) {
	return client.CoreV1().Services(hostNamespace).Apply(ctx, corev1ac.Service(name, hostNamespace).
		WithLabels(map[string]string{"vcluster.loft.sh/controlled-by": "vclusterdns"}).
		WithAnnotations(map[string]string{"vclusterdns/source": "shop/" + name}).
		WithSpec(corev1ac.ServiceSpec().WithPorts(corev1ac.ServicePort().WithName("http").WithPort(80))),
		metav1.ApplyOptions{FieldManager: "peer"})
}

func applyBackends(ctx context.Context, client kubernetes.Interface, owner *corev1.Service, backends *discoveryv1.EndpointSlice) error {
	_, err := client.DiscoveryV1().EndpointSlices(hostNamespace).Apply(ctx,
		discoveryv1ac.EndpointSlice(owner.Name+".vclusterdns-ipv4", hostNamespace).
			WithLabels(owner.Labels).WithLabels(map[string]string{discoveryv1.LabelServiceName: owner.Name,
			discoveryv1.LabelManagedBy: "vclusterdns"}).
			WithOwnerReferences(metav1ac.OwnerReference().WithAPIVersion("v1").WithKind("Service").WithName(owner.Name).WithUID(owner.UID)).
			WithAddressType(discoveryv1.AddressTypeIPv4).WithEndpoints(discoveryv1ac.Endpoint().
			WithAddresses(backends.Endpoints[0].Addresses...)).
			WithPorts(discoveryv1ac.EndpointPort().WithName("http").WithPort(*backends.Ports[0].Port)),
		metav1.ApplyOptions{FieldManager: "peer"})
	return err
}

func applyEndpoints(ctx context.Context, client kubernetes.Interface, owner *corev1.Service, backends *discoveryv1.EndpointSlice) error {
	subset := corev1ac.EndpointSubset().
		WithAddresses(corev1ac.EndpointAddress().WithIP(backends.Endpoints[0].Addresses[0])).
		WithPorts(corev1ac.EndpointPort().WithName("http").WithPort(*backends.Ports[0].Port))
	endpoints := corev1ac.Endpoints(owner.Name, hostNamespace).
		WithLabels(owner.Labels).WithLabels(map[string]string{discoveryv1.LabelSkipMirror: "true"}).WithSubsets(subset)
	_, err := client.CoreV1().Endpoints(hostNamespace).Apply(ctx, endpoints, metav1.ApplyOptions{FieldManager: "peer"})
	return err
}
