// Package publish serves the toHost list. A published Service is an ordinary Service with the selector of
// its source's twin, so the host keeps its backends, also while nothing of ours runs. Everything comes
// from twins, and never from the vCluster's API, so a tenant can publish only what vCluster has synced.
//
// Start at sync, which gathers what plan.go needs. spec.go says which fields of the Service are ours.
package publish

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/reconcile"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Controller keeps the published Services. Its host cache must have Chains.
type Controller struct {
	reconcile.Shared
	loop *reconcile.Loop
}

// New returns the loop of a Controller that listens to the caches.
func New(shared reconcile.Shared) *reconcile.Loop {
	c := &Controller{Shared: shared}
	c.loop = reconcile.NewLoop(reconcile.Job{
		What: "published Services", Scope: c.Host.Home, Sync: c.sync, Release: c.handBack,
		Mapped: func() reconcile.Names { return c.Mappings().Published }, Count: c.count,
	})
	c.Host.OnChange(c.hostChanged)
	return c.loop
}

func (c *Controller) hostChanged(name kubename.Ref, _ *corev1.Service) {
	if name.Namespace != c.VCluster.Namespace {
		return
	}
	c.loop.Repair(name)
	for _, published := range c.Host.Chains.Dependents(name) {
		c.loop.Add(published)
	}
}

func (c *Controller) count(counts *reconcile.Counts) {
	for name := range c.Mappings().Published {
		counts.Mappings[c.loop.State(name)]++
	}
}

// sync makes a name on the host what its mapping asks for, or removes what we published if it has none.
func (c *Controller) sync(ctx context.Context, w *reconcile.Writer) (plan.Plan, error) {
	all, name := c.Mappings(), w.Have.Name
	if m, mapped := all.Published[name]; mapped {
		return c.publish(ctx, w, m)
	}
	c.Host.Chains.Forget(name)
	switch {
	case w.Have.Service == nil, plan.IsTwin(w.Have.Service), slices.Contains(all.LeftAlone, name):
	case slices.Contains(all.VCluster.ToHost, name):
		// The entry has moved to vCluster's own list. vCluster would never update a Service with our label.
		return c.handBack(ctx, w)
	case all.PrunesPublished():
		return w.Do(ctx, w.Have.Prune())
	}
	return plan.Plan{}, nil
}

func (c *Controller) publish(ctx context.Context, w *reconcile.Writer, m config.HostMapping) (plan.Plan, error) {
	state := w.ServicesState
	if m.Endpoints == config.Backends {
		state = w.State
	}
	if !state.Synced {
		return plan.Unread(state.Forbidden, c.GrantHint), nil
	}
	in, err := c.gather(ctx, w, m)
	if err != nil {
		return plan.Plan{}, err
	}
	return w.Do(ctx, in.plan())
}

// gather finds the twin at the end of a mapping's chain.
func (c *Controller) gather(ctx context.Context, w *reconcile.Writer, m config.HostMapping) (input, error) {
	if err := w.Load(ctx); err != nil {
		return input{}, err
	}
	in := input{vc: c.VCluster, mapping: m, have: w.Have, owner: c.Host.Owner()}
	twin, problem := c.Host.Chains.Follow(m.To, m.From)
	if problem != (plan.Event{}) {
		in.problem = problem
		return in, nil
	}
	var err error
	in.source, _, err = c.Host.Source(ctx, twin, func(*corev1.Service) bool { return m.Endpoints == config.Backends })
	if err == nil && (in.source.Service == nil || plan.IsAlias(in.source.Service)) {
		err = cache.ErrStale // The twin has just changed.
	}
	return in, err
}

// handBack gives a Service of ours to vCluster's own toHost.
func (c *Controller) handBack(ctx context.Context, w *reconcile.Writer) (plan.Plan, error) {
	have := w.Have
	if !w.ServicesState.Synced || plan.IsTwin(have.Service) {
		return plan.Plan{}, nil
	}
	if !have.OurService() {
		return w.Do(ctx, finishRelease(have))
	}
	namespace, name, _ := strings.Cut(have.Service.Annotations[config.AnnotationSource], "/")
	in, err := c.gather(ctx, w, config.HostMapping{From: kubename.Ref{Namespace: namespace, Name: name}, To: have.Name})
	if err != nil {
		return plan.Plan{}, err
	}
	return w.Do(ctx, in.release())
}
