package kube

import (
	"context"
	"errors"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
)

const (
	// Where the API server cannot stream a list, a page bounds what it has to hold at once. But
	// for each page it counts all that remain, so a long list gets larger pages, not more of them.
	minPageSize, maxPageSize, pagesPerList = 200, 2000, 50
	// streamStall is how long a streamed list may go without progress before pages are tried.
	streamStall = 10 * time.Second
	pageTimeout = time.Minute
)

// Relist makes the store agree with the API server, once, and returns the version that it reached.
func (w *Watch[T]) Relist(ctx context.Context) (string, error) {
	version, err := w.stream(ctx)
	// Streaming is off in Kubernetes 1.33, before 1.32 and on an old etcd, and a proxy may break it off.
	if err != nil && ctx.Err() == nil {
		return w.page(ctx)
	}
	return version, err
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
		if object, ok := event.Object.(T); ok && event.Type == watch.Added {
			stall.Reset(streamStall)
			list.Add(object)
			continue
		}
		mark, ok := event.Object.(metav1.Object)
		if !ok || event.Type != watch.Bookmark || mark.GetAnnotations()[metav1.InitialEventsAnnotationKey] != "true" {
			break // an error, or a server that has gone on to changes and may never mark the end
		}
		list.Finish(mark.GetResourceVersion())
		return mark.GetResourceVersion(), nil
	}
	return "", errors.New("the list broke off")
}

func (w *Watch[T]) page(ctx context.Context) (string, error) {
	list := w.Store.BeginList()
	for next := (metav1.ListOptions{Limit: minPageSize}); ; {
		page, err := w.getPage(ctx, next, list.Add)
		if err != nil {
			return "", err
		}
		next.Limit = min(max(next.Limit, ptr.Deref(page.RemainingItemCount, 0)/pagesPerList), maxPageSize)
		if next.Continue = page.Continue; next.Continue == "" {
			list.Finish(page.ResourceVersion)
			return page.ResourceVersion, nil
		}
	}
}

func (w *Watch[T]) getPage(ctx context.Context, options metav1.ListOptions, add func(T)) (metav1.ListMeta, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	body, err := w.request(options).Stream(ctx)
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
