package lab

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// object is a pointer to an API object.
type object interface {
	comparable
	metav1.Object
	runtime.Object
}

// resource reads and writes one kind of object in one cluster.
type resource[T object] struct {
	client rest.Interface
	name   string
	empty  T
}

func servicesOf(c kubernetes.Interface) resource[*corev1.Service] {
	return resource[*corev1.Service]{c.CoreV1().RESTClient(), "services", &corev1.Service{}}
}

func podsOf(c kubernetes.Interface) resource[*corev1.Pod] {
	return resource[*corev1.Pod]{c.CoreV1().RESTClient(), "pods", &corev1.Pod{}}
}

func endpointsOf(c kubernetes.Interface) resource[*corev1.Endpoints] {
	return resource[*corev1.Endpoints]{c.CoreV1().RESTClient(), "endpoints", &corev1.Endpoints{}}
}

func slicesOf(c kubernetes.Interface) resource[*discoveryv1.EndpointSlice] {
	return resource[*discoveryv1.EndpointSlice]{c.DiscoveryV1().RESTClient(), "endpointslices", &discoveryv1.EndpointSlice{}}
}

func present[T object](o T) bool {
	var none T
	return o != none
}

// get returns nil for an object that does not exist.
func (r resource[T]) get(ctx context.Context, ref kubename.Ref) (T, error) {
	reply, err := r.client.Get().Namespace(ref.Namespace).Resource(r.name).Name(ref.Name).Do(ctx).Get()
	found, _ := reply.(T)
	return found, ignore(err, apierrors.IsNotFound)
}

func (r resource[T]) list(ctx context.Context, namespace string) (map[kubename.Ref]T, error) {
	list, err := r.client.Get().Namespace(namespace).Resource(r.name).Do(ctx).Get()
	if err != nil {
		return nil, err
	}
	found := map[kubename.Ref]T{}
	return found, meta.EachListItem(list, func(item runtime.Object) error {
		if o, ok := item.(T); ok {
			found[kubename.Of(o)] = o
		}
		return nil
	})
}

func (r resource[T]) create(ctx context.Context, o T) error {
	return r.client.Post().Namespace(o.GetNamespace()).Resource(r.name).Body(o).Do(ctx).Error()
}

func (r resource[T]) update(ctx context.Context, o T, subresource ...string) error {
	return r.client.Put().Namespace(o.GetNamespace()).Resource(r.name).Name(o.GetName()).SubResource(subresource...).Body(o).Do(ctx).Error()
}

// remove deletes at once, and never a newer object of the same name.
func (r resource[T]) remove(ctx context.Context, o T) error {
	options := &metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(o.GetUID()))}
	err := r.client.Delete().Namespace(o.GetNamespace()).Resource(r.name).Name(o.GetName()).Body(options).Do(ctx).Error()
	return ignore(err, apierrors.IsNotFound)
}

// watched is the cache of a resource.
type watched[T object] struct{ informer cache.SharedIndexInformer }

func (r resource[T]) watched(namespace string) watched[T] {
	source := cache.NewListWatchFromClient(r.client, r.name, namespace, fields.Everything())
	return watched[T]{cache.NewSharedIndexInformer(source, r.empty, 0, nil)}
}

func (w watched[T]) get(ref kubename.Ref) T {
	item, _, _ := w.informer.GetStore().GetByKey(ref.String()) // a cache's lookup cannot fail
	found, _ := item.(T)
	return found
}

func (w watched[T]) all() []T {
	var all []T
	for _, item := range w.informer.GetStore().List() {
		if o, ok := item.(T); ok {
			all = append(all, o)
		}
	}
	return all
}

// run fills the cache until the lab closes, and reports each change.
func (w watched[T]) run(l *Lab, changed func(o T, deleted bool)) error {
	report := func(item any, deleted bool) {
		if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		if o, ok := item.(T); ok {
			changed(o, deleted)
		}
	}
	// Tests kill API servers on purpose, and Settle reports one that stays away.
	if err := w.informer.SetWatchErrorHandler(func(*cache.Reflector, error) {}); err != nil {
		return err
	}
	_, err := w.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(item any) { report(item, false) },
		UpdateFunc: func(_, item any) { report(item, false) },
		DeleteFunc: func(item any) { report(item, true) },
	})
	go w.informer.RunWithContext(klog.NewContext(l.background, klog.Logger{}))
	return err
}

// startWorker reconciles what is added to the returned queue, in order, until the lab closes.
func (l *Lab) startWorker(reconcile func(context.Context, kubename.Ref) error) workqueue.TypedInterface[kubename.Ref] {
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[kubename.Ref](10*time.Millisecond, 2*time.Second)
	queue := workqueue.NewTypedRateLimitingQueue(backOff)
	context.AfterFunc(l.background, queue.ShutDown)
	l.running.Go(func() {
		for l.background.Err() == nil {
			ref, closed := queue.Get()
			if closed {
				return
			}
			if err := reconcile(l.background, ref); err != nil {
				queue.AddRateLimited(ref)
			} else {
				queue.Forget(ref)
			}
			queue.Done(ref)
		}
	})
	return queue
}
