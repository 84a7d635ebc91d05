package rescue

import (
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// lacksEndpoints reports whether a virtual Service has a selector and a twin, but no ready endpoint of its own.
func lacksEndpoints(have plan.Objects) bool {
	service := have.Service
	if service == nil || len(service.Spec.Selector) == 0 || plan.IsAlias(service) || !vcluster.Synced(service.Labels, service.Annotations) {
		return false
	}
	return !slices.ContainsFunc(have.Slices, func(slice *discoveryv1.EndpointSlice) bool { return plan.HasReady(slice) && !have.OurSlice(slice) })
}

func isRescued(have plan.Objects) bool { return slices.ContainsFunc(have.Slices, have.RescueSlice) }

// rescue plans publishing a twin's slices. With none, it withdraws them.
func rescue(have plan.Objects, twin []*discoveryv1.EndpointSlice) plan.Plan {
	diff := have.DiffSlices(have.Portable(have.CopySlices(plan.ForRescue, twin), nil), have.RescueSlice)
	p := plan.Plan{Steps: slices.Concat(diff.Fill, diff.Drain)}
	switch {
	case have.Service == nil:
	case !isRescued(have):
		p.Events = []plan.Event{plan.Eventf(plan.EndpointsRescued,
			"the Service has no ready endpoint in the vCluster, so those of its twin on the host are published")}
	case len(twin) == 0:
		p.Events = []plan.Event{plan.Eventf(plan.RescueEnded, "the endpoints of the twin on the host are withdrawn")}
	}
	return p
}
