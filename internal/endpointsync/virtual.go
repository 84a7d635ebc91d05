package endpointsync

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// virtualCache caches the whole vCluster: anything may be in a replica's way, or hold its address.
type virtualCache struct {
	services  *cache.Informer[*corev1.Service]
	endpoints *cache.Informer[*corev1.Endpoints]
	slices    *cache.Informer[*discoveryv1.EndpointSlice]
}

// newVirtualCache tells changed of each name whose objects change, with the ClusterIPs of a Service.
func newVirtualCache(c *kube.Client, changed func(name kubename.Ref, addresses []string)) *virtualCache {
	return &virtualCache{
		services: cache.NewInformer(&kube.Watch[*corev1.Service]{
			Name: "services in the vCluster", Client: c.Core.RESTClient(), Resource: "services",
		}, cache.Handlers[*corev1.Service]{
			Transform: plan.TransformService, Index: plan.Addresses,
			Changed: func(service *corev1.Service) { changed(kubename.Of(service), plan.Addresses(service)) },
		}),
		endpoints: cache.NewInformer(&kube.Watch[*corev1.Endpoints]{
			Name: "endpoints in the vCluster", Client: c.Core.RESTClient(), Resource: "endpoints",
		}, cache.Handlers[*corev1.Endpoints]{
			Transform: plan.TransformEndpoints,
			Changed:   func(endpoints *corev1.Endpoints) { changed(kubename.Of(endpoints), nil) },
		}),
		slices: cache.NewInformer(&kube.Watch[*discoveryv1.EndpointSlice]{
			Name: "endpointslices in the vCluster", Client: c.Discovery.RESTClient(), Resource: "endpointslices",
		}, cache.Handlers[*discoveryv1.EndpointSlice]{
			Transform: plan.TransformSlice,
			Index:     func(slice *discoveryv1.EndpointSlice) []string { return []string{plan.ServiceOf(slice).String()} },
			Changed:   func(slice *discoveryv1.EndpointSlice) { changed(plan.ServiceOf(slice), nil) },
		}),
	}
}

func (v *virtualCache) run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { v.services.Run(ctx) })
	running.Go(func() { v.endpoints.Run(ctx) })
	running.Go(func() { v.slices.Run(ctx) })
	running.Wait()
}

func (v *virtualCache) synced() bool {
	return v.services.Synced() && v.endpoints.Synced() && v.slices.Synced()
}

func (v *virtualCache) objects(name kubename.Ref) plan.Objects {
	return plan.Objects{Service: v.services.Get(name), Endpoints: v.endpoints.Get(name), Slices: v.slices.ByIndex(name.String())}
}

// holder returns a Service of another name that has one of the addresses, or nil.
func (v *virtualCache) holder(name kubename.Ref, addresses []string) *corev1.Service {
	for _, address := range addresses {
		for _, service := range v.services.ByIndex(address) {
			if kubename.Of(service) != name {
				return service
			}
		}
	}
	return nil
}

// hasSeen reports whether the cache has caught up with these writes.
func (v *virtualCache) hasSeen(done []write) bool {
	for _, w := range done {
		var shown bool
		switch w.object.(type) {
		case *corev1.Service:
			shown = hasSeen(v.services, w)
		case *corev1.Endpoints:
			shown = hasSeen(v.endpoints, w)
		case *discoveryv1.EndpointSlice:
			shown = hasSeen(v.slices, w)
		}
		if !shown {
			return false
		}
	}
	return true
}

func hasSeen[T kube.Object](m *cache.Informer[T], w write) bool {
	if !w.deleted {
		return m.HasSeen(w.object.GetResourceVersion())
	}
	var none T
	now := m.Get(kubename.Of(w.object))
	return now == none || now.GetUID() != w.object.GetUID() || now.GetDeletionTimestamp() != nil
}

// await waits for a condition on what is in memory.
func await(ctx context.Context, condition func() bool) error {
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return condition(), nil })
}
