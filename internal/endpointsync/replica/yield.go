package replica

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// A sidecar serves the same list as vCluster's own replicator. That one updates no Service with our
// label, but it creates each replica in its list while the source exists, and deletes it while the
// source does not. We never undo either: we take over what it creates, wait before we create what it
// may be about to, and do not create what it would delete. With the chart, config.VClusterLists is
// empty and none of this applies.

// yield returns the plan for a replica that has to be left to vCluster, if this one has. source and
// state are what the cache has for its mapping.
func (c *Controller) yield(ctx context.Context, have plan.Objects, m config.Mapping, source plan.Objects, state cache.State) (plan.Plan, bool) {
	theirs := c.Mappings().VCluster.FromHost[m.To]
	for _, from := range theirs {
		if have.Service != nil || from == m.From {
			continue
		}
		if !kubename.IsLabel(from.Namespace) {
			return withheld(have, from), true
		}
		other, state, err := c.Host.Source(ctx, from, func(*corev1.Service) bool { return false })
		if err != nil || !state.Synced {
			return plan.Unread(state.Forbidden, c.GrantHint), true
		}
		if other.Service == nil {
			return withheld(have, from), true
		}
	}

	// vCluster follows a headless source by its Endpoints object. That beats keeping backends that we
	// can no longer follow, whose addresses the host may give to other pods.
	if slices.Contains(theirs, m.From) && copiesBackends(m, source.Service) && state.Forbidden != "" {
		handBack := release(have)
		handBack.Problem = plan.Unread(state.Forbidden, c.GrantHint).Problem
		return handBack, true
	}
	return plan.Plan{}, false
}

func withheld(have plan.Objects, vClustersSource kubename.Ref) plan.Plan {
	return plan.Plan{Steps: have.Leftovers(), Problem: plan.Eventf(plan.SourceMissing,
		"vCluster's own fromHost maps %s to this name, and deletes the replica while that is missing; remove that entry from vcluster.yaml",
		vClustersSource)}
}
