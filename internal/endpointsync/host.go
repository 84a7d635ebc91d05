package endpointsync

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// hostCache caches host namespaces one by one, so that each needs only a Role and fails alone.
type hostCache struct {
	client *kube.Client
	// changed is told of a Service that changed, or, with a nil object, of one whose slices did.
	changed func(kubename.Ref, *corev1.Service)
	// stateChanged is told of a namespace that was listed, forbidden or allowed again.
	stateChanged func(namespace string)

	running    sync.WaitGroup
	mu         sync.RWMutex
	namespaces map[string]*hostNamespace
}

type hostNamespace struct {
	services *cache.Informer[*corev1.Service]
	slices   *cache.Informer[*discoveryv1.EndpointSlice]
	stop     context.CancelFunc
}

// watch makes these the namespaces that are cached, until ctx ends.
func (h *hostCache) watch(ctx context.Context, names []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	next := map[string]*hostNamespace{}
	for _, name := range names {
		if next[name] == nil {
			next[name] = h.namespaces[name]
		}
		if next[name] == nil {
			next[name] = h.start(ctx, name)
		}
	}
	for name, namespace := range h.namespaces {
		if next[name] == nil {
			namespace.stop()
		}
	}
	h.namespaces = next
}

func (h *hostCache) start(ctx context.Context, name string) *hostNamespace {
	ctx, stop := context.WithCancel(ctx)
	stateChanged := func() { h.stateChanged(name) }
	namespace := &hostNamespace{
		stop: stop,
		services: cache.NewInformer(&kube.Watch[*corev1.Service]{
			Name: "services in the host namespace " + name, StateChanged: stateChanged,
			Client: h.client.Core.RESTClient(), Resource: "services", Namespace: name,
		}, cache.Handlers[*corev1.Service]{
			Transform: plan.TransformSource, Index: plan.Addresses,
			Changed: func(service *corev1.Service) { h.changed(kubename.Of(service), service) },
		}),
		slices: cache.NewInformer(&kube.Watch[*discoveryv1.EndpointSlice]{
			Name: "endpointslices.discovery.k8s.io in the host namespace " + name, StateChanged: stateChanged,
			Client: h.client.Discovery.RESTClient(), Resource: "endpointslices", Namespace: name,
		}, cache.Handlers[*discoveryv1.EndpointSlice]{
			Transform: plan.TransformSourceSlice,
			Index: func(slice *discoveryv1.EndpointSlice) []string {
				return []string{slice.Labels[discoveryv1.LabelServiceName]}
			},
			Changed: func(slice *discoveryv1.EndpointSlice) {
				h.changed(kubename.Ref{Namespace: name, Name: slice.Labels[discoveryv1.LabelServiceName]}, nil)
			},
		}),
	}
	h.running.Go(func() { namespace.services.Run(ctx) })
	h.running.Go(func() { namespace.slices.Run(ctx) })
	return namespace
}

// lookup is what is known of a host Service.
type lookup struct {
	plan.Objects
	// known is false while a Service's absence would prove nothing.
	known bool
	// forbidden names what may not be read, if that is why.
	forbidden string
}

func (h *hostCache) read(ref kubename.Ref, needsSlices func(*corev1.Service) bool) lookup {
	h.mu.RLock()
	namespace := h.namespaces[ref.Namespace]
	h.mu.RUnlock()
	switch {
	case namespace == nil:
		return lookup{}
	case namespace.services.Forbidden():
		return lookup{forbidden: namespace.services.Name}
	case !namespace.services.Synced():
		return lookup{}
	}
	service := namespace.services.Get(ref)
	switch {
	case !needsSlices(service):
		return lookup{known: true, Objects: plan.Objects{Service: service}}
	case namespace.slices.Forbidden():
		return lookup{forbidden: namespace.slices.Name}
	case !namespace.slices.Synced():
		return lookup{}
	}
	return lookup{known: true, Objects: plan.Objects{Service: service, Slices: namespace.slices.ByIndex(ref.Name)}}
}

// servicesAt returns the cached Services that have a ClusterIP.
func (h *hostCache) servicesAt(address string) []*corev1.Service {
	h.mu.RLock()
	namespaces := slices.Collect(maps.Values(h.namespaces))
	h.mu.RUnlock()
	var found []*corev1.Service
	for _, namespace := range namespaces {
		found = append(found, namespace.services.ByIndex(address)...)
	}
	return found
}
