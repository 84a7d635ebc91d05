package lab_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// applyService applies default/NAME in the second vCluster, and settles.
func applyService(t *testing.T, name, spec string) {
	t.Helper()
	lab.Check(t, env.VClusters[1].Apply(t.Context(), "kind: Service\napiVersion: v1\nmetadata: {name: "+name+"}\nspec: "+spec))
	lab.Check(t, env.Settle(t.Context()))
}

// bothSides returns default/NAME of the second vCluster and its twin, each nil if it is absent.
func bothSides(t *testing.T, name string) (virtual, twin *corev1.Service) {
	t.Helper()
	get := func(c *lab.Cluster, namespace, name string) *corev1.Service {
		service, err := c.Client.CoreV1().Services(namespace).Get(t.Context(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		lab.Check(t, err)
		return service
	}
	return get(env.VClusters[1].Cluster, "default", name), get(env.Host, "tenants", name+"-x-default-x-two")
}

func TestLongTwinFollowsItsService(t *testing.T) {
	t.Parallel()
	shared.Get(t)
	for _, step := range []struct{ spec, want string }{
		{"{clusterIP: 10.96.50.1, ports: [{port: 80}]}", "ClusterIP 10.96.50.1"},
		{"{type: NodePort, clusterIP: 10.96.50.1, ports: [{port: 80}]}", "NodePort 10.96.50.1"},
		{"{type: LoadBalancer, clusterIP: 10.96.50.1, ports: [{port: 81}]}", "LoadBalancer 10.96.50.1"},
		{"{type: ExternalName, externalName: one.example}", "ExternalName one.example"},
		{"{type: ExternalName, externalName: two.example}", "ExternalName two.example"},
		{"{clusterIP: None}", "ClusterIP None"},
	} {
		applyService(t, "changing", step.spec)
		_, twin := bothSides(t, "changing")
		if got := fmt.Sprint(twin.Spec.Type, " ", twin.Spec.ClusterIP, twin.Spec.ExternalName); got != step.want {
			t.Errorf("after %s the twin is %q, want %q", step.spec, got, step.want)
		}
	}
}

func TestLongDeletingEitherSideDeletesTheOther(t *testing.T) {
	t.Parallel()
	shared.Get(t)
	for name, remove := range map[string]func() error{
		"by-tenant": func() error {
			return env.VClusters[1].Client.CoreV1().Services("default").Delete(t.Context(), "by-tenant", metav1.DeleteOptions{})
		},
		"by-host": func() error {
			return env.Host.Client.CoreV1().Services("tenants").Delete(t.Context(), "by-host-x-default-x-two", metav1.DeleteOptions{})
		},
	} {
		applyService(t, name, "{clusterIP: None}")
		lab.Check(t, remove())
		lab.Check(t, env.Settle(t.Context()))
		if virtual, twin := bothSides(t, name); virtual != nil || twin != nil {
			t.Errorf("%s: left are the Service (%t) and its twin (%t)", name, virtual != nil, twin != nil)
		}
	}
}

func TestLongAddressThatTheHostUsesIsReplaced(t *testing.T) {
	t.Parallel()
	shared.Get(t)
	const billing = "10.96.2.1"
	applyService(t, "clash", "{clusterIP: "+billing+", ports: [{port: 80}]}")
	if virtual, twin := bothSides(t, "clash"); virtual.Spec.ClusterIP == billing || twin.Spec.ClusterIP != virtual.Spec.ClusterIP {
		t.Errorf("got %s and a twin at %s, want one new address", virtual.Spec.ClusterIP, twin.Spec.ClusterIP)
	}
}

func TestLongControlledServiceHasNoTwin(t *testing.T) {
	t.Parallel()
	shared.Get(t)
	lab.Check(t, env.VClusters[1].Apply(t.Context(),
		"kind: Service\napiVersion: v1\nmetadata: {name: replica, labels: {vcluster.loft.sh/controlled-by: someone}}\nspec: {clusterIP: None}"))
	lab.Check(t, env.Settle(t.Context()))
	if virtual, twin := bothSides(t, "replica"); virtual == nil || twin != nil {
		t.Errorf("got the Service (%t) and a twin (%t), want the Service alone", virtual != nil, twin != nil)
	}
}

func TestLongPodReadinessReachesBothSides(t *testing.T) {
	t.Parallel()
	shared.Get(t)
	ctx, v := t.Context(), env.VClusters[1]
	pod := lab.NewPod("default", "db-0", "db", map[string]string{"app": "db"})
	pod.Annotations[lab.PodIPsAnnotation] = "10.244.9.9"
	_, err := v.Client.CoreV1().Pods("default").Create(ctx, pod, metav1.CreateOptions{})
	lab.Check(t, err)
	applyService(t, "db", "{clusterIP: None, selector: {app: db}}")
	expect := func(want ...string) {
		t.Helper()
		lab.Check(t, env.Settle(ctx))
		for service, c := range map[string]*lab.Cluster{"db": v.Cluster, "db-x-default-x-two": env.Host} {
			found, err := c.Client.DiscoveryV1().EndpointSlices("").List(ctx,
				metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service})
			lab.Check(t, err)
			var got []string
			for _, slice := range found.Items {
				for _, endpoint := range slice.Endpoints {
					got = append(got, fmt.Sprint(strings.Join(endpoint.Addresses, ","), " ready=", *endpoint.Conditions.Ready))
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s has %q, want %q", service, got, want)
			}
		}
	}
	expect("10.244.9.9 ready=true")
	lab.Check(t, v.SetPodReady(ctx, "default", "db-0", false))
	expect("10.244.9.9 ready=false")
	lab.Check(t, v.Client.CoreV1().Pods("default").Delete(ctx, "db-0", metav1.DeleteOptions{}))
	expect()
}

func TestLongSliceLabelIsTranslatedOnlyWhenItsCopyIsCreated(t *testing.T) {
	t.Parallel()
	shared.Get(t)
	ctx, v := t.Context(), env.VClusters[1]
	apply := func(name, address string) {
		t.Helper()
		lab.Check(t, v.Apply(ctx, fmt.Sprintf(`apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %s, labels: {kubernetes.io/service-name: manual}}
addressType: IPv4
endpoints: [{addresses: [%s]}]`, name, address)))
	}
	expect := func(name, want string) {
		t.Helper()
		lab.Check(t, env.Settle(ctx))
		slice, err := env.Host.Client.DiscoveryV1().EndpointSlices("tenants").Get(ctx, name+"-x-default-x-two", metav1.GetOptions{})
		lab.Check(t, err)
		if got := slice.Labels[discoveryv1.LabelServiceName] + " " + slice.Endpoints[0].Addresses[0]; got != want {
			t.Errorf("the copy of %s has %q, want %q", name, got, want)
		}
	}
	applyService(t, "manual", "{clusterIP: None}")
	apply("edited", "192.0.2.1")
	apply("untouched", "192.0.2.2")
	expect("edited", "manual-x-default-x-two 192.0.2.1")

	apply("edited", "192.0.2.3")
	expect("edited", "manual-x-default-x-two 192.0.2.3")

	t.Log("the tenant's slice goes with its copy")
	lab.Check(t, env.Host.Client.DiscoveryV1().EndpointSlices("tenants").Delete(ctx, "edited-x-default-x-two", metav1.DeleteOptions{}))
	lab.Check(t, env.Settle(ctx))
	if _, err := v.Client.DiscoveryV1().EndpointSlices("default").Get(ctx, "edited", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("got %v, want that it is gone", err)
	}

	lab.Check(t, v.RestartSyncer(ctx, "default"))
	expect("untouched", "manual 192.0.2.2")

	t.Log("a label that is corrected on the host is carried back")
	const corrected = "manual-x-default-x-two"
	_, err := env.Host.Kubectl(ctx, "-n", "tenants", "label", "--overwrite", "endpointslice", "untouched-x-default-x-two",
		discoveryv1.LabelServiceName+"="+corrected)
	lab.Check(t, err)
	lab.Check(t, env.Settle(ctx))
	original, err := v.Client.DiscoveryV1().EndpointSlices("default").Get(ctx, "untouched", metav1.GetOptions{})
	if err != nil || original.Labels[discoveryv1.LabelServiceName] != corrected {
		t.Errorf("got %v, %v", original, err)
	}
}
