package routes

import (
	"context"
	"fmt"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/bulk"
)

// BenchmarkBesideALargeTenant is BenchmarkTwoThousandRoutes on a host that also has a tenant with
// ROUTESxBACKENDS. That tenant edits its routes and its alias without a pause while the other is measured.
func BenchmarkBesideALargeTenant(b *testing.B) {
	for _, c := range []crowd{{400, 500}, {4000, 500}, {24, 10_000}, {240, 10_000}} {
		b.Run(fmt.Sprintf("%dx%d", c.routes, c.backends), func(b *testing.B) { benchmarkRoutes(b, c) })
	}
}

// crowd is the Ingresses of a tenant in crowdNamespace. No two of their backends have the same name.
type crowd struct{ routes, backends int }

const crowdNamespace = "team-b"

func crowdMeta(name string, i int) metav1.ObjectMeta {
	meta := benchMeta(name, i)
	meta.Namespace = crowdNamespace
	return meta
}

func (c crowd) objects(yield func(bulk.Object) bool) {
	yield(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: crowdNamespace}})
	yield(&corev1.Service{
		ObjectMeta: crowdMeta("r0", 0), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "web"},
	})
	for route := range c.routes {
		paths := make([]networkingv1.HTTPIngressPath, c.backends)
		for i := range paths {
			name := benchName(fmt.Sprint("r", route), i)
			service := &networkingv1.IngressServiceBackend{Name: name, Port: networkingv1.ServiceBackendPort{Number: 80}}
			paths[i] = networkingv1.HTTPIngressPath{
				Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: networkingv1.IngressBackend{Service: service},
			}
		}
		rule := networkingv1.IngressRule{}
		rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: paths}
		spec := networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{rule}}
		yield(&networkingv1.Ingress{ObjectMeta: crowdMeta("route", route), Spec: spec})
	}
}

// churn keeps two edits of routes and one of the alias in flight, until stop is called.
func (c crowd) churn(b *testing.B, host *lab.Cluster) (stop func()) {
	if c.routes == 0 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	repeat := func(edit func(i int) error) {
		running.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				if err := edit(i); err != nil && ctx.Err() == nil {
					b.Error(err)
					return
				}
			}
		})
	}
	for writer := range 2 {
		repeat(func(i int) error {
			name, patch := benchName("route", (2*i+writer)%c.routes), fmt.Appendf(nil, `{"metadata": {"annotations": {"edit": "%d"}}}`, i)
			_, err := host.Client.NetworkingV1().Ingresses(crowdNamespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
			return err
		})
	}
	repeat(func(i int) error {
		name, patch := benchName("r0", 0), fmt.Appendf(nil, `{"spec": {"externalName": "web-%d"}}`, i)
		_, err := host.Client.CoreV1().Services(crowdNamespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
	return func() {
		cancel()
		running.Wait()
	}
}
