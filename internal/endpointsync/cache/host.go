package cache

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Host caches host namespaces one by one, so that each needs only a Role and fails alone.
type Host struct {
	*side
	// Home is the vCluster's own namespace, which is always watched.
	Home *Scope
	// Chains, if set, is kept up to date with Home.
	Chains *Chains

	vc      vcluster.ID
	running sync.WaitGroup
	mu      sync.RWMutex
	others  map[string]sourceNamespace
}

// sourceNamespace has its slices watched only once they are asked for. Most sources need none, and
// a sidecar may not read them without a rule of its own.
type sourceNamespace struct {
	*Scope
	startSlices func()
	stop        context.CancelFunc
}

// NewHost returns a Host that watches nothing yet. Chains are for publishing, and may be nil.
func NewHost(cluster Cluster, vc vcluster.ID, chains *Chains, mapped func(kubename.Ref) bool, stateChanged func()) *Host {
	h := &Host{
		side:   &side{Cluster: cluster, mapped: mapped, stateChanged: stateChanged},
		Chains: chains, vc: vc, others: map[string]sourceNamespace{},
	}
	h.Home = h.newScope(vc.Namespace, chains)
	if chains != nil {
		h.Home.watchEndpoints(vc.Namespace)
	}
	return h
}

func (h *Host) newScope(namespace string, chains *Chains) *Scope {
	s := &Scope{side: h.side, vcluster: h.vc.Name}
	s.watchServices(namespace, Handlers[*corev1.Service]{
		Whole: func(service *corev1.Service) bool {
			return h.mapped(kubename.Of(service)) || service.Size() <= smallObject
		},
		Changed: func(service *corev1.Service) {
			ref := kubename.Of(service)
			if chains != nil {
				chains.setService(ref, s.Services.Get(ref))
			}
			h.changed(ref, service)
			// A tenant's slice that could belong to this Service may now belong to another.
			for _, slice := range s.Slices.ByIndex(ref.String()) {
				if plan.ClaimOf(slice).ByTenant() {
					h.sliceChanged(slice)
				}
			}
		},
	})
	s.watchSlices(namespace, Handlers[*discoveryv1.EndpointSlice]{
		Whole: func(slice *discoveryv1.EndpointSlice) bool {
			return h.mapped(plan.ServiceOf(slice)) && !plan.ClaimOf(slice).ByTenant() || slice.Size() <= smallObject
		},
		Index: byCandidates,
		Changed: func(slice *discoveryv1.EndpointSlice) {
			if chains != nil {
				ref := kubename.Of(slice)
				chains.setSlice(ref, s.Slices.Get(ref))
			}
			h.sliceChanged(slice)
		},
	})
	return s
}

func (h *Host) sliceChanged(slice *discoveryv1.EndpointSlice) {
	for _, name := range candidates(slice) {
		h.changed(name, nil)
	}
}

// Watch makes the namespaces of these names the ones that are cached besides Home, until ctx ends.
func (h *Host) Watch(ctx context.Context, names sets.Set[kubename.Ref]) {
	h.mu.Lock()
	defer h.mu.Unlock()
	wanted := sets.New[string]()
	for name := range names {
		wanted.Insert(name.Namespace)
	}
	wanted.Delete(h.vc.Namespace)
	for namespace, source := range h.others {
		if !wanted.Has(namespace) {
			source.stop()
			delete(h.others, namespace)
		}
	}
	for namespace := range wanted.Difference(sets.KeySet(h.others)) {
		h.others[namespace] = h.start(ctx, namespace)
	}
}

func (h *Host) start(ctx context.Context, namespace string) sourceNamespace {
	ctx, stop := context.WithCancel(ctx)
	scope := h.newScope(namespace, nil)
	h.running.Go(func() { scope.Services.Run(ctx) })
	startSlices := sync.OnceFunc(func() { h.running.Go(func() { scope.Slices.Run(ctx) }) })
	return sourceNamespace{Scope: scope, startSlices: startSlices, stop: stop}
}

// Wait returns once every watch that Watch started has ended.
func (h *Host) Wait() { h.running.Wait() }

// Settled reports whether each namespace has been listed, or is known to be forbidden.
func (h *Host) Settled() bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, source := range h.others {
		if stateOf(source.Services) == (State{}) {
			return false
		}
	}
	return h.Home.ServicesState() != State{}
}

// Source returns a Service, and its slices if needsSlices wants them of that Service, which may be nil.
// None of them is a stub. Unless the State is synced, they prove nothing.
func (h *Host) Source(ctx context.Context, name kubename.Ref, needsSlices func(*corev1.Service) bool) (plan.Objects, State, error) {
	h.mu.RLock()
	source, watched := h.others[name.Namespace]
	h.mu.RUnlock()
	if name.Namespace == h.vc.Namespace {
		source = sourceNamespace{Scope: h.Home, startSlices: func() {}}
	} else if !watched {
		return plan.Objects{}, State{}, nil
	}

	state := stateOf(source.Services)
	service, err := source.Services.Load(ctx, source.Services.Get(name))
	if err != nil || !state.Synced || !needsSlices(service) {
		return plan.Objects{Service: service}, state, err
	}
	source.startSlices()
	state = stateOf(source.Slices)
	objects := plan.Objects{Service: service, Slices: source.Objects(name).Slices}
	return objects, state, source.LoadSlices(ctx, objects.Slices, func(*discoveryv1.EndpointSlice) bool { return true })
}

// Owner returns the Service that is named after the vCluster, or nil if that is gone or going.
func (h *Host) Owner() *corev1.Service {
	owner := h.Home.Services.Get(kubename.Ref(h.vc))
	if owner == nil || owner.DeletionTimestamp != nil {
		return nil
	}
	return owner
}
