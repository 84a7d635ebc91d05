package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// betweenAddresses is a Service's target for the moment in which it is an alias, unless it has one
// that resolves. Only by way of an alias can a Service change its ClusterIP and stay the same object.
const betweenAddresses = "changing-address.vclusterdns.invalid"

// ownAnnotations returns those of the Service's annotations that are ours to set and to remove.
func (o Objects) ownAnnotations() map[string]string {
	keys := []string{config.AnnotationSource, config.AnnotationLoadBalancer, config.AnnotationDegraded, config.AnnotationRefused}
	if o.onHost() {
		keys = append(keys, config.AnnotationConfigured, vcluster.AnnotationName, vcluster.AnnotationNamespace)
		keys = append(keys, configuredKeys(o.Service)...)
	}
	found := map[string]string{}
	for _, key := range keys {
		if value, ok := o.Service.Annotations[key]; ok {
			found[key] = value
		}
	}
	return found
}

func configuredKeys(service *corev1.Service) []string {
	return strings.Split(service.Annotations[config.AnnotationConfigured], ",")
}

// DroppedAnnotations lists our annotations that the Service has and want does not.
func (o Objects) DroppedAnnotations(want *corev1.Service) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(o.ownAnnotations())), func(key string) bool {
		_, wanted := want.Annotations[key]
		return wanted
	})
}

// Addresses returns a Service's ClusterIPs. A headless Service and an alias have none.
func Addresses(service *corev1.Service) []string {
	if service == nil || service.Spec.ClusterIP == corev1.ClusterIPNone {
		return nil
	}
	return service.Spec.ClusterIPs
}

func newMeta(ref kubename.Ref, owner string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: ref.Namespace, Name: ref.Name,
		Labels: map[string]string{vcluster.LabelControlledBy: owner}, Annotations: map[string]string{},
	}
}

func newService(ref kubename.Ref, owner string, spec corev1.ServiceSpec) *corev1.Service {
	return &corev1.Service{ObjectMeta: newMeta(ref, owner), Spec: spec}
}

func headless(ports []corev1.ServicePort) corev1.ServiceSpec {
	return corev1.ServiceSpec{
		Type: corev1.ServiceTypeClusterIP, ClusterIP: corev1.ClusterIPNone, ClusterIPs: []string{corev1.ClusterIPNone}, Ports: ports,
	}
}

func aliasOf(target string, portsFrom *corev1.Service) corev1.ServiceSpec {
	return corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: target, Ports: portsOf(portsFrom)}
}

func portsOf(service *corev1.Service) []corev1.ServicePort {
	if service == nil {
		return nil
	}
	ports := slices.Clone(service.Spec.Ports)
	for i := range ports {
		ports[i].NodePort = 0
	}
	return ports
}

// withFamilies states the families of a spec's addresses, which the API server does not infer on an update.
func withFamilies(spec corev1.ServiceSpec) corev1.ServiceSpec {
	if spec.ClusterIP == "" || spec.ClusterIP == corev1.ClusterIPNone {
		return spec
	}
	spec.IPFamilies, spec.IPFamilyPolicy = nil, new(corev1.IPFamilyPolicySingleStack)
	for _, address := range spec.ClusterIPs {
		spec.IPFamilies = append(spec.IPFamilies, corev1.IPFamily(familyOf(address)))
	}
	if len(spec.IPFamilies) > 1 {
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	}
	return spec
}

// significant leaves out what the API server fills in.
func significant(spec corev1.ServiceSpec) corev1.ServiceSpec {
	spec.IPFamilies, spec.IPFamilyPolicy = nil, nil
	if spec.SessionAffinity == corev1.ServiceAffinityNone {
		spec.SessionAffinity = ""
	}
	if spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyCluster {
		spec.ExternalTrafficPolicy = ""
	}
	if policy := spec.InternalTrafficPolicy; policy != nil && *policy == corev1.ServiceInternalTrafficPolicyCluster {
		spec.InternalTrafficPolicy = nil
	}
	return spec
}

func sameSpec(a, b corev1.ServiceSpec) bool {
	// An apply merges ports by key, and does not promise their order.
	byName := func(a, b corev1.ServicePort) int { return cmp.Compare(a.Name, b.Name) }
	a.Ports, b.Ports = slices.SortedFunc(slices.Values(a.Ports), byName), slices.SortedFunc(slices.Values(b.Ports), byName)
	return equality.Semantic.DeepEqual(significant(a), significant(b))
}

