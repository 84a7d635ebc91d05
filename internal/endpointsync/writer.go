package endpointsync

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const (
	requestTimeout = 30 * time.Second
	// addressLag covers the moment between a Service's deletion and the release of its address.
	addressLag = 200 * time.Millisecond
)

// errStale means that the vCluster has moved on from what a plan was made from.
var errStale = errors.New("the Service changed meanwhile")

// refusal is the vCluster's "no" to an address or a type.
type refusal struct{ error }

// write is a request that succeeded. Only its object's type, name, UID and version count.
type write struct {
	object  metav1.Object
	deleted bool
}

// writer carries out plans for one name. It never sends a POST or a PUT of a Service, for which
// vCluster would make a twin.
type writer struct {
	client *kube.Client
	cached *virtualCache
	// have is kept up to date with the writes, for the next plan.
	have plan.Objects
	done []write
}

func (w *writer) execute(ctx context.Context, p plan.Plan) error {
	for _, step := range p.Steps {
		if err := w.step(ctx, step); err != nil {
			return fmt.Errorf("%s: %w", step, err)
		}
	}
	if len(p.Steps) == 0 {
		return nil
	}
	for _, note := range p.Events {
		if note != p.Problem { // that is logged with the status
			slog.Info(note.Message, "service", kubename.Of(w.have.Service), "reason", note.Reason)
		}
		recordEvent(ctx, w.client, w.have.Service, note, true)
	}
	return nil
}

func (w *writer) step(ctx context.Context, step plan.Step) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := w.send(ctx, step)
	if step.RequestsAddress && apierrors.IsInvalid(err) && strings.Contains(err.Error(), "already allocated") {
		time.Sleep(addressLag)
		err = w.send(ctx, step)
	}
	switch {
	case apierrors.IsConflict(err), step.Verb == plan.Reset && apierrors.IsNotFound(err):
		return errStale
	case step.RequestsAddress && refused(err):
		return refusal{err}
	}
	return err
}

func refused(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsForbidden(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

func (w *writer) send(ctx context.Context, step plan.Step) error {
	if step.Verb == plan.Delete {
		return w.delete(ctx, step.Object)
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
		if step.Verb == plan.WaitForMirroring {
			return await(ctx, func() bool { return plan.Mirrored(object, w.cached.objects(kubename.Of(object)).Slices) })
		}
		return w.applyEndpoints(ctx, object)
	}
	return fmt.Errorf("cannot write a %T", step.Object)
}

func (w *writer) createService(ctx context.Context, want *corev1.Service) error {
	// An apply cannot be limited to creating, and the cache may not yet show someone's new Service.
	if _, err := w.client.Core.Services(want.Namespace).Get(ctx, want.Name, metav1.GetOptions{}); err == nil {
		return errStale
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	err := w.patchService(ctx, plan.Apply, want)
	if !apierrors.IsNotFound(err) {
		return err
	}
	writes.Inc()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: want.Namespace}}
	_, err = w.client.Core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{FieldManager: config.FieldManager})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		// Not wrapped: it must not be taken for a refusal of the Service's address.
		return errors.New("create its namespace: " + err.Error())
	}
	return w.patchService(ctx, plan.Apply, want)
}

func applyOptions(force bool) metav1.PatchOptions {
	return metav1.PatchOptions{FieldManager: config.FieldManager, Force: &force}
}

func (w *writer) patchService(ctx context.Context, verb plan.Verb, want *corev1.Service) error {
	build, kind, options := servicePatch, types.ApplyPatchType, applyOptions(w.have.Service != nil)
	var subresources []string
	switch verb {
	case plan.ApplyStatus:
		build, subresources = statusPatch, []string{"status"}
	case plan.Reset:
		build, kind, options.Force = resetPatch, types.JSONPatchType, nil
	}
	patch, err := build(want, w.have.Service)
	if err != nil {
		return err
	}
	writes.Inc()
	service, err := w.client.Core.Services(want.Namespace).Patch(ctx, want.Name, kind, patch, options, subresources...)
	if err != nil {
		return err
	}
	plan.TransformService(service)
	w.have.Service, w.done = service, append(w.done, write{object: service})
	return nil
}

func (w *writer) applySlice(ctx context.Context, want *discoveryv1.EndpointSlice) error {
	patch, err := slicePatch(want, w.have.Service)
	if err != nil {
		return err
	}
	writes.Inc()
	slice, err := w.client.Discovery.EndpointSlices(want.Namespace).Patch(ctx, want.Name, types.ApplyPatchType, patch, applyOptions(true))
	if err != nil {
		return err
	}
	plan.TransformSlice(slice)
	w.forgetSlice(slice.Name)
	w.have.Slices, w.done = append(w.have.Slices, slice), append(w.done, write{object: slice})
	return nil
}

func (w *writer) forgetSlice(name string) {
	w.have.Slices = slices.DeleteFunc(w.have.Slices, func(slice *discoveryv1.EndpointSlice) bool { return slice.Name == name })
}

func (w *writer) applyEndpoints(ctx context.Context, want *corev1.Endpoints) error {
	patch, err := endpointsPatch(want)
	if err != nil {
		return err
	}
	writes.Inc()
	endpoints, err := w.client.Core.Endpoints(want.Namespace).Patch(ctx, want.Name, types.ApplyPatchType, patch, applyOptions(true))
	if err != nil {
		return err
	}
	plan.TransformEndpoints(endpoints)
	w.have.Endpoints, w.done = endpoints, append(w.done, write{object: endpoints})
	return nil
}

func (w *writer) delete(ctx context.Context, object metav1.Object) error {
	namespace, name := object.GetNamespace(), object.GetName()
	options := metav1.NewPreconditionDeleteOptions(string(object.GetUID()))
	writes.Inc()
	var err error
	switch object.(type) {
	case *corev1.Service:
		options.Preconditions.ResourceVersion = new(object.GetResourceVersion()) // it may just have been claimed
		err = w.client.Core.Services(namespace).Delete(ctx, name, *options)
		w.have.Service = nil
	case *discoveryv1.EndpointSlice:
		err = w.client.Discovery.EndpointSlices(namespace).Delete(ctx, name, *options)
		w.forgetSlice(name)
	case *corev1.Endpoints:
		err = w.client.Core.Endpoints(namespace).Delete(ctx, name, *options)
		w.have.Endpoints = nil
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	w.done = append(w.done, write{object: object, deleted: true})
	return nil
}
