package routelab

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const (
	reserved            = "vcluster.loft.sh/"
	labelManagedBy      = reserved + "managed-by"
	annotationName      = reserved + "object-name"
	annotationNamespace = reserved + "object-namespace"
)

// syncer stands in for vCluster's syncer of one kind of route. Like the real one, it writes the
// whole translated spec whenever either side changes and the host's differs, and copies changes of
// annotations both ways.
type syncer struct {
	vcluster      *lab.VCluster
	virtual, host dynamic.NamespaceableResourceInterface
	// seen holds each route's annotations as last read or sent, before any admission.
	seen map[cache.ObjectName]sides
}

type sides struct{ virtual, host map[string]string }

// Sync copies a vCluster's routes of one kind to the host, until stop is called.
func Sync(ctx context.Context, v *lab.VCluster, resource schema.GroupVersionResource) (stop func(), err error) {
	return SyncNamespace(ctx, v, metav1.NamespaceAll, resource)
}

// SyncNamespace is [Sync] for one virtual namespace, so that tests can share a vCluster.
func SyncNamespace(
	ctx context.Context, v *lab.VCluster, namespace string, resource schema.GroupVersionResource,
) (stop func(), err error) {
	const verbs = "create delete update get list watch"
	err = v.Syncer.Grant(ctx, lab.Grant{Rules: []rbacv1.PolicyRule{
		lab.Rule(Ingresses.Group, "ingresses", verbs), lab.Rule(HTTPRoutes.Group, "httproutes tlsroutes", verbs),
	}})
	if err != nil {
		return nil, err
	}
	virtual, host := dynamic.NewForConfigOrDie(v.Config), dynamic.NewForConfigOrDie(v.Syncer.Config)
	s := &syncer{vcluster: v, virtual: virtual.Resource(resource), host: host.Resource(resource), seen: map[cache.ObjectName]sides{}}
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]())
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	watch := func(client dynamic.Interface, namespace, selector string, name func(metav1.Object) cache.ObjectName) error {
		enqueue := func(object any) {
			if o, ok := object.(metav1.Object); ok {
				queue.Add(name(o))
			}
		}
		narrow := func(o *metav1.ListOptions) { o.LabelSelector = selector }
		informer := dynamicinformer.NewFilteredDynamicInformer(client, resource, namespace, 0, nil, narrow).Informer()
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: enqueue, DeleteFunc: enqueue, UpdateFunc: func(_, next any) { enqueue(next) },
		})
		running.Go(func() { informer.RunWithContext(ctx) })
		return err
	}
	err = errors.Join(
		watch(virtual, namespace, "", cache.MetaObjectToName),
		watch(host, v.ID.Namespace, CopiesOf(v, namespace), func(o metav1.Object) cache.ObjectName {
			return cache.NewObjectName(o.GetAnnotations()[annotationNamespace], o.GetAnnotations()[annotationName])
		}),
	)
	running.Go(func() {
		for name, stopped := queue.Get(); !stopped; name, stopped = queue.Get() {
			if s.sync(ctx, name) != nil {
				queue.AddRateLimited(name)
			} else {
				queue.Forget(name)
			}
			queue.Done(name)
		}
	})
	return func() {
		cancel()
		queue.ShutDown()
		running.Wait()
	}, err
}

// CopiesOf is the label selector of the host's copies of a virtual namespace's objects, or of all.
func CopiesOf(v *lab.VCluster, namespace string) string {
	selector := labelManagedBy + "=" + v.ID.Name
	if namespace != metav1.NamespaceAll {
		selector += "," + reserved + "namespace=" + namespace
	}
	return selector
}

// HostName is the name of the host's copy of a virtual Service or route.
func HostName(v *lab.VCluster, namespace, name string) string {
	label, _, _ := strings.Cut(v.HostName(namespace, name), ".")
	return label
}

func (s *syncer) sync(ctx context.Context, name cache.ObjectName) error {
	hostName, onHost := HostName(s.vcluster, name.Namespace, name.Name), s.host.Namespace(s.vcluster.ID.Namespace)
	virtual, err := s.virtual.Namespace(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		delete(s.seen, name)
		if err = onHost.Delete(ctx, hostName, metav1.DeleteOptions{}); apierrors.IsNotFound(err) {
			return nil
		}
		return err
	} else if err != nil {
		return err
	}
	host, err := onHost.Get(ctx, hostName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		host = s.translate(virtual)
		s.seen[name] = sides{virtual.GetAnnotations(), host.GetAnnotations()}
		_, err = onHost.Create(ctx, host, metav1.CreateOptions{})
		return err
	} else if err != nil {
		return err
	}

	now := sides{virtual.GetAnnotations(), host.GetAnnotations()}
	next := host.DeepCopy()
	next.Object["spec"] = s.translate(virtual).Object["spec"]
	if before, ok := s.seen[name]; ok && !maps.Equal(before.virtual, now.virtual) {
		now.host = merge(before.virtual, now.virtual, now.host)
		next.SetAnnotations(now.host)
	} else if ok && !maps.Equal(before.host, now.host) {
		now.virtual = merge(before.host, now.host, now.virtual)
	}
	if !maps.Equal(now.virtual, virtual.GetAnnotations()) {
		virtual.SetAnnotations(now.virtual)
		if _, err := s.virtual.Namespace(name.Namespace).Update(ctx, virtual, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	if !reflect.DeepEqual(next, host) {
		if _, err := onHost.Update(ctx, next, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	s.seen[name] = now
	return nil
}

func (s *syncer) translate(virtual *unstructured.Unstructured) *unstructured.Unstructured {
	id, namespace := s.vcluster.ID, virtual.GetNamespace()
	host := &unstructured.Unstructured{Object: map[string]any{"spec": virtual.DeepCopy().Object["spec"]}}
	host.SetGroupVersionKind(virtual.GroupVersionKind())
	host.SetName(HostName(s.vcluster, namespace, virtual.GetName()))
	host.SetLabels(map[string]string{labelManagedBy: id.Name, reserved + "namespace": namespace})
	own := map[string]string{annotationName: virtual.GetName(), annotationNamespace: namespace}
	host.SetAnnotations(merge(nil, virtual.GetAnnotations(), own))
	eachBackend(host.Object["spec"], func(backend map[string]any) {
		name, _ := backend["name"].(string)
		in, explicit := backend["namespace"].(string)
		if explicit {
			backend["namespace"] = id.Namespace
		} else {
			in = namespace
		}
		backend["name"] = HostName(s.vcluster, in, name)
	})
	return host
}

// merge returns target with the change from before to after.
func merge(before, after, target map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, target)
	for _, key := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
		value, kept := after[key]
		old, had := before[key]
		switch {
		case strings.HasPrefix(key, reserved+"object-"):
		case !kept:
			delete(merged, key)
		case !had || old != value:
			merged[key] = value
		}
	}
	return merged
}
