package kube

import (
	"context"
	"errors"
	"math"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// denialGrace outlasts the moment in which a starting API server forbids everything.
const denialGrace = 3 * time.Second

// Backoff paces the retries of a request. client-go's default waits up to a minute, which is a
// long time to point at an old address.
func Backoff() wait.Backoff {
	return wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 1, Steps: math.MaxInt32, Cap: 3 * time.Second}
}

// Object is a pointer to an API type.
type Object interface {
	comparable
	runtime.Object
	metav1.Object
}

// Store takes whole objects one at a time, from one goroutine, and keeps what it needs of each.
type Store[T Object] interface {
	Put(T)
	Delete(T)
	// BeginList starts a list of all that exists. One that breaks off is never finished.
	BeginList() List[T]
}

// List is one attempt to list a resource.
type List[T Object] interface {
	Add(T)
	// Finish says that what was not added is gone, as of a resource version.
	Finish(version string)
}

// Watch keeps a Store up to date with one resource. Unlike an informer it never holds a whole list.
type Watch[T Object] struct {
	// Name is for messages, as in "services in namespace prod".
	Name string
	// Client is the RESTClient of the resource's API group.
	Client   rest.Interface
	Resource string
	// Namespace and LabelSelector are empty for all.
	Namespace, LabelSelector string
	Store                    Store[T]
	Health                   *Health
	// New returns an empty object. It is needed only if T is an interface.
	New func() T
	// StateChanged, if set, is called after each list, and when Denied or Forbidden changes.
	StateChanged func()

	synced, listing, denied, forbidden atomic.Bool
	deniedSince                        time.Time
}

// Synced reports whether the store has had a whole list.
func (w *Watch[T]) Synced() bool { return w.synced.Load() }

// Listing reports whether a list is in progress, so that the store may be behind.
func (w *Watch[T]) Listing() bool { return w.listing.Load() }

// Denied reports whether the last list or watch was refused for want of permission.
func (w *Watch[T]) Denied() bool { return w.denied.Load() }

// Forbidden reports whether the API server keeps refusing to list or to watch.
func (w *Watch[T]) Forbidden() bool { return w.forbidden.Load() }

// Run lists and watches until ctx ends. An outage leaves the store as it was. client-go's
// Reflector decides when to retry, resume and list again.
func (w *Watch[T]) Run(ctx context.Context) {
	quiet := logr.Discard() // it would log every retry
	store := reflectorStore[T]{w}
	lists := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{ListWithContextFunc: w.list, WatchFuncWithContext: w.watch}, store)
	cache.NewReflectorWithOptions(lists, nil, store, cache.ReflectorOptions{Name: w.Name, Logger: &quiet, Backoff: new(Backoff())}).
		RunWithContext(logr.NewContext(ctx, quiet))
}

func (w *Watch[T]) request(options metav1.ListOptions) *rest.Request {
	options.LabelSelector = w.LabelSelector
	return w.Client.Get().NamespaceIfScoped(w.Namespace, w.Namespace != "").Resource(w.Resource).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// list fills the store itself, and gives the Reflector, which would gather it all, only the version.
func (w *Watch[T]) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	w.listing.Store(true)
	version, err := w.Relist(ctx)
	w.listing.Store(false)
	if err != nil {
		w.report(ctx, "list", err)
		return nil, err
	}
	// A problem is over only when the watch works too.
	w.Health.touch()
	w.synced.Store(true)
	w.stateChanged()
	return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}, nil
}

func (w *Watch[T]) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	var replied atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotFirstResponseByte: func() { replied.Store(true) }})
	events, err := w.request(options).MaxRetries(0).Watch(traced)
	// client-go hides a time-out or a dropped connection behind a watch that has already ended.
	if err == nil && !replied.Load() {
		w.report(ctx, "watch", errors.New("the connection timed out or was closed"))
	} else {
		w.report(ctx, "watch", err)
	}
	return events, err
}

func (w *Watch[T]) report(ctx context.Context, verb string, err error) {
	w.Health.report(ctx, verb, w.Name, err)
	denied, forbidden := apierrors.IsForbidden(err), err != nil && w.Forbidden()
	switch {
	case !denied:
		w.deniedSince = time.Time{}
	case w.deniedSince.IsZero():
		w.deniedSince = time.Now()
	case time.Since(w.deniedSince) >= denialGrace:
		forbidden = true
	}
	if wasDenied := w.denied.Swap(denied); w.forbidden.Swap(forbidden) != forbidden || wasDenied != denied {
		w.stateChanged()
	}
}

func (w *Watch[T]) stateChanged() {
	if w.StateChanged != nil {
		w.StateChanged()
	}
}

// reflectorStore passes a Reflector's events on.
type reflectorStore[T Object] struct{ watch *Watch[T] }

// IsWatchListSemanticsUnSupported stops the Reflector from streaming a list into a store of its own.
func (reflectorStore[T]) IsWatchListSemanticsUnSupported() bool { return true }

func (s reflectorStore[T]) Add(object any) error      { return s.pass(object, s.watch.Store.Put) }
func (s reflectorStore[T]) Update(object any) error   { return s.pass(object, s.watch.Store.Put) }
func (s reflectorStore[T]) Delete(object any) error   { return s.pass(object, s.watch.Store.Delete) }
func (reflectorStore[T]) Replace([]any, string) error { return nil }
func (reflectorStore[T]) Resync() error               { return nil }

func (s reflectorStore[T]) pass(object any, to func(T)) error {
	if typed, ok := object.(T); ok {
		to(typed)
	}
	s.watch.Health.touch()
	return nil
}
