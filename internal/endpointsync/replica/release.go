package replica

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/reconcile"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

func handBack(ctx context.Context, w *reconcile.Writer) (plan.Plan, error) {
	if w.Have.OurService() || w.Have.VClustersService() {
		if err := w.Load(ctx); err != nil {
			return plan.Plan{}, err
		}
	}
	return w.Do(ctx, release(w.Have))
}

// release plans handing a replica back to vCluster: a headless Service, and an Endpoints object that
// Kubernetes mirrors. An alias stays one, since vCluster's form of it does not resolve.
func release(have plan.Objects) plan.Plan {
	ours := slices.DeleteFunc(plan.SortedByName(have.Slices), func(slice *discoveryv1.EndpointSlice) bool { return !have.MappingSlice(slice) })
	begun := have.VClustersService() && (len(ours) > 0 || have.OurEndpoints())
	if !have.OurService() && !begun {
		return plan.Plan{Steps: have.Leftovers()}
	}
	removal := have.DeleteSlices(have.MappingSlice)
	if service := have.Service; plan.IsAlias(service) && !isBetweenAddresses(service) {
		handBack := writeService(have, have.HandedBack(), shape{spec: aliasOf(service.Spec.ExternalName, service)})
		return plan.Plan{Steps: slices.Concat(handBack, have.DeleteEndpoints(), removal)}
	}

	steps, endpoints := writeService(have, have.HandedBack(), shape{spec: plan.Headless(have.Service)}), have.Endpoints
	// Once it is vCluster's, some of the slices that it was made from may be gone.
	if endpoints == nil || plan.ControlledBy(endpoints) != vcluster.ControlledByVCluster {
		endpoints = have.NewEndpoints(ours)
		endpoints.Labels[vcluster.LabelControlledBy] = vcluster.ControlledByVCluster
		steps = append(steps, plan.Step{Verb: plan.Apply, Object: endpoints})
	}
	if len(ours) > 0 && !mirrored(endpoints, have) {
		return plan.Plan{Steps: steps, Waiting: true}
	}
	return plan.Plan{Steps: slices.Concat(steps, removal, have.DeleteSlices(have.SelectedSlice))}
}

// mirrored reports whether Kubernetes' slices cover each family that has a ready address in endpoints.
func mirrored(endpoints *corev1.Endpoints, have plan.Objects) bool {
	for _, subset := range endpoints.Subsets {
		for _, address := range subset.Addresses {
			covers := func(slice *discoveryv1.EndpointSlice) bool {
				return have.MirroredSlice(slice) && slice.AddressType == plan.FamilyOf(address.IP) && plan.HasReady(slice)
			}
			if !slices.ContainsFunc(have.Slices, covers) {
				return false
			}
		}
	}
	return true
}
