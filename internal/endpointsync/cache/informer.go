// Package cache keeps slim, indexed copies of the clusters' objects, which the controllers share.
package cache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// ErrStale means that the cluster has moved on from what a cache shows, or could not be asked.
var ErrStale = errors.New("it changed meanwhile")

// Handlers say what to keep of each object, and whom to tell.
type Handlers[T kube.Object] struct {
	// Transform drops what is not needed from an object as it arrives.
	Transform func(T)
	// Stub, if set, then cuts down each object that Whole does not ask for.
	Stub  func(T)
	Whole func(T) bool
	// Index gives the keys under which ByIndex finds an object. It may be nil.
	Index func(T) []string
	// Changed gets both the old and the new state of an object, once the informer has the new one.
	Changed func(T)
}

func (h Handlers[T]) wantsWhole(object T) bool { return h.Stub == nil || h.Whole(object) }

func (h Handlers[T]) slim(object T) {
	h.Transform(object)
	if !h.wantsWhole(object) {
		h.Stub(object)
	}
}

// Informer is a copy of one resource. Unlike a shared informer, it says when it is forbidden to
// read, and whether it has caught up with a write. The objects that it returns must not be changed.
type Informer[T kube.Object] struct {
	*kube.Watch[T]
	handlers Handlers[T]
	objects  toolscache.Indexer

	// mu is held while objects is written.
	mu      sync.Mutex
	version string
}

const indexName = "index"

// NewInformer gives a watch its store, and a health under that of its server. The informer is empty until it runs.
func NewInformer[T kube.Object](server *kube.Health, watch *kube.Watch[T], handlers Handlers[T]) *Informer[T] {
	indexers := toolscache.Indexers{}
	if handlers.Index != nil {
		indexers[indexName] = func(object any) ([]string, error) { return handlers.Index(object.(T)), nil }
	}
	i := &Informer[T]{Watch: watch, handlers: handlers, objects: toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, indexers)}
	watch.Store, watch.Health = store[T]{i}, &kube.Health{
		Parent:    server,
		Failed:    func(_ string, err error) { slog.Warn("cannot watch "+watch.Name, "error", err) },
		Recovered: func() { slog.Info("watching " + watch.Name + " again") },
	}
	return i
}

func (i *Informer[T]) String() string { return i.Name }

// HasSeen reports whether the informer has seen the write that gave an object this resource version.
func (i *Informer[T]) HasSeen(version string) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	order, err := resourceversion.CompareResourceVersion(i.version, version)
	return err != nil || order >= 0
}

// Get returns an object, which may be a stub, or nil.
func (i *Informer[T]) Get(ref kubename.Ref) T {
	found, _, _ := i.objects.GetByKey(ref.String())
	object, _ := found.(T)
	return object
}

// Load reads a stub's object from the API server. It returns any other object, or nil, as it is.
func (i *Informer[T]) Load(ctx context.Context, object T) (T, error) {
	var none T
	if object == none || object.GetGeneration() != stubGeneration {
		return object, nil
	}
	ref := kubename.Of(object)
	whole, err := i.Read(ctx, ref)
	if err != nil {
		return none, fmt.Errorf("%w: %w", ErrStale, err)
	}
	if whole == none || whole.GetResourceVersion() != object.GetResourceVersion() {
		return none, ErrStale
	}
	i.handlers.Transform(whole)
	i.mu.Lock()
	defer i.mu.Unlock()
	// A mapping that came after the stub may name it.
	if i.Get(ref) == object && i.handlers.wantsWhole(whole) {
		_ = i.objects.Update(whole)
	}
	return whole, nil
}

// ByIndex returns the objects for which Handlers.Index gives key, in no order.
func (i *Informer[T]) ByIndex(key string) []T {
	found, _ := i.objects.ByIndex(indexName, key)
	return typed[T](found)
}

// List returns every object, in no order.
func (i *Informer[T]) List() []T { return typed[T](i.objects.List()) }

func typed[T kube.Object](objects []any) []T {
	all := make([]T, len(objects))
	for i, object := range objects {
		all[i] = object.(T)
	}
	return all
}
