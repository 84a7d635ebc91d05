package reconcile

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube"
)

// send makes a step's request, and returns the object that it wrote. A request for an object that
// exists fails unless that is still the one whose ownership was checked. It is never a POST or a PUT
// of a Service, for which vCluster would make a twin.
func (w *Writer) send(ctx context.Context, step plan.Step) (metav1.Object, error) {
	if step.Verb == plan.Delete {
		return step.Object, w.delete(ctx, step.Object)
	}
	switch step.Object.(type) {
	case *discoveryv1.EndpointSlice:
		return w.writeSlice(ctx, step)
	case *corev1.Endpoints:
		return w.writeEndpoints(ctx, step)
	}
	if w.Have.Service == nil {
		return w.createService(ctx, step)
	}
	return w.writeService(ctx, step)
}

func (w *Writer) createService(ctx context.Context, step plan.Step) (created metav1.Object, err error) {
	// An apply cannot be limited to creating, and the cache may not yet show someone's new Service.
	_, err = w.cluster.Core.Services(w.Have.Name.Namespace).Get(ctx, w.Have.Name.Name, metav1.GetOptions{})
	if err == nil {
		return nil, cache.ErrStale
	}
	if !apierrors.IsNotFound(err) {
		return nil, err
	}
	err = w.inNamespace(ctx, func() error {
		created, err = w.writeService(ctx, step)
		return err
	})
	return created, err
}

// inNamespace creates an object, and first its namespace if that is absent and may be made.
func (w *Writer) inNamespace(ctx context.Context, create func() error) error {
	err := create()
	if !apierrors.IsNotFound(err) || !w.CreatesNamespace {
		return err
	}
	writes.Inc()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Have.Name.Namespace}}
	_, err = w.cluster.Core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{FieldManager: config.FieldManager})
	if err == nil {
		slog.Info("create Namespace "+namespace.Name, "cluster", w.cluster.Name)
	} else if !apierrors.IsAlreadyExists(err) {
		// It is not wrapped, so that it is not taken for a refusal of the Service's address.
		return errors.New("create its namespace: " + err.Error())
	}
	return create()
}

func (w *Writer) writeService(ctx context.Context, step plan.Step) (metav1.Object, error) {
	service, err := patch(ctx, w.cluster.Core.Services(w.Have.Name.Namespace).Patch, step, w.Have.Service, nil)
	if err != nil {
		return nil, err
	}
	cache.SlimService(service)
	w.Have.Service = service
	return service, nil
}

func (w *Writer) writeSlice(ctx context.Context, step plan.Step) (metav1.Object, error) {
	client := w.cluster.Discovery.EndpointSlices(w.Have.Name.Namespace)
	slice, err := patch(ctx, client.Patch, step, w.Have.Slice(step.Object.GetName()), w.Have.Service)
	if err != nil {
		return nil, err
	}
	w.forgetSlice(slice.Name)
	w.Have.Slices = append(w.Have.Slices, slice)
	return slice, nil
}

func (w *Writer) forgetSlice(name string) {
	w.Have.Slices = slices.DeleteFunc(w.Have.Slices, func(slice *discoveryv1.EndpointSlice) bool { return slice.Name == name })
}

func (w *Writer) writeEndpoints(ctx context.Context, step plan.Step) (metav1.Object, error) {
	endpoints, err := patch(ctx, w.cluster.Core.Endpoints(w.Have.Name.Namespace).Patch, step, w.Have.Endpoints, nil)
	if err != nil {
		return nil, err
	}
	w.Have.Endpoints = endpoints
	return endpoints, nil
}

// patcher is the Patch method of one of client-go's typed clients.
type patcher[T kube.Object] func(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)

// patch sends a step for an object that exists as have, unless that is nil. owner is for a slice.
func patch[T kube.Object](ctx context.Context, send patcher[T], step plan.Step, have T, owner *corev1.Service) (T, error) {
	var none T
	var identity metav1.ObjectMeta
	if have != none {
		identity = metav1.ObjectMeta{UID: have.GetUID(), ResourceVersion: have.GetResourceVersion()}
	}
	kind, options := types.MergePatchType, metav1.PatchOptions{FieldManager: config.FieldManager}
	var subresources []string
	var body []byte
	var err error
	switch step.Verb {
	case plan.Apply:
		// It is forced only on an object that is known to be ours to write.
		kind, options.Force = types.ApplyPatchType, new(have != none)
		body, err = applyBody(step.Object, identity, owner)
	case plan.PatchStatus:
		subresources = []string{"status"}
		fallthrough
	default:
		body, err = mergeBody(step.From, step.Object, identity.ResourceVersion)
	}
	if err != nil {
		return none, err
	}
	writes.Inc()
	return send(ctx, step.Object.GetName(), kind, body, options, subresources...)
}

func (w *Writer) delete(ctx context.Context, object metav1.Object) error {
	namespace, name := object.GetNamespace(), object.GetName()
	options := metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())},
	}
	writes.Inc()
	var err error
	var forget func()
	switch object.(type) {
	case *corev1.Service:
		err = w.cluster.Core.Services(namespace).Delete(ctx, name, options)
		forget = func() { w.Have.Service = nil }
	case *discoveryv1.EndpointSlice:
		err = w.cluster.Discovery.EndpointSlices(namespace).Delete(ctx, name, options)
		forget = func() { w.forgetSlice(name) }
	default:
		err = w.cluster.Core.Endpoints(namespace).Delete(ctx, name, options)
		forget = func() { w.Have.Endpoints = nil }
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	forget()
	return nil
}
