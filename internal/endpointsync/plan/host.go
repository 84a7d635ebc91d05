package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// HostInput is what decides a Service of ours on the host, besides its mapping. All of it is on the host.
type HostInput struct {
	VCluster vcluster.ID
	// Domain is the host's cluster domain.
	Domain       string
	Source, Have Objects
	// ControlPlane is the Service that is named after the vCluster, or nil. It owns what we make,
	// as it owns the twins, so that all go when the vCluster does.
	ControlPlane *corev1.Service
	// MayWriteEndpoints is set if the permissions allow a published Service an Endpoints object.
	MayWriteEndpoints bool
	Retry
}

// Published plans a toHost mapping. The source is the twin at the end of the mapping's chain; if
// there is none, why says so.
func Published(m config.HostMapping, in HostInput, why string) Plan {
	source := in.Source.Service
	if m.Endpoints == config.Pods {
		in.Source.Slices = podSlices(in.Source)
	}
	want := in.copyOfSource(m.To, m.Type)
	want.source, want.origin = m.From, "the vCluster's "+m.From.String()
	want.withEndpoints = in.MayWriteEndpoints
	switch {
	case source == nil:
		want.problem = Event{Reason: SourceMissing, Message: why}
	case m.Endpoints != config.Pods:
		// The name then answers even between two addresses. With Pods it must not, since a tenant
		// can point its twin anywhere.
		want.interimTarget = dnsName(source, in.Domain)
	case len(source.Spec.Selector) == 0 && want.problem == (Event{}):
		want.problem = eventf(SelectorMissing,
			"endpoints: pods publishes only the pods that a selector finds, and %s has none", want.origin)
	}
	if len(m.Annotations) > 0 {
		maps.Copy(want.service.Annotations, m.Annotations)
		want.service.Annotations[config.AnnotationConfigured] = strings.Join(slices.Sorted(maps.Keys(m.Annotations)), ",")
	}
	return in.reconcile(want)
}

// podSlices returns the slices that the host's own controller keeps for a Service's selector. It
// leaves them behind, to go stale, when the selector is removed.
func podSlices(source Objects) []*discoveryv1.EndpointSlice {
	var found []*discoveryv1.EndpointSlice
	for _, slice := range source.Slices {
		if len(source.Service.Spec.Selector) > 0 && vcluster.FoundByHost(slice.Labels, slice.Annotations) {
			found = append(found, slice)
		}
	}
	return found
}

// Twin plans the twin of a routable replica. It follows the source, never the replica, which a
// tenant can edit. Inside is what the vCluster holds under the replica's name, or nil if that is not known.
func Twin(m config.Mapping, in HostInput, names Names, inside *Objects) Plan {
	var alias string
	problem := sourceMissing(m)
	if source := in.Source.Service; source != nil && source.Spec.Type == corev1.ServiceTypeExternalName {
		alias, problem = names.aliasTarget(m, source)
		if alias == "" {
			in.Source = Objects{}
		}
	}
	if inside != nil {
		tenants := inside.Service != nil && !inside.mayWrite()
		unneeded := inside.Service == nil && in.Source.Service == nil
		// vCluster gives a tenant's Service no twin while ours is in the way.
		if tenants || unneeded {
			return Prune(in.Have)
		}
	}
	if !in.Have.ourService() && (inside == nil || !inside.ourService() || in.Source.Service == nil) {
		// The replica comes first, and its own plan says what is wrong with the source.
		return Plan{Steps: leftovers(in.Have), Waiting: in.Source.Service != nil}
	}

	want := in.copyOfSource(in.VCluster.HostService(m.To), "")
	want.source, want.origin = m.From, "the host's "+m.From.String()
	switch {
	case in.Source.Service == nil:
		want.problem = problem
	case alias != "":
		want.service.Spec, want.slices = aliasOf(alias, in.Source.Service), nil
	}
	labels, annotations := in.VCluster.TwinMetadata(m.To)
	maps.Copy(want.service.Labels, labels)
	maps.Copy(want.service.Annotations, annotations)
	// The twin gets no Endpoints object: vCluster deletes one that has a translated name.
	return in.reconcile(want)
}

// copyOfSource has the source's ports, families and backends, and nothing else that a tenant can
// set. Without a source it keeps what the Service has, so that a load balancer keeps its address.
func (in HostInput) copyOfSource(name kubename.Ref, kind config.Type) desired {
	var want desired
	model := in.Source.Service
	if model != nil && len(model.Spec.Ports) == 0 && kind != "" && kind != config.Headless {
		model, want.problem = nil, eventf(TypeUnavailable, "type %s needs a source with a port", kind)
	}
	if model == nil {
		model, want.keepOnly = cmp.Or(in.Have.Service, &corev1.Service{}), true
	} else {
		want.slices = copySlices(name, mappingInfix, config.ReplicaSliceManager, in.Source.Slices)
	}
	spec := corev1.ServiceSpec{Type: corev1.ServiceType(cmp.Or(kind, config.ClusterIP)), Ports: portsOf(model)}
	if kind == config.Headless || kind == "" && len(Addresses(model)) == 0 || len(spec.Ports) == 0 {
		spec = headless(spec.Ports)
	}
	want.service = newService(name, config.ControlledBy, withFamiliesOf(spec, model))
	if owner := in.ControlPlane; owner != nil && owner.DeletionTimestamp == nil {
		want.service.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: owner.Name, UID: owner.UID}}
	}
	return want
}

// withFamiliesOf only prefers two families: a headless Service without a selector lists both in any cluster.
func withFamiliesOf(spec corev1.ServiceSpec, model *corev1.Service) corev1.ServiceSpec {
	switch families := model.Spec.IPFamilies; len(families) {
	case 1:
		spec.IPFamilyPolicy, spec.IPFamilies = new(corev1.IPFamilyPolicySingleStack), families
	case 2:
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	}
	return spec
}

// overlay returns a host Service's spec with what we want of it. The rest is what Kubernetes
// allocated, or what a cloud or an admin set, such as a load balancer's class or source ranges.
func overlay(want, have corev1.ServiceSpec) corev1.ServiceSpec {
	spec := have
	spec.Type, spec.Selector, spec.ExternalName, spec.Ports = want.Type, want.Selector, want.ExternalName, slices.Clone(want.Ports)
	if want.ClusterIP != "" {
		spec.ClusterIP, spec.ClusterIPs = want.ClusterIP, want.ClusterIPs
	}
	spec.IPFamilyPolicy = cmp.Or(want.IPFamilyPolicy, have.IPFamilyPolicy)
	if want.IPFamilies != nil {
		spec.IPFamilies = want.IPFamilies
	}
	if want.Type != corev1.ServiceTypeNodePort && want.Type != corev1.ServiceTypeLoadBalancer {
		return spec
	}
	for i, port := range spec.Ports { // the API server itself keeps a node port by the port's name
		for _, old := range have.Ports {
			if old.Port == port.Port && old.Protocol == port.Protocol {
				spec.Ports[i].NodePort = old.NodePort
			}
		}
	}
	return spec
}
