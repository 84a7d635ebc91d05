package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
)

const (
	// Where the API server cannot stream a list, a page bounds the whole objects held at once. But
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
		body, err := w.request(next).Timeout(pageTimeout).Do(ctx).Get()
		if err != nil {
			return "", err
		}
		page, ok := body.(metav1.ListInterface)
		if !ok {
			return "", fmt.Errorf("the API server sent a %T, not a list", body)
		}
		if err := meta.EachListItemWithAlloc(body, func(item runtime.Object) error {
			if object, ok := item.(T); ok {
				list.Add(object)
			}
			return nil
		}); err != nil {
			return "", err
		}
		next.Limit = min(max(next.Limit, ptr.Deref(page.GetRemainingItemCount(), 0)/pagesPerList), maxPageSize)
		if next.Continue = page.GetContinue(); next.Continue == "" {
			list.Finish(page.GetResourceVersion())
			return page.GetResourceVersion(), nil
		}
	}
}
