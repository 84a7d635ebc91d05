// Package replica serves the fromHost list: it keeps a copy of each source in the vCluster, and gives
// a routable one a twin on the host.
//
// Start at sync, which gathers what plan.go needs. address.go is about the one hard change, that of a
// ClusterIP. twin.go is the host's side, and yield.go keeps a sidecar from fighting vCluster.
package replica

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/controller"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/reconcile"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Controller keeps the replicas and their twins.
type Controller struct {
	reconcile.Shared
	replicas, twins *reconcile.Loop
	retries         retries
	// holders says which replicas wait for a virtual Service to give up an address.
	holders controller.Dependencies[kubename.Ref]
}

// New returns the loops of a Controller that listens to the caches.
func New(shared reconcile.Shared) []*reconcile.Loop {
	c := &Controller{Shared: shared}
	c.replicas = reconcile.NewLoop(reconcile.Job{
		What: "replicas", Scope: c.Virtual, Sync: c.sync, Release: handBack,
		Mapped: func() reconcile.Names { return c.Mappings().Replicas }, Count: c.count,
	})
	if c.Host == nil {
		return []*reconcile.Loop{c.replicas}
	}
	c.twins = reconcile.NewLoop(reconcile.Job{
		What: "twins", Scope: c.Host.Home, Sync: c.syncTwin, Release: pruneTwin, Optional: true,
		Mapped: func() reconcile.Names { return c.Mappings().Twins },
	})
	c.Host.OnChange(c.hostChanged)
	c.Virtual.OnChange(c.virtualChanged)
	return []*reconcile.Loop{c.twins, c.replicas}
}

func (c *Controller) hostChanged(name kubename.Ref, _ *corev1.Service) {
	for _, m := range c.Mappings().Readers[name] {
		c.replicas.Add(m.To)
		if m.Routable {
			c.twins.Add(c.VCluster.HostService(m.To))
		}
	}
	if name.Namespace == c.VCluster.Namespace {
		c.twins.Repair(name)
	}
}

func (c *Controller) virtualChanged(name kubename.Ref, _ *corev1.Service) {
	c.replicas.Repair(name)
	if c.Mappings().Replicas[name].Routable {
		c.twins.Repair(c.VCluster.HostService(name))
	}
	for _, waiting := range c.holders.Dependents(name) {
		c.replicas.Repair(waiting)
	}
}

// count counts a routable mapping once, by the worse of its replica and its twin.
func (c *Controller) count(counts *reconcile.Counts) {
	for name, m := range c.Mappings().Replicas {
		state := c.replicas.State(name)
		if m.Routable {
			state = max(state, c.twins.State(c.VCluster.HostService(name)))
		}
		counts.Mappings[state]++
	}
}

// sync makes a name in the vCluster what its mapping asks for, or removes what is ours if it has none.
func (c *Controller) sync(ctx context.Context, w *reconcile.Writer) (plan.Plan, error) {
	all, name := c.Mappings(), w.Have.Name
	m, mapped := all.Replicas[name]
	switch {
	case !w.State.Synced:
		return plan.Plan{Waiting: true}, nil
	case mapped:
		w.CreatesNamespace = true
		p, err := c.syncMapped(ctx, w, all, m)
		// When a replica that vCluster also serves goes, vCluster has deleted it or is about to make it again.
		p.Contested = p.Contested || len(all.VCluster.FromHost[name]) > 0
		return p, err
	case all.PrunesReplicas():
		c.retries.forget(name)
		c.holders.Forget(name)
		return w.Do(ctx, w.Have.Prune())
	}
	return plan.Plan{}, nil
}

func (c *Controller) syncMapped(ctx context.Context, w *reconcile.Writer, all *config.Index, m config.Mapping) (plan.Plan, error) {
	if err := w.Load(ctx); err != nil {
		return plan.Plan{}, err
	}
	source, state, err := c.Host.Source(ctx, m.From, func(service *corev1.Service) bool { return copiesBackends(m, service) })
	if err != nil {
		return plan.Plan{}, err
	}
	if p, yields := c.yield(ctx, w.Have, m, source, state); yields {
		return w.Do(ctx, p)
	}
	if !state.Synced {
		return w.Do(ctx, unread(w.Have, plan.Unread(state.Forbidden, c.GrantHint)))
	}

	in := input{
		mapping: m, source: source, have: w.Have, names: names{c.HostDomain, all},
		holder: c.holderOf(m.To, source.Service), askAgain: c.retries.due(m.To), before: w.Have.Service,
	}
	p, err := w.Do(ctx, in.plan())
	in.refusal = refusalIn(err, w.Have.Service)
	if in.refusal != nil {
		in.have = w.Have
		p, err = w.Do(ctx, in.plan())
	}
	if err != nil {
		return p, err
	}
	if pause, retried := c.retries.schedule(m.To, recordedRetry(w.Have.Service), in.refusal != nil); retried {
		c.replicas.RepairAfter(m.To, pause)
	}
	return p, nil
}

// holderOf returns another virtual Service that has an address of a replica's source, or nil.
func (c *Controller) holderOf(replica kubename.Ref, source *corev1.Service) (holder *corev1.Service) {
	c.holders.Track(replica, func() []kubename.Ref {
		holder = c.Virtual.Holder(replica, plan.Addresses(source))
		if holder == nil {
			return nil
		}
		return []kubename.Ref{kubename.Of(holder)}
	})
	return holder
}
