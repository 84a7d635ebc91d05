package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Input is all that decides what a replica should be.
type Input struct {
	Mapping config.Mapping
	// Source is on the host, and Have in the vCluster.
	Source, Have Objects
	Names        Names
	// Holder is another virtual Service that has one of the source's ClusterIPs, if there is one.
	Holder *corev1.Service
	// Refusal is the vCluster's reply to a step that RequestsAddress, if it has just refused one.
	Refusal string
}

// replica is what a name should hold.
type replica struct {
	service *corev1.Service
	slices  []*discoveryv1.EndpointSlice
	problem Event
}

// Replica plans one mapping.
func Replica(in Input) Plan {
	have := in.Have
	if have.Service != nil && !isReplica(have.Service) {
		return Plan{Steps: leftovers(have), Problem: eventf(NameTaken,
			"%s is not a replica, so it is left alone and the host's %s is not replicated to it", in.Mapping.To, in.Mapping.From)}
	}
	want := in.want()
	if have.Service == nil && (want.problem.Reason == SourceMissing || want.problem.Reason == TargetNotReplicated) {
		return Plan{Steps: leftovers(have), Problem: want.problem}
	}
	return Plan{Steps: converge(want, have), Problem: want.problem, Events: events(want, have.Service)}
}

// Unreadable plans a mapping whose source cannot be read: a replica says why, and otherwise stays as it is.
func Unreadable(have Objects, why string) Plan {
	problem := Event{Reason: SourceUnreadable, Message: why}
	if !ourService(have.Service) || have.Service.Annotations[config.AnnotationDegraded] == problem.String() {
		return Plan{Problem: problem}
	}
	service := newService(kubename.Of(have.Service), config.ControlledBy, withFamilies(significant(have.Service.Spec)))
	maps.Copy(service.Annotations, ownAnnotations(have.Service))
	service.Annotations[config.AnnotationDegraded] = problem.String()
	return Plan{Steps: []Step{{Verb: Apply, Object: service}}, Problem: problem, Events: []Event{problem}}
}

// Prune plans a name that no mapping has.
func Prune(have Objects) Plan {
	var steps []Step
	if ourService(have.Service) && have.Service.DeletionTimestamp == nil {
		steps = append(steps, Step{Verb: Delete, Object: have.Service})
	}
	return Plan{Steps: append(steps, leftovers(have)...)}
}

func leftovers(have Objects) []Step {
	steps := deleteSlices(have.Slices, replicaSlice)
	if ourEndpoints(have.Endpoints) {
		steps = append(steps, deleteEndpoints(have.Endpoints)...)
	}
	return steps
}

// converge adds before it removes, so that a name that has endpoints is never seen without.
func converge(want replica, have Objects) []Step {
	service := serviceSteps(want.service, have.Service)
	fill, drain := sliceSteps(want.slices, have, replicaSlice)
	endpoints := deleteEndpoints(have.Endpoints)
	if want.service.Spec.Type != corev1.ServiceTypeExternalName {
		endpoints = endpointsSteps(unmirrored(newEndpoints(kubename.Of(want.service), config.ControlledBy, want.slices)), have.Endpoints)
	}
	// Kubernetes would make these again before the selector is gone and mirroring is off.
	stale := slices.Concat(deleteSlices(have.Slices, selectedSlice), deleteSlices(have.Slices, mirroredSlice))
	if have.Service == nil {
		// The slices need their owner's UID.
		return slices.Concat(service, fill, drain, endpoints, stale)
	}
	return slices.Concat(fill, service, drain, endpoints, stale)
}

func events(want replica, have *corev1.Service) []Event {
	var notes []Event
	var before string
	source := want.service.Annotations[config.AnnotationSource]
	if have != nil {
		before = have.Annotations[config.AnnotationDegraded]
		if controlledBy(have) == vcluster.ControlledByVCluster {
			notes = append(notes, eventf(TakenOver, "endpoint-sync now replicates the host's %s in vCluster's place", source))
		}
	}
	switch after := want.service.Annotations[config.AnnotationDegraded]; after {
	case before:
	case "":
		notes = append(notes, eventf(Recovered, "the replica follows the host's %s as its mapping asks", source))
	default:
		notes = append(notes, want.problem)
	}
	return notes
}

func (in Input) want() replica {
	var want replica
	switch source := in.Source.Service; {
	case source == nil:
		want = in.withoutSource(eventf(SourceMissing, "the host has no Service %s", in.Mapping.From))
	case source.Spec.Type == corev1.ServiceTypeExternalName:
		want = in.alias()
	default:
		want = in.withEndpoints()
	}
	want.service.Annotations[config.AnnotationSource] = in.Mapping.From.String()
	if want.problem != (Event{}) {
		want.service.Annotations[config.AnnotationDegraded] = want.problem.String()
	}
	return want
}

