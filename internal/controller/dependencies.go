package controller

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Dependencies records which host Services were looked up for each key, such as the Services along
// an alias's chain, so that a change to one of them finds the keys to sync again. The zero value is
// ready, and it is safe for concurrent use.
type Dependencies[K comparable] struct {
	mu       sync.Mutex
	services map[K][]kubename.Ref
	keys     map[kubename.Ref]sets.Set[K]
}

// Track calls lookUp, and makes key depend on the Services that it returns and on no others.
// Dependents waits for lookUp, so a change is either seen by lookUp or finds the key afterwards.
func (d *Dependencies[K]) Track(key K, lookUp func() []kubename.Ref) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.services == nil {
		d.services = map[K][]kubename.Ref{}
		d.keys = map[kubename.Ref]sets.Set[K]{}
	}
	d.forget(key)
	services := lookUp()
	d.services[key] = services
	for _, service := range services {
		if d.keys[service] == nil {
			d.keys[service] = sets.New[K]()
		}
		d.keys[service].Insert(key)
	}
}

// Dependents returns the keys that depend on a Service, in no order.
func (d *Dependencies[K]) Dependents(service kubename.Ref) []K {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.keys[service].UnsortedList()
}

// Forget undoes Track.
func (d *Dependencies[K]) Forget(key K) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.forget(key)
}

func (d *Dependencies[K]) forget(key K) {
	for _, service := range d.services[key] {
		d.keys[service].Delete(key)
		if d.keys[service].Len() == 0 {
			delete(d.keys, service)
		}
	}
	delete(d.services, key)
}