func sameIngress(want, have *corev1.Service) bool {
	return slices.EqualFunc(want.Status.LoadBalancer.Ingress, have.Status.LoadBalancer.Ingress, func(a, b corev1.LoadBalancerIngress) bool {
		// Only some versions of Kubernetes have this field, and they give it a default.
		if a.IPMode == nil || b.IPMode == nil {
			a.IPMode, b.IPMode = nil, nil
		}
		return equality.Semantic.DeepEqual(a, b)
	})
}

// changesAddress reports whether a ClusterIP would have to be edited. A second one may come and go.
func changesAddress(want, have corev1.ServiceSpec) bool {
	switch {
	case want.Type == corev1.ServiceTypeExternalName || have.Type == corev1.ServiceTypeExternalName:
		return false
	case want.ClusterIP == "": // Any address of the right family will do.
		wrongFamily := len(want.IPFamilies) > 0 && want.IPFamilies[0] != corev1.IPFamily(familyOf(have.ClusterIP))
		return have.ClusterIP == corev1.ClusterIPNone || wrongFamily
	}
	both := min(len(want.ClusterIPs), len(have.ClusterIPs))
	return !slices.Equal(want.ClusterIPs[:both], have.ClusterIPs[:both])
}

// serviceSteps writes a Service. If its ClusterIP changes, it is an alias of interimTarget in between.
func serviceSteps(want *corev1.Service, have Objects, interimTarget string) []Step {
	steps, before := specSteps(want, have, interimTarget), have.Service
	if before == nil || changesAddress(want.Spec, before.Spec) {
		before = &corev1.Service{}
	}
	// On the host, the status is the cloud's.
	if !have.onHost() && want.Spec.Type == corev1.ServiceTypeLoadBalancer && !sameIngress(want, before) {
		steps = append(steps, Step{Verb: ApplyStatus, Object: want})
	}
	return steps
}

func specSteps(want *corev1.Service, have Objects, interimTarget string) []Step {
	service, namesAddress := have.Service, len(Addresses(want)) > 0
	if service == nil {
		return []Step{{Verb: Apply, Object: want, RequestsAddress: namesAddress}}
	}
	requestsAddress := namesAddress && (want.Spec.Type != service.Spec.Type || !slices.Equal(Addresses(want), Addresses(service)))
	if have.BetweenAddresses() && want.Spec.Type != corev1.ServiceTypeExternalName {
		requestsAddress = true
	}
	var steps []Step
	before := service.Spec
	if changesAddress(want.Spec, before) {
		alias := aliasBetween(want, have, interimTarget)
		steps = []Step{{Verb: Apply, Object: alias}}
		if shared(service) {
			steps[0].Verb = Reset
		}
		before, requestsAddress = alias.Spec, true
	}
	// whole is the spec that a Reset writes. On the host, it keeps what others have set.
	whole, same := want, sameSpec(want.Spec, before)
	if have.onHost() {
		whole = &corev1.Service{ObjectMeta: want.ObjectMeta, Spec: overlay(want.Spec, before)}
		same = sameSpec(whole.Spec, before) && ptr.Equal(whole.Spec.IPFamilyPolicy, before.IPFamilyPolicy)
	}
	if same && sameMetadata(want, have) {
		return nil
	}
	if shared(service) && (!same || len(have.DroppedAnnotations(want)) > 0) {
		steps = append(steps, Step{Verb: Reset, Object: whole, RequestsAddress: requestsAddress})
		requestsAddress = false
	}
	return append(steps, Step{Verb: Apply, Object: want, RequestsAddress: requestsAddress})
}

func sameMetadata(want *corev1.Service, have Objects) bool {
	for _, owner := range want.OwnerReferences {
		if !hasOwner(have.Service, owner.UID) {
			return false
		}
	}
	return applied(have.Service) && contains(have.Service.Labels, want.Labels) && maps.Equal(want.Annotations, have.ownAnnotations())
}

func aliasBetween(want *corev1.Service, have Objects, target string) *corev1.Service {
	alias := newService(kubename.Of(want), config.ControlledBy, aliasOf(target, have.Service))
	alias.Labels, alias.OwnerReferences = maps.Clone(want.Labels), want.OwnerReferences
	alias.Labels[vcluster.LabelControlledBy] = config.ControlledBy
	maps.Copy(alias.Annotations, have.ownAnnotations())
	changing := eventf(AddressChanging, "the Service is an alias for a moment, since a ClusterIP cannot be edited")
	alias.Annotations[config.AnnotationDegraded] = changing.String()
	return alias
}
