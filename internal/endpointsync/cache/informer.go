// Package cache keeps slim, indexed copies of a cluster's objects. Unlike a shared informer, an
// Informer says when it is forbidden to read, and whether it has caught up with a write.
package cache

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// denialGrace outlasts the moment in which a starting API server forbids everything.
const denialGrace = 3 * time.Second

// Object is a pointer to an API type.
type Object interface {
	comparable
	runtime.Object
	metav1.Object
}

// Options says what to watch, and whom to tell.
type Options[T Object] struct {
	// Name is for log lines, such as "services in the host namespace prod".
	Name   string
	Source toolscache.ListerWatcherWithContext
	// Transform drops what is not needed from an object as it arrives.
	Transform func(T)
	// Index gives the keys under which ByIndex finds an object. It may be nil.
	Index func(T) []string
	// Changed gets both the old and the new state of an object, once the informer has the new one.
	Changed func(T)
	// StateChanged is called when HasSynced or Forbidden may have changed. It may be nil.
	StateChanged func()
}

// Informer is a copy of one resource. The objects that it returns must not be changed.
type Informer[T Object] struct {
	options Options[T]
	objects toolscache.Indexer

	mu          sync.Mutex
	version     string // empty until the first list
	deniedSince time.Time
	forbidden   bool
	failing     bool
}

const indexName = "index"

// NewInformer returns an informer that is empty until it runs.
func NewInformer[T Object](options Options[T]) *Informer[T] {
	indexers := toolscache.Indexers{}
	if options.Index != nil {
		indexers[indexName] = func(object any) ([]string, error) { return options.Index(object.(T)), nil }
	}
	if options.StateChanged == nil {
		options.StateChanged = func() {}
	}
	return &Informer[T]{options: options, objects: toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, indexers)}
}

// Run lists and watches until ctx ends. An outage leaves the informer as it was.
func (m *Informer[T]) Run(ctx context.Context) {
	var example T
	quiet := logr.Discard() // it would log every retry
	source := &toolscache.ListWatch{ListWithContextFunc: m.list, WatchFuncWithContext: m.watch}
	toolscache.NewReflectorWithOptions(source, example, store[T]{m}, toolscache.ReflectorOptions{
		Name: m.options.Name, TypeDescription: m.options.Name, Logger: &quiet,
		// The default waits up to a minute, which is a long time to point at an old address.
		Backoff: &wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt32, Cap: 4 * time.Second},
	}).RunWithContext(logr.NewContext(ctx, quiet))
}

func (m *Informer[T]) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	if options.ResourceVersion == "0" {
		options.ResourceVersion = "" // a stale list would make a new source look deleted
	}
	list, err := m.options.Source.ListWithContext(ctx, options)
	if err != nil {
		m.report(ctx, err)
	}
	return list, err
}

func (m *Informer[T]) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	events, err := m.options.Source.WatchWithContext(ctx, options)
	// A server that cannot stream a list refuses to, and is then asked for a plain one.
	if err == nil || options.SendInitialEvents == nil {
		m.report(ctx, err)
	}
	return events, err
}

func (m *Informer[T]) report(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	m.mu.Lock()
	wasForbidden, wasFailing := m.forbidden, m.failing
	switch {
	case err == nil:
		m.deniedSince, m.forbidden = time.Time{}, false
	case !apierrors.IsForbidden(err):
		m.deniedSince = time.Time{}
	case m.deniedSince.IsZero():
		m.deniedSince = time.Now()
	case time.Since(m.deniedSince) >= denialGrace:
		m.forbidden = true
	}
	m.failing = err != nil
	changed := m.forbidden != wasForbidden
	m.mu.Unlock()

	if err != nil && (!wasFailing || changed) {
		slog.Warn("cannot watch "+m.options.Name, "error", err)
	} else if err == nil && wasFailing {
		slog.Info("watching " + m.options.Name + " again")
	}
	if changed {
		m.options.StateChanged()
	}
}

// Name is Options.Name.
func (m *Informer[T]) Name() string { return m.options.Name }

// HasSynced reports whether the informer has had a whole list.
func (m *Informer[T]) HasSynced() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.version != ""
}

// Forbidden reports whether the API server keeps refusing to list or to watch.
func (m *Informer[T]) Forbidden() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.forbidden
}

// HasSeen reports whether the informer has seen the write that gave an object this resource version.
func (m *Informer[T]) HasSeen(version string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	order, err := resourceversion.CompareResourceVersion(m.version, version)
	return err != nil || order >= 0
}

// Get returns an object, or nil.
func (m *Informer[T]) Get(ref kubename.Ref) T {
	found, _, _ := m.objects.GetByKey(ref.String())
	object, _ := found.(T)
	return object
}

// ByIndex returns the objects for which Options.Index gives key, in no order.
func (m *Informer[T]) ByIndex(key string) []T {
	found, _ := m.objects.ByIndex(indexName, key)
	return typed[T](found)
}

// List returns every object, in no order.
func (m *Informer[T]) List() []T { return typed[T](m.objects.List()) }

func typed[T Object](objects []any) []T {
	all := make([]T, len(objects))
	for i, object := range objects {
		all[i] = object.(T)
	}
	return all
}
