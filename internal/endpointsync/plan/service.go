package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// betweenAddresses is a replica's target for the moment in which it is an alias: only that way
// can a Service change its ClusterIP and stay the same object.
const betweenAddresses = "changing-address.vclusterdns.invalid"

// Annotations lists the annotations of a Service that are ours to set and to remove.
func Annotations() []string {
	return []string{config.AnnotationSource, config.AnnotationLoadBalancer, config.AnnotationDegraded, config.AnnotationRefused}
}

func ownAnnotations(service *corev1.Service) map[string]string {
	found := map[string]string{}
	for _, key := range Annotations() {
		if value, ok := service.Annotations[key]; ok {
			found[key] = value
		}
	}
	return found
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
	both := min(len(want.ClusterIPs), len(have.ClusterIPs))
	return !slices.Equal(want.ClusterIPs[:both], have.ClusterIPs[:both])
}

func serviceSteps(want, have *corev1.Service) []Step {
	steps := specSteps(want, have)
	if have == nil || changesAddress(want.Spec, have.Spec) {
		have = &corev1.Service{}
	}
	if want.Spec.Type == corev1.ServiceTypeLoadBalancer && !sameIngress(want, have) {
		steps = append(steps, Step{Verb: ApplyStatus, Object: want})
	}
	return steps
}

func specSteps(want, have *corev1.Service) []Step {
	requestsAddress := len(Addresses(want)) > 0
	if have == nil {
		return []Step{{Verb: Apply, Object: want, RequestsAddress: requestsAddress}}
	}
	requestsAddress = requestsAddress && (want.Spec.Type != have.Spec.Type || !slices.Equal(Addresses(want), Addresses(have)))
	current := sameSpec(want.Spec, have.Spec) && maps.Equal(want.Annotations, ownAnnotations(have))
	if current && controlledBy(want) == controlledBy(have) && applied(have) {
		return nil
	}
	var steps []Step
	if changesAddress(want.Spec, have.Spec) {
		steps = append(steps, Step{Verb: Apply, Object: aliasBetween(have)})
		if shared(have) {
			steps[0].Verb = Reset
		}
	}
	if shared(have) && (!sameSpec(want.Spec, have.Spec) || dropsAnnotation(want, have)) {
		steps = append(steps, Step{Verb: Reset, Object: want, RequestsAddress: requestsAddress})
		requestsAddress = false
	}
	return append(steps, Step{Verb: Apply, Object: want, RequestsAddress: requestsAddress})
}

func dropsAnnotation(want, have *corev1.Service) bool {
	return slices.ContainsFunc(Annotations(), func(key string) bool {
		_, had := have.Annotations[key]
		return had && want.Annotations[key] == ""
	})
}

func aliasBetween(have *corev1.Service) *corev1.Service {
	alias := newService(kubename.Of(have), config.ControlledBy, corev1.ServiceSpec{
		Type: corev1.ServiceTypeExternalName, ExternalName: betweenAddresses, Ports: portsOf(have),
	})
	maps.Copy(alias.Annotations, ownAnnotations(have))
	alias.Annotations[config.AnnotationDegraded] = eventf(AddressChanging, "the replica is an alias for a moment, since a ClusterIP cannot be edited").String()
	return alias
}
