package endpointsync

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/mirror"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// virtualView mirrors the whole vCluster: anything may be in a replica's way, or hold its address.
type virtualView struct {
	services  *mirror.Mirror[*corev1.Service]
	endpoints *mirror.Mirror[*corev1.Endpoints]
	slices    *mirror.Mirror[*discoveryv1.EndpointSlice]
}

// newVirtualView tells changed of each name whose objects change, with the ClusterIPs of a Service.
func newVirtualView(c *client, changed func(name kubename.Ref, addresses []string)) *virtualView {
	everywhere := func(getter cache.Getter, resource string) *cache.ListWatch {
		return cache.NewListWatchFromClient(getter, resource, metav1.NamespaceAll, fields.Everything())
	}
	return &virtualView{
		services: mirror.New(mirror.Options[*corev1.Service]{
			Name: "services in the vCluster", Source: everywhere(c.core.RESTClient(), "services"),
			Slim: plan.SlimService, Index: plan.Addresses,
			Changed: func(service *corev1.Service) { changed(kubename.Of(service), plan.Addresses(service)) },
		}),
		endpoints: mirror.New(mirror.Options[*corev1.Endpoints]{
			Name: "endpoints in the vCluster", Source: everywhere(c.core.RESTClient(), "endpoints"),
			Slim:    plan.SlimEndpoints,
			Changed: func(endpoints *corev1.Endpoints) { changed(kubename.Of(endpoints), nil) },
		}),
		slices: mirror.New(mirror.Options[*discoveryv1.EndpointSlice]{
			Name: "endpointslices in the vCluster", Source: everywhere(c.discovery.RESTClient(), "endpointslices"),
			Slim:    plan.SlimSlice,
			Index:   func(slice *discoveryv1.EndpointSlice) []string { return []string{plan.ServiceOf(slice).String()} },
			Changed: func(slice *discoveryv1.EndpointSlice) { changed(plan.ServiceOf(slice), nil) },
		}),
	}
}

func (v *virtualView) run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { v.services.Run(ctx) })
	running.Go(func() { v.endpoints.Run(ctx) })
	running.Go(func() { v.slices.Run(ctx) })
	running.Wait()
}

func (v *virtualView) synced() bool {
	return v.services.Synced() && v.endpoints.Synced() && v.slices.Synced()
}

func (v *virtualView) objects(name kubename.Ref) plan.Objects {
	return plan.Objects{Service: v.services.Get(name), Endpoints: v.endpoints.Get(name), Slices: v.slices.Find(name.String())}
}

// holder returns a Service of another name that has one of the addresses, or nil.
func (v *virtualView) holder(name kubename.Ref, addresses []string) *corev1.Service {
	for _, address := range addresses {
		for _, service := range v.services.Find(address) {
			if kubename.Of(service) != name {
				return service
			}
		}
	}
	return nil
}

// shows reports whether the view has caught up with these writes.
func (v *virtualView) shows(done []write) bool {
	for _, w := range done {
		var shown bool
		switch w.object.(type) {
		case *corev1.Service:
			shown = shows(v.services, w)
		case *corev1.Endpoints:
			shown = shows(v.endpoints, w)
		case *discoveryv1.EndpointSlice:
			shown = shows(v.slices, w)
		}
		if !shown {
			return false
		}
	}
	return true
}

func shows[T mirror.Object](m *mirror.Mirror[T], w write) bool {
	if !w.deleted {
		return m.Reached(w.object.GetResourceVersion())
	}
	var none T
	now := m.Get(kubename.Of(w.object))
	return now == none || now.GetUID() != w.object.GetUID() || now.GetDeletionTimestamp() != nil
}

// await waits for a condition on what is in memory.
func await(ctx context.Context, condition func() bool) error {
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return condition(), nil })
}
