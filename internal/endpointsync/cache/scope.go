package cache

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Cluster is a connection to an API server.
type Cluster struct {
	// Name is the cluster's in the log and the metrics.
	Name string
	*kube.Client
	Leases        coordinationclient.LeasesGetter
	Authorization authorizationclient.SelfSubjectAccessReviewsGetter
	Health        *kube.Health
}

// Scope holds the objects of a whole vCluster, or of one host namespace, by Service name.
type Scope struct {
	vcluster  string // as in plan.Objects
	services  *Informer[*corev1.Service]
	slices    *Informer[*discoveryv1.EndpointSlice]
	endpoints *Informer[*corev1.Endpoints] // nil where they do not matter
}

// NewVirtual caches the whole vCluster, since anything may be in a replica's way or hold its address.
// It tells changed of each name whose objects change, with the ClusterIPs of a Service.
func NewVirtual(c Cluster, changed func(name kubename.Ref, addresses []string), stateChanged func()) *Scope {
	return &Scope{
		services: NewInformer(c.Health, &kube.Watch[*corev1.Service]{
			Name:   "services in the vCluster",
			Client: c.Core.RESTClient(), Resource: "services", StateChanged: stateChanged,
		}, Handlers[*corev1.Service]{
			Transform: plan.TransformService, Index: plan.Addresses,
			Changed: func(service *corev1.Service) { changed(kubename.Of(service), plan.Addresses(service)) },
		}),
		slices: NewInformer(c.Health, &kube.Watch[*discoveryv1.EndpointSlice]{
			Name:   "endpointslices in the vCluster",
			Client: c.Discovery.RESTClient(), Resource: "endpointslices", StateChanged: stateChanged,
		}, Handlers[*discoveryv1.EndpointSlice]{
			Transform: plan.TransformSlice, Index: byService,
			Changed: func(slice *discoveryv1.EndpointSlice) { changed(plan.ServiceOf(slice), nil) },
		}),
		endpoints: NewInformer(c.Health, &kube.Watch[*corev1.Endpoints]{
			Name:   "endpoints in the vCluster",
			Client: c.Core.RESTClient(), Resource: "endpoints", StateChanged: stateChanged,
		}, Handlers[*corev1.Endpoints]{
			Transform: plan.TransformEndpoints,
			Changed:   func(endpoints *corev1.Endpoints) { changed(kubename.Of(endpoints), nil) },
		}),
	}
}

func byService(slice *discoveryv1.EndpointSlice) []string {
	return []string{plan.ServiceOf(slice).String()}
}

// watch is what a Scope needs of an informer of any type.
type watch interface {
	Run(context.Context)
	Synced() bool
	Forbidden() bool
	String() string
}

func (s *Scope) watches() []watch {
	if s.endpoints == nil {
		return []watch{s.services, s.slices}
	}
	return []watch{s.services, s.slices, s.endpoints}
}

// Run lists and watches until ctx ends.
func (s *Scope) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, w := range s.watches() {
		running.Go(func() { w.Run(ctx) })
	}
	running.Wait()
}

// State says how far a cache can be trusted.
type State struct {
	// Synced is false while an object's absence would prove nothing.
	Synced bool
	// Forbidden names what may not be read, if that is why.
	Forbidden string
}

func stateOf(watches ...watch) State {
	state := State{Synced: true}
	for _, w := range watches {
		if w.Forbidden() {
			return State{Forbidden: w.String()}
		}
		state.Synced = state.Synced && w.Synced()
	}
	return state
}

// State covers every resource of the Scope. A nil Scope is not synced.
func (s *Scope) State() State {
	if s == nil {
		return State{}
	}
	return stateOf(s.watches()...)
}

// Service returns a Service, or nil.
func (s *Scope) Service(name kubename.Ref) *corev1.Service { return s.services.Get(name) }

// Objects returns what the Scope holds under a name.
func (s *Scope) Objects(name kubename.Ref) plan.Objects {
	objects := plan.Objects{VCluster: s.vcluster, Service: s.services.Get(name), Slices: s.slices.ByIndex(name.String())}
	if s.vcluster != "" {
		objects.Slices = slices.DeleteFunc(objects.Slices, func(slice *discoveryv1.EndpointSlice) bool { return !s.owns(name, slice) })
	}
	if s.endpoints != nil {
		objects.Endpoints = s.endpoints.Get(name)
	}
	return objects
}

// Names returns every Service name that has an object.
func (s *Scope) Names() sets.Set[kubename.Ref] {
	names := sets.New[kubename.Ref]()
	for _, service := range s.services.List() {
		names.Insert(kubename.Of(service))
	}
	for _, slice := range s.slices.List() {
		names.Insert(plan.ServiceOf(slice))
	}
	if s.endpoints != nil {
		for _, endpoints := range s.endpoints.List() {
			names.Insert(kubename.Of(endpoints))
		}
	}
	return names
}

// Holder returns a Service of another name that has one of the addresses, or nil.
func (s *Scope) Holder(name kubename.Ref, addresses []string) *corev1.Service {
	for _, address := range addresses {
		for _, service := range s.services.ByIndex(address) {
			if kubename.Of(service) != name {
				return service
			}
		}
	}
	return nil
}

// Expectation is a write that a cache should come to show.
type Expectation struct {
	// Object is what was written. Only its type, name, UID and version count.
	Object  metav1.Object
	Deleted bool
}

// Satisfied reports whether the Scope has caught up with a write.
func (s *Scope) Satisfied(e Expectation) bool {
	switch e.Object.(type) {
	case *corev1.Service:
		return s.services.satisfied(e)
	case *discoveryv1.EndpointSlice:
		return s.slices.satisfied(e)
	}
	return s.endpoints.satisfied(e)
}

func (i *Informer[T]) satisfied(e Expectation) bool {
	if !e.Deleted {
		return i.HasSeen(e.Object.GetResourceVersion())
	}
	var none T
	now := i.Get(kubename.Of(e.Object))
	return now == none || now.GetUID() != e.Object.GetUID() || now.GetDeletionTimestamp() != nil
}

// Transform slims a Service that a write returned, as the Scope would.
func (s *Scope) Transform(service *corev1.Service) { s.services.handlers.Transform(service) }
