package snapshot

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

var (
	// ErrPermission is in the error for a request that RBAC refused.
	ErrPermission = errors.New("missing permission")
	// ErrNoKind is in the error for a kind that the cluster does not serve.
	ErrNoKind = errors.New("the cluster has no such kind")
)

// Object is a pointer to a Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

type lister[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
}

// Kind reads the objects of one kind when it is first asked for them, and remembers them.
type Kind[T Object] struct {
	resource string
	page     func(ctx context.Context, namespace string, options metav1.ListOptions) (runtime.Object, error)
	// whole answers every question from one list of the whole cluster.
	whole bool
	// keep, if set, says which objects of that list are worth their memory.
	keep  func(T) bool
	lists map[query]listed[T]
}

type query struct{ namespace, selector string }

type listed[T any] struct {
	items []T
	err   error
}

func newKind[T Object, L runtime.Object, I lister[L]](resource string, whole bool, in func(namespace string) I) *Kind[T] {
	return &Kind[T]{resource: resource, whole: whole, lists: map[query]listed[T]{},
		page: func(ctx context.Context, namespace string, options metav1.ListOptions) (runtime.Object, error) {
			return in(namespace).List(ctx, options)
		}}
}

// List returns the objects of a namespace, or of all if it is empty, that fit a label selector.
// The caller must not change the list.
func (k *Kind[T]) List(ctx context.Context, namespace, selector string) ([]T, error) {
	if k == nil { // of the host that a standalone vCluster does not have
		return nil, nil
	}
	q := query{namespace, selector}
	result, ok := k.lists[q]
	switch {
	case ok:
	case k.whole && q != query{}:
		result.items, result.err = k.filter(ctx, q)
	default:
		result.items, result.err = k.fetch(ctx, q)
	}
	k.lists[q] = result
	return result.items, result.err
}

func (k *Kind[T]) filter(ctx context.Context, q query) ([]T, error) {
	selector, err := labels.Parse(q.selector)
	if err != nil {
		return nil, err
	}
	all, err := k.List(ctx, "", "")
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool {
		return q.namespace != "" && item.GetNamespace() != q.namespace || !selector.Matches(labels.Set(item.GetLabels()))
	}), err
}

func (k *Kind[T]) fetch(ctx context.Context, q query) ([]T, error) {
	var items []T
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return k.page(ctx, q.namespace, options)
	})
	pages.PageBufferSize = 1
	err := pages.EachListItemWithAlloc(ctx, metav1.ListOptions{LabelSelector: q.selector}, func(object runtime.Object) error {
		item, ok := object.(T)
		if !ok {
			return fmt.Errorf("the API server sent a %T", object)
		}
		if item.SetManagedFields(nil); !k.whole || k.keep == nil || k.keep(item) {
			items = append(items, item)
		}
		return nil
	})
	if err != nil {
		return nil, requestError("list "+k.resource+q.scope(), err)
	}
	return items, nil
}

func (q query) scope() string {
	if q.namespace == "" {
		return " cluster-wide"
	}
	return " in " + q.namespace
}

// requestError says why a request, such as "list pods", failed.
func requestError(request string, err error) error {
	switch unreachable := new(url.Error); {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w to %s", ErrPermission, request)
	case apierrors.IsNotFound(err) && strings.HasPrefix(request, "list "):
		return fmt.Errorf("cannot %s: %w", request, ErrNoKind)
	case apierrors.IsUnauthorized(err):
		return errors.New("the API server refuses the kubeconfig's credentials; they may have expired")
	case errors.As(err, &unreachable):
		server, _, _ := strings.Cut(strings.Replace(unreachable.URL, "/apis/", "/api/", 1), "/api/")
		return fmt.Errorf("cannot reach the API server at %s: %w", server, unreachable.Err)
	default:
		return fmt.Errorf("cannot %s: %w", request, err)
	}
}
