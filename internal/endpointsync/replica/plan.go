package replica

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// input is all that decides what a replica should be.
type input struct {
	mapping config.Mapping
	// source is on the host, and have in the vCluster.
	source, have plan.Objects
	names        names
	// holder is another virtual Service that has one of the source's ClusterIPs, if there is one.
	holder *corev1.Service

	// before is the replica as it was when this sync began, or nil.
	before *corev1.Service
	// refusal is the API server's reply, if it has refused a request for an address since then.
	refusal error
	// askAgain is set when it is time to repeat a request that was refused earlier.
	askAgain bool
}

// shape is what a replica should be.
type shape struct {
	spec corev1.ServiceSpec
	// ingress is the status of a LoadBalancer.
	ingress []corev1.LoadBalancerIngress
	slices  []*discoveryv1.EndpointSlice
	problem plan.Event
	// refused is the request for an address that stands refused, if one does, and retry says when to repeat it.
	refused string
	retry   retry
	// keepOnly is set if the replica is worth keeping, but not creating.
	keepOnly bool
}

func origin(m config.Mapping) string { return "the host's " + m.From.String() }

func sourceMissing(m config.Mapping) plan.Event {
	return plan.Eventf(plan.SourceMissing, "the host has no Service %s", m.From)
}

// mayWrite reports whether a mapping may write the name's Service: there is none, it is ours, or it is to be taken over.
func mayWrite(have plan.Objects) bool { return have.MayWriteService() || have.VClustersService() }

// plan adds before it removes, so that a name that has endpoints is never seen without.
func (in input) plan() plan.Plan {
	have, want := in.have, in.shape()
	switch {
	case !mayWrite(have):
		return have.Taken("Service", origin(in.mapping))
	case have.Service == nil && have.OthersEndpoints():
		return have.Taken("Endpoints object", origin(in.mapping))
	case have.Service == nil && want.keepOnly:
		return plan.Plan{Steps: have.Leftovers(), Problem: want.problem}
	}
	diff := have.DiffSlices(want.slices, have.MappingSlice)
	problem := cmp.Or(diff.Problem, want.problem)

	draft := have.Draft(in.mapping.From, problem)
	plan.Annotate(draft, config.AnnotationLoadBalancer, outsideAddresses(in.source.Service))
	plan.Annotate(draft, config.AnnotationRefused, want.refused)
	plan.Annotate(draft, config.AnnotationRetry, string(want.retry))
	service := writeService(have, draft, want)

	endpoints := have.DeleteEndpoints()
	if want.spec.Type != corev1.ServiceTypeExternalName {
		endpoints = have.WriteEndpoints(want.slices)
	}
	// These go last: Kubernetes would make them again before the selector is gone and mirroring is off.
	stale := slices.Concat(have.DeleteSlices(have.SelectedSlice), have.DeleteSlices(have.MirroredSlice))

	steps := slices.Concat(diff.Fill, service, diff.Drain, endpoints, stale)
	if have.Service == nil { // The slices need their owner's UID.
		steps = slices.Concat(service, diff.Fill, diff.Drain, endpoints, stale)
	}
	return have.Serve(steps, problem, origin(in.mapping))
}

func (in input) shape() shape {
	source, m := in.source.Service, in.mapping
	if source == nil {
		return in.withoutSource(sourceMissing(m))
	}
	if !plan.IsAlias(source) {
		return in.withEndpoints()
	}
	target, problem := in.names.aliasTarget(m, source)
	if target == "" {
		return in.withoutSource(problem)
	}
	want := shape{spec: aliasOf(target, source)}
	if m.Type != config.Headless || m.Endpoints != config.Service {
		want.problem = plan.Eventf(plan.TypeUnavailable,
			"the host's %s is an alias, so the replica is one too, whatever the mapping's type and endpoints", m.From)
	}
	return want
}

// withoutSource gives up the address and the endpoints, which the host may hand to someone else.
func (in input) withoutSource(problem plan.Event) shape {
	return shape{spec: plan.Headless(in.have.Service), problem: problem, keepOnly: true}
}

func aliasOf(target string, portsFrom *corev1.Service) corev1.ServiceSpec {
	return corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: target, Ports: plan.PortsOf(portsFrom)}
}

// copiesBackends reports whether a mapping's plan reads the slices of its source, which may be nil.
func copiesBackends(m config.Mapping, source *corev1.Service) bool {
	return source != nil && !plan.IsAlias(source) && (plan.IsHeadless(source) || m.Endpoints == config.Backends)
}

// headlessCopy has a source's ports and session affinity.
func headlessCopy(source *corev1.Service) corev1.ServiceSpec {
	spec := plan.Headless(source)
	spec.SessionAffinity, spec.SessionAffinityConfig = source.Spec.SessionAffinity, source.Spec.SessionAffinityConfig
	return spec
}

func (in input) withEndpoints() shape {
	source, m := in.source.Service, in.mapping
	want := shape{spec: headlessCopy(source), slices: in.have.AddressSlices(source)}
	if copiesBackends(m, source) {
		want.slices = in.have.Portable(in.have.CopySlices(plan.ForMapping, in.source.Slices), memberNames(source))
	}
	switch {
	case m.Type == config.Headless:
	case plan.IsHeadless(source):
		want.problem = plan.Eventf(plan.TypeUnavailable,
			"type %s needs a source with an address, but the host's %s is headless", m.Type, m.From)
	case m.Type == config.LoadBalancer && source.Spec.Type != corev1.ServiceTypeLoadBalancer:
		want.problem = plan.Eventf(plan.TypeUnavailable,
			"type LoadBalancer needs a source of that type, but the host's %s is a %s", m.From, source.Spec.Type)
	default:
		return in.withAddress(want)
	}
	return in.withoutAddress(want)
}

// memberNames returns what gives the virtual names of a headless twin's pods. It is nil for any other source.
func memberNames(source *corev1.Service) func(pod string) string {
	origin, isTwin := vcluster.AnyTwinOrigin(kubename.Of(source), source.Labels, source.Annotations)
	if !isTwin || !plan.IsHeadless(source) {
		return nil
	}
	return func(pod string) string { return origin.PodName(pod, source.Name) }
}

func outsideAddresses(source *corev1.Service) string {
	if source == nil || source.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return ""
	}
	var addresses []string
	for _, ingress := range source.Status.LoadBalancer.Ingress {
		if address := cmp.Or(ingress.IP, ingress.Hostname); address != "" {
			addresses = append(addresses, address)
		}
	}
	return strings.Join(addresses, ",")
}

// unread has a replica say why its source cannot be read. It otherwise stays as it is.
func unread(have plan.Objects, p plan.Plan) plan.Plan {
	if p.Waiting || !have.OurService() {
		return p
	}
	draft := have.Service.DeepCopy()
	plan.Annotate(draft, config.AnnotationDegraded, p.Problem.String())
	p.Steps, p.Events = plan.PatchService(have.Service, draft), []plan.Event{p.Problem}
	return p
}
