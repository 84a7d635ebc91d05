package tenantslice

import (
	"maps"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// follow plans making a copy equal to the tenant's slice, if it is wrong or is ours already.
func follow(copied, original *discoveryv1.EndpointSlice, vc vcluster.ID, twin kubename.Ref) []plan.Step {
	if copied.Annotations[vcluster.AnnotationUID] != string(original.UID) {
		return handBack(copied) // The tenant has made its slice again.
	}
	want := takenOver(copied)
	want.Ports, want.Endpoints = original.Ports, hostEndpoints(original, vc)
	mislabelled := copied.Labels[discoveryv1.LabelServiceName] != twin.Name
	switch plan.ControlledBy(copied) {
	case config.ControlledBy:
	case "":
		// Addresses that differ are about to be copied, or vCluster has been told to change them on the way.
		sameAddresses := func(a, b discoveryv1.Endpoint) bool { return slices.Equal(a.Addresses, b.Addresses) }
		if !mislabelled && plan.SamePorts(copied, want) || !slices.EqualFunc(copied.Endpoints, want.Endpoints, sameAddresses) {
			return nil
		}
	default:
		return nil
	}

	var steps []plan.Step
	if mislabelled {
		// kube-proxy does not expect a slice to change its Service, so it has to let go first.
		hidden := takenOver(copied)
		hidden.Labels[config.LabelProxyName] = config.ControlledBy
		steps, copied = append(steps, plan.Step{Verb: plan.Patch, From: copied, Object: hidden}), hidden
	}
	want.Labels[discoveryv1.LabelServiceName] = twin.Name
	delete(want.Labels, config.LabelProxyName)
	if proxy, ok := original.Labels[config.LabelProxyName]; ok {
		want.Labels[config.LabelProxyName] = proxy
	}
	if maps.Equal(copied.Labels, want.Labels) && plan.SameBackends(copied, want) {
		return nil
	}
	return append(steps, plan.Step{Verb: plan.Patch, From: copied, Object: want})
}

// saveMirrored plans taking over the copies of slices that Kubernetes made from an Endpoints object, before
// they are wrong. The host's mirroring controller deletes one as soon as it is mislabelled, and kube-proxy
// then keeps its backends for good.
func saveMirrored(copies []*discoveryv1.EndpointSlice) (steps []plan.Step) {
	for _, copied := range copies {
		if copied.Labels[discoveryv1.LabelManagedBy] == plan.MirroringController && plan.ControlledBy(copied) == "" {
			steps = append(steps, plan.Step{Verb: plan.Patch, From: copied, Object: takenOver(copied)})
		}
	}
	return steps
}

// takenOver returns a copy with the labels that make vCluster, and the host's controllers, let go of it.
func takenOver(copied *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	ours := copied.DeepCopy()
	ours.Labels[vcluster.LabelControlledBy], ours.Labels[discoveryv1.LabelManagedBy] = config.ControlledBy, config.ReplicaSliceManager
	return ours
}

// hostEndpoints returns a slice's endpoints with their pods' translated names.
func hostEndpoints(original *discoveryv1.EndpointSlice, vc vcluster.ID) []discoveryv1.Endpoint {
	endpoints := original.DeepCopy().Endpoints
	for _, endpoint := range endpoints {
		if pod := endpoint.TargetRef; pod != nil && pod.Kind == "Pod" {
			pod.Namespace, pod.Name = vc.Namespace, vc.ObjectName(kubename.Ref{Namespace: pod.Namespace, Name: pod.Name})
		}
	}
	return endpoints
}

// handBack plans letting go of a copy that is ours. vCluster takes a copy with another UID for that of an
// earlier slice, and replaces it without a look at its labels.
func handBack(copied *discoveryv1.EndpointSlice) []plan.Step {
	if plan.ControlledBy(copied) != config.ControlledBy {
		return nil
	}
	outdated := copied.DeepCopy()
	delete(outdated.Labels, vcluster.LabelControlledBy)
	outdated.Annotations[vcluster.AnnotationUID] = "released"
	return []plan.Step{{Verb: plan.Patch, From: copied, Object: outdated}}
}
