package cache

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Host caches host namespaces one by one, so that each needs only a Role and fails alone.
type Host struct {
	Cluster  Cluster
	VCluster vcluster.ID
	// Chains, if set, is kept up to date with the vCluster's namespace, as toHost needs.
	Chains *Chains
	// SlicesOnDemand watches the slices of a source namespace only once Source is asked for some. Without
	// the permission, a watch that nobody needs would be refused every few seconds for ever.
	SlicesOnDemand bool
	// Changed is told of each name whose objects change, with the Service if it was that.
	Changed func(kubename.Ref, *corev1.Service)
	// StateChanged is called when a namespace has been listed, forbidden or allowed again.
	StateChanged func()

	running    sync.WaitGroup
	mu         sync.RWMutex
	namespaces map[string]hostNamespace
}

type hostNamespace struct {
	*Scope
	stop context.CancelFunc
	// watchSlices starts that watch if it is on demand, and is nil otherwise.
	watchSlices func()
}

// NewHost returns a Host that watches no namespace yet, and tells nobody of changes.
func NewHost(cluster Cluster, vc vcluster.ID) *Host {
	return &Host{Cluster: cluster, VCluster: vc, Changed: func(kubename.Ref, *corev1.Service) {}, StateChanged: func() {}}
}

// Watch makes these the namespaces that are cached, until ctx ends.
func (h *Host) Watch(ctx context.Context, names []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	next := map[string]hostNamespace{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		namespace, started := h.namespaces[name]
		if !started {
			namespace = h.start(ctx, name)
		}
		next[name] = namespace
		delete(h.namespaces, name)
	}
	for _, unwanted := range h.namespaces {
		unwanted.stop()
	}
	h.namespaces = next
}

func (h *Host) start(ctx context.Context, name string) hostNamespace {
	ctx, stop := context.WithCancel(ctx)
	scope := h.newScope(name)
	if !h.SlicesOnDemand || name == h.VCluster.Namespace {
		h.running.Go(func() { scope.Run(ctx) })
		return hostNamespace{Scope: scope, stop: stop}
	}
	h.running.Go(func() { scope.services.Run(ctx) })
	return hostNamespace{Scope: scope, stop: stop, watchSlices: sync.OnceFunc(func() {
		h.running.Go(func() { scope.slices.Run(ctx) })
	})}
}

// Wait returns once every watch has ended.
func (h *Host) Wait() { h.running.Wait() }

func (h *Host) newScope(namespace string) *Scope {
	c, s := h.Cluster, &Scope{vcluster: h.VCluster.Name}
	where := " in the host namespace " + namespace
	publishes := h.Chains != nil && namespace == h.VCluster.Namespace

	serviceChanged := func(service *corev1.Service) {
		ref := kubename.Of(service)
		if publishes {
			h.Chains.setService(ref, s.services.Get(ref))
		}
		h.Changed(ref, service)
		// A tenant's slice that could belong to this Service may now belong to another.
		for _, slice := range s.slices.ByIndex(ref.String()) {
			for _, other := range candidates(slice) {
				if other != ref {
					h.Changed(other, nil)
				}
			}
		}
	}
	s.services = NewInformer(c.Health, &kube.Watch[*corev1.Service]{
		Name:   "services" + where,
		Client: c.Core.RESTClient(), Resource: "services", Namespace: namespace, StateChanged: h.StateChanged,
	}, Handlers[*corev1.Service]{Transform: plan.TransformHostService, Index: plan.Addresses, Changed: serviceChanged})

	sliceChanged := func(slice *discoveryv1.EndpointSlice) {
		if publishes {
			ref := kubename.Of(slice)
			h.Chains.setSlice(ref, s.slices.Get(ref))
		}
		for _, name := range candidates(slice) {
			h.Changed(name, nil)
		}
	}
	s.slices = NewInformer(c.Health, &kube.Watch[*discoveryv1.EndpointSlice]{
		Name:   "endpointslices.discovery.k8s.io" + where,
		Client: c.Discovery.RESTClient(), Resource: "endpointslices", Namespace: namespace, StateChanged: h.StateChanged,
	}, Handlers[*discoveryv1.EndpointSlice]{Transform: plan.TransformHostSlice, Index: byCandidates, Changed: sliceChanged})

	if publishes {
		// All are watched, so that one that is someone else's is seen, and left alone.
		s.endpoints = NewInformer(c.Health, &kube.Watch[*corev1.Endpoints]{
			Name:   "endpoints" + where,
			Client: c.Core.RESTClient(), Resource: "endpoints", Namespace: namespace, StateChanged: h.StateChanged,
		}, Handlers[*corev1.Endpoints]{
			Transform: plan.TransformEndpoints,
			Changed:   func(endpoints *corev1.Endpoints) { h.Changed(kubename.Of(endpoints), nil) },
		})
	}
	return s
}

// Namespace returns nil for one that is not watched.
func (h *Host) Namespace(name string) *Scope { return h.namespace(name).Scope }

func (h *Host) namespace(name string) hostNamespace {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.namespaces[name]
}

// Home is the vCluster's own namespace, or nil if that is not watched.
func (h *Host) Home() *Scope { return h.Namespace(h.VCluster.Namespace) }

func (h *Host) all() []hostNamespace {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.Collect(maps.Values(h.namespaces))
}

// Settled reports whether each namespace has been listed, or is known to be forbidden.
func (h *Host) Settled() bool {
	return !slices.ContainsFunc(h.all(), func(namespace hostNamespace) bool {
		if namespace.watchSlices != nil {
			return stateOf(namespace.services) == State{}
		}
		return namespace.State() == State{}
	})
}

// Source returns a Service, and its slices if needsSlices wants them of that Service, which may be nil.
func (h *Host) Source(ref kubename.Ref, needsSlices func(*corev1.Service) bool) (plan.Objects, State) {
	s := h.namespace(ref.Namespace)
	if s.Scope == nil {
		return plan.Objects{}, State{}
	}
	state := stateOf(s.services)
	service := s.services.Get(ref)
	if !state.Synced || !needsSlices(service) {
		return plan.Objects{Service: service}, state
	}
	if s.watchSlices != nil {
		s.watchSlices()
	}
	state = stateOf(s.slices)
	return s.Objects(ref), state
}

// ServicesAt returns the cached Services that have a ClusterIP.
func (h *Host) ServicesAt(address string) []*corev1.Service {
	var found []*corev1.Service
	for _, namespace := range h.all() {
		found = append(found, namespace.services.ByIndex(address)...)
	}
	return found
}
