package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/pager"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// ErrPermission is in the error for a request that RBAC refused.
var ErrPermission = errors.New("missing permission")

// Object is a pointer to a Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Kind reads the objects of one kind when it is first asked for them, and remembers each list.
// A nil Kind, as in a cluster that cannot be read, has no objects.
type Kind[T Object] struct {
	// resource is its name in a role, such as deployments.apps.
	resource string
	list     func(namespace string, options metav1.ListOptions) (runtime.Object, error)
	get      func(kubename.Ref) (T, error)
	// whole answers every question from one list of the whole cluster.
	whole bool
	// only and keep narrow each list, in the API server and here, to the objects that are worth reading.
	only  metav1.ListOptions
	keep  func(T) bool
	lists map[query]func() ([]T, error)
}

type query struct{ namespace, selector string }

// reader is the part of client-go's typed clients that a Kind uses.
type reader[T, L any] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	List(context.Context, metav1.ListOptions) (L, error)
}

// reading is what all the kinds of a cluster share. ctx is the command's, and ends their requests.
type reading struct {
	ctx   context.Context
	whole bool
}

func newKind[T Object, L runtime.Object, R reader[T, L]](r reading, resource string, in func(namespace string) R) *Kind[T] {
	return &Kind[T]{
		resource: resource,
		whole:    r.whole,
		lists:    map[query]func() ([]T, error){},
		get:      func(ref kubename.Ref) (T, error) { return in(ref.Namespace).Get(r.ctx, ref.Name, metav1.GetOptions{}) },
		list: func(namespace string, options metav1.ListOptions) (runtime.Object, error) {
			return in(namespace).List(r.ctx, options)
		},
	}
}

// clusterScoped gives newKind the client of a kind that has no namespaces.
func clusterScoped[R any](client R) func(string) R { return func(string) R { return client } }

// routeReader makes the dynamic client a reader.
type routeReader struct{ dynamic.ResourceInterface }

func (r routeReader) Get(ctx context.Context, name string, options metav1.GetOptions) (*unstructured.Unstructured, error) {
	return r.ResourceInterface.Get(ctx, name, options)
}

// Get returns nil for an object that does not exist.
func (k *Kind[T]) Get(ref kubename.Ref) (none T, err error) {
	if k.whole {
		list, err := k.List(ref.Namespace, "")
		return named(list, ref.Name), err
	}
	object, err := k.get(ref)
	switch {
	case err == nil:
		return object, nil
	case apierrors.IsNotFound(err):
		return none, nil
	default:
		return none, requestError(fmt.Sprintf("get the %s %s", reflect.TypeFor[T]().Elem().Name(), ref), err)
	}
}

// List returns the objects of a namespace, or of all if it is empty, that fit a label selector.
// The caller must not change the list.
func (k *Kind[T]) List(namespace, selector string) ([]T, error) {
	if k == nil {
		return nil, nil
	}
	q := query{namespace, selector}
	if k.lists[q] == nil {
		k.lists[q] = sync.OnceValues(func() ([]T, error) {
			if k.whole && q != (query{}) {
				return k.pick(q)
			}
			return k.fetch(q)
		})
	}
	return k.lists[q]()
}

func (k *Kind[T]) pick(q query) ([]T, error) {
	selector, err := labels.Parse(q.selector)
	if err != nil {
		return nil, err
	}
	all, err := k.List("", "")
	return filter(all, func(item T) bool {
		return (q.namespace == "" || item.GetNamespace() == q.namespace) && selector.Matches(labels.Set(item.GetLabels()))
	}), err
}

func (k *Kind[T]) fetch(q query) ([]T, error) {
	pages := pager.New(pager.SimplePageFunc(func(options metav1.ListOptions) (runtime.Object, error) {
		return k.list(q.namespace, options)
	}))
	pages.PageBufferSize = 1
	options := k.only
	options.LabelSelector = cmp.Or(q.selector, options.LabelSelector)
	var items []T
	err := pages.EachListItemWithAlloc(context.Background(), options, func(object runtime.Object) error {
		item := object.(T)
		item.SetManagedFields(nil)
		if k.keep == nil || k.keep(item) {
			items = append(items, item)
		}
		return nil
	})
	switch {
	case err == nil:
		return items, nil
	case apierrors.IsNotFound(err) && strings.HasSuffix(k.resource, gatewayv1.GroupName):
		return nil, nil // A cluster need not have the Gateway API.
	case q.namespace == "":
		return nil, requestError("list "+k.resource+" cluster-wide", err)
	default:
		return nil, requestError("list "+k.resource+" in "+q.namespace, err)
	}
}

// requestError says why a request, such as "list pods", failed.
func requestError(request string, err error) error {
	var unreachable *url.Error
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w to %s", ErrPermission, request)
	case apierrors.IsUnauthorized(err):
		return errors.New("the API server refuses the kubeconfig's credentials; they may have expired")
	case errors.As(err, &unreachable):
		server, _, _ := strings.Cut(strings.Replace(unreachable.URL, "/apis/", "/api/", 1), "/api/")
		return fmt.Errorf("cannot reach the API server at %s: %w", server, unreachable.Err)
	default:
		return fmt.Errorf("cannot %s: %w", request, err)
	}
}

// fatal drops an error that leaves only a part unread, which the report then names.
func fatal(err error) error {
	if errors.Is(err, ErrPermission) {
		return nil
	}
	return err
}

// filter returns a new list of the items that fit.
func filter[T any](list []T, fits func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !fits(item) })
}

// named returns the object of that name, or nil.
func named[T Object](list []T, name string) (none T) {
	if i := slices.IndexFunc(list, func(item T) bool { return item.GetName() == name }); i >= 0 {
		return list[i]
	}
	return none
}