func (in Input) service(spec corev1.ServiceSpec) *corev1.Service {
	return newService(in.Mapping.To, config.ControlledBy, spec)
}

// withoutSource gives up the address and the endpoints, which the host may hand to someone else.
func (in Input) withoutSource(problem Event) replica {
	return replica{service: in.service(headless(portsOf(in.Have.Service))), problem: problem}
}

func (in Input) alias() replica {
	source, m := in.Source.Service, in.Mapping
	target, ok := in.Names.inside(source.Spec.ExternalName, m.To.Namespace)
	if !ok {
		return in.withoutSource(eventf(TargetNotReplicated,
			"the host's %s is an alias of %s, a host Service that no mapping replicates", m.From, source.Spec.ExternalName))
	}
	want := replica{service: in.service(corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: target, Ports: portsOf(source)})}
	if m.Type != config.Headless || m.Endpoints != config.Service {
		want.problem = eventf(TypeUnavailable, "the host's %s is an alias, so the replica is one too, whatever the mapping's type and endpoints", m.From)
	}
	return want
}

// CopiesBackends reports whether a mapping's plan reads the slices of its source, which may be nil.
func CopiesBackends(m config.Mapping, source *corev1.Service) bool {
	return source != nil && source.Spec.Type != corev1.ServiceTypeExternalName && (len(Addresses(source)) == 0 || m.Endpoints == config.Backends)
}

func (in Input) withEndpoints() replica {
	source, m := in.Source.Service, in.Mapping
	want := replica{service: in.service(headless(portsOf(source)))}
	addresses := Addresses(source)
	balanced := source.Spec.Type == corev1.ServiceTypeLoadBalancer
	if outside := outsideAddresses(source); balanced && outside != "" {
		want.service.Annotations[config.AnnotationLoadBalancer] = outside
	}
	if CopiesBackends(m, source) {
		want.slices = replicaSlices(m.To, in.Source.Slices)
	} else {
		want.slices = addressSlices(m.To, source)
	}
	switch {
	case m.Type == config.Headless:
	case len(addresses) == 0:
		want.problem = eventf(TypeUnavailable, "type %s needs a source with an address, but the host's %s is headless", m.Type, m.From)
	case m.Type == config.LoadBalancer && !balanced:
		want.problem = eventf(TypeUnavailable, "type LoadBalancer needs a source of that type, but the host's %s is a %s", m.From, source.Spec.Type)
	default:
		want.problem = in.requestAddress(want.service)
	}
	return want
}

// requestAddress gives a headless service the source's addresses, or says why not. Each attempt interrupts
// the name, so one that was refused is recorded and not repeated.
func (in Input) requestAddress(service *corev1.Service) Event {
	source := in.Source.Service
	addresses := Addresses(source)
	request := string(in.Mapping.Type) + " " + strings.Join(addresses, ",")
	switch have := in.Have.Service; {
	case in.Holder != nil:
		return eventf(AddressRefused, "the replica is headless, because the vCluster's %s has an address of %s", kubename.Of(in.Holder), request)
	case in.Refusal != "":
		service.Annotations[config.AnnotationRefused] = request
		return eventf(AddressRefused, "the replica is headless, because the vCluster refused %s: %s", request, in.Refusal)
	case have != nil && have.Annotations[config.AnnotationRefused] == request:
		service.Annotations[config.AnnotationRefused] = request
		if message, ok := strings.CutPrefix(have.Annotations[config.AnnotationDegraded], Event{Reason: AddressRefused}.String()); ok {
			return Event{Reason: AddressRefused, Message: message}
		}
		return eventf(AddressRefused, "the replica is headless, because the vCluster refused %s", request)
	}
	service.Spec.ClusterIP, service.Spec.ClusterIPs = addresses[0], addresses
	service.Spec = withFamilies(service.Spec)
	if in.Mapping.Type == config.LoadBalancer {
		service.Spec.Type, service.Spec.AllocateLoadBalancerNodePorts = corev1.ServiceTypeLoadBalancer, new(false)
		service.Status.LoadBalancer = source.Status.LoadBalancer
	}
	return Event{}
}

func outsideAddresses(source *corev1.Service) string {
	var addresses []string
	for _, ingress := range source.Status.LoadBalancer.Ingress {
		if address := cmp.Or(ingress.IP, ingress.Hostname); address != "" {
			addresses = append(addresses, address)
		}
	}
	return strings.Join(addresses, ",")
}
