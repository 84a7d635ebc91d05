package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// LacksEndpoints reports whether a virtual Service has a selector and a twin, but no ready endpoint of its own.
func LacksEndpoints(have Objects) bool {
	service := have.Service
	if service == nil || len(service.Spec.Selector) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName ||
		!vcluster.Synced(service.Labels, service.Annotations) {
		return false
	}
	return !anyReady(have.Slices, func(slice *discoveryv1.EndpointSlice) bool { return !have.ourSlice(slice) })
}

// Rescued reports whether a virtual Service has rescued endpoints.
func Rescued(have Objects) bool { return slices.ContainsFunc(have.Slices, have.rescueSlice) }

// Rescue plans publishing a twin's endpoints, if it has ready ones. Without, it withdraws them.
func Rescue(have Objects, twin []*discoveryv1.EndpointSlice) Plan {
	var want []*discoveryv1.EndpointSlice
	if LacksEndpoints(have) && slices.ContainsFunc(twin, HasReady) {
		want = portable(copySlices(kubename.Of(have.Service), rescueInfix, config.RescueSliceManager, twin))
	}
	fill, drain := sliceSteps(want, have, have.rescueSlice)
	p := Plan{Steps: slices.Concat(fill, drain)}
	switch {
	case len(p.Steps) == 0 || have.Service == nil:
	case !Rescued(have):
		p.Events = []Event{eventf(EndpointsRescued,
			"the Service has no ready endpoint in the vCluster, so those of its twin on the host are published")}
	case len(want) == 0:
		p.Events = []Event{eventf(RescueEnded, "the endpoints of the twin on the host are withdrawn")}
	}
	return p
}
