package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

const (
	// streamStall is how long a streamed list may go without progress before pages are tried. Some proxies
	// accept such a list and send nothing, and the plugin has 5 s to start.
	streamStall = 2 * time.Second
	// A page is held whole, and whoever may write annotations decides how large that is. So the number
	// of objects on one is fitted to pageBytes, and a reply of over twice that is dropped and asked for in parts.
	pageBytes              = 1 << 20
	firstPage, mostPerPage = 100, 5000
	pageTimeout            = time.Minute
	// timeoutSlack is how far from its time a watch may end, and still be taken to have run out.
	timeoutSlack = 5 * time.Second
)

var (
	// errGiveUp takes the place of every error that the Reflector gets, since it would retry some by itself.
	errGiveUp  = errors.New("the request failed, or the watch broke")
	errNoReply = errors.New("the connection timed out or was closed")
)

// source is the ListerWatcher and the store of one Reflector. Every listed object goes to the Watch's
// Store as it arrives, so the Reflector holds none.
type source[T Object] struct {
	watch *Watch[T]
	ctx   context.Context

	// mu is held while the Store is written. A Reflector that is stopped does not wait for its list.
	mu     sync.Mutex
	closed bool
	add    func(T)
	finish func(version string)
	// stall ends a streamed list. It is nil before that, and streaming says that it is in progress.
	stall             *time.Timer
	streaming, listed bool
	pageSize          int64
	// runsOut is when the latest watch was asked to end.
	runsOut time.Time
	err     error
}

// close returns whether a whole list was read, and the error of the last request.
func (s *source[T]) close() (listed bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return s.listed, s.err
}

func (s *source[T]) write(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		change()
	}
}

func (s *source[T]) fail(verb string, err error) error {
	s.write(func() {
		s.err = err
		s.watch.report(s.ctx, verb, err)
	})
	return errGiveUp
}

// request turns off client-go's retries, which would come on top of those that Run paces.
func (s *source[T]) request(options metav1.ListOptions) *rest.Request {
	w := s.watch
	options.LabelSelector, options.FieldSelector = w.LabelSelector, w.FieldSelector
	return w.Client.Get().NamespaceIfScoped(w.Namespace, w.Namespace != "").Resource(w.Resource).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).MaxRetries(0)
}

// Watch opens a streamed list, the watch after a list in pages, or the next after one that has run out.
func (s *source[T]) Watch(options metav1.ListOptions) (watch.Interface, error) {
	if !s.runsOut.IsZero() && time.Until(s.runsOut).Abs() > timeoutSlack {
		return nil, errGiveUp
	}
	s.runsOut, options.Watch = time.Now().Add(time.Duration(*options.TimeoutSeconds)*time.Second), true
	if options.SendInitialEvents == nil {
		events, err := open(s.ctx, s.request(options))
		if err != nil {
			return nil, s.fail("watch", err)
		}
		s.watch.report(s.ctx, "watch", nil)
		return events, nil
	}
	ctx, cancel := context.WithCancel(s.ctx)
	s.stall, s.streaming = time.AfterFunc(streamStall, cancel), true
	s.add, s.finish = s.watch.Store.BeginList()
	events, err := open(ctx, s.request(options))
	if err != nil {
		s.err = err // It is not reported: streaming is off in Kubernetes 1.33, before 1.32 and on an old etcd.
		return nil, errGiveUp
	}
	return events, nil
}

func open(ctx context.Context, request *rest.Request) (watch.Interface, error) {
	events, err := request.Watch(ctx)
	// client-go hides a time-out or a dropped connection behind a watch that has already ended.
	if _, opened := events.(*watch.StreamWatcher); err == nil && !opened {
		return nil, errNoReply
	}
	return events, err
}

// List reads one page, and returns no more of it than where it ends.
func (s *source[T]) List(options metav1.ListOptions) (runtime.Object, error) {
	if _, askedToWait := apierrors.SuggestsClientDelay(s.err); askedToWait || apierrors.IsTooManyRequests(s.err) {
		return nil, s.fail("list", s.err)
	}
	if options.Continue == "" {
		s.write(func() {
			s.add, s.finish = s.watch.Store.BeginList()
			s.streaming, s.pageSize, s.runsOut, s.err = false, firstPage, time.Time{}, nil
		})
	}
	page, err := s.readPage(options.Continue)
	if err != nil {
		return nil, s.fail("list", err)
	}
	end, err := meta.ListAccessor(page)
	if err == nil {
		err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error { return s.take(item, s.add) })
	}
	if err != nil {
		return nil, s.fail("list", err)
	}
	return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: end.GetResourceVersion(), Continue: end.GetContinue()}}, nil
}

// readPage names no resource version, since the API server's cache would otherwise send everything at once.
func (s *source[T]) readPage(next string) (runtime.Object, error) {
	ctx := s.ctx
	if s.pageSize > 1 {
		ctx = withReplyLimit(ctx, 2*pageBytes)
	}
	request := s.request(metav1.ListOptions{Limit: s.pageSize, Continue: next}).Timeout(pageTimeout)
	if next != "" {
		request.MaxRetries(3) // That costs the API server less than a list that starts over.
	}
	result := request.Do(ctx)
	body, err := result.Raw()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		s.pageSize = max(s.pageSize/16, 1)
		return s.readPage(next)
	}
	s.pageSize = max(min(s.pageSize*pageBytes/int64(len(body)+1), 2*s.pageSize, mostPerPage), 1)
	return result.Get()
}

// Transformer takes each object of a streamed list.
func (s *source[T]) Transformer() cache.TransformFunc {
	return func(object any) (any, error) {
		s.stall.Stop() // The time that the store takes is not the server's.
		defer s.stall.Reset(streamStall)
		return nil, s.take(object, s.add)
	}
}

// Replace ends a list of either kind.
func (s *source[T]) Replace(_ []any, version string) error {
	w := s.watch
	s.write(func() {
		// After pages, a problem is over only when the watch works too.
		if s.streaming {
			s.stall.Stop()
			w.report(s.ctx, "watch", nil)
		}
		s.finish(version)
		s.listed, s.add, s.finish = true, nil, nil
		w.Health.noteList()
		w.synced.Store(true)
		w.behind.Store(false)
		w.stateChanged()
	})
	return nil
}

func (s *source[T]) Add(object any) error    { return s.take(object, s.watch.Store.Put) }
func (s *source[T]) Update(object any) error { return s.take(object, s.watch.Store.Put) }
func (s *source[T]) Delete(object any) error { return s.take(object, s.watch.Store.Delete) }
func (s *source[T]) Resync() error           { return nil }

func (s *source[T]) take(object any, into func(T)) error {
	typed, ok := object.(T)
	if !ok {
		return fmt.Errorf("got a %T among the %s", object, s.watch.Name)
	}
	s.write(func() { into(typed) })
	s.watch.Health.touch()
	return nil
}
