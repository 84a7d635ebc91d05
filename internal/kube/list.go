package kube

import (
	"context"
	"errors"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
)

const (
	// Where the API server cannot stream a list, a page bounds what it has to hold at once. But
	// for each page it counts all that remain, so a long list gets larger pages, not more of them.
	minPageSize, maxPageSize, pagesPerList = 200, 2000, 50
	// streamStall is how long a streamed list may go without progress before pages are tried. Some proxies
	// accept such a list and send nothing, and the plugin has 5 s to start.
	streamStall = 2 * time.Second
	pageTimeout = time.Minute
	// pageRetries is how often client-go asks again for a later page, each time after the reply's
	// Retry-After. That costs the API server less than a list that starts over.
	pageRetries = 3
)

// list makes the store agree with the API server, and returns the version that it reached.
func (w *Watch[T]) list(ctx context.Context, retryAfter *retryAfterHeader) (string, error) {
	w.listing.Store(true)
	version, err := w.stream(ctx)
	// Streaming is off in Kubernetes 1.33, before 1.32 and on an old etcd, and a proxy may break it off.
	// But a server that has asked for fewer requests does not get a second one.
	askedToWait := apierrors.IsTooManyRequests(err) || retryAfter.delay(err) > 0
	if err != nil && ctx.Err() == nil && !askedToWait {
		version, err = w.page(ctx)
	}
	w.listing.Store(false)
	if err != nil {
		w.report(ctx, "list", err)
		return "", err
	}
	// Success is not reported yet: a problem is over only when the watch works too.
	w.Health.touch()
	w.synced.Store(true)
	w.stateChanged()
	return version, nil
}

func (w *Watch[T]) stream(ctx context.Context) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stall := time.AfterFunc(streamStall, cancel)
	defer stall.Stop()

	events, err := w.request(metav1.ListOptions{
		Watch: true, SendInitialEvents: new(true), AllowWatchBookmarks: true,
		ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	}).Watch(ctx)
	if err != nil {
		return "", err
	}
	defer events.Stop()
	list := w.Store.BeginList()
	for event := range events.ResultChan() {
		if event.Type == watch.Error {
			return "", apierrors.FromObject(event.Object)
		}
		if object, ok := event.Object.(T); ok && event.Type == watch.Added {
			stall.Stop() // the time that the store takes is not the server's
			list.Add(object)
			stall.Reset(streamStall)
			continue
		}
		mark, ok := event.Object.(metav1.Object)
		if !ok || event.Type != watch.Bookmark || mark.GetAnnotations()[metav1.InitialEventsAnnotationKey] != "true" {
			break // the server has gone on to changes, and may never mark the end
		}
		list.Finish(mark.GetResourceVersion())
		return mark.GetResourceVersion(), nil
	}
	return "", errors.New("the list broke off")
}

func (w *Watch[T]) page(ctx context.Context) (string, error) {
	list := w.Store.BeginList()
	next := metav1.ListOptions{Limit: minPageSize}
	for {
		page, err := w.getPage(ctx, next, list.Add)
		if err != nil {
			return "", err
		}
		if page.Continue == "" {
			list.Finish(page.ResourceVersion)
			return page.ResourceVersion, nil
		}
		next.Continue = page.Continue
		next.Limit = min(max(next.Limit, ptr.Deref(page.RemainingItemCount, 0)/pagesPerList), maxPageSize)
	}
}

func (w *Watch[T]) getPage(ctx context.Context, options metav1.ListOptions, add func(T)) (metav1.ListMeta, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	request := w.request(options)
	if options.Continue != "" {
		request.MaxRetries(pageRetries)
	}
	body, err := request.Stream(ctx)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer body.Close()
	return decodeList(body, w.newItem, add)
}

func (w *Watch[T]) newItem() T {
	if w.New != nil {
		return w.New()
	}
	return reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
}
