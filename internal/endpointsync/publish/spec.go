package publish

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// The functions here edit a draft of the Service. The type, the selector and the ports are ours. The
// address and the IP families are chosen once. An optional field is ours only while we have a value for
// it, and otherwise is an admin's or a cloud's, like the rest of the spec.

// nothing is the value of a selector that no pod fits: vCluster renames its label on a tenant's pod.
// With no selector at all, Kubernetes would leave the last backends in place.
const nothing = "nothing"

func selectsNothing(service *corev1.Service) bool {
	return service.Spec.Selector[vcluster.LabelControlledBy] == nothing
}

// hasAddress is false for a Service that is yet to be made, or that an earlier release left as an alias.
func hasAddress(service *corev1.Service) bool { return service != nil && service.Spec.ClusterIP != "" }

// isHeadless reports whether the Service, which may be nil, is headless or is going to be.
func isHeadless(service, source *corev1.Service, m config.HostMapping) bool {
	if hasAddress(service) {
		return plan.IsHeadless(service)
	}
	return m.Type == config.Headless || m.Type == "" && plan.IsHeadless(source)
}

// follow gives the Service what it takes from its source. Without one it keeps its ports, so that a load
// balancer keeps its address.
func follow(service, source *corev1.Service, m config.HostMapping) {
	spec := &service.Spec
	if !hasAddress(service) {
		model := cmp.Or(source, service)
		spec.Type, spec.ExternalName = corev1.ServiceTypeClusterIP, ""
		if isHeadless(nil, model, m) || len(model.Spec.Ports) == 0 {
			*spec = plan.Headless(model)
		}
		plan.AskForFamilies(spec, model)
	}
	// Only without a selector may a headless Service require a family that the cluster lacks.
	if plan.IsHeadless(service) && len(spec.Selector) == 0 && ptr.Deref(spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicyRequireDualStack {
		plan.AskForFamilies(spec, cmp.Or(source, service))
	}

	switch {
	case m.Endpoints == config.Backends:
		spec.Selector = nil
	case source == nil || len(source.Spec.Selector) == 0:
		spec.Selector = map[string]string{vcluster.LabelControlledBy: nothing}
	default:
		spec.Selector = source.Spec.Selector
	}
	if source == nil {
		return
	}
	spec.Ports = keepNodePorts(plan.PortsOf(source), spec.Ports)
	sticky := source.Spec.SessionAffinity == corev1.ServiceAffinityClientIP
	setOptional(service, "sessionAffinity", sticky, func() {
		spec.SessionAffinity, spec.SessionAffinityConfig = source.Spec.SessionAffinity, source.Spec.SessionAffinityConfig
	})
	setOptional(service, "publishNotReadyAddresses", source.Spec.PublishNotReadyAddresses, func() {
		spec.PublishNotReadyAddresses = source.Spec.PublishNotReadyAddresses
	})
}

// keepNodePorts gives each port the node port of the old one with its number, or else with its name.
func keepNodePorts(ports, old []corev1.ServicePort) []corev1.ServicePort {
	type number struct {
		port     int32
		protocol corev1.Protocol
	}
	byNumber, byName := map[number]int32{}, map[string]int32{}
	for _, port := range old {
		byNumber[number{port.Port, port.Protocol}], byName[port.Name] = port.NodePort, port.NodePort
	}
	kept := sets.New[int32]()
	for i, port := range ports {
		ports[i].NodePort = byNumber[number{port.Port, port.Protocol}]
		kept.Insert(ports[i].NodePort)
	}
	for i, port := range ports {
		if port.NodePort == 0 && !kept.Has(byName[port.Name]) {
			ports[i].NodePort = byName[port.Name]
		}
	}
	return ports
}

const loadBalancerClass = "loadBalancerClass"

// expose gives the Service what its mapping sets. The type must fit the address that it has.
func expose(service *corev1.Service, m config.HostMapping) {
	spec := &service.Spec
	spec.Type = corev1.ServiceTypeClusterIP
	if !plan.IsHeadless(service) {
		spec.Type = corev1.ServiceType(cmp.Or(m.Type, config.ClusterIP))
	}
	if spec.Type == corev1.ServiceTypeClusterIP {
		spec.Ports = plan.PortsOf(service)
	}
	setOptional(service, "loadBalancerSourceRanges", m.LoadBalancerSourceRanges != nil, func() {
		spec.LoadBalancerSourceRanges = m.LoadBalancerSourceRanges
	})
	setOptional(service, "externalTrafficPolicy", m.ExternalTrafficPolicy != "", func() {
		spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicy(m.ExternalTrafficPolicy)
	})
	setOptional(service, loadBalancerClass, m.LoadBalancerClass != "", func() {
		spec.LoadBalancerClass = nil
		if m.LoadBalancerClass != "" {
			spec.LoadBalancerClass = &m.LoadBalancerClass
		}
	})

	for key := range listed(service, config.AnnotationConfigured) {
		delete(service.Annotations, key)
	}
	maps.Copy(service.Annotations, m.Annotations)
	list(service, config.AnnotationConfigured, sets.KeySet(m.Annotations))
}

// setOptional calls set if we have a value for a field, or had one last time.
func setOptional(service *corev1.Service, field string, hasValue bool, set func()) {
	fields := ourFields(service)
	if hasValue || fields.Has(field) {
		set()
	}
	fields.Delete(field)
	if hasValue {
		fields.Insert(field)
	}
	list(service, config.AnnotationFields, fields)
}

func ourFields(service *corev1.Service) sets.Set[string] {
	return listed(service, config.AnnotationFields)
}

func listed(service *corev1.Service, annotation string) sets.Set[string] {
	return sets.New(strings.Split(service.Annotations[annotation], ",")...).Delete("")
}

func list(service *corev1.Service, annotation string, words sets.Set[string]) {
	plan.Annotate(service, annotation, strings.Join(slices.Sorted(maps.Keys(words)), ","))
}
