package routes

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vclusterdns/vclusterdns/internal/kube"
)

// selectedNamespaces holds the names of the host namespaces that a selector matches. The API server
// does the matching: to its watch, a namespace that stops matching is deleted.
type selectedNamespaces struct {
	watch *kube.Watch[*corev1.Namespace]
	// changed is told of a namespace that was added or removed.
	changed func(name string)

	mu    sync.RWMutex
	names sets.Set[string]
}

func newSelectedNamespaces(client *kube.Client, selector labels.Selector, changed func(string)) *selectedNamespaces {
	s := &selectedNamespaces{changed: changed, names: sets.New[string]()}
	s.watch = &kube.Watch[*corev1.Namespace]{
		Name: "namespaces", Client: client.Core.RESTClient(), Resource: "namespaces", LabelSelector: selector.String(),
		Store: s, Health: loggedHealth("namespaces"),
	}
	return s
}

func (s *selectedNamespaces) has(name string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.names.Has(name)
}

func (s *selectedNamespaces) Put(namespace *corev1.Namespace) {
	s.mu.Lock()
	known := s.names.Has(namespace.Name)
	s.names.Insert(namespace.Name)
	s.mu.Unlock()
	if !known {
		s.changed(namespace.Name)
	}
}

func (s *selectedNamespaces) Delete(namespace *corev1.Namespace) {
	s.mu.Lock()
	s.names.Delete(namespace.Name)
	s.mu.Unlock()
	s.changed(namespace.Name)
}

func (s *selectedNamespaces) BeginList() (add func(*corev1.Namespace), finish func(string)) {
	listed := sets.New[string]()
	add = func(namespace *corev1.Namespace) { listed.Insert(namespace.Name) }
	return add, func(string) {
		s.mu.Lock()
		changed := s.names.SymmetricDifference(listed)
		s.names = listed
		s.mu.Unlock()
		for name := range changed {
			s.changed(name)
		}
	}
}
