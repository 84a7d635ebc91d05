package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const (
	// denialGrace outlasts the moment in which a starting API server forbids everything.
	denialGrace = 3 * time.Second
	// watchTimeout is the least time after which the API server is asked to end a watch, as informers ask.
	watchTimeout = 5 * time.Minute
	// shortWatch is how long a watch must stay open for its end to be routine.
	shortWatch = time.Second
)

var (
	errNoReply    = errors.New("the connection timed out or was closed")
	errShortWatch = errors.New("the watch was closed at once")
)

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

// Watch keeps a Store up to date with one resource. It lists, watches and resumes as client-go's
// Reflector does. A Reflector would hold each list whole, and cannot pace its retries by their cause.
type Watch[T Object] struct {
	// Name is for messages, as in "services in namespace prod".
	Name string
	// Client is the RESTClient of the resource's API group, over a Client's HTTP.
	Client   rest.Interface
	Resource string
	// Namespace and the selectors are empty for all.
	Namespace, LabelSelector, FieldSelector string
	Store                                   Store[T]
	Health                                  *Health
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

// Run lists and watches until ctx ends, and writes nothing to the store after it has returned.
// An outage leaves the store as it was.
func (w *Watch[T]) Run(ctx context.Context) {
	ctx = logr.NewContext(ctx, logr.Discard()) // client-go would log every retry
	retries := newRetries(w.Health.serverTurns())
	version := ""
	for ctx.Err() == nil {
		var last attempt
		version, last = w.listAndWatch(ctx, version)
		retries.pause(ctx, last)
	}
}

// listAndWatch follows the changes after a resource version until something fails. With no version it
// lists first. It returns the version to go on from, which is empty if a new list is needed.
func (w *Watch[T]) listAndWatch(ctx context.Context, version string) (string, attempt) {
	ctx, retryAfter := recordRetryAfter(ctx)
	var outcome attempt
	served := func() {
		if outcome.served.IsZero() {
			outcome.served = time.Now()
			w.Health.serverTurns().served()
		}
	}

	var err error
	listed := false
	if version == "" {
		version, err = w.list(ctx, retryAfter)
		listed = err == nil
	}
	if listed {
		served()
	}
	for err == nil {
		version, err = w.watch(ctx, version, served)
	}

	// After any other failure the version may have expired, or be from before a restore.
	if !utilnet.IsConnectionRefused(err) && !apierrors.IsTooManyRequests(err) {
		version = ""
	}
	outcome.err, outcome.retryAfter, outcome.wastedList = err, retryAfter.delay(err), listed && version == ""
	return version, outcome
}

// Read returns one object from the API server, or nil. It sends a list for one name, which needs no
// permission that the watch does not.
func (w *Watch[T]) Read(ctx context.Context, ref kubename.Ref) (object T, err error) {
	list, err := w.Client.Get().Namespace(ref.Namespace).Resource(w.Resource).
		Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", ref.Name).String()).
		Timeout(pageTimeout).Do(ctx).Get()
	if err != nil {
		return object, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		object, _ = item.(T)
		return nil
	})
	return object, err
}

// request turns off client-go's retries, which would come on top of those that Run paces.
func (w *Watch[T]) request(options metav1.ListOptions) *rest.Request {
	options.LabelSelector = w.LabelSelector
	options.FieldSelector = w.FieldSelector
	return w.Client.Get().NamespaceIfScoped(w.Namespace, w.Namespace != "").Resource(w.Resource).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).MaxRetries(0)
}

// watch makes one request, passes on the changes after a version, and returns the version that it reached.
func (w *Watch[T]) watch(ctx context.Context, version string, opened func()) (string, error) {
	began := time.Now()
	events, err := w.openWatch(ctx, version)
	w.report(ctx, "watch", err)
	if err != nil {
		return version, err
	}
	defer events.Stop()
	opened()

	from := version
	for event := range events.ResultChan() {
		if event.Type == watch.Error {
			return version, apierrors.FromObject(event.Object)
		}
		object, ok := event.Object.(T)
		if !ok {
			return version, fmt.Errorf("the watch of %s sent a %T", w.Name, event.Object)
		}
		version = object.GetResourceVersion()
		switch event.Type {
		case watch.Added, watch.Modified:
			w.Store.Put(object)
		case watch.Deleted:
			w.Store.Delete(object)
		}
		w.Health.touch()
	}
	if version == from && time.Since(began) < shortWatch {
		return version, errShortWatch
	}
	return version, ctx.Err()
}

func (w *Watch[T]) openWatch(ctx context.Context, version string) (watch.Interface, error) {
	var replied atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotFirstResponseByte: func() { replied.Store(true) }})
	events, err := w.request(metav1.ListOptions{
		Watch: true, ResourceVersion: version, AllowWatchBookmarks: true,
		TimeoutSeconds: new(int64(wait.Jitter(watchTimeout, 1).Seconds())),
	}).Watch(ctx)
	// client-go hides a time-out or a dropped connection behind a watch that has already ended.
	if err == nil && !replied.Load() {
		return nil, errNoReply
	}
	return events, err
}

// report takes the outcome of a request.
func (w *Watch[T]) report(ctx context.Context, verb string, err error) {
	w.Health.report(ctx, verb, w.Name, err)
	denied := apierrors.IsForbidden(err)
	forbidden := err != nil && w.Forbidden() // only a success ends it
	switch {
	case !denied:
		w.deniedSince = time.Time{}
	case w.deniedSince.IsZero():
		w.deniedSince = time.Now()
	case time.Since(w.deniedSince) >= denialGrace:
		forbidden = true
	}
	wasDenied := w.denied.Swap(denied)
	wasForbidden := w.forbidden.Swap(forbidden)
	if denied != wasDenied || forbidden != wasForbidden {
		w.stateChanged()
	}
}

func (w *Watch[T]) stateChanged() {
	if w.StateChanged != nil {
		w.StateChanged()
	}
}
