package endpointsync

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// plan gathers from the caches what decides a name, and hands it to package plan.
func (r *reconciler) plan(ctx context.Context, k key, w *writer, retry plan.Retry) plan.Plan {
	if k.job == hostJob {
		return r.planOnHost(ctx, w, retry)
	}
	return r.planReplica(w, retry)
}

// planReplica plans a name in the vCluster.
func (r *reconciler) planReplica(w *writer, retry plan.Retry) plan.Plan {
	all := r.mappings.Load()
	if !w.state.Synced || all.Mappings == nil {
		return plan.Plan{Waiting: true}
	}
	m, mapped := all.replicas[w.name]
	if !mapped {
		return plan.Prune(w.have)
	}
	if p, yields := r.yieldToVCluster(m, w.have); yields {
		return p
	}
	source, state := r.hostCache.Source(m.From, func(service *corev1.Service) bool { return plan.CopiesBackends(m, service) })
	if !state.Synced {
		return r.planUnknown(w.have, state)
	}
	return plan.Replica(plan.Input{
		Mapping: m,
		Source:  source,
		Have:    w.have,
		Names:   all.names,
		Holder:  r.virtualCache.Holder(w.name, plan.Addresses(source.Service)),
		Retry:   retry,
	})
}

// planOnHost plans a name in the vCluster's host namespace.
func (r *reconciler) planOnHost(ctx context.Context, w *writer, retry plan.Retry) plan.Plan {
	all := r.mappings.Load()
	if p, yields := r.yieldOnHost(w); yields {
		return p
	}
	published, isPublished := all.published[w.name]
	routable, isTwin := all.twins[w.name]
	if r.ToHost && !isPublished {
		r.hostCache.Chains.Forget(w.name)
	}
	if !isPublished && !isTwin {
		if w.state.Synced && all.prunes(w.have.Service) {
			return plan.Prune(w.have)
		}
		return plan.Plan{}
	}
	if !w.state.Synced {
		return r.planUnknown(w.have, w.state)
	}

	in := plan.HostInput{
		VCluster:     r.VCluster,
		Domain:       r.HostDomain,
		Have:         w.have,
		ControlPlane: w.cache.Service(kubename.Ref(r.VCluster)),
		Retry:        retry,
	}
	if isPublished {
		return r.planPublished(ctx, published, in)
	}
	return r.planTwin(routable, in, all.names)
}

func (r *reconciler) planPublished(ctx context.Context, m config.HostMapping, in plan.HostInput) plan.Plan {
	in.MayWriteEndpoints = r.endpointsAccess.granted(ctx)
	if !in.MayWriteEndpoints {
		// No watch tells of a new permission.
		r.queue.AddAfter(key{hostJob, m.To}, accessInterval)
	}
	twin, whyNone := r.hostCache.Chains.Follow(m.To, m.From)
	if whyNone != "" {
		return plan.Published(m, in, whyNone)
	}
	in.Source = r.hostCache.Home().Objects(twin)
	if service := in.Source.Service; service == nil || service.Spec.Type == corev1.ServiceTypeExternalName {
		// The twin has just changed, and its watch will bring the key back.
		return plan.Plan{Waiting: true}
	}
	return plan.Published(m, in, "")
}

func (r *reconciler) planTwin(m config.Mapping, in plan.HostInput, names plan.Names) plan.Plan {
	source, state := r.hostCache.Source(m.From, func(*corev1.Service) bool { return true })
	if !state.Synced {
		return r.planUnknown(in.Have, state)
	}
	in.Source = source
	var inside *plan.Objects
	if r.virtualCache.State().Synced {
		inside = new(r.virtualCache.Objects(m.To))
	}
	return plan.Twin(m, in, names, inside)
}

// planUnknown plans a mapping that needs a cache which is not synced.
func (r *reconciler) planUnknown(have plan.Objects, state cache.State) plan.Plan {
	if state.Forbidden == "" {
		return plan.Plan{Waiting: true}
	}
	return plan.Unreadable(have, state.Forbidden, r.GrantHint)
}
