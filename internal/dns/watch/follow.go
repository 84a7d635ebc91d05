package watch

import (
	"context"
	"errors"
	"math"
	"reflect"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// follow lists and watches one source until ctx ends. client-go's Reflector decides when to
// retry, resume and list again.
func (f *Feed) follow(ctx context.Context, s *source) {
	follower := &follower{feed: f, source: s, listed: sync.OnceFunc(f.listedOnce)}
	lists := &cache.ListWatch{ListWithContextFunc: follower.list, WatchFuncWithContext: follower.watch}
	cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(lists, follower), s.example, follower, cache.ReflectorOptions{
		Name: s.String(),
		// The default waits up to a minute, which is a long time to serve a deleted Service.
		Backoff: &wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 1, Steps: math.MaxInt32, Cap: 3 * time.Second},
	}).RunWithContext(ctx)
}

// follower is a Reflector's lister and its store. A Reflector gathers a whole list before it
// stores it, so the list goes straight to the index and the Reflector sees only its version.
type follower struct {
	feed   *Feed
	source *source
	listed func()
}

func (f *follower) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	f.feed.listing.Add(1)
	version, err := f.source.relist(ctx)
	f.feed.listing.Add(-1)
	if err != nil {
		f.report(ctx, "list", err)
		return nil, err
	}
	// A problem is over only when the watch works too.
	f.feed.health.touch()
	f.listed()
	return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}, nil
}

func (f *follower) watch(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
	options.Watch = true
	events, err := f.source.request(options).MaxRetries(0).Watch(ctx)
	// client-go hides a time-out or a dropped connection behind a watch that has already ended.
	if reflect.TypeOf(events) == reflect.TypeOf(apiwatch.NewEmptyWatch()) {
		f.report(ctx, "watch", errors.New("the connection timed out or was closed"))
		return events, nil
	}
	f.report(ctx, "watch", err)
	if err == nil {
		f.feed.health.touch()
	}
	return events, err
}

func (f *follower) report(ctx context.Context, verb string, err error) {
	if ctx.Err() == nil {
		f.feed.health.report(f.source.String(), verb, err)
	}
}

// IsWatchListSemanticsUnSupported stops the Reflector from streaming a list into a store of its own.
func (*follower) IsWatchListSemanticsUnSupported() bool { return true }

// Add implements cache.ReflectorStore, as do the methods below.
func (f *follower) Add(object any) error {
	if o, ok := object.(runtime.Object); ok {
		f.source.scope.Put(f.source.index, o)
	}
	f.feed.health.touch()
	return nil
}

func (f *follower) Update(object any) error { return f.Add(object) }

func (f *follower) Delete(object any) error {
	if o, ok := object.(runtime.Object); ok {
		remove(f.source.index, o)
	}
	f.feed.health.touch()
	return nil
}

func (*follower) Replace([]any, string) error { return nil }

func (*follower) Resync() error { return nil }
