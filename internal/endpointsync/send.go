package endpointsync

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
)

// send makes a step's request, and returns the object that it wrote. A request for an object that
// exists fails unless that is still the one whose ownership was checked. It is never a POST or a PUT
// of a Service, for which vCluster would make a twin.
func (w *writer) send(ctx context.Context, step plan.Step) (metav1.Object, error) {
	if step.Verb == plan.Delete {
		return step.Object, w.delete(ctx, step.Object)
	}
	switch object := step.Object.(type) {
	case *corev1.Service:
		if w.have.Service == nil {
			return w.createService(ctx, object)
		}
		return w.patchService(ctx, step.Verb, object)
	case *discoveryv1.EndpointSlice:
		return w.applySlice(ctx, object)
	case *corev1.Endpoints:
		return w.applyEndpoints(ctx, object)
	}
	return nil, fmt.Errorf("cannot write a %T", step.Object)
}

func (w *writer) createService(ctx context.Context, want *corev1.Service) (metav1.Object, error) {
	// An apply cannot be limited to creating, and the cache may not yet show someone's new Service.
	_, err := w.cluster.Core.Services(want.Namespace).Get(ctx, want.Name, metav1.GetOptions{})
	if err == nil {
		return nil, errStale
	}
	if !apierrors.IsNotFound(err) {
		return nil, err
	}
	var created metav1.Object
	err = w.inNamespace(ctx, func() (err error) {
		created, err = w.patchService(ctx, plan.Apply, want)
		return err
	})
	return created, err
}

// inNamespace creates an object, and first its namespace in the vCluster if that is absent.
func (w *writer) inNamespace(ctx context.Context, create func() error) error {
	err := create()
	if !apierrors.IsNotFound(err) || w.cluster.Name == hostCluster {
		return err
	}
	writes.Inc()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.name.Namespace}}
	_, err = w.cluster.Core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{FieldManager: config.FieldManager})
	if err == nil {
		slog.Info("create Namespace "+namespace.Name, "cluster", w.cluster.Name)
	} else if !apierrors.IsAlreadyExists(err) {
		// It is not wrapped, so that it is not taken for a refusal of the Service's address.
		return errors.New("create its namespace: " + err.Error())
	}
	return create()
}

// applyOptions forces an apply only on an object that is known to be ours to write.
func applyOptions(exists bool) metav1.PatchOptions {
	return metav1.PatchOptions{FieldManager: config.FieldManager, Force: &exists}
}

func (w *writer) patchService(ctx context.Context, verb plan.Verb, want *corev1.Service) (metav1.Object, error) {
	build, kind, options := servicePatch, types.ApplyPatchType, applyOptions(w.have.Service != nil)
	var subresources []string
	switch verb {
	case plan.ApplyStatus:
		build, subresources = statusPatch, []string{"status"}
	case plan.Reset:
		build, kind, options.Force = resetPatch, types.JSONPatchType, nil
	}
	patch, err := build(want, w.have)
	if err != nil {
		return nil, err
	}
	writes.Inc()
	service, err := w.cluster.Core.Services(want.Namespace).Patch(ctx, want.Name, kind, patch, options, subresources...)
	if err != nil {
		return nil, err
	}
	w.cache.Transform(service)
	w.have.Service = service
	return service, nil
}

func (w *writer) applySlice(ctx context.Context, want *discoveryv1.EndpointSlice) (metav1.Object, error) {
	patch, err := slicePatch(want, w.have)
	if err != nil {
		return nil, err
	}
	writes.Inc()
	options := applyOptions(w.have.Slice(want.Name) != nil)
	slice, err := w.cluster.Discovery.EndpointSlices(want.Namespace).Patch(ctx, want.Name, types.ApplyPatchType, patch, options)
	if err != nil {
		return nil, err
	}
	plan.TransformHostSlice(slice)
	w.forgetSlice(slice.Name)
	w.have.Slices = append(w.have.Slices, slice)
	return slice, nil
}

func (w *writer) forgetSlice(name string) {
	w.have.Slices = slices.DeleteFunc(w.have.Slices, func(slice *discoveryv1.EndpointSlice) bool { return slice.Name == name })
}

func (w *writer) applyEndpoints(ctx context.Context, want *corev1.Endpoints) (metav1.Object, error) {
	patch, err := endpointsPatch(want, w.have)
	if err != nil {
		return nil, err
	}
	writes.Inc()
	options := applyOptions(w.have.Endpoints != nil)
	endpoints, err := w.cluster.Core.Endpoints(want.Namespace).Patch(ctx, want.Name, types.ApplyPatchType, patch, options)
	if err != nil {
		return nil, err
	}
	plan.TransformEndpoints(endpoints)
	w.have.Endpoints = endpoints
	return endpoints, nil
}

func (w *writer) delete(ctx context.Context, object metav1.Object) error {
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
		forget = func() { w.have.Service = nil }
	case *discoveryv1.EndpointSlice:
		err = w.cluster.Discovery.EndpointSlices(namespace).Delete(ctx, name, options)
		forget = func() { w.forgetSlice(name) }
	default:
		err = w.cluster.Core.Endpoints(namespace).Delete(ctx, name, options)
		forget = func() { w.have.Endpoints = nil }
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	forget()
	return nil
}
