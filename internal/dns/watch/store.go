package watch

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// A list does not come in the order of writes: an alias can come before its new target, and the
// slice that an endpoint left before the one it joined. So in these stores what adds goes into the
// index at once, and what could take an answer away waits for the end of the list.

type serviceStore struct {
	*Watcher
	namespace string
}

func (s serviceStore) Put(o *corev1.Service) {
	s.Scope().Put(s.index, o)
	s.changed(kubename.Of(o))
}

func (s serviceStore) Delete(o *corev1.Service) {
	s.index.DeleteService(kubename.Of(o))
	s.changed(kubename.Of(o))
}

func (s serviceStore) BeginList() (add func(*corev1.Service), finish func(string)) {
	relist := s.index.BeginRelist(s.namespace)
	var retargeted []*index.Service
	add = func(o *corev1.Service) {
		if service := s.Scope().service(o); retargets(s.index, service) {
			retargeted = append(retargeted, service)
		} else {
			s.index.PutService(service)
		}
	}
	return add, func(string) {
		for _, alias := range retargeted {
			s.index.PutService(alias)
		}
		s.sweep(s.namespace, relist.SweepServices)
	}
}

type sliceStore struct {
	*Watcher
	namespace string
	// heard is when the store last took a change or a list. It is zero before the first list.
	heard time.Time
}

func (s *sliceStore) Put(o *discoveryv1.EndpointSlice) {
	old := s.index.Slice(kubename.Of(o))
	s.Scope().Put(s.index, o)
	s.sliceChanged(o, old)
	s.reportDelay(changeOf(o))
	s.heard = time.Now()
}

func (s *sliceStore) Delete(o *discoveryv1.EndpointSlice) {
	old := s.index.Slice(kubename.Of(o))
	s.index.DeleteSlice(kubename.Of(o))
	s.sliceChanged(o, old)
}

// sliceChanged tells of the Service that a slice's label names, and of its owners before and after.
func (s *sliceStore) sliceChanged(o *discoveryv1.EndpointSlice, old *index.Slice) {
	for _, version := range []*index.Slice{old, s.index.Slice(kubename.Of(o))} {
		if version != nil && version.Service.Name != "" && version.Service != serviceOf(o) {
			s.changed(version.Service)
		}
	}
	s.changed(serviceOf(o))
}

func (s *sliceStore) BeginList() (add func(*discoveryv1.EndpointSlice), finish func(string)) {
	relist := s.index.BeginRelist(s.namespace)
	var shrunk []*index.Slice
	var missed []endpointsChange // those that happened while there was no watch
	add = func(o *discoveryv1.EndpointSlice) {
		if change := changeOf(o); !s.heard.IsZero() && change.at.After(s.heard) {
			missed = append(missed, change)
		}
		switch slice := s.Scope().slice(o); {
		case slice == nil: // left to the sweep
		case losesEndpoints(s.index, slice):
			shrunk = append(shrunk, slice)
		default:
			s.index.PutSlice(slice)
		}
	}
	return add, func(string) {
		for _, slice := range shrunk {
			s.index.PutSlice(slice)
		}
		s.sweep(s.namespace, relist.SweepSlices)
		for _, change := range missed {
			s.reportDelay(change)
		}
		s.heard = time.Now()
	}
}

type namespaceStore struct{ *Watcher }

func (s namespaceStore) Put(o *corev1.Namespace) {
	s.index.PutOwnedNamespace(o.Name, vcluster.NamespaceOwner(o.Labels))
}
func (s namespaceStore) Delete(o *corev1.Namespace) { s.index.DeleteNamespace(o.Name) }

func (s namespaceStore) BeginList() (add func(*corev1.Namespace), finish func(string)) {
	relist := s.index.BeginRelist("")
	return s.Put, func(string) { relist.SweepNamespaces() }
}

func (w *Watcher) changed(service kubename.Ref) {
	if w.options.Changed != nil {
		w.options.Changed(service)
	}
}

// sweep ends the list of a namespace, or of all, and then tells of each Service that was there.
func (w *Watcher) sweep(namespace string, sweep func()) {
	var known []kubename.Ref
	if w.options.Changed != nil {
		for service := range w.index.Services() {
			if namespace == "" || service.Namespace == namespace {
				known = append(known, service.Ref)
			}
		}
	}
	sweep()
	for _, service := range known {
		w.changed(service)
	}
}

// retargets reports whether next is an alias that replaces a Service with another target, or with none.
func retargets(c *index.Index, next *index.Service) bool {
	old := c.Service(next.Ref)
	return old != nil && next.IsAlias() && (old.Target != next.Target || old.Absolute != next.Absolute)
}

// losesEndpoints reports whether a Service has fewer endpoints once next replaces the slice of its name.
func losesEndpoints(c *index.Index, next *index.Slice) bool {
	old := c.Slice(kubename.Ref{Namespace: next.Service.Namespace, Name: next.Name})
	if old == nil || old.Service != next.Service {
		return old != nil
	}
	if !slices.Equal(old.Named(""), next.Named("")) {
		return true
	}
	kept := make(map[index.Endpoint]bool, next.Len())
	for i := range next.Len() {
		kept[next.At(i)] = true
	}
	for i := range old.Len() {
		if !kept[old.At(i)] {
			return true
		}
	}
	return false
}
