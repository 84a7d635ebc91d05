package plan

import (
	"cmp"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Input is all that decides what a replica should be.
type Input struct {
	Mapping config.Mapping
	// Source is on the host, and Have in the vCluster.
	Source, Have Objects
	Names        Names
	// Holder is another virtual Service that has one of the source's ClusterIPs, if there is one.
	Holder *corev1.Service
	Retry
}

// Retry tells a plan what became of a request for an address.
type Retry struct {
	// Refusal is the vCluster's reply to a step that RequestsAddress, if it has just refused one.
	Refusal string
	// AskAgain is set when it is time to repeat a request that was refused.
	AskAgain bool
}

// Replica plans one fromHost mapping.
func Replica(in Input) Plan {
	var want desired
	switch source := in.Source.Service; {
	case source == nil:
		want = in.withoutSource(sourceMissing(in.Mapping))
	case source.Spec.Type == corev1.ServiceTypeExternalName:
		want = in.alias()
	default:
		want = in.withEndpoints()
	}
	want.source, want.origin = in.Mapping.From, "the host's "+in.Mapping.From.String()
	p := reconcile(want, in.Have)
	if p.Problem.Reason == AddressRefused && want.service.Annotations[config.AnnotationRefused] != "" {
		p.Refusal = p.Problem.Message
	}
	return p
}

// Unreadable plans a mapping whose source cannot be read: a replica says why, and otherwise stays as it is.
func Unreadable(have Objects, resource, hint string) Plan {
	problem := eventf(SourceUnreadable, "endpoint-sync needs permission to list and watch %s, or that namespace is missing", resource)
	if hint != "" {
		problem.Message += "; " + hint
	}
	if have.onHost() || !have.ourService() || have.Service.Annotations[config.AnnotationDegraded] == problem.String() {
		return Plan{Problem: problem}
	}
	service := newService(kubename.Of(have.Service), config.ControlledBy, withFamilies(significant(have.Service.Spec)))
	maps.Copy(service.Annotations, have.ownAnnotations())
	service.Annotations[config.AnnotationDegraded] = problem.String()
	return Plan{Steps: []Step{{Verb: Apply, Object: service}}, Problem: problem, Events: []Event{problem}}
}

// Withheld plans a replica that vCluster would delete at once, because the source in its own list is missing.
func Withheld(have Objects, vClustersSource kubename.Ref) Plan {
	return Plan{Steps: leftovers(have), Problem: eventf(SourceMissing,
		"vCluster's own fromHost maps %s to this name, and deletes the replica while that is missing; remove that entry from vcluster.yaml",
		vClustersSource)}
}

func sourceMissing(m config.Mapping) Event {
	return eventf(SourceMissing, "the host has no Service %s", m.From)
}

func (in Input) service(spec corev1.ServiceSpec) *corev1.Service {
	return newService(in.Mapping.To, config.ControlledBy, spec)
}

// withoutSource gives up the address and the endpoints, which the host may hand to someone else.
func (in Input) withoutSource(problem Event) desired {
	return desired{service: in.service(headless(portsOf(in.Have.Service))), problem: problem, keepOnly: true}
}

func (in Input) alias() desired {
	source, m := in.Source.Service, in.Mapping
	target, problem := in.Names.aliasTarget(m, source)
	if target == "" {
		return in.withoutSource(problem)
	}
	want := desired{service: in.service(aliasOf(target, source))}
	if m.Type != config.Headless || m.Endpoints != config.Service {
		want.problem = eventf(TypeUnavailable, "the host's %s is an alias, so the replica is one too, whatever the mapping's type and endpoints", m.From)
	}
	return want
}

// CopiesBackends reports whether a mapping's plan reads the slices of its source, which may be nil.
func CopiesBackends(m config.Mapping, source *corev1.Service) bool {
	return source != nil && source.Spec.Type != corev1.ServiceTypeExternalName && (len(Addresses(source)) == 0 || m.Endpoints == config.Backends)
}

func (in Input) withEndpoints() desired {
	source, m := in.Source.Service, in.Mapping
	want := desired{service: in.service(headless(portsOf(source)))}
	addresses := Addresses(source)
	balanced := source.Spec.Type == corev1.ServiceTypeLoadBalancer
	if outside := outsideAddresses(source); balanced && outside != "" {
		want.service.Annotations[config.AnnotationLoadBalancer] = outside
	}
	if CopiesBackends(m, source) {
		want.slices = portable(copySlices(m.To, mappingInfix, config.ReplicaSliceManager, in.Source.Slices))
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
// the name, so one that was refused is recorded, and repeated only when AskAgain says so.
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
	case have != nil && !in.AskAgain && have.Annotations[config.AnnotationRefused] == request:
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
