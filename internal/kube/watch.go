package kube

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const (
	// denialGrace outlasts the moment in which a starting API server forbids everything.
	denialGrace = 3 * time.Second
	// healthyWatch is how long a watch must have worked for its earlier failures to be forgotten.
	healthyWatch = time.Minute
)

// Backoff paces retries that cost the API server little or nothing, because it is unreachable or
// refuses the account. client-go's default waits up to a minute, which is a long time to point at
// an old address.
func Backoff() wait.Backoff {
	return wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 1, Cap: 3 * time.Second, Steps: math.MaxInt32}
}

// slowBackoff paces retries that add to the API server's load. They come no more often than an informer's.
func slowBackoff() wait.Backoff {
	return wait.Backoff{Duration: 800 * time.Millisecond, Factor: 2.5, Jitter: 1, Cap: 20 * time.Second, Steps: math.MaxInt32}
}

// Object is a pointer to an API type.
type Object interface {
	comparable
	runtime.Object
	metav1.Object
}

// Store takes whole objects one at a time, and keeps what it needs of each.
type Store[T Object] interface {
	Put(T)
	Delete(T)
	// BeginList starts a list of all that exists. finish says that what was not added is gone, as of
	// a resource version. It is not called for a list that breaks off.
	BeginList() (add func(T), finish func(version string))
}

// Watch keeps a Store up to date with one resource, through client-go's Reflector.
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
	// StateChanged, if set, is called after each list, and when Denied or Forbidden changes.
	StateChanged func()

	synced, behind, denied, forbidden atomic.Bool
	deniedSince                       time.Time
}

// Synced reports whether the store has had a whole list.
func (w *Watch[T]) Synced() bool { return w.synced.Load() }

// Behind reports whether the watch has broken since the last list, so that the store may be out of date.
func (w *Watch[T]) Behind() bool { return w.behind.Load() }

// Denied reports whether the last list or watch was refused for want of permission.
func (w *Watch[T]) Denied() bool { return w.denied.Load() }

// Forbidden reports whether the API server keeps refusing to list or to watch.
func (w *Watch[T]) Forbidden() bool { return w.forbidden.Load() }

// Run lists and watches until ctx ends, and writes nothing to the store after it has returned.
// An outage leaves the store as it was.
func (w *Watch[T]) Run(ctx context.Context) {
	quick, slow := Backoff(), slowBackoff()
	listedBefore := false
	for ctx.Err() == nil {
		began := time.Now()
		listed, err := w.reflect(ctx)
		if listed {
			quick = Backoff()
		}
		if listed && time.Since(began) > healthyWatch {
			slow, listedBefore = slowBackoff(), false
		}
		pause := quick.Step()
		if seconds, asked := apierrors.SuggestsClientDelay(err); asked {
			pause += time.Duration(seconds) * time.Second
		} else if listed && listedBefore || overloaded(err) {
			pause = slow.Step()
		}
		listedBefore = listed

		// Watches that all fail ask rarely, and the first that is served calls the others.
		var served <-chan struct{}
		if !listed && (!answered(err) || overloaded(err)) {
			served = w.Health.nextList()
		}
		select {
		case <-time.After(pause):
		case <-served:
		case <-ctx.Done():
		}
	}
}

// reflect runs a new Reflector until the first break. One that went on would resume from its resource
// version, which a store that has gone back to a snapshot accepts, and then sends nothing.
func (w *Watch[T]) reflect(ctx context.Context) (listed bool, err error) {
	ctx, cancel := context.WithCancel(logr.NewContext(ctx, logr.Discard())) // client-go would log every failure
	defer cancel()
	defer w.behind.Store(true)
	s := &source[T]{watch: w, ctx: ctx}
	reflector := cache.NewReflectorWithOptions(s, nil, s, cache.ReflectorOptions{Name: w.Name, Logger: new(logr.Discard())})
	_ = reflector.ListAndWatchWithContext(ctx) // The source has reported it.
	return s.close()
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
