package endpointsync

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
)

// A sidecar serves the same list as vCluster's own replicator. That one updates no Service with our
// label, but it creates and deletes whatever its list names. The functions here keep the two from
// undoing each other's writes. With the chart, config.VClusterLists is empty and they do nothing.

// yieldToVCluster returns the plan for a replica that has to be left to vCluster, if this one has.
func (r *reconciler) yieldToVCluster(m config.Mapping, have plan.Objects) (plan.Plan, bool) {
	theirs := r.mappings.Load().VCluster.FromHost[m.To]
	for _, from := range theirs {
		if have.Service != nil || from == m.From {
			continue
		}
		source, state := r.hostCache.Source(from, withoutSlices)
		if !state.Synced {
			return r.planUnknown(have, state), true
		}
		if source.Service == nil {
			return plan.Withheld(have, from), true
		}
	}

	// vCluster follows a headless source by its Endpoints object. That beats keeping backends that we
	// can no longer follow, whose addresses the host may give to other pods.
	if slices.Contains(theirs, m.From) {
		_, services := r.hostCache.Source(m.From, withoutSlices)
		_, needed := r.hostCache.Source(m.From, func(source *corev1.Service) bool { return plan.CopiesBackends(m, source) })
		if services.Synced && needed.Forbidden != "" {
			handBack := plan.Release(have)
			handBack.Problem = r.planUnknown(have, needed).Problem
			return handBack, true
		}
	}
	return plan.Plan{}, false
}

// yieldOnHost does the same for a name in vCluster's own toHost list. vCluster would never update a
// Service that we published under that name, so it gets the Service back, with its address.
func (r *reconciler) yieldOnHost(w *writer) (plan.Plan, bool) {
	all := r.mappings.Load()
	if !slices.Contains(all.VCluster.ToHost, w.name) {
		return plan.Plan{}, false
	}
	if !w.state.Synced || w.have.Service == nil || slices.Contains(all.LeftAlone, w.name) {
		return plan.Plan{}, true
	}
	return planReleasePublished(r.hostCache, w.have), true
}

func withoutSlices(*corev1.Service) bool { return false }

// sharesWithVCluster reports whether vCluster's own replicator creates and deletes the key's Service too.
func (m *mappings) sharesWithVCluster(k key) bool {
	return k.job == replicaJob && len(m.VCluster.FromHost[k.name]) > 0
}
