package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// desired is what a name should hold, on either side.
type desired struct {
	service *corev1.Service
	slices  []*discoveryv1.EndpointSlice
	problem Event
	// refusal is as in Plan.
	refusal string
	// withEndpoints is set if the slices are also written as an Endpoints object.
	withEndpoints bool
	// interimTarget, if set, is the Service's target while it is an alias between two addresses.
	interimTarget string
	// keepOnly is set if the Service is worth keeping, but not creating.
	keepOnly bool
	// source is the mapping's, and origin is it in words, such as "the host's prod/db".
	source kubename.Ref
	origin string
}

// reconcile plans a name that a mapping asks for.
func reconcile(want desired, have Objects) Plan {
	name := kubename.Of(want.service)
	if kind := have.obstacle(want); kind != "" {
		return Plan{Steps: leftovers(have), Problem: eventf(NameTaken,
			"the %s %s is not endpoint-sync's, so it is left alone and %s is not replicated to it", kind, name, want.origin)}
	}
	if have.Service == nil && want.keepOnly {
		return Plan{Steps: leftovers(have), Problem: want.problem}
	}
	want.slices = slices.DeleteFunc(want.slices, func(slice *discoveryv1.EndpointSlice) bool {
		existing := have.Slice(slice.Name)
		if existing == nil || have.ourSlice(existing) {
			return false
		}
		want.problem = eventf(NameTaken,
			"the EndpointSlice %s is not endpoint-sync's, so it is left alone and some endpoints of %s are missing", slice.Name,
			want.origin)
		return true
	})
	want.service.Annotations[config.AnnotationSource] = want.source.String()
	if want.problem != (Event{}) {
		want.service.Annotations[config.AnnotationDegraded] = want.problem.String()
	}
	if have.onHost() {
		want.service.Labels[config.LabelVCluster] = have.VCluster
		for _, slice := range want.slices {
			slice.Labels[config.LabelVCluster] = have.VCluster
		}
	}
	return Plan{Steps: converge(want, have), Problem: want.problem, Refusal: want.refusal, Events: events(want, have)}
}

// obstacle is the kind of someone else's object that has the name, if one does.
func (o Objects) obstacle(want desired) string {
	if o.Service == nil {
		if o.Endpoints != nil && !o.onHost() && !o.replicatedEndpoints() {
			return "Endpoints object"
		}
		return ""
	}
	// A published Service may take over from vCluster's toHost, but a twin may not.
	if !o.mayWrite() || o.onHost() && IsTwin(want.service) && o.vClustersService() {
		return "Service"
	}
	return ""
}

// Prune plans a name that no mapping has.
func Prune(have Objects) Plan {
	var steps []Step
	if have.ourService() && have.Service.DeletionTimestamp == nil {
		steps = append(steps, Step{Verb: Delete, Object: have.Service})
	}
	return Plan{Steps: append(steps, leftovers(have)...)}
}

func leftovers(have Objects) []Step {
	steps := deleteSlices(have.Slices, have.mappingSlice)
	if have.ourEndpoints() {
		steps = append(steps, deleteEndpoints(have)...)
	}
	return steps
}

// converge adds before it removes, so that a name that has endpoints is never seen without.
func converge(want desired, have Objects) []Step {
	service := serviceSteps(want.service, have, cmp.Or(want.interimTarget, betweenAddresses))
	fill, drain := sliceSteps(want.slices, have, have.mappingSlice)
	endpoints := endpointsSteps(want, have)
	// These go last: Kubernetes would make them again before the selector is gone and mirroring is off.
	stale := deleteSlices(have.Slices, have.selectedSlice)
	if !have.onHost() || want.withEndpoints && have.mayWriteEndpoints() {
		stale = append(stale, deleteSlices(have.Slices, mirroredSlice)...)
	}
	switch {
	case have.Service == nil:
		// The slices need their owner's UID.
		return slices.Concat(service, fill, drain, endpoints, stale)
	case have.onHost() && servesSlices(have.Service) && servesSlices(want.service):
		// The backends stay current even while the host refuses a change to the Service.
		return slices.Concat(fill, drain, endpoints, service, stale)
	}
	return slices.Concat(fill, service, drain, endpoints, stale)
}

// servesSlices reports whether a Service answers with the slices that we write, and no others.
func servesSlices(service *corev1.Service) bool {
	return service.Spec.Type != corev1.ServiceTypeExternalName && len(service.Spec.Selector) == 0
}

func events(want desired, have Objects) []Event {
	var due []Event
	var before string
	if have.Service != nil {
		before = have.Service.Annotations[config.AnnotationDegraded]
	}
	if have.vClustersService() {
		due = append(due, eventf(TakenOver, "endpoint-sync now replicates %s in vCluster's place", want.origin))
	}
	switch want.service.Annotations[config.AnnotationDegraded] {
	case before:
	case "":
		due = append(due, eventf(Recovered, "the Service follows %s as its mapping asks", want.origin))
	default:
		due = append(due, want.problem)
	}
	return due
}
