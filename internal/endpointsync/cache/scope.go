package cache

import (
	"context"
	"errors"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Cluster is a connection to an API server.
type Cluster struct {
	// Name is the cluster's in the log and the metrics.
	Name string
	*kube.Client
	Leases coordinationclient.LeasesGetter
	Health *kube.Health
}

// Listener is told of each name whose objects change, with the Service if it was that.
type Listener func(name kubename.Ref, service *corev1.Service)

// side is what the Scopes of one cluster have in common.
type side struct {
	Cluster Cluster
	// mapped reports whether a mapping has a Service name. Its objects are then kept whole, however large.
	mapped func(kubename.Ref) bool
	// stateChanged is called when a resource has been listed, forbidden or allowed again.
	stateChanged func()
	listeners    []Listener
}

// OnChange adds a listener. It must be called before anything runs.
func (s *side) OnChange(listener Listener) { s.listeners = append(s.listeners, listener) }

func (s *side) changed(name kubename.Ref, service *corev1.Service) {
	for _, listener := range s.listeners {
		listener(name, service)
	}
}

// Scope holds the objects of a whole vCluster, or of one host namespace, by Service name.
type Scope struct {
	*side
	vcluster  string // as in plan.Objects
	Services  *Informer[*corev1.Service]
	Slices    *Informer[*discoveryv1.EndpointSlice]
	Endpoints *Informer[*corev1.Endpoints] // nil where they do not matter
}

// NewVirtual caches the whole vCluster, since anything may be in a replica's way or hold its address.
func NewVirtual(c Cluster, mapped func(kubename.Ref) bool, stateChanged func()) *Scope {
	s := &Scope{side: &side{Cluster: c, mapped: mapped, stateChanged: stateChanged}}
	s.watchServices("", Handlers[*corev1.Service]{
		Whole:   func(service *corev1.Service) bool { return s.mapped(kubename.Of(service)) },
		Index:   plan.Addresses,
		Changed: func(service *corev1.Service) { s.changed(kubename.Of(service), service) },
	})
	s.watchSlices("", Handlers[*discoveryv1.EndpointSlice]{
		Whole: func(slice *discoveryv1.EndpointSlice) bool {
			isSelected := slice.Labels[discoveryv1.LabelManagedBy] == vcluster.SliceController
			return plan.MadeBySync(slice) && s.mapped(plan.ServiceOf(slice)) || !isSelected && slice.Size() <= smallObject
		},
		Index:   func(slice *discoveryv1.EndpointSlice) []string { return []string{plan.ServiceOf(slice).String()} },
		Changed: func(slice *discoveryv1.EndpointSlice) { s.changed(plan.ServiceOf(slice), nil) },
	})
	s.watchEndpoints("")
	return s
}

// where ends the name of a watch of a host namespace or, if that is empty, of the vCluster.
func where(namespace string) string {
	if namespace == "" {
		return " in the vCluster"
	}
	return " in the host namespace " + namespace
}

func (s *Scope) watchServices(namespace string, handlers Handlers[*corev1.Service]) {
	handlers.Transform, handlers.Stub = SlimService, stubService
	s.Services = NewInformer(s.Cluster.Health, &kube.Watch[*corev1.Service]{
		Name:   "services" + where(namespace),
		Client: s.Cluster.Core.RESTClient(), Resource: "services", Namespace: namespace, StateChanged: s.stateChanged,
	}, handlers)
}

func (s *Scope) watchSlices(namespace string, handlers Handlers[*discoveryv1.EndpointSlice]) {
	handlers.Transform, handlers.Stub = slimSlice, stubSlice
	s.Slices = NewInformer(s.Cluster.Health, &kube.Watch[*discoveryv1.EndpointSlice]{
		Name:   "endpointslices.discovery.k8s.io" + where(namespace),
		Client: s.Cluster.Discovery.RESTClient(), Resource: "endpointslices", Namespace: namespace, StateChanged: s.stateChanged,
	}, handlers)
}

// watchEndpoints watches all, so that one that is someone else's is seen, and left alone.
func (s *Scope) watchEndpoints(namespace string) {
	s.Endpoints = NewInformer(s.Cluster.Health, &kube.Watch[*corev1.Endpoints]{
		Name:   "endpoints" + where(namespace),
		Client: s.Cluster.Core.RESTClient(), Resource: "endpoints", Namespace: namespace, StateChanged: s.stateChanged,
	}, Handlers[*corev1.Endpoints]{
		Transform: slimEndpoints,
		Stub:      stubEndpoints,
		Whole: func(endpoints *corev1.Endpoints) bool {
			return plan.Written(endpoints) && s.mapped(kubename.Of(endpoints))
		},
		Changed: func(endpoints *corev1.Endpoints) { s.changed(kubename.Of(endpoints), nil) },
	})
}

// Run lists and watches until ctx ends.
func (s *Scope) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, w := range s.watches() {
		running.Go(func() { w.Run(ctx) })
	}
	running.Wait()
}

