package plan

import (
	"cmp"
	"maps"
	"slices"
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
	want.withEndpoints = want.service.Spec.Type != corev1.ServiceTypeExternalName
	return reconcile(want, in.Have)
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
		want.problem = eventf(TypeUnavailable,
			"the host's %s is an alias, so the replica is one too, whatever the mapping's type and endpoints", m.From)
	}
	return want
}

// CopiesBackends reports whether a mapping's plan reads the slices of its source, which may be nil.
func CopiesBackends(m config.Mapping, source *corev1.Service) bool {
	if source == nil || source.Spec.Type == corev1.ServiceTypeExternalName {
		return false
	}
	return len(Addresses(source)) == 0 || m.Endpoints == config.Backends
}

func (in Input) withEndpoints() desired {
	source, m := in.Source.Service, in.Mapping
	want := desired{service: in.service(headless(portsOf(source)))}
	addresses := Addresses(source)
	balanced := source.Spec.Type == corev1.ServiceTypeLoadBalancer
	outside := outsideAddresses(source)
	if balanced && outside != "" {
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
		want.problem = eventf(TypeUnavailable,
			"type %s needs a source with an address, but the host's %s is headless", m.Type, m.From)
	case m.Type == config.LoadBalancer && !balanced:
		want.problem = eventf(TypeUnavailable,
			"type LoadBalancer needs a source of that type, but the host's %s is a %s", m.From, source.Spec.Type)
	default:
		in.requestAddress(&want)
		return want
	}
	in.keepAddressIfRefused(&want)
	return want
}

// requestAddress gives a headless replica the source's addresses, or says why not.
func (in Input) requestAddress(want *desired) {
	request := string(in.Mapping.Type) + " " + strings.Join(Addresses(in.Source.Service), ",")
	if in.Holder != nil {
		want.problem = eventf(AddressRefused,
			"the replica is headless, because the vCluster's %s has an address of %s", kubename.Of(in.Holder), request)
		return
	}
	if !in.fallsBack(want, in.Have, request, "the replica is headless, because the vCluster") {
		in.giveAddress(want.service, corev1.ServiceType(in.Mapping.Type))
	}
}

// keepAddressIfRefused is for a replica that may not become headless. It can keep its address only
// while the source has that too, since the host may give an old one to someone else.
func (in Input) keepAddressIfRefused(want *desired) {
	original := in.original(in.Have)
	if len(Addresses(original)) == 0 || !slices.Equal(Addresses(original), Addresses(in.Source.Service)) {
		return
	}
	if in.fallsBack(want, in.Have, string(config.Headless), "the replica keeps its address, because the vCluster") {
		in.giveAddress(want.service, original.Spec.Type)
	}
}

func (in Input) giveAddress(replica *corev1.Service, kind corev1.ServiceType) {
	source := in.Source.Service
	replica.Spec.ClusterIP, replica.Spec.ClusterIPs = source.Spec.ClusterIPs[0], source.Spec.ClusterIPs
	replica.Spec = withFamilies(replica.Spec)
	if kind == corev1.ServiceTypeLoadBalancer {
		replica.Spec.Type, replica.Spec.AllocateLoadBalancerNodePorts = kind, new(false)
		replica.Status.LoadBalancer = source.Status.LoadBalancer
	}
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
