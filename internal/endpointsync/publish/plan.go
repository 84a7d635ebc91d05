package publish

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// input is all that decides what a published Service should be. All of it is on the host.
type input struct {
	vc      vcluster.ID
	mapping config.HostMapping
	have    plan.Objects
	// source is the twin at the end of the mapping's chain. If it has no Service, problem says why.
	source  plan.Objects
	problem plan.Event
	// owner is the vCluster's own Service, or nil.
	owner *corev1.Service
}

func (in input) origin() string { return "the vCluster's " + in.mapping.From.String() }

// plan changes a Service that exists in two steps: first what follows the source, and then what the
// mapping sets. So it keeps following its source while the host refuses it a new type.
func (in input) plan() plan.Plan {
	have, m := in.have, in.mapping
	source, problem := in.usableSource()
	switch {
	case !in.mayWrite():
		return have.Taken("Service", in.origin())
	case have.Service == nil && source == nil:
		return plan.Plan{Problem: problem}
	case have.Service == nil && in.owner == nil:
		return plan.Orphan(in.vc)
	}

	copies := source != nil && m.Endpoints == config.Backends
	var backends []*discoveryv1.EndpointSlice
	if copies {
		backends = have.CopySlices(plan.ForMapping, in.source.Slices)
	}
	diff := have.DiffSlices(backends, have.MappingSlice)
	unavailable := in.typeProblem()
	problem = cmp.Or(diff.Problem, problem, unavailable)

	following := have.Draft(m.From, problem)
	plan.SetOwner(following, in.owner)
	plan.Annotate(following, config.AnnotationRefused, "")
	follow(following, source, m)
	exposed := following.DeepCopy()
	if unavailable == (plan.Event{}) {
		expose(exposed, m)
	}
	service := have.WriteService(exposed)
	if have.Service != nil {
		service = slices.Concat(have.WriteService(following), plan.Independently(plan.PatchService(following, exposed)))
	}

	var p plan.Plan
	if m.Endpoints == config.Backends {
		p = in.copyBackends(service, diff, backends)
	} else {
		p = handOver(have, following, service)
	}
	served := have.Serve(p.Steps, problem, in.origin())
	served.Waiting = p.Waiting
	return served
}

// mayWrite reports whether the name is free, ours, or that of a Service from this vCluster's own toHost.
func (in input) mayWrite() bool {
	service := in.have.Service
	if !in.have.VClustersService() {
		return in.have.MayWriteService() && !plan.IsTwin(service)
	}
	selected := cmp.Or(service.Spec.Selector[vcluster.LabelManagedBy], in.vc.Name)
	ownedByAnother := slices.ContainsFunc(service.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Name != in.vc.Name })
	return !plan.IsTwin(service) && selected == in.vc.Name && !ownedByAnother
}

// usableSource returns the twin to follow, or nil, and why the Service will have no backends, if so.
func (in input) usableSource() (*corev1.Service, plan.Event) {
	source := in.source.Service
	switch {
	case source == nil:
		return nil, in.problem
	case len(source.Spec.Ports) == 0 && !isHeadless(in.have.Service, source, in.mapping):
		return nil, plan.Eventf(plan.TypeUnavailable, "a Service with an address needs a source with a port, and %s has none", in.origin())
	case len(source.Spec.Selector) == 0 && in.mapping.Endpoints != config.Backends:
		return source, plan.Eventf(plan.SelectorMissing, "%s has no selector, so nothing is published; "+
			"if you trust the addresses that the tenant writes, give the mapping endpoints: backends", in.origin())
	}
	return source, plan.Event{}
}

// typeProblem says why the Service cannot be what the mapping asks for and keep its address.
func (in input) typeProblem() plan.Event {
	service, m := in.have.Service, in.mapping
	if service == nil || plan.IsAlias(service) {
		return plan.Event{}
	}
	const outcome = "so it stays as it is; delete it, and it is made again"
	if m.Type != "" && (m.Type == config.Headless) != plan.IsHeadless(service) {
		return plan.Eventf(plan.TypeUnavailable, "type %s needs another address than the Service has, %s", m.Type, outcome)
	}
	setsClass := m.LoadBalancerClass != "" || ourFields(service).Has(loadBalancerClass)
	staysBalanced := m.Type == config.LoadBalancer && service.Spec.Type == corev1.ServiceTypeLoadBalancer
	if staysBalanced && setsClass && m.LoadBalancerClass != ptr.Deref(service.Spec.LoadBalancerClass, "") {
		return plan.Eventf(plan.TypeUnavailable, "a Service's loadBalancerClass cannot be changed, %s", outcome)
	}
	return plan.Event{}
}

// handOver follows the steps that give a Service its selector. Any slices of ours go only once the
// host has made its own, unless they have no right to be there. The host takes over the Endpoints object.
func handOver(have plan.Objects, service *corev1.Service, steps []plan.Step) plan.Plan {
	removal := have.DeleteSlices(have.MappingSlice)
	if selectsNothing(service) {
		return plan.Plan{Steps: slices.Concat(removal, steps)}
	}
	for _, family := range service.Spec.IPFamilies {
		made := func(slice *discoveryv1.EndpointSlice) bool {
			return have.SelectedSlice(slice) && string(slice.AddressType) == string(family)
		}
		if len(removal) > 0 && (len(have.Service.Spec.Selector) == 0 || !slices.ContainsFunc(have.Slices, made)) {
			return plan.Plan{Steps: steps, Waiting: true}
		}
	}
	return plan.Plan{Steps: slices.Concat(steps, removal)}
}

// copyBackends surrounds the steps for a Service that has no selector, and so gets the twin's slices.
// Some load balancer controllers read only an Endpoints object, so it gets that too.
func (in input) copyBackends(service []plan.Step, diff plan.SliceDiff, backends []*discoveryv1.EndpointSlice) plan.Plan {
	have := in.have
	var endpoints []plan.Step
	if !have.OthersEndpoints() {
		endpoints = plan.Independently(append(have.WriteEndpoints(backends), have.DeleteSlices(have.MirroredSlice)...))
	}
	switch {
	case have.Service == nil: // The slices need their owner's UID.
		return plan.Plan{Steps: slices.Concat(service, diff.Fill, diff.Drain, endpoints)}
	case len(have.Service.Spec.Selector) > 0: // The rest is Kubernetes' until the selector has gone.
		return plan.Plan{Steps: slices.Concat(diff.Fill, diff.Drain, service), Waiting: true}
	}
	// The backends come first, so that they stay current even while the host refuses a change to the Service.
	return plan.Plan{Steps: slices.Concat(diff.Fill, diff.Drain, endpoints, have.DeleteSlices(have.SelectedSlice), service)}
}

// release plans handing our Service back to vCluster, which serves it by the selector of its source's
// twin. Its type, its addresses and what the mapping set on it stay, and so does a load balancer.
func (in input) release() plan.Plan {
	service := in.have.HandedBack()
	source, _ := in.usableSource()
	follow(service, source, in.mapping)
	plan.Annotate(service, config.AnnotationFields, "")
	p := handOver(in.have, service, in.have.WriteService(service))
	if selectsNothing(service) {
		p.Problem = plan.Eventf(plan.SourceMissing,
			"vCluster publishes a source by its selector, and this one has none, so the Service is left without endpoints")
	}
	return p
}

// finishRelease plans a name whose Service is not ours, or no longer.
func finishRelease(have plan.Objects) plan.Plan {
	if !have.VClustersService() || len(have.Service.Spec.Selector) == 0 {
		return plan.Plan{Steps: have.Leftovers()}
	}
	return handOver(have, have.Service, nil)
}
