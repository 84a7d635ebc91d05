// Package tenantslice keeps vCluster's copies of the slices that a tenant wrote.
//
// vCluster translates a copy's label kubernetes.io/service-name only when it creates the copy. After each
// restart it puts the tenant's own value back, and it never copies a change of ports. Correcting such a
// copy would not do, since vCluster carries a changed label back to the tenant's slice, and deletes that
// slice with its copy. So a wrong copy is taken over, with a label that makes vCluster let go of it.
// vCluster still deletes it with the tenant's slice.
package tenantslice

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/reconcile"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Controller syncs the copies that have one value of that label, whether or not it is a Service's name.
type Controller struct{ reconcile.Shared }

// New returns the loop of a Controller that listens to the caches.
func New(shared reconcile.Shared) *reconcile.Loop {
	c := &Controller{shared}
	loop := reconcile.NewLoop(reconcile.Job{
		What: "copies of tenants' slices", Scope: c.Host.Home, Sync: c.sync, Release: c.release, Optional: true,
	})
	c.Virtual.OnChange(func(name kubename.Ref, _ *corev1.Service) {
		loop.Add(c.VCluster.HostService(name))
		loop.Add(kubename.Ref{Namespace: c.VCluster.Namespace, Name: name.Name})
	})
	c.Host.OnChange(func(name kubename.Ref, _ *corev1.Service) {
		if name.Namespace == c.VCluster.Namespace {
			loop.Repair(name)
		}
	})
	return loop
}

// copies returns the slices with a label that are this vCluster's copies.
func (c *Controller) copies(label kubename.Ref) []*discoveryv1.EndpointSlice {
	return slices.DeleteFunc(c.Host.Home.Slices.ByIndex(label.String()), func(slice *discoveryv1.EndpointSlice) bool {
		isCopy := plan.ClaimOf(slice).VCluster == c.VCluster.Name && c.VCluster.ObjectName(originalOf(slice)) == slice.Name
		return !isCopy || plan.ServiceOf(slice) != label || slice.DeletionTimestamp != nil
	})
}

func originalOf(copied *discoveryv1.EndpointSlice) kubename.Ref {
	return kubename.Ref{Namespace: copied.Annotations[vcluster.AnnotationNamespace], Name: copied.Annotations[vcluster.AnnotationName]}
}

func (c *Controller) sync(ctx context.Context, w *reconcile.Writer) (plan.Plan, error) {
	w.Have.Slices = c.copies(w.Have.Name)
	// This does not wait for the vCluster's API, so a sidecar does it before the syncer has started.
	if _, err := w.Do(ctx, plan.Plan{Steps: saveMirrored(w.Have.Slices)}); err != nil {
		return plan.Plan{}, err
	}
	if !w.ServicesState.Synced || !c.Virtual.State().Synced {
		return plan.Plan{Waiting: true}, nil
	}
	var steps []plan.Step
	for i, copied := range w.Have.Slices {
		original := c.Virtual.Slices.Get(originalOf(copied))
		twin, isCopied := c.twinOf(original)
		if !isCopied {
			continue
		}
		original, err := c.Virtual.Slices.Load(ctx, original)
		if err != nil {
			return plan.Plan{}, err
		}
		if w.Have.Slices[i], err = c.Host.Home.Slices.Load(ctx, copied); err != nil {
			return plan.Plan{}, err
		}
		steps = append(steps, follow(w.Have.Slices[i], original, c.VCluster, twin)...)
	}
	return w.Do(ctx, plan.Plan{Steps: steps})
}

// twinOf returns the twin of a slice's Service, if vCluster would copy that slice, which may be nil.
func (c *Controller) twinOf(original *discoveryv1.EndpointSlice) (twin kubename.Ref, isCopied bool) {
	if original == nil || !vcluster.Synced(original.Labels, original.Annotations) {
		return twin, false
	}
	name := kubename.Ref{Namespace: original.Namespace, Name: original.Labels[discoveryv1.LabelServiceName]}
	twin = c.VCluster.HostService(name)
	// The origin is checked, because two virtual names can have the same translated name.
	origin := c.Host.Home.SelectorlessTwin(twin)
	return twin, origin != nil && *origin == vcluster.Origin{VCluster: c.VCluster, Virtual: name}
}

func (c *Controller) release(ctx context.Context, w *reconcile.Writer) (plan.Plan, error) {
	w.Have.Slices = c.copies(w.Have.Name)
	var steps []plan.Step
	for _, copied := range w.Have.Slices {
		steps = append(steps, handBack(copied)...)
	}
	return w.Do(ctx, plan.Plan{Steps: steps})
}
