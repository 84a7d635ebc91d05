package controller

import (
	"slices"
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

// Track makes key depend on the Services that lookUp returns, and on no others. One key must not be
// tracked twice at once.
//
// A Service may change after lookUp has read it and before the key depends on it, and that change
// would not find the key. So lookUp is repeated until it has read only what the key already depended on.
func (d *Dependencies[K]) Track(key K, lookUp func() []kubename.Ref) {
	for changed := true; changed; {
		changed = d.replace(key, lookUp())
	}
}

func (d *Dependencies[K]) replace(key K, services []kubename.Ref) (changed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if slices.Equal(d.services[key], services) {
		return false
	}
	if d.services == nil {
		d.services = map[K][]kubename.Ref{}
		d.keys = map[kubename.Ref]sets.Set[K]{}
	}
	d.forget(key)
	d.services[key] = services
	for _, service := range services {
		if d.keys[service] == nil {
			d.keys[service] = sets.New[K]()
		}
		d.keys[service].Insert(key)
	}
	return true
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