// Objects returns what the Scope holds under a name. Any of it may be a stub.
func (s *Scope) Objects(name kubename.Ref) plan.Objects {
	objects := plan.Objects{Name: name, VCluster: s.vcluster, Service: s.Services.Get(name), Slices: s.Slices.ByIndex(name.String())}
	if s.vcluster != "" {
		objects.Slices = slices.DeleteFunc(objects.Slices, func(slice *discoveryv1.EndpointSlice) bool { return !s.owns(name, slice) })
	}
	if s.Endpoints != nil {
		objects.Endpoints = s.Endpoints.Get(name)
	}
	return objects
}

// LoadOwn replaces the stubs among those of a name's objects that we may write.
func (s *Scope) LoadOwn(ctx context.Context, objects *plan.Objects) error {
	var serviceErr, endpointsErr error
	objects.Service, serviceErr = s.Services.Load(ctx, objects.Service)
	if objects.Endpoints != nil && plan.Written(objects.Endpoints) {
		objects.Endpoints, endpointsErr = s.Endpoints.Load(ctx, objects.Endpoints)
	}
	return errors.Join(serviceErr, endpointsErr, s.LoadSlices(ctx, objects.Slices, plan.MadeBySync))
}

// LoadSlices replaces the stubs among those slices that needed selects.
func (s *Scope) LoadSlices(ctx context.Context, all []*discoveryv1.EndpointSlice, needed func(*discoveryv1.EndpointSlice) bool) error {
	for i, slice := range all {
		if !needed(slice) {
			continue
		}
		whole, err := s.Slices.Load(ctx, slice)
		if err != nil {
			return err
		}
		all[i] = whole
	}
	return nil
}

// Names returns every Service name that has an object.
func (s *Scope) Names() sets.Set[kubename.Ref] {
	names := sets.New[kubename.Ref]()
	for _, service := range s.Services.List() {
		names.Insert(kubename.Of(service))
	}
	for _, slice := range s.Slices.List() {
		names.Insert(plan.ServiceOf(slice))
	}
	if s.Endpoints != nil {
		for _, endpoints := range s.Endpoints.List() {
			names.Insert(kubename.Of(endpoints))
		}
	}
	return names
}

// Holder returns a virtual Service of another name that has one of the addresses, or nil.
func (s *Scope) Holder(name kubename.Ref, addresses []string) *corev1.Service {
	for _, address := range addresses {
		for _, service := range s.Services.ByIndex(address) {
			if kubename.Of(service) != name {
				return service
			}
		}
	}
	return nil
}

// Shows reports whether the Scope has caught up with the write or the deletion of an object.
func (s *Scope) Shows(object metav1.Object, deleted bool) bool {
	switch object.(type) {
	case *corev1.Service:
		return s.Services.shows(object, deleted)
	case *discoveryv1.EndpointSlice:
		return s.Slices.shows(object, deleted)
	}
	return s.Endpoints.shows(object, deleted)
}

func (i *Informer[T]) shows(object metav1.Object, deleted bool) bool {
	if !deleted {
		return i.HasSeen(object.GetResourceVersion())
	}
	var none T
	now := i.Get(kubename.Of(object))
	return now == none || now.GetUID() != object.GetUID() || now.GetDeletionTimestamp() != nil
}
